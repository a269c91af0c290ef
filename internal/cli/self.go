package cli

import (
	"context"
	"os"
	"path/filepath"

	"agentbox/internal/config"
	"agentbox/internal/gate"
	"agentbox/internal/selfinstall"
	"agentbox/internal/staged"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type selfCmd struct {
	Install   selfInstallCmd   `cmd:"" help:"copy agentbox to ~/.local/bin/agentbox/, and set up PATH and completion in your shell"`
	Uninstall selfUninstallCmd `cmd:"" help:"remove what install has added, and keep your settings and boxes"`
	Skills    selfSkillsCmd    `cmd:"" help:"install two Claude Code skills that use try to update or fix the dependencies of many repositories"`
	Prune     selfPruneCmd     `cmd:"" help:"delete the images, agent installations and other files that no box uses"`
}

func (selfCmd) Help() string { return "agentbox self install" }

type selfInstallCmd struct{}

func (selfInstallCmd) Help() string { return "agentbox self install --dry-run" }

func (c *selfInstallCmd) Run(a *app) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	changes, err := selfinstall.Install(a.dirs, program, os.Getenv("SHELL"))
	if err != nil {
		return err
	}
	return a.applyChanges(changes, "installed; open a new terminal to use it")
}

type selfUninstallCmd struct{}

func (selfUninstallCmd) Help() string { return "agentbox self uninstall" }

func (c *selfUninstallCmd) Run(a *app) error {
	// The gate is turned off first, because the changes of Uninstall are computed from the same shell start-up files.
	off, err := gate.Off(a.dirs)
	if err != nil {
		return err
	}
	if len(off) > 0 {
		if err := a.applyChanges(off, "the gate is off"); err != nil {
			return err
		}
	}
	changes, err := selfinstall.Uninstall(a.dirs)
	if err != nil {
		return err
	}
	return a.applyChanges(changes, "uninstalled; your settings in "+a.dirs.Settings+" and your boxes stay")
}

type selfSkillsCmd struct{}

func (selfSkillsCmd) Help() string { return "agentbox self skills" }

func (c *selfSkillsCmd) Run(a *app) error {
	dir := filepath.Join(config.EnvDir("CLAUDE_CONFIG_DIR", a.dirs.Home, ".claude"), "skills")
	changes, err := selfinstall.Skills(staged.Skills(), dir)
	if err != nil {
		return err
	}
	return a.applyChanges(changes, `installed; ask Claude Code to "update all repositories in FOLDER", or to fix their vulnerable dependencies`)
}

type selfPruneCmd struct {
	JSON bool `help:"print JSON"`
}

func (selfPruneCmd) Help() string { return "agentbox self prune --dry-run" }

func (c *selfPruneCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	pruned, err := l.Prune(ctx)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return ui.JSON(a.Streams, pruned)
	case len(pruned) == 0:
		a.Say("nothing to prune")
		return nil
	}
	var rows [][]string
	var total int64
	for _, item := range pruned {
		rows = append(rows, []string{item.Kind, ui.Size(item.Bytes), item.Name})
		total += item.Bytes
	}
	verb := "freed"
	if l.DryRun {
		verb = "would free"
	}
	defer a.Say("%s up to %s; the real amount may be less, because images share layers", verb, ui.Size(total))
	return a.Table(rows)
}

// applyChanges makes and reports each change, and then prints the message done. A dry run only describes the changes.
func (a *app) applyChanges(changes []selfinstall.Change, done string) error {
	for _, change := range changes {
		if a.grammar.DryRun {
			a.Say("would %s", change.What)
			continue
		}
		a.Say("%s", change.What)
		if err := change.Do(); err != nil {
			return err
		}
	}
	if len(changes) == 0 {
		a.Say("nothing to change")
	} else if !a.grammar.DryRun {
		a.Say("%s", done)
	}
	return nil
}
