// Package review opens a staged box for the commands that show, apply or discard its change.
package review

import (
	"context"

	"agentbox/internal/changes"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/guestfiles"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/network"
	"agentbox/launcher/internal/session"
	"agentbox/launcher/internal/workspace"
)

// Boxes finds and opens boxes.
type Boxes interface {
	Find(ctx context.Context, name string) (*state.Record, error)
	Scope(ctx context.Context) (box.Scope, error)
	StagedHere(records []*state.Record) []*state.Record
	OpenExisting(ctx context.Context, record *state.Record) (*box.Box, error)
}

// Staged is a locked box whose project is under a throwaway layer.
type Staged struct {
	Record *state.Record
	Layer  changes.Layer
	// Live is true while its command runs, and Kept if it has a container that could still write the layer.
	Live, Kept bool
	box        *box.Box
}

// Find resolves a BOX argument. If that is empty, it means the pending change if there is one.
func Find(ctx context.Context, boxes Boxes, name string) (state.Identity, error) {
	record, err := findStaged(ctx, boxes, name)
	if err != nil || !record.Pending() {
		record, err = boxes.Find(ctx, name)
	}
	if err != nil {
		return state.Identity{}, err
	}
	return record.Identity, nil
}

// Open opens a staged box by its name or id or, without one, the current folder's pending change.
// It first deals with an apply that was cut short.
func Open(ctx context.Context, boxes Boxes, name string) (*Staged, error) {
	record, err := findStaged(ctx, boxes, name)
	if err != nil {
		return nil, err
	}
	b, err := boxes.OpenExisting(ctx, record)
	if err != nil {
		return nil, err
	}
	if err := workspace.ResumeApply(b); err != nil {
		b.Unlock()
		return nil, err
	}
	return &Staged{Record: b.Record, Layer: workspace.Layer(b), Live: b.Live(), Kept: b.Container != nil, box: b}, nil
}

func findStaged(ctx context.Context, boxes Boxes, name string) (*state.Record, error) {
	if name != "" {
		record, err := boxes.Find(ctx, name)
		if err == nil && record.Stage == nil {
			err = ui.Fail("box %s is not staged: its work is in %s", record.Name, record.Workspace).
				Hint("see `agentbox help merge` and `agentbox help rm`")
		}
		return record, err
	}
	scope, err := boxes.Scope(ctx)
	if err != nil {
		return nil, err
	}
	here := boxes.StagedHere(scope.Project)
	pending := lists.Filter(here, (*state.Record).Pending)
	if len(pending) == 0 { // a kill may have come between the end of an apply and the box's removal
		pending = lists.Filter(here, func(r *state.Record) bool { return r.Container == nil && r.Stage.Purpose != state.Serve })
	}
	switch len(pending) {
	case 0:
		return nil, ui.Fail("no change is pending here").Hint("stage one with `agentbox try --json COMMAND`")
	case 1:
		return pending[0], nil
	}
	return nil, ui.Usage("which change?\n%s", box.Describe(pending)).Hint("name its box")
}

// Close lets the lock go.
func (s *Staged) Close() { s.box.Unlock() }

// Changes lists what the layer holds.
func (s *Staged) Changes(ctx context.Context) ([]changes.Change, error) {
	if !disk.IsDir(s.Layer.Project) {
		return nil, ui.Fail("the project %s is gone", s.Layer.Project).Hint("put it back, or run `agentbox rm --force %s`", s.Record.ID)
	}
	if s.Kept || s.box.Host.DryRun {
		return s.Layer.Scan(ctx)
	}
	return s.Layer.Changes(ctx)
}

// Writes lists what the run wrote outside the project. Whole is false if the guest could not finish that list.
func (s *Staged) Writes() (writes []guestfiles.Write, whole bool) {
	return guestfiles.ReadWrites(s.box.Folder.Outbox(), s.Record.Stage.Run+mailbox.WritesSuffix)
}

// Freeze stops a kept container, so that nothing writes the layer while it is applied.
func (s *Staged) Freeze(ctx context.Context) error { return s.box.StopContainer(ctx) }

// Finish ends the change for that reason. The box goes too, unless it has a kept container and keep is set.
func (s *Staged) Finish(ctx context.Context, why string, keep bool) error {
	if s.box.Host.DryRun {
		return nil
	}
	if err := workspace.CloseChange(s.box, why); err != nil || keep && s.Kept {
		return err
	}
	return session.Erase(context.WithoutCancel(ctx), s.box)
}

// Trust adds hosts to the allowlist that the box uses. Without hosts, it only ends the open network of the project's first runs.
func (s *Staged) Trust(ctx context.Context, rules []gateway.Rule) error {
	settings, err := s.box.Supervisor().Load()
	if err != nil || len(rules) == 0 && trust.Decided(s.box.Host.Dirs.State, settings.ProjectList) {
		return err
	}
	return network.AddToProjectList(ctx, s.box.Host, settings.ProjectList, rules)
}
