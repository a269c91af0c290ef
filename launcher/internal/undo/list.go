package undo

import (
	"cmp"
	"context"
	"io"
	"time"

	"agentbox/internal/checkpoint"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
)

// Listing is a box's checkpoints as the user sees them.
type Listing struct {
	// Checkpoints come with the oldest first.
	Checkpoints []Listed `json:"checkpoints"`
	// Ignored and Blocked are the paths in the workspace that no checkpoint has.
	Ignored []string `json:"ignored"`
	Blocked []string `json:"blocked"`
	// Removed is true if the box is gone.
	Removed bool `json:"removed"`
}

// Listed is one checkpoint.
type Listed struct {
	Number int               `json:"number"`
	Time   time.Time         `json:"time"`
	Reason checkpoint.Reason `json:"reason"`
	Prompt string            `json:"prompt"`
	Commit string            `json:"commit"`
	// Change is from the checkpoint before, or from its own commit if it is the first.
	Change checkpoint.Change `json:"change"`
	// LeftOut are other paths that it lacks, each with the reason.
	LeftOut []string `json:"left_out"`
}

// List needs no engine, and does not wait for the box's lock.
func (h Handler) List(ctx context.Context, name string) (listing Listing, err error) {
	var files checkpoint.Workspace
	if gone := h.findRemoved(ctx, name); gone != nil {
		listing.Removed = true
		files, err = gone.withoutFiles(h.Host)
	} else {
		files, err = h.peek(ctx, name)
	}
	if err != nil {
		return listing, err
	}
	all, err := files.List()
	if err != nil {
		return listing, err
	}
	changes, err := files.Changes(ctx, all)
	if err != nil {
		h.Streams.WarnError(err)
	}
	listing.Checkpoints = []Listed{}
	for i, c := range all {
		listing.Checkpoints = append(listing.Checkpoints, Listed{
			Number: c.Number, Time: c.Time, Reason: c.Reason, Prompt: c.Prompt, Commit: c.Main().Head, Change: changes[i],
			LeftOut: append([]string{}, c.LeftOut()...),
		})
	}
	ignored, err := files.Git.IgnoredFiles(ctx)
	listing.Ignored = append([]string{}, lists.Without(ignored, files.Git.Mountpoints)...)
	listing.Blocked = append([]string{}, files.Git.Blocked...)
	return listing, err
}

func (h Handler) peek(ctx context.Context, name string) (checkpoint.Workspace, error) {
	record, err := h.Find(ctx, name)
	if err != nil {
		return checkpoint.Workspace{}, err
	}
	b := h.Peek(record.ID, record)
	if _, err := b.OpenGit(); err != nil {
		return checkpoint.Workspace{}, err
	}
	return b.Checkpoints(), b.NeedCheckpoints(ctx)
}

// DiffSince writes how the box's files differ from a checkpoint's, with options for git diff-tree.
func (h Handler) DiffSince(ctx context.Context, name string, number int, out io.Writer, options ...string) error {
	b, err := h.open(ctx, name)
	if err != nil {
		return err
	}
	b.Unlock() // a reader as slow as a pager must not hold up the box
	files := b.Checkpoints()
	files.DryRun = false
	then, err := load(files.Store, number, b.Argument())
	if err != nil {
		return err
	}
	now, err := files.Save(ctx, b.Git.Survey, func(captured *checkpoint.Checkpoint) { captured.Reason = checkpoint.FilesChanged })
	if now == nil {
		return cmp.Or(err, b.CheckWorkspaceExists(), error(ui.Fail("the folder of box %s is no longer a git worktree", b.Record.Name)))
	}
	if leftOut := lists.Union(then.LeftOut(), now.LeftOut()...); len(leftOut) > 0 {
		b.Streams.Warn("these files are not compared:")
		b.Streams.List(leftOut, 10)
	}
	return files.Diff(ctx, then, now, out, options...)
}
