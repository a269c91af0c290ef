package undo

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"agentbox/internal/boxgit"
	"agentbox/internal/checkpoint"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/keeper"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/spec"
)

// source is what a new box is made from: a checkpoint, and the box that it is of.
type source struct {
	record *state.Record
	origin boxgit.Origin
	store  checkpoint.Store
	state  *checkpoint.Checkpoint
}

// Fork makes a new box with the commits, files, settings and conversation of another. At is a checkpoint, or nil for the present state.
func (h Handler) Fork(ctx context.Context, name, branch string, at *int) error {
	if err := git.CheckBranchName(branch); err != nil {
		return err
	}
	from, err := h.readSource(ctx, name, branch, at)
	if err != nil {
		return err
	}
	if h.DryRun {
		h.Streams.Say("would make box %s from box %s", branch, from.record.Name)
		return nil
	}
	b, err := h.makeBox(ctx, from, branch, checkpoint.Forked)
	if err != nil {
		return err
	}
	defer b.Unlock()
	if err := copyConversations(h.Store().Box(from.record.ID), b.Folder); err != nil {
		b.Streams.Warn("cannot copy the conversation: %v", err)
	}
	b.Streams.Say("made box %s from checkpoint %d of box %s", branch, from.state.Number, from.record.Name)
	sayHowToGoOn(b)
	return nil
}

func sayHowToGoOn(b *box.Box) {
	b.Streams.Detail("worktree:  %s", b.Record.Workspace)
	b.Streams.Detail("start it:  agentbox start %s", ui.Quote(b.Record.Name))
}

func (h Handler) readSource(ctx context.Context, name, branch string, at *int) (from source, err error) {
	b, err := h.open(ctx, name)
	if err != nil {
		return from, err
	}
	defer b.Unlock()
	if taken, err := git.In(h.Runner.Runner, b.Record.Repository).Commit(ctx, git.Heads+branch); taken != "" || err != nil {
		return from, cmp.Or(err, error(ui.Fail("branch %s exists already", branch).Hint("choose another name")))
	}
	from = source{record: b.Record, origin: b.Git.Origin(), store: b.Checkpoints().Store}
	if b.Record.Kind == state.InPlace {
		from.origin.Parent = b.Git.Main().Ref
	}
	if at != nil {
		from.state, err = load(from.store, *at, b.Argument())
		return from, err
	}
	if b.Git.Sync != nil {
		return from, ui.Fail("box %s is in the middle of a sync", b.Record.Name).
			Hint("fork it as it was before that with --at %d", b.Git.Sync.Checkpoint)
	}
	if from.state, err = b.SaveCheckpoint(ctx, checkpoint.Forked, ""); err != nil || h.DryRun {
		return from, err
	}
	if from.state == nil {
		return from, ui.Fail("the files of box %s are gone", b.Record.Name).Hint("choose one of `agentbox checkpoints %s` with --at", b.Argument())
	}
	return from, nil
}

// makeBox launches the new box once, which makes all that a box has. It returns the box open, with the source's files in it.
func (h Handler) makeBox(ctx context.Context, from source, branch string, reason checkpoint.Reason) (*box.Box, error) {
	head := from.state.Main().Head
	if head == "" {
		return nil, ui.Fail("checkpoint %d is from before the first commit", from.state.Number).Hint("commit, and try again")
	}
	result, err := h.Launch(ctx, from.record, []string{"true"}, h.Streams.Err, func(request *spec.Request) {
		request.Name, request.From, request.InPlace = branch, head, false
		request.FromBoxWork = head != from.state.Main().Base
	})
	if err != nil {
		return nil, err
	}
	b, err := h.open(ctx, result.BoxID)
	if err != nil {
		return nil, err
	}
	inheritSettings(b.Record, from.record)
	b.Git.Inherit(from.origin, from.state.Main().Base)
	if err = errors.Join(b.Save(), b.Git.Save()); err == nil {
		_, err = Restore(ctx, b, Restoration{Candidates: []*checkpoint.Checkpoint{from.state}, From: from.store, Reason: reason})
	}
	if err != nil {
		b.Unlock()
		return nil, ui.Fail("box %s did not get all of the files: %w", branch, err).
			Hint("remove it with `agentbox rm --force %s`, and try again", b.Argument())
	}
	return b, nil
}

func inheritSettings(record, from *state.Record) {
	if from.LastLaunch != nil {
		record.LastLaunch = new(*from.LastLaunch)
		record.LastLaunch.Flags = slices.DeleteFunc(slices.Clone(from.LastLaunch.Flags), func(flag string) bool { return flag == "--no-git-worktree" })
	}
	if from.Job != nil { // an unattended agent's work gets none of the user's defaults in the new box either
		record.Job = &state.Job{}
	}
}

// copyConversations copies only plain files, since the box may be running.
func copyConversations(from, to state.Box) error {
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(disk.Pack(writer, map[string]string{"/history": from.Path("history")})) }()
	if err := os.MkdirAll(to.Path("history"), 0o700); err != nil {
		return err
	}
	if err := disk.Unpack(reader, map[string]string{"/history": to.Path("history")}); err != nil {
		return err
	}
	transcript, err := disk.ReadUntrusted(from.Outbox(), keeper.TranscriptFile, 16<<20)
	if err != nil {
		return nil // there is no text for `logs`
	}
	return disk.Write(filepath.Join(to.Outbox(), keeper.TranscriptFile), transcript, 0o600)
}
