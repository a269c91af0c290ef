package cli

import (
	"context"
	"errors"

	"agentbox/internal/staged"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type pendingArg struct {
	Box string `arg:"" optional:"" complete:"boxes" help:"the staged box; this project's pending change if left out"`
}

type applyCmd struct {
	pendingArg
	Without []string `sep:"none" placeholder:"PATH" complete:"paths" help:"leave out a file or folder, named from the project's root"`
	Force   bool     `short:"f" xor:"clash" help:"overwrite what you have changed since the run"`
	Branch  bool     `xor:"clash" help:"commit it on a new branch, and leave your files alone"`
	JSON    bool     `help:"print what was done, or what is in the way, as JSON"`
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
