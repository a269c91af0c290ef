package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"agentbox/internal/approval"
	"agentbox/internal/gate"
	"agentbox/internal/ui"
)

type gateCmd struct {
	Setup   gateSetupCmd   `cmd:"" help:"connect your phone through the ntfy app, or set how long a request waits for you"`
	Run     gateRunCmd     `cmd:"" tail:"-- AGENT" help:"run an agent outside a box, and check the commands that it starts"`
	On      gateOnCmd      `cmd:"" help:"check the commands of every new shell, including your own"`
	Off     gateOffCmd     `cmd:"" help:"stop checking the commands of your shells"`
	Status  gateStatusCmd  `cmd:"" help:"show where the gate is on, and how it reaches you"`
	Env     gateEnvCmd     `cmd:"" help:"print the shell code that turns the gate on in one shell"`
	MCP     gateMCPCmd     `cmd:"" tail:"-- SERVER" name:"mcp" help:"run a stdio MCP server, and check each of its tool calls"`
	Check   gateCheckCmd   `cmd:"" tail:"-- COMMAND" help:"show whether a command would be allowed, blocked or held for approval, without running it"`
	Pending gatePendingCmd `cmd:"" help:"list the requests that are waiting for your approval"`
	Approve gateApproveCmd `cmd:"" help:"approve a waiting request"`
	Deny    gateDenyCmd    `cmd:"" help:"deny a waiting request"`
	Audit   gateAuditCmd   `cmd:"" help:"list the gate's past decisions, or verify that their log is intact"`
}

func (gateCmd) description() string {
	return "In a box started with --safe or --gate, the gate asks you before a git push, and before a connection to a host that is not on " +
		"the allowlist.\nOutside a box, the gate works through shims: programs on PATH that stand in for commands such as rm and git, and " +
		"check each call before it runs. Shims catch an agent's mistakes, but an agent can bypass them."
}

func (gateCmd) Help() string { return "agentbox gate setup\nagentbox gate run -- claude" }

func (a *app) needCommand(example string) error {
	if len(a.tail) == 0 || a.tail[0] == "" {
		return ui.Usage("there is no command after --").Hint("add one, as in `%s`", example)
	}
	return nil
}

// forUserOnly refuses a command that an agent runs from within `gate run`. Like the shims, this check can be bypassed.
func forUserOnly(command string) error {
	if gate.InSession() {
		return ui.Fail("gate %s is for the user, so a program under `gate run` cannot use it", command).
			Hint("the user can run it in another terminal")
	}
	return nil
}

func (a *app) mentionMissingPhone() {
	if settings, _ := approval.Load(a.dirs); settings.Phone == nil {
		a.Say("no phone is set up, so look for requests with `agentbox gate pending` in another terminal; `agentbox gate setup` connects a phone")
	}
}

type gateCheckCmd struct {
	JSON bool `help:"print JSON"`
}

func (gateCheckCmd) Help() string {
	return "agentbox gate check -- git push --force\nagentbox gate check --json -- 'find .. -name \"*.log\" | xargs rm'"
}

func (c *gateCheckCmd) Run(a *app) error {
	if err := a.needCommand("agentbox gate check -- git push"); err != nil {
		return err
	}
	decision, err := gate.ForCurrentDir(a.dirs, a.Streams).Check(a.tail)
	if err != nil {
		return err
	}
	if c.JSON {
		return ui.JSON(a.Streams, decision)
	}
	_, err = fmt.Fprintf(a.Out, "%s: %s\n", decision.Bucket, ui.EscapeLine(decision.Reason))
	return err
}

type gateRunCmd struct{}

func (gateRunCmd) Help() string { return "agentbox gate run -- claude --dangerously-skip-permissions" }

func (c *gateRunCmd) Run(ctx context.Context, a *app) error {
	if err := a.needCommand(c.Help()); err != nil {
		return err
	}
	g := gate.ForCurrentDir(a.dirs, a.Streams)
	if a.grammar.DryRun {
		a.Say("would run %s and check its commands, with %s as its workspace", ui.Quote(a.tail[0]), g.Workspace())
		return nil
	}
	if !gate.InSession() {
		a.Say(gate.Caveat)
		a.mentionMissingPhone()
	}
	return g.Run(ctx, a.runner(), a.tail)
}

type gateMCPCmd struct{}

func (gateMCPCmd) Help() string { return "agentbox gate mcp -- ./database-server --stdio" }

func (c *gateMCPCmd) Run(ctx context.Context, a *app) (err error) {
	if err := a.needCommand(c.Help()); err != nil {
		return err
	}
	if a.grammar.DryRun {
		a.Say("would run %s and check its tool calls", ui.Quote(a.tail[0]))
		return nil
	}
	a.status, err = gate.ForCurrentDir(a.dirs, a.Streams).ProxyMCP(ctx, a.runner(), a.tail, a.signals)
	return err
}

type gateOnCmd struct{}

func (gateOnCmd) Help() string { return "agentbox gate on" }

func (c *gateOnCmd) Run(ctx context.Context, a *app) error {
	changes, err := gate.On(ctx, a.dirs, os.Getenv("SHELL"))
	if err == nil {
		const done = `the gate is on in new shells, for your own commands too; to turn it on in this shell, run: eval "$(agentbox gate env)"`
		err = a.applyChanges(changes, done)
	}
	if err == nil {
		a.Say(gate.Caveat)
		a.mentionMissingPhone()
	}
	return err
}

type gateOffCmd struct{}

func (gateOffCmd) Help() string { return "agentbox gate off" }

func (c *gateOffCmd) Run(a *app) error {
	if err := forUserOnly("off"); err != nil {
		return err
	}
	changes, err := gate.Off(a.dirs)
	if err != nil {
		return err
	}
	return a.applyChanges(changes, "the gate is off, also in shells that are open; it stays on for boxes, `gate run` and `gate mcp`")
}

type gateEnvCmd struct {
	Fish bool `help:"print the code for the fish shell"`
}

func (gateEnvCmd) Help() string { return `eval "$(agentbox gate env)"` }

func (c *gateEnvCmd) Run(a *app) error {
	code, err := gate.Env(a.dirs, c.Fish, a.grammar.DryRun)
	_, writeErr := a.Out.WriteString(code)
	return cmp.Or(err, writeErr)
}

type gateStatusCmd struct {
	JSON bool `help:"print JSON"`
}

func (gateStatusCmd) Help() string { return "agentbox gate status" }

func (c *gateStatusCmd) Run(a *app) error {
	status, err := gate.ReadStatus(a.dirs)
	if c.JSON {
		return cmp.Or(ui.JSON(a.Streams, status), err)
	}
	var table labelled
	table.add("new shells", onOff(status.On))
	table.add("this shell", onOff(status.Active))
	if len(status.Shims) > 0 {
		table.add("shims", fmt.Sprint(len(status.Shims), " in ", status.Dir))
	}
	if len(status.Shadowed) > 0 {
		table.add("not gated", strings.Join(status.Shadowed, " ")+" (found earlier on PATH)")
	}
	switch {
	case status.Daemon:
		table.add("daemon", "running")
	case status.Active:
		table.add("daemon", "not running, so every action that needs approval is denied")
	default:
		table.add("daemon", "not running")
	}
	table.add("phone", cmp.Or(status.Server, "not set up"))
	table.add("timeout", fmt.Sprint(status.Seconds, " s"))
	table.add("pending", fmt.Sprint(status.Pending))
	table.add("your rules", fmt.Sprint(status.Rules, " in ", a.dirs.Setting(gate.RulesFile)))
	table.add("audit log", status.Audit)
	if status.On || status.Active {
		defer a.Say(gate.Caveat)
	}
	return cmp.Or(a.Table(table), err)
}
