package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/skip2/go-qrcode"

	"agentbox/internal/approval"
	"agentbox/internal/gateway"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

const publicServer = "https://ntfy.sh"

type gateSetupCmd struct {
	Server  string   `placeholder:"URL" help:"use your own ntfy server instead of https://ntfy.sh"`
	Token   bool     `help:"ask for the server's access token, or read it from standard input"`
	Topic   string   `placeholder:"NAME" help:"use this ntfy topic; the name new makes a new random topic"`
	Timeout duration `placeholder:"TIME" help:"deny a request that you have not answered after this long, from 30s to 600s (default 120s)"`
	NoPhone bool     `help:"forget your phone, and stop sending messages to it"`
	JSON    bool     `help:"print JSON instead of the QR code"`
}

func (gateSetupCmd) Help() string {
	return "agentbox gate setup\nagentbox gate setup --server https://ntfy.example.com --token\nagentbox gate setup --no-phone --timeout 5m"
}

func (c *gateSetupCmd) Run(ctx context.Context, a *app) error {
	settings, err := approval.Load(a.dirs)
	if err != nil {
		return err
	}
	if err := forUserOnly("setup"); err != nil {
		return err
	}
	switch timeout := c.Timeout.Duration; {
	case c.NoPhone && (c.Server != "" || c.Topic != "" || c.Token):
		return ui.Usage("--no-phone cannot go with --server, --topic or --token").Hint("leave out one of them")
	case timeout != 0 && (timeout < approval.MinTimeout || timeout > approval.MaxTimeout):
		return ui.Usage("--timeout: %v is not from 30 to 600 seconds", timeout).Hint("the default is 120")
	case timeout != 0:
		settings.Seconds = int(timeout.Seconds())
	}
	if c.NoPhone {
		settings.Phone = nil
	} else {
		settings.Phone, err = c.phone(ctx, a, settings.Phone)
	}
	if err != nil {
		return err
	}
	if a.grammar.DryRun {
		a.Say("would save these settings, with a timeout of %.0f s", settings.Timeout().Seconds())
		if settings.Phone != nil {
			a.Say("would send a test message through %s", settings.Phone.URL)
		}
		return nil
	}
	if settings.Phone != nil {
		if err := settings.Phone.Test(ctx); err != nil {
			return ui.Fail("cannot use %s: %w", settings.Phone.URL, err).
				Hint("nothing has been saved; if the server needs a login, add --token with a token that can read and write " +
					"the topics TOPIC and TOPIC-reply (random topics match agentbox-*)")
		}
	}
	if err := settings.Save(a.dirs); err != nil {
		return err
	}
	return c.show(a, settings)
}

// phone returns the phone's new settings. It keeps the old topic and token, unless they are for another server.
func (c *gateSetupCmd) phone(ctx context.Context, a *app, old *approval.Phone) (*approval.Phone, error) {
	phone := *cmp.Or(old, &approval.Phone{})
	server := strings.TrimRight(cmp.Or(strings.TrimSpace(c.Server), phone.URL, publicServer), "/")
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	destination, err := gateway.DestinationOf(server)
	if parsed, _ := url.Parse(server); err != nil || parsed.User != nil || strings.ContainsAny(server, "?#") {
		return nil, ui.Usage("--server is not a plain http or https address").
			Hint("write one such as https://ntfy.example.com; if the server needs a login, add --token")
	}
	if server != phone.URL {
		phone = approval.Phone{}
	}
	phone.URL = server
	phone.Topic = cmp.Or(c.Topic, phone.Topic, "new")
	if phone.Topic == "new" {
		phone.Topic = approval.NewTopic()
	} else if !regexp.MustCompile(`^[\w-]{1,58}$`).MatchString(phone.Topic) {
		return nil, ui.Usage("--topic: %.80q must have at most 58 characters, and only letters, digits, - and _", phone.Topic).
			Hint("leave it out for a random one")
	}
	if c.Token {
		if phone.Token, err = a.readToken(ctx); err != nil {
			return nil, err
		}
	}
	if len(phone.Topic) < 20 && phone.Token == "" {
		a.Warn("this topic is short enough to guess, and anyone who knows it can approve requests")
	}
	if strings.HasPrefix(server, "http:") && !destination.IsLoopback() {
		a.Warn("with plain http, anyone between you and the server can read and approve requests")
	}
	return &phone, nil
}

func (a *app) readToken(ctx context.Context) (token string, err error) {
	if a.CanAsk() {
		token, err = a.AskHidden(ctx, "paste the server's access token:")
	} else {
		token, err = textfile.ReadFrom(a.In, "the token")
	}
	token = strings.TrimSpace(token)
	if err == nil && !regexp.MustCompile(`^[!-~]{1,500}$`).MatchString(token) {
		err = ui.Usage("--token: the input is not one word of up to 500 characters").Hint("give only the token, such as tk_…")
	}
	return token, err
}

func (c *gateSetupCmd) show(a *app, settings approval.Settings) error {
	phone := cmp.Or(settings.Phone, &approval.Phone{})
	shown := struct {
		Server  string `json:"server"`
		Topic   string `json:"topic"`
		Seconds int    `json:"timeout_seconds"`
	}{phone.URL, phone.Topic, int(settings.Timeout().Seconds())}
	if c.JSON {
		return ui.JSON(a.Streams, shown)
	}
	if settings.Phone == nil {
		a.Say("no phone is set up; a request waits %d s for `agentbox gate approve`", shown.Seconds)
		return nil
	}
	code, err := qrcode.New(phone.URL+"/"+phone.Topic, qrcode.Low)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(a.Out, "%s%s/%s\n", code.ToSmallString(false), phone.URL, phone.Topic)
	a.Say("sent a test message; scan the code, or subscribe to the topic %s in the ntfy app", phone.Topic)
	a.Say("keep the topic secret, since anyone who knows it can approve requests; a request is denied after %d s without an answer", shown.Seconds)
	return err
}

type gatePendingCmd struct {
	Watch bool `short:"f" aliases:"follow" help:"keep showing new requests until you press Ctrl-C; while this runs, boxes ask you even if no phone is set up"`
	JSON  bool `help:"print a JSON array, or with --watch one JSON object on each line"`
}

func (gatePendingCmd) Help() string { return "agentbox gate pending --watch" }

func (c *gatePendingCmd) Run(ctx context.Context, a *app) error {
	approvals := approval.In(a.dirs)
	if c.Watch && a.grammar.DryRun {
		a.Say("would start the daemon, and show each new request here")
	} else if c.Watch {
		return c.watch(ctx, a, approvals)
	}
	requests, err := approvals.Pending()
	if err != nil {
		return err
	}
	if c.JSON {
		return ui.JSON(a.Streams, requests)
	}
	if len(requests) == 0 {
		a.Say("no request is waiting")
		return nil
	}
	for _, request := range requests {
		err = errors.Join(err, showRequest(a, request))
	}
	a.Say("answer with `agentbox gate approve ID` or `agentbox gate deny ID`")
	return err
}

func (c *gatePendingCmd) watch(ctx context.Context, a *app, approvals approval.Client) error {
	const pause = 200 * time.Millisecond
	if _, err := approvals.Start(ctx); err != nil {
		return err
	}
	go func() {
		for ; ctx.Err() == nil; time.Sleep(pause) {
			approvals.Watch(ctx)
		}
	}()
	a.Say("watching; answer with `agentbox gate approve ID` or `agentbox gate deny ID`")
	seen := map[string]bool{}
	for ; ctx.Err() == nil; time.Sleep(pause) {
		requests, err := approvals.Pending()
		for _, request := range requests {
			if !seen[request.ID] && c.JSON {
				err = json.NewEncoder(a.Out).Encode(request)
			} else if !seen[request.ID] {
				err = showRequest(a, request)
				if a.ToTerminal() {
					_, _ = a.Out.WriteString("\a")
				}
			}
			seen[request.ID] = true
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func showRequest(a *app, r approval.Request) error {
	var table labelled
	table.add(r.ID, r.Command)
	table.add("  why", r.Reason)
	table.add("  in", r.Folder)
	if r.Box != "" {
		table.add("  box", r.Box)
	} else {
		table.add("  by", fmt.Sprintf("%s (process %d)", r.Process, r.PID))
	}
	if r.Trouble != "" {
		table.add("  phone", "not reached: "+r.Trouble)
	}
	table.add("  denied in", time.Until(r.Expires).Round(time.Second).String())
	return a.Table(table)
}

type gateApproveCmd struct {
	ID     string `arg:"" help:"the request's id, or at least its first four characters"`
	Always bool   `help:"if a box asks to contact a host, also add the host to the project's allowlist"`
}

func (gateApproveCmd) Help() string { return "agentbox gate approve k3v9" }

func (c *gateApproveCmd) Run(a *app) error {
	if err := forUserOnly("approve"); err != nil {
		return err
	}
	return a.reply(c.ID, true, c.Always)
}

type gateDenyCmd struct {
	ID string `arg:"" help:"the request's id, or at least its first four characters"`
}

func (gateDenyCmd) Help() string { return "agentbox gate deny k3v9" }

func (c *gateDenyCmd) Run(a *app) error { return a.reply(c.ID, false, false) }

func (a *app) reply(id string, approved, always bool) (err error) {
	approvals := approval.In(a.dirs)
	verb := "denied"
	if approved {
		verb = "approved"
	}
	var request approval.Request
	if a.grammar.DryRun {
		requests, _ := approvals.Pending()
		request, err = approval.Find(requests, id)
		verb = "would have " + verb
	} else {
		request, err = approvals.Reply(id, approved, always)
	}
	if err != nil {
		return ui.Fail("%w", err).Hint("`agentbox gate pending` lists the waiting requests")
	}
	a.Say("%s: %s", verb, request.Command)
	return nil
}
