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
	Log   netLogCmd   `cmd:"" help:"list the hosts that a box has contacted or tried to contact"`
	Allow netAllowCmd `cmd:"" help:"add hosts to an allowlist; running boxes can reach them at once"`
}

func (netCmd) description() string {
	return "By default a box shares your machine's network, and nothing is recorded. To record and limit its connections, start the box with " +
		"--safe or --net allowlist."
}

func (netCmd) Help() string {
	return `agentbox net log fix-login
agentbox net allow docs.example.com`
}

type netLogCmd struct {
	boxArg
	Follow bool `short:"f" help:"keep printing until the session ends"`
	JSON   bool `help:"print a JSON array, or with -f one JSON object on each line"`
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
	Host []string `arg:"" help:"example.com allows that host and its subdomains, =example.com only that host, and HOST:PORT one port"`
	List string   `enum:",user,agent,commands" default:"" placeholder:"user|agent|commands" help:"the list to add to: your own (user), .agentbox/agent-allow (agent) or .agentbox/allow (commands); the default is the one that this project's boxes use"`
}

func (netAllowCmd) Help() string {
	return "agentbox net allow docs.example.com\nagentbox net allow --list user =git.example.com:22"
}

func (c *netAllowCmd) Run(ctx context.Context, l *launcher.Launcher) error {
	return l.Allow(ctx, c.Host, c.List)
}
