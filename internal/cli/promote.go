package cli

import (
	"context"

	"agentbox/internal/quarantine"
	"agentbox/internal/tripwire"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type promoteCmd struct {
	importArg
	To    string `xor:"what" placeholder:"DIR" complete:"paths" help:"make an ordinary repository in DIR, including the quarantined files"`
	Force bool   `short:"f" help:"with --to, continue even if there are uncommitted changes or DIR is not empty; no file is overwritten"`
	File  string `xor:"what" placeholder:"PATH" help:"move one quarantined file back into the repository, and trust it until it changes"`
	List  bool   `xor:"what" help:"list the quarantined files"`
	JSON  bool   `help:"print JSON"`
}

func (promoteCmd) description() string {
	return "agentbox keeps the files that your editor, agent or shell would obey, such as .vscode/tasks.json, out of an imported repository. " +
		"They wait in a quarantine folder until you trust them."
}

func (promoteCmd) Help() string {
	return "agentbox promote @task --list\nagentbox promote @task --file .vscode/settings.json\nagentbox promote @task --to ~/code/task"
}

func (c *promoteCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) (err error) {
	var done quarantine.Promotion
	switch {
	case c.List:
		return c.list(a, l)
	case c.File != "":
		done, err = quarantine.PromoteFile(ctx, l, c.Box, c.File)
	case c.To != "":
		done, err = quarantine.Promote(ctx, l, c.Box, c.To, c.Force)
	default:
		return ui.Usage("promote needs a flag that says what to do").Hint("add --to DIR, --file PATH or --list")
	}
	if err != nil || !c.JSON {
		return err
	}
	return ui.JSON(a.Streams, done)
}

func (c *promoteCmd) list(a *app, l *launcher.Launcher) error {
	_, wire, err := l.FindImported(c.Box)
	if err != nil {
		return err
	}
	held := append([]tripwire.Held{}, wire.List()...)
	if c.JSON {
		return ui.JSON(a.Streams, held)
	}
	if len(held) == 0 {
		a.Say("the quarantine is empty")
		return nil
	}
	rows := [][]string{{"PATH", "KIND", "STORED"}}
	for _, one := range held {
		rows = append(rows, []string{one.Path, one.Kind, one.Stored})
	}
	return a.Table(rows)
}
