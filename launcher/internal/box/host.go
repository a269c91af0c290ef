// Package box opens the boxes on this machine: it finds their records, locks them, and knows their containers and git state.
package box

import (
	"context"
	"errors"
	"path/filepath"
	"syscall"

	"agentbox/internal/backend"
	"agentbox/internal/boxgit"
	"agentbox/internal/checkpoint"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
)

// Host is the user's machine, as one command sees it.
type Host struct {
	// Background is true in a process that has no user to talk to.
	Background bool
	Streams    ui.Streams
	Runner     proc.Runner
	Dirs       config.Dirs
	// Dir is the real path of the current folder.
	Dir string
	// Containerfile is the text of the built-in image.
	Containerfile string
	// Signals are passed on to whatever runs in a box.
	Signals  <-chan syscall.Signal
	Verbose  bool
	DryRun   bool
	Backends backend.Finder

	// branches holds the results of BoxBranches, by repository.
	branches map[string]*boxgit.BoxBranches
	// hasRetiredCheckpoints is true once RetireExpiredCheckpoints has run.
	hasRetiredCheckpoints bool
}

// ForDryRun returns a copy of the host on which nothing is changed or asked.
func (h *Host) ForDryRun() *Host {
	dry := *h
	dry.DryRun = true
	return &dry
}

// Store holds the records of all boxes.
func (h *Host) Store() state.Store { return state.Store{Dir: h.Dirs.State} }

// StateLabel keeps apart the boxes of two state folders that share an engine.
func (h *Host) StateLabel() string { return disk.HashName(disk.Real(h.Dirs.State)) }

// EngineID stands for a box among all that share an engine. The names of its volumes and services hold it.
func (h *Host) EngineID(boxID string) string { return disk.HashName(boxID, h.StateLabel()) }

// SafeDir holds the folders that a project's safe boxes share.
func (h *Host) SafeDir(id state.Identity) string {
	project := id.Repository
	if project == "" {
		project = id.Project
	}
	return filepath.Join(h.Dirs.State, "safe", disk.HashName(project))
}

// ChooseBackend tells the user when it passes podman over.
func (h *Host) ChooseBackend(ctx context.Context, reference string) (backend.Backend, error) {
	chosen, passedOver, err := h.Backends.Choose(ctx, reference)
	if passedOver != nil && err == nil {
		h.Streams.Say("using %s, because %v", chosen.Name(), passedOver)
	}
	return chosen, err
}

// LockRepository has agentbox processes take turns. Git's own locks make a second `worktree add`, `stash` or
// `merge` fail halfway rather than wait. If a box's lock is needed too, take that one first.
func (h *Host) LockRepository(ctx context.Context, commonDir string) (release func(), err error) {
	if h.DryRun {
		return func() {}, nil
	}
	return disk.Lock(ctx, filepath.Join(h.Dirs.State, "locks", disk.HashName(commonDir)), func() {
		h.Streams.Say("waiting for another agentbox that is changing this repository")
	})
}

// ReadGit reads a box's git state without locking the box.
func (h *Host) ReadGit(record *state.Record) (*boxgit.Box, error) {
	return boxgit.Open(h.Runner, h.Store().Box(record.ID), record.Workspace)
}

// BoxBranches returns the branches that agentbox has made for a repository's boxes.
func (h *Host) BoxBranches(commonDir string) *boxgit.BoxBranches {
	if known := h.branches[commonDir]; known != nil {
		return known
	}
	var names []string
	records, _ := h.Store().Records()
	for _, record := range records {
		if record.Repository != commonDir {
			continue
		}
		if g, err := h.ReadGit(record); err == nil && g.MadeBranch {
			names = append(names, record.Name)
		}
	}
	if h.branches == nil {
		h.branches = map[string]*boxgit.BoxBranches{}
	}
	h.branches[commonDir] = boxgit.NewBoxBranches(names)
	return h.branches[commonDir]
}

// RetireExpiredCheckpoints deletes the checkpoints of removed boxes that need no longer be kept.
// Only the first call does that, so that the removal of many boxes does not read them all again for each box.
func (h *Host) RetireExpiredCheckpoints(ctx context.Context) {
	if h.hasRetiredCheckpoints {
		return
	}
	h.hasRetiredCheckpoints = true
	for _, store := range lists.Filter(checkpoint.Orphans(h.Store()), checkpoint.Store.IsExpired) {
		_ = store.Retire(ctx)
	}
}

// refusal marks a failure in which the backend had no part.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// Refuse marks err, which may be nil, as a failure in which the backend had no part.
func Refuse(err error) error {
	if err == nil {
		return nil
	}
	return refusal{err}
}

// IsRefusal reports whether err comes from Refuse.
func IsRefusal(err error) bool {
	_, refused := errors.AsType[refusal](err)
	return refused
}
