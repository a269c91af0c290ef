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

// initProject writes the project's default-flags and setup.sh for the toolchains and commit hooks that it finds. It keeps existing files.
func (a *app) initProject(ctx context.Context) error {
	l, err := a.launcher()
	if err != nil {
		return err
	}
	checkout := l.UsersCheckout(ctx)
	if checkout == "" {
		return ui.Fail("%s is not in a checkout of your own", l.Dir).Hint("change to the project's checkout")
	}
	found := preset.Project{Dirs: []string{checkout}}.Detect()
	flags := "# Flags for this project's boxes, one per line; `agentbox help start` lists them.\n" +
		"# If a flag gives a box more access, agentbox asks each user before it uses the flag.\n"
	if len(devcontainer.Find(checkout)) == 0 {
		for _, flag := range found.Flags {
			flags += flag + "\n"
		}
	}
	if boxgit.HasHooks(ctx, git.In(l.Runner, checkout), checkout) {
		flags += "--hooks\n"
	}
	script := "#!/bin/bash\n# This script runs in each new box before the agent starts, and again when it or a lock file changes.\n" +
		"# It stops at the first command that fails. The files that it adds to the project are reused for the next box.\n"
	for _, command := range found.Commands {
		script += command + "\n"
	}
	if len(found.Commands) == 0 {
		a.Say("found no package manager's files in %s, so the set-up script has no command yet", checkout)
	}
	if err := a.createIfMissing(filepath.Join(checkout, config.ProjectFlagsFile), flags, 0o644); err != nil {
		return err
	}
	return a.createIfMissing(filepath.Join(checkout, config.SetUpFile), script, 0o644)
}

// suggestProjectFiles tells the user, once for a project, if its boxes would start without their dependencies.
func (a *app) suggestProjectFiles(ctx context.Context, l *launcher.Launcher) {
	checkout := l.UsersCheckout(ctx)
	if checkout == "" || disk.Exists(filepath.Join(checkout, config.SetUpFile)) || len(devcontainer.Find(checkout)) > 0 {
		return
	}
	if commands := (preset.Project{Dirs: []string{checkout}}).Detect().Commands; len(commands) > 0 && a.dirs.FirstTime("setup", checkout) {
		a.Say("to have each new box run `%s` before the agent starts, run `agentbox config init --project`", strings.Join(commands, "; "))
	}
}
