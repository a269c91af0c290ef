package box

import (
	"context"
	"os"
	"slices"

	"agentbox/internal/agent"
	"agentbox/internal/backend"
	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// Box is a box that this process has opened.
type Box struct {
	Host    *Host
	Streams ui.Streams
	Folder  state.Box
	// Record is nil for a box that has never started.
	Record *state.Record
	// Backend and Container are set by FindContainer. Container is nil if the box has none.
	Backend   backend.Backend
	Container *runtime.Container
	// Git is set by OpenGit.
	Git *boxgit.Box

	// CollectErr is why CollectCommits has just failed, or nil.
	CollectErr error
	// WillSummarize is true if a summary will tell of the commits that are collected.
	WillSummarize bool
	// Surveyed is what the last SaveCheckpoint has found, or nil.
	Surveyed []boxgit.Checkout
	// GatewayEnded is true if a session behind the gateway has just ended.
	GatewayEnded bool
	// Launched is true if this process has started the box's session.
	Launched bool

	unlock func()
}

// Peek returns a box without locking it. Record may be nil.
func (h *Host) Peek(id string, record *state.Record) *Box {
	return &Box{Host: h, Streams: h.Streams, Folder: h.Store().Box(id), Record: record, unlock: func() {}}
}

// Open locks a box and reads its record.
func (h *Host) Open(ctx context.Context, id string) (*Box, error) {
	b := h.Peek(id, nil)
	return b, b.Lock(ctx)
}

// Lock takes the box's lock, also after Unlock, and reads the record again. A dry run takes no lock.
func (b *Box) Lock(ctx context.Context) (err error) {
	b.unlock()
	if !b.Host.DryRun {
		unlock, err := b.Folder.Lock(ctx, func() { b.Streams.Say("waiting for another agentbox that is changing this box") })
		if err != nil {
			return err
		}
		b.unlock = unlock
		b.sayUnsaid()
	}
	before := b.Record
	b.Record, err = b.Folder.Load()
	if err != nil {
		b.unlock()
	}
	moved := before != nil && b.Record != nil && before.Workspace != b.Record.Workspace
	if b.Git != nil && (moved || b.Git.Reload() != nil) {
		b.Git = nil // OpenGit reads the state again, and reports any failure
	}
	return err
}

// UnsaidFile, in a box's folder, has the messages of a background process for the user's next command on that box.
const UnsaidFile = "unsaid"

func (b *Box) sayUnsaid() {
	if text, err := os.ReadFile(b.Folder.Path(UnsaidFile)); err == nil && !b.Host.Background {
		_, _ = b.Streams.Err.Write(text)
		_ = os.Remove(b.Folder.Path(UnsaidFile))
	}
}

// Unlock lets the lock go. It can be repeated.
func (b *Box) Unlock() { b.unlock() }

// Save writes the record.
func (b *Box) Save() error { return b.Folder.Save(b.Record) }

// OpenGit reads the box's git state, the first time that it is needed.
func (b *Box) OpenGit() (*boxgit.Box, error) {
	if b.Git == nil {
		opened, err := boxgit.Open(b.Host.Runner, b.Folder, b.Record.Workspace)
		if err != nil {
			return nil, err
		}
		b.Git = opened
	}
	b.Git.ReadOnly, b.Git.Mountpoints = b.Host.DryRun, b.Record.Mountpoints
	return b.Git, nil
}

// Supervisor returns the files of the process that serves the box's gateway.
func (b *Box) Supervisor() supervisor.Files { return supervisor.Files{Box: b.Folder} }

// recorded returns the record of the box's container, which is empty if there is none.
func (b *Box) recorded() state.Container {
	if b.Record == nil || b.Record.Container == nil {
		return state.Container{}
	}
	return *b.Record.Container
}

// HasAgent is false for a box that was last started with --agent none.
func (b *Box) HasAgent() bool { return b.Record.Agent != agent.None }

// HasLink reports whether the box has a container with a guest, and so has settings for a supervisor.
func (b *Box) HasLink() bool { return b.HasGateway() || b.recorded().Link > 0 }

// HasGateway reports whether the box has a container behind the gateway.
func (b *Box) HasGateway() bool { return b.recorded().Gateway }

// IsRemote reports whether the box has a container on another machine.
func (b *Box) IsRemote() bool { return b.recorded().Remote != nil }

// StaysStopped reports whether the box has a container that is kept, stopped, for what its create-time commands installed.
func (b *Box) StaysStopped() bool { return b.recorded().StaysStopped }

// Argument is how a command that is pasted in the current folder names the box: by its name if that is enough,
// and otherwise by its id.
func (b *Box) Argument() string {
	own := b.Record
	records, _ := b.Host.Store().Records()
	hasNamesake := slices.ContainsFunc(records, func(other *state.Record) bool {
		bothStaged := other.Stage != nil && own.Stage != nil // each checkout finds its own
		return other.ID != own.ID && other.Name == own.Name && other.Repository == own.Repository && !bothStaged
	})
	if own.Import == nil && (hasNamesake || !b.IsNear()) {
		return own.ID
	}
	return ui.Quote(own.Name)
}

// IsNear reports whether the current folder lies in the box's project or workspace.
func (b *Box) IsNear() bool {
	return disk.IsWithin(b.Record.Project, b.Host.Dir) || disk.IsWithin(b.Record.Workspace, b.Host.Dir)
}

// CheckWorkspaceExists fails if the box's folder has been deleted under its container.
func (b *Box) CheckWorkspaceExists() error {
	if disk.IsDir(b.Record.Workspace) {
		return nil
	}
	return ui.Fail("the folder of box %s, %s, is gone", b.Record.Name, b.Record.Workspace).
		Hint("end it with `agentbox stop %s`, and launch it again", b.Argument())
}
