package cli

import (
	"context"

	"agentbox/launcher"
)

type shellCmd struct{ boxArg }

func (shellCmd) Help() string { return "agentbox shell fix-login" }

func (c *shellCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	return a.execute(ctx, l, c.Box, launcher.Execution{Command: []string{"bash"}})
}
