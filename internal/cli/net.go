package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"agentbox/internal/gateway"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type netCmd struct {
	Log   netLogCmd   `cmd:"" help:"list what a box has contacted"`
	Allow netAllowCmd `cmd:"" help:"add hosts to an allowlist, for running boxes too"`
}

func (netCmd) Help() string { return "agentbox net log fix-login" }

type netLogCmd struct {
	Box    string `arg:"" optional:"" complete:"boxes" help:"the box; the current folder's if left out"`
	Follow bool   `short:"f" help:"go on until the session ends"`
	JSON   bool   `help:"print JSON: an array or, with -f, an object on each line"`
}

func (netLogCmd) Help() string { return "agentbox net log fix-login -f" }

func (c *netLogCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	return l.Contacts(ctx, c.Box, c.Follow, func(contacts []gateway.Contact) (err error) {
		if c.JSON && !c.Follow {
			return ui.JSON(a.Streams, contacts)
		}
		for _, contact := range contacts {
			size := ui.Size(contact.Bytes)
			if contact.Open {
				size = "open"
			}
			if c.JSON {
				err = json.NewEncoder(a.Out).Encode(contact)
			} else {
				_, err = fmt.Fprintln(a.Out, ui.EscapeLine(fmt.Sprintf("%s  %-7s  %-32s  %8s  %s",
					contact.Time.Local().Format(time.DateTime), contact.Verdict, contact.Destination, size, contact.Reason)))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

type netAllowCmd struct {
	Host []string `arg:"" help:"example.com with its subdomains, =api.example.com alone, or HOST:PORT"`
	List string   `enum:",user,agent,commands" default:"" placeholder:"user|agent|commands" help:"your own list, .agentbox/agent-allow or .agentbox/allow; by default what this project's boxes use"`
}

func (netAllowCmd) Help() string {
	return "agentbox net allow docs.example.com\nagentbox net allow --list user =git.example.com:22"
}

func (c *netAllowCmd) Run(ctx context.Context, l *launcher.Launcher) error {
	return l.Allow(ctx, c.Host, c.List)
}
