// Package remove is `agentbox rm`.
package remove

import (
	"context"
	"errors"
	"slices"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/session"
	"agentbox/launcher/internal/workspace"
)

// Boxes finds and opens the boxes to remove.
type Boxes interface {
	Scope(ctx context.Context) (box.Scope, error)
	FindEach(ctx context.Context, names []string) ([]*state.Record, error)
	OpenWork(ctx context.Context, record *state.Record) (*box.Box, error)
	GiveUpRemote(ctx context.Context, record *state.Record, failure error) bool
}

// Handler removes boxes.
type Handler struct {
	Boxes   Boxes
	Streams ui.Streams
}

// Options choose the boxes to remove, and how.
type Options struct {
	// All means every box of this project. So does Merged, if no box is named.
	All bool
	// Merged passes over the boxes that have work of their own.
	Merged bool
	// Force removes a box although it has such work. Its commits are kept all the same.
	Force bool
}

// Remove goes on after a box that it refuses, and then returns failed.
func (h Handler) Remove(ctx context.Context, names []string, options Options) (failed bool, err error) {
	records, err := h.choose(ctx, names, options)
	if err != nil {
		return false, err
	}
	if len(records) == 0 {
		h.Streams.Say("there is no box here")
	}
	options.Force = options.Force && !options.Merged
	for _, record := range records {
		if ctx.Err() != nil {
			return true, context.Cause(ctx)
		}
		b, err := h.Boxes.OpenWork(ctx, record)
		if err != nil && options.Force && h.Boxes.GiveUpRemote(ctx, record, err) {
			b, err = h.Boxes.OpenWork(ctx, record)
		}
		if err == nil {
			err = removeBox(ctx, b, options)
			b.Unlock()
		}
		if box.IsRefusal(err) && options.Merged {
			h.Streams.Say("box %s is not removed: it is running, or has work that is not merged", record.Name)
		} else if err != nil {
			failed = true
			h.Streams.Report(err)
		}
	}
	return failed, nil
}

func (h Handler) choose(ctx context.Context, names []string, options Options) ([]*state.Record, error) {
	if len(names) > 0 || !options.All && !options.Merged {
		return h.Boxes.FindEach(ctx, names)
	}
	scope, err := h.Boxes.Scope(ctx)
	if err == nil && !scope.InProject {
		err = ui.Usage("this folder is not in a project, and rm does not remove the boxes of all projects at once").
			Hint("run it in a project, or name the boxes")
	}
	return scope.Project, err
}

// Box removes a box that was opened with its work. It refuses one whose work is saved nowhere else.
func Box(ctx context.Context, b *box.Box) error { return removeBox(ctx, b, Options{}) }

// removeBox explains a refusal only if the user will read that, because an explanation looks at every other box.
func removeBox(ctx context.Context, b *box.Box, options Options) error {
	reasons, err := reasonsToKeep(ctx, b)
	mayBeUnsaved := len(reasons) > 0 || err != nil
	switch {
	case options.Merged && mayBeUnsaved && err == nil:
		return box.Refuse(errors.New("the box is not merged"))
	case mayBeUnsaved && !options.Force:
		return explainRefusal(ctx, b, reasons, err)
	}
	if b.Host.DryRun {
		b.Streams.Say("would remove box %s", b.Record.Name)
		return nil
	}
	canUndo := false
	if mayBeUnsaved {
		canUndo, err = session.EraseUnsaved(context.WithoutCancel(ctx), b)
	} else {
		err = session.Erase(context.WithoutCancel(ctx), b)
	}
	if err != nil {
		return err
	}
	b.Streams.Say("removed box %s", b.Record.Name)
	if canUndo && !disk.IsDir(b.Record.Workspace) {
		b.Streams.Detail("to restore it within a week:  agentbox undo %s", ui.Quote(b.Record.Name))
	}
	return nil
}

const isRunning = "its session is running"

// reasonsToKeep lists what a removal would lose or interrupt.
func reasonsToKeep(ctx context.Context, b *box.Box) ([]string, error) {
	var reasons []string
	if b.Busy() {
		reasons = append(reasons, isRunning)
	}
	if b.CollectErr != nil {
		reasons = append(reasons, "some of its commits have not reached your repository")
	}
	unsaved, err := workspace.Of(b).Unsaved(ctx, b)
	return append(reasons, unsaved...), err
}

// explainRefusal turns the results of reasonsToKeep into an error with a hint.
func explainRefusal(ctx context.Context, b *box.Box, reasons []string, err error) error {
	switch {
	case errors.Is(err, boxgit.ErrUnreadable):
		return box.Refuse(err)
	case err != nil:
		return ui.Fail("cannot tell whether box %s has unsaved work: %w", b.Record.Name, err).Hint("look at %s, and add --force", b.Record.Workspace)
	case slices.Equal(reasons, []string{isRunning}) && b.Record.Stage == nil: // the changes of a staged box are known only at its end
		return box.Refuse(ui.Fail("box %s is still running", b.Record.Name).
			Hint("end it with `agentbox stop %s`, or add --force to stop and remove it", b.Argument()))
	}
	return box.Refuse(workspace.Of(b).ExplainUnsaved(ctx, b, reasons))
}
