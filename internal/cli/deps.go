package cli

import (
	"context"
	"path/filepath"

	"agentbox/internal/agent"
	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type importArg struct {
	Box string `arg:"" optional:"" complete:"imports" help:"the imported box, as @NAME; the current folder's box if left out"`
}

type depsCmd struct {
	importArg
	Cwd  string `placeholder:"DIR" help:"install in this folder, relative to the repository's root"`
	JSON bool   `help:"with --dry-run, print the plan as JSON"`
}

func (depsCmd) description() string {
	return "agentbox runs the project's package manager, or the command after --. The box can reach the package registries only while that " +
		"command runs."
}

func (depsCmd) Help() string {
	return "agentbox deps @task\nagentbox deps @task --cwd client -- npm install left-pad"
}

func (c *depsCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	record, _, err := l.FindImported(c.Box)
	if err != nil {
		return err
	}
	dir := c.Cwd
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(record.Workspace, dir)
	}
	relative, inside := disk.Within(record.Workspace, disk.Real(dir))
	request := launcher.Request{
		Name: record.Name, Agent: agent.None, Args: a.tail, Visit: &state.ImportedLaunch{Purpose: state.Deps, Dir: relative},
	}
	switch {
	case c.Cwd != "" && (!inside || !disk.IsDir(dir)):
		return ui.Usage("--cwd: the workspace has no folder %s", c.Cwd).Hint("give a path relative to %s", record.Workspace)
	case l.DryRun:
		return a.showPlan(ctx, l, request, c.JSON)
	case c.JSON:
		return ui.Usage("--json needs --dry-run").Hint("leave it out")
	}
	if a.status, err = l.Launch(ctx, request); err != nil || ctx.Err() != nil {
		return err
	}
	if now, _, err := l.FindImported(record.Name); err != nil || now.Session != nil { // the user has left it running
		return err
	}
	// Replace the container, so that no process that had access to the registries is left running.
	_, err = l.Launch(ctx, launcher.Request{Name: record.Name, Agent: agent.None, Visit: &state.ImportedLaunch{Purpose: state.Idle}})
	return err
}
