package cli

import (
	"context"

	"agentbox/internal/ui"
	"agentbox/launcher"
)

type syncCmd struct {
	Box     []string `arg:"" optional:"" complete:"boxes" help:"the boxes to bring up to date, or . for the current folder's box"`
	All     bool     `help:"update every box of this project that has a base branch"`
	Merge   *bool    `negatable:"rebase" help:"merge the base branch instead of rebasing onto it; this is the default once the box's branch has been pushed"`
	Onto    string   `placeholder:"BRANCH" complete:"branches" xor:"onto" help:"make BRANCH the base branch, and move only the box's own commits onto it"`
	Resolve bool     `xor:"conflict" help:"ask the box's agent to resolve a conflict, and wait until it has"`
	Abort   bool     `xor:"conflict,onto" help:"cancel a sync that has stopped at a conflict, and put the box back as it was"`
}

func (syncCmd) description() string {
	return "The base branch is the one from which a box's branch was made, usually main. agentbox rebases the box's commits onto that " +
		"branch, and keeps uncommitted changes. It does not fetch, so pull in your own checkout first."
}

func (syncCmd) Help() string {
	return "agentbox sync fix-login\nagentbox sync --all --resolve\nagentbox sync fix-login --abort"
}

func (c *syncCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	if c.All == (len(c.Box) > 0) {
		return ui.Usage("sync takes either box names or --all").Hint("name the boxes, or give only --all")
	}
	failed, err := l.Sync(ctx, a.relauncher(l), c.Box, launcher.SyncOptions{Merge: c.Merge, Onto: c.Onto, Resolve: c.Resolve, Abort: c.Abort})
	if failed {
		a.status = ui.StatusFailure
	}
	return err
}
