package cli

import (
	"context"

	"agentbox/internal/ui"
	"agentbox/launcher"
)

type syncCmd struct {
	Box     []string `arg:"" optional:"" complete:"boxes" help:"the boxes to bring up to date, or . for the current folder's box"`
	All     bool     `help:"every box of this project that has a base branch"`
	Merge   *bool    `negatable:"rebase" help:"merge the base instead of rebasing onto it; the default once the branch is pushed"`
	Onto    string   `placeholder:"BRANCH" complete:"branches" xor:"onto" help:"make that branch the base, and move only the box's own commits onto it"`
	Resolve bool     `xor:"conflict" help:"ask the box's agent to finish a conflict, and wait for that"`
	Abort   bool     `xor:"conflict,onto" help:"go back to before a sync that has stopped at a conflict"`
}

func (syncCmd) Help() string {
	return "agentbox sync fix-login\nagentbox sync --all --resolve\nagentbox sync fix-login --abort"
}

func (c *syncCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	if c.All == (len(c.Box) > 0) {
		return ui.Usage("sync takes either box names or --all").Hint("give one or the other")
	}
	failed, err := l.Sync(ctx, a.relauncher(l), c.Box, launcher.SyncOptions{Merge: c.Merge, Onto: c.Onto, Resolve: c.Resolve, Abort: c.Abort})
	if failed {
		a.status = ui.StatusFailure
	}
	return err
}
