// Package undo is `agentbox checkpoints`, `undo`, `fork` and `diff --since`: all that reads a box's checkpoints.
package undo

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"agentbox/internal/activity"
	"agentbox/internal/checkpoint"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/errand"
)

// Handler serves those commands.
type Handler struct{ errand.Runner }

// Options shape an undo.
type Options struct {
	// Number is that of a checkpoint, or nil for the last one that differs.
	Number *int
	// Paths are the files and folders to restore, or empty for all of them and the branch.
	Paths []string
}

// open opens a box that has checkpoints, with its commits collected.
func (h Handler) open(ctx context.Context, name string) (*box.Box, error) {
	record, err := h.Find(ctx, name)
	if err == nil {
		err = h.AwaitErrand(ctx, record)
	}
	if err != nil {
		return nil, err
	}
	b, err := h.OpenGitWork(ctx, record)
	if err != nil {
		return nil, err
	}
	if err := b.NeedCheckpoints(ctx); err != nil {
		b.Unlock()
		return nil, err
	}
	return b, nil
}

// load explains a number that no checkpoint has. Argument names the box in a command.
func load(store checkpoint.Store, number int, argument string) (*checkpoint.Checkpoint, error) {
	loaded, err := store.Load(number)
	if errors.Is(err, checkpoint.ErrUnknown) {
		return nil, ui.Fail("box %s has no checkpoint %d", argument, number).Hint("`agentbox checkpoints %s` lists them", argument)
	}
	return loaded, err
}

// Undo puts a box back as it was at a checkpoint. It also brings back a box that was removed by force.
func (h Handler) Undo(ctx context.Context, name string, options Options) error {
	if gone := h.findRemoved(ctx, name); gone != nil {
		return h.bringBack(ctx, *gone, options)
	}
	b, err := h.open(ctx, name)
	if err != nil {
		return err
	}
	defer b.Unlock()
	if err := b.NeedSharedFiles(); err != nil {
		return err
	}
	if files := b.Supervisor(); b.Live() && files.Running() && files.Activity().State == activity.Working {
		return ui.Fail("the agent in box %s is working, and would write over the restored files", b.Record.Name).
			Hint("interrupt it in `agentbox attach %[1]s`, or end it with `agentbox stop %[1]s`", b.Argument())
	}
	r := Restoration{From: b.Checkpoints().Store, Reason: checkpoint.AfterUndo}
	if r.Only, err = pathsIn(b, options.Paths); err != nil {
		return err
	}
	if r.Candidates, err = candidates(b, options); err != nil {
		return err
	}
	result, err := Restore(ctx, b, r)
	if err != nil {
		return err
	}
	return report(b, result, options)
}

// candidates leaves out the checkpoints of other branches, which a box in the user's own checkout may have.
func candidates(b *box.Box, options Options) ([]*checkpoint.Checkpoint, error) {
	isOfThisBranch := func(c *checkpoint.Checkpoint) bool { return c.Branch == b.Git.Main().Ref }
	if options.Number == nil {
		all, err := b.Checkpoints().List()
		slices.Reverse(all)
		return lists.Filter(all, isOfThisBranch), err
	}
	chosen, err := load(b.Checkpoints().Store, *options.Number, b.Argument())
	if err == nil && !isOfThisBranch(chosen) && len(options.Paths) == 0 {
		err = ui.Fail("checkpoint %d was saved on %s, but the box is now on %s", chosen.Number, chosen.Branch, b.Git.Main().Ref).
			Hint("take only its files with `agentbox undo %s %d --path .`", b.Argument(), chosen.Number)
	}
	return []*checkpoint.Checkpoint{chosen}, err
}

// pathsIn turns the user's paths into paths from the workspace's root. Outside the workspace, a relative path starts at that root.
func pathsIn(b *box.Box, given []string) (paths []string, err error) {
	root, from := b.Record.Workspace, b.Record.Workspace
	if disk.IsWithin(root, b.Host.Dir) {
		from = b.Host.Dir
	}
	for _, path := range given {
		whole := filepath.Join(from, path)
		if filepath.IsAbs(path) {
			whole = filepath.Join(disk.Real(filepath.Dir(path)), filepath.Base(path))
		}
		relative, inside := disk.Within(root, whole)
		if !inside {
			return nil, ui.Usage("--path %s is not in the box's folder", path).Hint("name it from the root of %s", root)
		}
		paths = append(paths, relative)
	}
	return paths, nil
}

func report(b *box.Box, result Restored, options Options) error {
	name := b.Argument()
	switch {
	case result.Target == nil && options.Number != nil:
		b.Streams.Say("nothing to restore: checkpoint %d is the same as the box is now", *options.Number)
		return nil
	case result.Target == nil:
		return ui.Fail("nothing to undo: no checkpoint of box %s differs from its present state", b.Record.Name).
			Hint("`agentbox checkpoints %s` lists them, and what they leave out", name)
	}
	verb := "restored"
	if b.Host.DryRun {
		verb = "would restore"
	}
	target := result.Target
	b.Streams.Say("%s checkpoint %d, from %s ago, changing %s", verb, target.Number, ui.Age(target.Time), ui.Count(len(result.Paths), "file"))
	b.Streams.List(result.Paths, 10)
	if head := target.Main().Head; len(options.Paths) == 0 && head != "" && head != result.Before.Main().Head {
		b.Streams.Say("branch %s goes from %.8s to %.8s", b.Git.Main().Branch(), result.Before.Main().Head, head)
	}
	if !b.Host.DryRun {
		b.Streams.Detail("to reverse this:  agentbox undo %s %d", name, result.Before.Number)
	}
	return nil
}
