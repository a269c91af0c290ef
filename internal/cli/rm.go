package cli

import (
	"context"

	"agentbox/internal/ui"
	"agentbox/launcher"
)

type rmCmd struct {
	Box    []string `arg:"" optional:"" complete:"boxes" help:"the boxes to remove; the current folder's box if left out"`
	Force  bool     `short:"f" help:"remove a box even if it is running or has unsaved work; for a week, undo can restore that work, except for files that git ignores"`
	Merged bool     `help:"remove only boxes that have no unmerged work; without BOX, every such box of this project"`
	All    bool     `help:"remove every box of this project"`
}

func (rmCmd) description() string {
	return "agentbox removes the box's container, worktree and conversations. It deletes the branch only if agentbox made the branch and it " +
		"has been merged."
}

func (rmCmd) Help() string { return "agentbox rm fix-login\nagentbox rm --merged" }

func (c *rmCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	if c.All && len(c.Box) > 0 {
		return ui.Usage("--all takes no box names").Hint("name the boxes, or give only --all")
	}
	failed, err := l.Remove(ctx, c.Box, launcher.RemoveOptions{All: c.All, Merged: c.Merged, Force: c.Force})
	if failed {
		a.status = ui.StatusFailure
	}
	return err
}
