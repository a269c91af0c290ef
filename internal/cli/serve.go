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
	Detach bool     `negatable:"" help:"start in the background, and return at once"`
	JSON   bool     `help:"with --dry-run, print the plan as JSON"`
}

func (serveCmd) description() string {
	return "agentbox installs the dependencies in the box and runs COMMAND, which by default is the dev script of composer.json or " +
		"package.json. Ports 8000 and 5173 are published unless you name others. Nothing that the box writes reaches your project."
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
