package launcher

import (
	"context"
	"io"

	"agentbox/launcher/internal/catchup"
	"agentbox/launcher/internal/errand"
	"agentbox/launcher/internal/undo"
)

type (
	// CommandLine starts boxes with the flags that they remember.
	CommandLine = errand.CommandLine
	// SyncOptions shape a sync.
	SyncOptions = catchup.Options
	// UndoOptions shape an undo.
	UndoOptions = undo.Options
)

func (l *Launcher) errands(commandLine CommandLine) errand.Runner {
	return errand.Runner{Boxes: l.boxes(), CommandLine: commandLine}
}

// Sync brings the named boxes or, without any, all of this project's up to date with their bases. It goes on after one that fails.
func (l *Launcher) Sync(ctx context.Context, commandLine CommandLine, names []string, options SyncOptions) (failed bool, err error) {
	return catchup.Handler{Runner: l.errands(commandLine)}.Sync(ctx, names, options)
}

// Checkpoints lists the saved states of a box's files.
func (l *Launcher) Checkpoints(ctx context.Context, name string) (undo.Listing, error) {
	return undo.Handler{Runner: l.errands(nil)}.List(ctx, name)
}

// DiffSince writes how a box's files differ from a checkpoint's, with options for git diff-tree.
func (l *Launcher) DiffSince(ctx context.Context, name string, number int, out io.Writer, options ...string) error {
	return undo.Handler{Runner: l.errands(nil)}.DiffSince(ctx, name, number, out, options...)
}

// Undo puts a box back as it was at a checkpoint.
func (l *Launcher) Undo(ctx context.Context, commandLine CommandLine, name string, options UndoOptions) error {
	return undo.Handler{Runner: l.errands(commandLine)}.Undo(ctx, name, options)
}

// Fork makes a box on a new branch from another box, as that is now or, unless at is nil, as it was at that checkpoint.
func (l *Launcher) Fork(ctx context.Context, commandLine CommandLine, name, branch string, at *int) error {
	return undo.Handler{Runner: l.errands(commandLine)}.Fork(ctx, name, branch, at)
}
