package cli

import (
	"context"

	"agentbox/internal/ui"
	"agentbox/launcher"
)

type execCmd struct {
	boxArg
	// Stray catches a command that lacks its --, for a better error than kong's.
	Stray []string `arg:"" optional:"" hidden:"" passthrough:""`
}

func (execCmd) Help() string { return "agentbox exec fix-login -- npm test" }

func (c *execCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) (err error) {
	if len(a.tail) == 0 || len(c.Stray) > 0 {
		return ui.Usage("exec needs its command after --").Hint("write agentbox exec [BOX] -- COMMAND")
	}
	a.status, err = l.Exec(ctx, c.Box, a.tail)
	return err
}
