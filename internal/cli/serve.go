package cli

import (
	"context"

	"agentbox/internal/staged"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type serveCmd struct {
	Flags  runFlags `embed:""`
	Detach bool     `negatable:"" help:"start in the background and return"`
	JSON   bool     `help:"with --dry-run, print the plan as JSON"`
}

func (serveCmd) Help() string { return "agentbox serve\nagentbox serve -p 3000 npm run dev" }

func (c *serveCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) (err error) {
	run := c.Flags.run(a.tail)
	run.Detach = c.Detach
	if len(run.Ports) == 0 {
		run.Ports = []string{"8000", "5173"}
	}
	if l.DryRun {
		return a.showPlan(ctx, l, run.Request(state.Serve, true), c.JSON)
	}
	if c.JSON {
		return ui.Usage("--json needs --dry-run").Hint("leave it out")
	}
	a.status, err = staged.Serve(ctx, l, run)
	return err
}
