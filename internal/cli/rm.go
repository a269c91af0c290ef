package cli

import (
	"context"

	"agentbox/internal/ui"
	"agentbox/launcher"
)

type rmCmd struct {
	Box    []string `arg:"" optional:"" complete:"boxes" help:"the boxes to remove; the current folder's box if left out"`
	Force  bool     `short:"f" help:"also if it runs or has unsaved work; undo can bring it back for a week, but not its ignored files"`
	Merged bool     `help:"only boxes with no work of their own; all of this project's if none is named"`
	All    bool     `help:"every box of this project"`
}

func (rmCmd) Help() string { return "agentbox rm fix-login\nagentbox rm --merged" }

func (c *rmCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	if c.All && len(c.Box) > 0 {
		return ui.Usage("--all takes no box names").Hint("give one or the other")
	}
	failed, err := l.Remove(ctx, c.Box, launcher.RemoveOptions{All: c.All, Merged: c.Merged, Force: c.Force})
	if failed {
		a.status = ui.StatusFailure
	}
	return err
}
