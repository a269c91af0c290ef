package undo

import (
	"context"
	"slices"

	"agentbox/internal/boxgit"
	"agentbox/internal/checkpoint"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
)

// findRemoved returns the last checkpoint of a box of this project that was removed by force. It returns nil if there is none, or if
// another box has that name now.
func (h Handler) findRemoved(ctx context.Context, name string) *source {
	orphans := checkpoint.Orphans(h.Store())
	if len(orphans) == 0 {
		return nil
	}
	if _, err := h.Find(ctx, name); err == nil {
		return nil
	}
	repo, _ := h.Discover(ctx, h.Dir)
	for _, store := range orphans {
		last, _ := store.Last()
		if last == nil || last.Removed == nil || last.Removed.Record == nil {
			continue
		}
		record := last.Removed.Record
		if record.ID == name || record.Name == name && repo != nil && record.Repository == repo.CommonDir {
			return &source{record: record, origin: last.Removed.Origin, store: store, state: last}
		}
	}
	return nil
}

// withoutFiles returns a removed box's checkpoints, with a git that has only the repository's objects.
func (s source) withoutFiles(host *box.Host) (checkpoint.Workspace, error) {
	g, err := host.ReadGit(s.record)
	if err == nil {
		g.Adopt(s.record.Name, boxgit.Place{Path: ".", CommonDir: s.record.Repository})
		g.Main().Base = s.origin.Base
	}
	return checkpoint.Workspace{Store: s.store, Git: g}, err
}

// bringBack makes a removed box again.
func (h Handler) bringBack(ctx context.Context, from source, options Options) (err error) {
	name := from.record.Name
	if len(options.Paths) > 0 {
		return ui.Fail("box %s has been removed", name).Hint("bring all of it back with `agentbox undo %s`", ui.Quote(name))
	}
	if options.Number != nil {
		if from.state, err = load(from.store, *options.Number, ui.Quote(name)); err != nil {
			return err
		}
	}
	if disk.IsDir(from.record.Workspace) {
		return ui.Fail("box %s has been removed, but its files are still in %s", name, from.record.Workspace).
			Hint("continue with those files: `agentbox start %s`", ui.Quote(name))
	}
	tip, err := git.In(h.Runner.Runner, from.record.Repository).Commit(ctx, git.Heads+name)
	if err != nil {
		return err
	}
	if !slices.Contains([]string{"", from.state.Main().Head, from.origin.Base}, tip) {
		h.Streams.Warn("branch %s has moved since the removal, and is put back; its newer commits stay in a checkpoint", name)
	}
	if h.DryRun {
		h.Streams.Say("would bring box %s back", name)
		return nil
	}
	b, err := h.makeBox(ctx, from, name, checkpoint.AfterUndo)
	if err != nil {
		return err
	}
	defer b.Unlock()
	b.Streams.Say("box %s is back, without its ignored files and its conversation", name)
	sayHowToGoOn(b)
	return nil
}
