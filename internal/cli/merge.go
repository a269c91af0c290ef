package cli

import (
	"context"

	"agentbox/launcher"
)

type mergeCmd struct {
	boxArg
	Squash bool  `help:"make one commit of all the box's work"`
	Rm     bool  `help:"remove the box afterwards"`
	Commit *bool `negatable:"" help:"commit uncommitted work first without asking; --no-commit leaves it out"`
}

func (mergeCmd) Help() string { return "agentbox merge fix-login --squash --rm" }

func (c *mergeCmd) Run(ctx context.Context, l *launcher.Launcher) error {
	return l.Merge(ctx, c.Box, launcher.MergeOptions{Squash: c.Squash, Remove: c.Rm, Commit: c.Commit})
}
