package launcher

import (
	"context"

	"agentbox/internal/changes"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/guestfiles"
	"agentbox/internal/state"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
)

// Staged is a locked box whose project is under a throwaway layer. It is for agentbox's own commands.
type Staged struct {
	Record *state.Record
	Layer  changes.Layer
	// Live is true while its command runs, and Kept if it has a container that could still write the layer.
	Live, Kept bool
	box        *box
}

// Reviewable resolves a BOX argument. Left out, it means the pending change if there is one.
func (l *Launcher) Reviewable(ctx context.Context, name string) (state.Identity, error) {
	if record, err := l.findStaged(ctx, name); err == nil && record.Pending() {
		return record.Identity, nil
	}
	record, err := l.find(ctx, name)
	if err != nil {
		return state.Identity{}, err
	}
	return record.Identity, nil
}

// OpenStaged opens a staged box by its name or id, or without one the current folder's pending change.
// It first deals with an apply that was cut short.
func (l *Launcher) OpenStaged(ctx context.Context, name string) (*Staged, error) {
	record, err := l.findStaged(ctx, name)
	if err != nil {
		return nil, err
	}
	b, err := l.openExisting(ctx, record)
	if err != nil {
		return nil, err
	}
	if err := b.resumeApply(); err != nil {
		b.close()
		return nil, err
	}
	return &Staged{Record: b.record, Layer: b.layer(), Live: b.live(), Kept: b.container != nil, box: b}, nil
}

func (l *Launcher) findStaged(ctx context.Context, name string) (*state.Record, error) {
	if name != "" {
		record, err := l.find(ctx, name)
		if err == nil && record.Stage == nil {
			err = ui.Fail("box %s is not staged: its work is in %s", record.Name, record.Workspace).Hint("see `agentbox help merge` and `agentbox help rm`")
		}
		return record, err
	}
	scope, err := l.scope(ctx)
	if err != nil {
		return nil, err
	}
	here := l.stagedHere(scope.project)
	pending := filter(here, (*state.Record).Pending)
	if len(pending) == 0 { // a kill may have come between the end of an apply and the box's removal
		pending = filter(here, func(r *state.Record) bool { return r.Container == nil && r.Stage.Purpose != state.Serve })
	}
	switch len(pending) {
	case 0:
		return nil, ui.Fail("no change is pending here").Hint("stage one with `agentbox try --json COMMAND`")
	case 1:
		return pending[0], nil
	}
	return nil, ui.Usage("which change?\n%s", describe(pending)).Hint("name its box")
}

// stagedHere returns the staged boxes of the innermost project around the current folder.
func (l *Launcher) stagedHere(records []*state.Record) (here []*state.Record) {
	for _, record := range records {
		switch _, inside := disk.Within(record.Workspace, l.Dir); {
		case !inside || record.Stage == nil:
		case len(here) == 0 || len(record.Workspace) > len(here[0].Workspace):
			here = []*state.Record{record}
		case record.Workspace == here[0].Workspace:
			here = append(here, record)
		}
	}
	return here
}

// Close lets the lock go.
func (s *Staged) Close() { s.box.close() }

// Changes lists what the layer holds.
func (s *Staged) Changes(ctx context.Context) ([]changes.Change, error) {
	if !disk.IsDir(s.Layer.Project) {
		return nil, ui.Fail("the project %s is gone", s.Layer.Project).Hint("put it back, or run `agentbox rm --force %s`", s.Record.ID)
	}
	if s.Kept || s.box.DryRun {
		return s.Layer.Scan(ctx)
	}
	return s.Layer.Changes(ctx)
}

// Writes lists what the run wrote outside the project. Whole is false if the guest could not finish that list.
func (s *Staged) Writes() (writes []guestfiles.Write, whole bool) {
	return guestfiles.ReadWrites(s.box.folder.Outbox(), s.Record.Stage.Run+writesSuffix)
}

// Freeze stops a kept container, so that nothing writes the layer while it is applied.
func (s *Staged) Freeze(ctx context.Context) error {
	if b := s.box; b.container != nil && b.container.Running {
		if err := b.engine.Stop(ctx, b.container.Name, stopGrace); err != nil {
			return err
		}
		b.container.Running = false
	}
	return nil
}

// Finish ends the change for that reason. The box goes too, unless it has a kept container and keep is set.
func (s *Staged) Finish(ctx context.Context, why string, keep bool) error {
	if s.box.DryRun {
		return nil
	}
	if err := s.box.closeStage(why); err != nil || keep && s.Kept {
		return err
	}
	return s.box.erase(context.WithoutCancel(ctx))
}

// Trust adds hosts to the list that the box uses. With none it only ends the project's observing.
func (s *Staged) Trust(ctx context.Context, rules []gateway.Rule) error {
	settings, err := s.box.gatewayFiles().Load()
	if err != nil || len(rules) == 0 && trust.Decided(s.box.Dirs.State, settings.ProjectList) {
		return err
	}
	return s.box.addToProjectList(ctx, settings.ProjectList, rules)
}

// sayPending ends a staged session that the command which started it no longer follows.
func (b *box) sayPending() {
	if b.record.Pending() && !b.launched {
		b.Streams.Say("nothing has reached the project yet")
		b.Streams.Detail("decide:  agentbox review %s", ui.Quote(b.record.Name))
	}
}

// unapplied is unsaved for a staged box.
func (b *box) unapplied(ctx context.Context) ([]string, error) {
	if err := b.resumeApply(); err != nil || !b.record.Pending() || b.live() {
		return nil, err
	}
	list, err := b.layer().Scan(ctx)
	if count, _ := b.layer().Check(changes.Select(list, nil), changes.Options{}); count > 0 {
		return []string{"a pending change to " + ui.Count(count, "path")}, err
	}
	return nil, err
}
