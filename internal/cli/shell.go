package cli

import (
	"context"

	"agentbox/launcher"
)

type shellCmd struct{ boxArg }

func (shellCmd) Help() string { return "agentbox shell fix-login" }

func (c *shellCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) (err error) {
	a.status, err = l.Exec(ctx, c.Box, []string{"bash"})
	return err
}
