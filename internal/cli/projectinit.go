package cli

import (
	"context"
	"path/filepath"
	"strings"

	"agentbox/devcontainer"
	"agentbox/internal/boxgit"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/preset"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

// initProject writes the project's two files for the toolchains and commit hooks that it finds. It keeps a file that exists.
func (a *app) initProject(ctx context.Context) error {
	l, err := a.launcher()
	if err != nil {
		return err
	}
	checkout := l.UsersCheckout(ctx)
	if checkout == "" {
		return ui.Fail("%s is not a project of yours", l.Dir).Hint("change to your own checkout")
	}
	found := preset.Project{Dirs: []string{checkout}}.Detect()
	flags := "# Flags for this project's boxes, one per line; `agentbox help start` lists them.\n" +
		"# One that reaches beyond a box needs each user's consent.\n"
	if len(devcontainer.Find(checkout)) == 0 {
		for _, flag := range found.Flags {
			flags += flag + "\n"
		}
	}
	if boxgit.HasHooks(ctx, git.In(l.Runner, checkout), checkout) {
		flags += "--hooks\n"
	}
	script := "#!/bin/bash\n# This runs in a new box before its command, and again when this file or a lock file changes.\n" +
		"# The first command that fails ends it. What it adds to the project is saved for the next box.\n"
	for _, command := range found.Commands {
		script += command + "\n"
	}
	if len(found.Commands) == 0 {
		a.Say("found no package manager's files in %s, so the set-up script has no command yet", checkout)
	}
	if err := a.writeProjectFile(filepath.Join(checkout, config.ProjectFlagsFile), flags); err != nil {
		return err
	}
	return a.writeProjectFile(filepath.Join(checkout, config.SetUpFile), script)
}

func (a *app) writeProjectFile(path, text string) error {
	switch {
	case disk.Exists(path):
		a.Say("kept %s", path)
	case a.grammar.DryRun:
		a.Say("would write %s", path)
	default:
		if err := disk.Write(path, []byte(text), 0o644); err != nil {
			return err
		}
		a.Say("wrote %s", path)
	}
	return nil
}

// suggestProjectFiles tells the user, once for a project, if its boxes would start without their dependencies.
func (a *app) suggestProjectFiles(ctx context.Context, l *launcher.Launcher) {
	checkout := l.UsersCheckout(ctx)
	if checkout == "" || disk.Exists(filepath.Join(checkout, config.SetUpFile)) || len(devcontainer.Find(checkout)) > 0 {
		return
	}
	if commands := (preset.Project{Dirs: []string{checkout}}).Detect().Commands; len(commands) > 0 && a.dirs.FirstTime("setup", checkout) {
		a.Say("to start each box with `%s` done, run `agentbox config init --project`", strings.Join(commands, "; "))
	}
}
