package cli

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type authCmd struct {
	Login  authLoginCmd  `cmd:"" tail:"" defaults:"all" help:"save an agent's API key, or log the agent in for all safe boxes"`
	Logout authLogoutCmd `cmd:"" defaults:"all" help:"remove an agent's saved key, and the login that safe boxes share"`
	Status authStatusCmd `cmd:"" help:"show which keys and logins each agent has"`
}

func (authCmd) description() string {
	return "An ordinary box uses the login that your agent has on this machine. A box started with --safe, and a task, never get that login, " +
		"so they need an API key or a separate login."
}

func (authCmd) Help() string { return "agentbox auth login --agent codex" }

// agentFlag is the one session flag that names an agent. Like the others, it can come from default-flags.
type agentFlag struct {
	Agent string `short:"a" placeholder:"NAME" complete:"agents" help:"the agent; the default is the one that your sessions use"`
}

func (f agentFlag) name() string { return cmp.Or(f.Agent, agent.Default) }

type authLoginCmd struct {
	Chosen agentFlag `embed:""`
	As     string    `placeholder:"VARIABLE" help:"give the key to the agent in this environment variable instead of its usual one"`
	InBox  bool      `help:"run the agent's own login in a box instead of asking for a key"`
	engineFlags
}

func (authLoginCmd) description() string {
	return "At a terminal, agentbox asks you to paste the key. Otherwise it reads the key from standard input. The key is saved in your " +
		"system's keychain, or else in a file that only you can read."
}

func (authLoginCmd) Help() string {
	return "agentbox auth login\nprintenv CODEX_API_KEY | agentbox auth login --agent codex\nagentbox auth login --agent codex --in-box"
}

func (c *authLoginCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) (err error) {
	const maxKey = 16 << 10
	if _, err := agent.Lookup(a.dirs, c.Chosen.name()); err != nil {
		return err
	}
	var key string
	switch {
	case c.InBox:
	case a.CanAsk():
		key, err = a.AskHidden(ctx, "paste a key or token for "+c.Chosen.name()+", or press Enter to run its own login in a box:")
	default:
		text, err := io.ReadAll(io.LimitReader(a.In, maxKey+1))
		if len(text) > maxKey {
			return ui.Usage("the input is longer than the limit of 16 KiB").Hint("give only the key")
		}
		if err != nil {
			return err
		}
		if strings.TrimSpace(string(text)) == "" {
			return ui.Usage("there is no key on standard input").Hint("pipe one in, or pass --in-box to run the agent's own login")
		}
		return l.SaveKey(c.Chosen.name(), c.As, string(text))
	}
	if err != nil {
		return err
	}
	if key != "" {
		return l.SaveKey(c.Chosen.name(), c.As, key)
	}
	request := sessionFlags{Agent: c.Chosen.name(), Limits: limitFlags{engineFlags: c.engineFlags}}.request()
	request.Args = a.tail
	a.status, err = l.Login(ctx, request)
	return err
}

type authLogoutCmd struct {
	Chosen agentFlag `embed:""`
}

func (authLogoutCmd) Help() string { return "agentbox auth logout --agent codex" }

func (c *authLogoutCmd) Run(l *launcher.Launcher) error { return l.Logout(c.Chosen.name()) }

type authStatusCmd struct {
	Agent string `short:"a" placeholder:"NAME" complete:"agents" help:"show only this agent"`
	JSON  bool   `help:"print JSON"`
}

func (authStatusCmd) Help() string { return "agentbox auth status --json" }

func (c *authStatusCmd) Run(a *app, l *launcher.Launcher) error {
	names := slices.DeleteFunc(agent.Names(a.dirs), func(name string) bool { return name == agent.None })
	if c.Agent != "" {
		names = []string{c.Agent}
	}
	var all []launcher.AuthStatus
	rows := [][]string{{"AGENT", "KEY", "SAFE LOGIN", "HOST LOGIN"}}
	for _, name := range names {
		status, err := l.AuthStatus(name)
		if err != nil && c.Agent == "" && !slices.Contains(agent.BuiltInNames(), name) { // one faulty agent file must not hide the other agents
			a.WarnError(err)
			continue
		}
		if err != nil {
			return err
		}
		var keys []string
		if status.Environment != "" {
			keys = append(keys, status.Environment+" (environment)")
		}
		if status.Saved != "" {
			keys = append(keys, status.Saved+" (saved in "+status.SavedIn+")")
		}
		all = append(all, status)
		rows = append(rows, []string{name, cmp.Or(strings.Join(keys, ", then "), "none"), yesNo(status.SafeLogin), yesNo(status.HostLogin)})
	}
	if c.JSON {
		return ui.JSON(a.Streams, all)
	}
	return a.Table(rows)
}
