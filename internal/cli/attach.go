package cli

import (
	"context"

	"agentbox/launcher"
)

// boxArg is the BOX argument of the commands that work on one box.
type boxArg struct {
	Box string `arg:"" optional:"" complete:"boxes" help:"a box's branch, name or id; the current folder's box if left out"`
}

type attachCmd struct{ boxArg }

func (attachCmd) Help() string { return "agentbox attach fix-login" }

func (c *attachCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) (err error) {
	a.status, err = l.Attach(ctx, c.Box)
	return err
}
