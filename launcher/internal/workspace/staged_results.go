package workspace

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"agentbox/internal/changes"
	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
)

// layerOf gives just the layer's paths if stage is nil.
func layerOf(folder state.Box, workspace string, stage *state.Stage) changes.Layer {
	layer := changes.Layer{Project: workspace, Dir: folder.Path("layer")}
	if stage != nil {
		layer.Overlay, layer.Masked, layer.Began = stage.Overlay, stage.Masked, stage.Began
	}
	return layer
}

// Layer returns the layer of a staged box.
func Layer(b *box.Box) changes.Layer { return layerOf(b.Folder, b.Record.Workspace, b.Record.Stage) }

// ResumeApply finishes or undoes an apply that was cut short.
func ResumeApply(b *box.Box) error {
	if !b.Record.Pending() || b.Host.DryRun {
		return nil
	}
	finished, err := Layer(b).Resume()
	if clashed, ok := errors.AsType[*changes.ClashError](err); ok {
		b.Streams.Warn("finished an apply that had been interrupted, apart from %s that you have changed since", ui.Count(len(clashed.Clashes), "path"))
		return nil
	}
	if err != nil {
		return ui.Fail("cannot finish an apply that was interrupted: %w", err).
			Hint("remove the cause, and run `agentbox apply %s` again", ui.Quote(b.Record.Name))
	}
	if !finished {
		return nil
	}
	b.Streams.Say("finished an apply that had been interrupted")
	return CloseChange(b, state.Applied)
}

// CloseChange ends a box's pending change, if it has one. It must come before any removal, or what is left of
// the layer would be taken for a change.
func CloseChange(b *box.Box, why string) error {
	if !b.Record.Pending() {
		return nil
	}
	b.Record.Stage.Closed = why
	return b.Save()
}

// DiscardChange is CloseChange for a change that nobody has decided on.
func DiscardChange(b *box.Box) error {
	if b.Record.Pending() && b.Record.Stage.Observed { // nobody has vouched for the hosts that filled the cache
		if err := disk.RemoveAll(b.Record.Stage.Cache); err != nil {
			return err
		}
	}
	return CloseChange(b, state.Discarded)
}

func (*staged) PrepareExec(_ context.Context, b *box.Box, _ supervisor.Config, _ *mailbox.Request) ([]string, error) {
	Layer(b).Forget()
	if !b.Record.Pending() {
		b.Streams.Warn("what you change here cannot be applied: %s", b.Record.Stage.Closed)
	}
	return nil, nil
}

// ReportChanges has nothing to do, as the review names the hazards before anything reaches the project.
func (*staged) ReportChanges(context.Context, *box.Box, time.Time, time.Time) {}

func (*staged) LaunchCommand(b *box.Box, more ...string) string {
	stage := b.Record.Stage
	if stage.Purpose == state.StagedSession {
		return startCommand(b, stage.Dir, []string{"--staged"}, more)
	}
	words := []string{"agentbox", stage.Purpose, "--keep-container"}
	if b.Record.Name != stage.Purpose {
		words = append(words, "--name", b.Record.Name)
	}
	return commandIn(b, stage.Dir, slices.Concat(words, recordedFlags(b), more, []string{"--"}, stage.Command))
}

// Ending leaves the contacts of try to its review, which lists the hosts.
func (*staged) Ending(b *box.Box) Ending {
	return Ending{HideContacts: b.Record.Stage.Purpose == state.Try, HideOffer: b.Record.Stage.Purpose == state.Serve}
}

func (*staged) Unsaved(ctx context.Context, b *box.Box) ([]string, error) {
	if err := ResumeApply(b); err != nil || !b.Record.Pending() || b.Live() {
		return nil, err
	}
	list, err := Layer(b).Scan(ctx)
	if count, _ := Layer(b).Check(changes.Select(list, nil), changes.Options{}); count > 0 {
		return []string{"a pending change to " + ui.Count(count, "path")}, err
	}
	return nil, err
}

func (*staged) ExplainUnsaved(_ context.Context, b *box.Box, reasons []string) error {
	return ui.Fail("box %s cannot be removed yet:\n%s", b.Record.Name, strings.Join(reasons, "\n")).
		Hint("see `agentbox review %[1]s`, or discard everything with `agentbox rm --force %[1]s`", b.Argument())
}

func (*staged) Remove(ctx context.Context, b *box.Box) error {
	layer := Layer(b)
	// The work folder of docker's overlay has a file of root's, so it takes a container to remove. The files go meanwhile.
	var removing sync.WaitGroup
	removing.Go(func() { _ = disk.RemoveLargeTree(layer.Files()) })
	_ = b.RemoveTree(ctx, layer.Work(), b.Record.Image)
	removing.Wait()
	return b.RemoveTree(ctx, layer.Dir, b.Record.Image)
}
