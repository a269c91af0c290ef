package cli

import (
	"os"

	"agentbox/internal/selfinstall"
)

type selfCmd struct {
	Install   selfInstallCmd   `cmd:"" help:"copy agentbox to ~/.local/bin/agentbox/, and add PATH and completion to your shell"`
	Uninstall selfUninstallCmd `cmd:"" help:"undo install; settings and boxes stay"`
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
	return a.apply(changes, "installed; open a new terminal to use it")
}

type selfUninstallCmd struct{}

func (selfUninstallCmd) Help() string { return "agentbox self uninstall" }

func (c *selfUninstallCmd) Run(a *app) error {
	changes, err := selfinstall.Uninstall(a.dirs)
	if err != nil {
		return err
	}
	return a.apply(changes, "uninstalled; your settings in "+a.dirs.Settings+" and your boxes stay")
}

func (a *app) apply(changes []selfinstall.Change, done string) error {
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
