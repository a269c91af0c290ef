package launcher

import (
	"context"

	"agentbox/internal/boxgit"
	"agentbox/internal/link"
	"agentbox/internal/state"
	"agentbox/internal/tripwire"
	"agentbox/launcher/internal/imports"
	"agentbox/launcher/internal/job"
	"agentbox/launcher/internal/push"
	"agentbox/launcher/internal/review"
	"agentbox/launcher/internal/workspace"
)

// All in this file is for agentbox's own commands.
type (
	// Staged is a locked box whose project is under a throwaway layer.
	Staged = review.Staged
	// Imported is a locked box that has, or is about to get, a stranger's repository.
	Imported = imports.Imported
	// Job follows one attempt at a task.
	Job = job.Job
)

// Reviewable resolves a BOX argument. If that is empty, it means the pending change if there is one.
func (l *Launcher) Reviewable(ctx context.Context, name string) (state.Identity, error) {
	return review.Find(ctx, l.boxes(), name)
}

// OpenStaged opens a staged box by its name or id or, without one, the current folder's pending change.
func (l *Launcher) OpenStaged(ctx context.Context, name string) (*Staged, error) {
	return review.Open(ctx, l.boxes(), name)
}

// ImportNames lists the imported boxes, without reading any record.
func (l *Launcher) ImportNames() []string { return imports.Names(l.host().Store()) }

// NewImport reserves a name that is free, and checks that the engine works.
func (l *Launcher) NewImport(ctx context.Context, name, engine string) (*Imported, error) {
	return imports.New(ctx, l.host(), name, engine)
}

// OpenImported opens an imported box with all of its commits collected, and its workspace checked.
func (l *Launcher) OpenImported(ctx context.Context, name string) (*Imported, error) {
	return imports.Open(ctx, l.boxes(), name)
}

// FindImported reads an imported box's record. It neither locks the box nor asks the engine.
func (l *Launcher) FindImported(name string) (*state.Record, tripwire.Wire, error) {
	record, err := l.host().FindImported(name)
	if err != nil {
		return nil, tripwire.Wire{}, err
	}
	return record, workspace.Tripwire(record.Identity), nil
}

// FollowJob returns nil if that attempt has not begun.
func (l *Launcher) FollowJob(ctx context.Context, boxID, jobID string) (*Job, error) {
	return job.Follow(ctx, l.host(), boxID, jobID)
}

// PreparePush collects a running box's commits, and checks the push that the box asks for.
func (l *Launcher) PreparePush(ctx context.Context, boxID string, request link.Push) (boxgit.Push, error) {
	return push.Prepare(ctx, l.host(), boxID, request)
}
