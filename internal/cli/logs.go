package cli

import (
	"context"

	"agentbox/launcher"
)

type logsCmd struct {
	requiredBoxArg
	Follow bool `short:"f" help:"keep printing until the session ends"`
}

func (logsCmd) Help() string { return "agentbox logs fix-login -f" }

func (c *logsCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	return l.Logs(ctx, c.Box, c.Follow, a.Out)
}
