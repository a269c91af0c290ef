package box

import (
	"context"
	"fmt"
	"time"

	"agentbox/internal/boxgit"
	"agentbox/internal/checkpoint"
	"agentbox/internal/state"
	"agentbox/internal/ui"
)

// HasCheckpoints is true for a box that works directly in a checkout of the user's repository. The git state must be open.
func (b *Box) HasCheckpoints() bool {
	return (b.Record.Kind == state.Worktree || b.Record.Kind == state.InPlace) && b.Git != nil && b.Git.Main() != nil
}

// NeedCheckpoints fails for a box that has none.
func (b *Box) NeedCheckpoints(ctx context.Context) error {
	if err := b.NeedGit(ctx); err != nil || b.HasCheckpoints() {
		return err
	}
	return ui.Fail("box %s is %s, and such a box has no checkpoints", b.Record.Name, b.Record.Kind).
		Hint("see its work with `agentbox diff %s`", b.Argument())
}

// Checkpoints returns the box's files with their store. The git state must be open.
func (b *Box) Checkpoints() checkpoint.Workspace {
	return checkpoint.Workspace{Store: checkpoint.StoreOf(b.Host.Store(), b.Folder.ID), Git: b.Git, DryRun: b.Host.DryRun}
}

// SaveCheckpoint saves the box's files, and notes whether any are uncommitted. It returns nil if the box has no checkpoints, or no files.
func (b *Box) SaveCheckpoint(ctx context.Context, reason checkpoint.Reason, prompt string) (*checkpoint.Checkpoint, error) {
	return b.saveCheckpoint(ctx, reason, prompt, func(*checkpoint.Checkpoint) {})
}

// SaveLastCheckpoint saves one that outlasts the box, and from which the box can be made again.
func (b *Box) SaveLastCheckpoint(ctx context.Context) (*checkpoint.Checkpoint, error) {
	if b.Record.Kind != state.Worktree { // any other box leaves its files behind
		return nil, nil
	}
	return b.saveCheckpoint(ctx, checkpoint.BoxRemoved, "", func(captured *checkpoint.Checkpoint) {
		captured.Removed = new(b.removed())
	})
}

func (b *Box) removed() checkpoint.Removed {
	return checkpoint.Removed{Record: b.Record, Origin: b.Git.Origin(), Time: time.Now()}
}

// KeepAfterRemoval makes an earlier checkpoint outlast the box.
func (b *Box) KeepAfterRemoval(number int) error {
	return b.Checkpoints().KeepAfterRemoval(number, b.removed())
}

func (b *Box) saveCheckpoint(
	ctx context.Context, reason checkpoint.Reason, prompt string, complete func(*checkpoint.Checkpoint),
) (saved *checkpoint.Checkpoint, err error) {
	if !b.HasCheckpoints() || b.Host.DryRun {
		return nil, nil
	}
	survey := func(ctx context.Context) (found []boxgit.Checkout, err error) {
		if found, err = b.Git.Survey(ctx); err == nil {
			b.Surveyed = found
		}
		return found, err
	}
	return b.Checkpoints().Save(ctx, survey, func(captured *checkpoint.Checkpoint) {
		captured.Reason, captured.Prompt = reason, prompt
		complete(captured)
	})
}

// WarnOfCheckpoint takes the error, or nil, of a checkpoint without which the command goes on.
func (b *Box) WarnOfCheckpoint(err error) {
	if err != nil {
		b.Streams.WarnError(fmt.Errorf("cannot save a checkpoint of box %s: %w", b.Record.Name, err))
	}
}
