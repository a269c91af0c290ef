package cli

import (
	"context"
	"errors"

	"agentbox/internal/staged"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type pendingArg struct {
	Box string `arg:"" optional:"" complete:"boxes" help:"the box that holds the change; this project's pending change if left out"`
}

type applyCmd struct {
	pendingArg
	Without []string `sep:"none" placeholder:"PATH" complete:"paths" help:"leave out a file or folder, relative to the project's root"`
	Force   bool     `short:"f" xor:"clash" help:"apply the change even to files that you have edited since the run"`
	Branch  bool     `xor:"clash" help:"commit the change on a new branch, and leave your files as they are"`
	JSON    bool     `help:"print what was applied, or which of your edits conflict with the change, as JSON"`
}

func (applyCmd) description() string {
	return "A pending change holds the edits of `agentbox try`, or of a --staged session, that you have neither applied nor discarded. To " +
		"look at the change first, run `agentbox review`."
}

func (applyCmd) Help() string { return "agentbox apply\nagentbox apply --without .vscode" }

func (c *applyCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	outcome, err := staged.Apply(ctx, l, c.Box, staged.ApplyOptions{Without: c.Without, Force: c.Force, Branch: c.Branch})
	if c.JSON && (err == nil || len(outcome.Clashes) > 0) {
		err = errors.Join(err, ui.JSON(a.Streams, outcome))
	}
	return err
}

type discardCmd struct{ pendingArg }

func (discardCmd) Help() string { return "agentbox discard" }

func (c *discardCmd) Run(ctx context.Context, l *launcher.Launcher) error {
	return staged.Discard(ctx, l, c.Box)
}
