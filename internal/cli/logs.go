package cli

import (
	"context"

	"agentbox/launcher"
)

type logsCmd struct {
	Box    string `arg:"" complete:"boxes" help:"a branch, name or id, or . for the current folder's box"`
	Follow bool   `short:"f" help:"go on until the session has ended"`
}

func (logsCmd) Help() string { return "agentbox logs fix-login -f" }

func (c *logsCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	return l.Logs(ctx, c.Box, c.Follow, a.Out)
}
