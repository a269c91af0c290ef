package cli

import (
	"context"

	"agentbox/internal/ui"
	"agentbox/launcher"
)

type stopCmd struct {
	Box []string `arg:"" optional:"" complete:"boxes" help:"the boxes to stop; the current folder's box if left out"`
	All bool     `help:"stop every box that ls shows here"`
}

func (stopCmd) Help() string { return "agentbox stop fix-login\nagentbox stop --all" }

func (c *stopCmd) Run(ctx context.Context, l *launcher.Launcher) error {
	if c.All && len(c.Box) > 0 {
		return ui.Usage("--all takes no box names").Hint("name the boxes, or give only --all")
	}
	return l.Stop(ctx, c.Box, c.All)
}
