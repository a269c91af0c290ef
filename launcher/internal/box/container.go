package box

import (
	"context"
	"os"
	"time"

	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/mailbox"
	"agentbox/runtime"
)

// StopGrace is how long an agent has to end by itself.
const StopGrace = 10 * time.Second

// RemovalLock is held, in a box's folder, while the engine removes the container of a session that has already returned.
const RemovalLock = "removal"

// RebuildHint is the fix for a kept container that no longer fits.
const RebuildHint = "add --rebuild to replace the container, which deletes its files outside the project"

// FindContainer asks the record's backend for the record's container.
func (b *Box) FindContainer(ctx context.Context) (err error) {
	b.Container = nil
	if !b.Host.Backends.Installed(b.Record.Engine) {
		return nil
	}
	if b.Backend, err = b.Host.ChooseBackend(ctx, b.Record.Engine); err != nil {
		return err
	}
	// Another machine's engine would not find a local container, and the session would be taken for ended.
	if err := backend.NeedSharedFiles(b.Backend); err != nil && !b.IsRemote() {
		return err
	}
	if b.IsRemote() && disk.Exists(b.Supervisor().EndedElsewhere()) {
		return nil
	}
	b.AwaitRemoval(ctx)
	b.awaitStart(ctx)
	found, err := b.Backend.FindContainer(ctx, b.Record.Container.Name)
	if b.Owns(found) {
		b.Container = found
	}
	return err
}

// NeedBackend chooses a backend for a helper, in a box that has no container.
func (b *Box) NeedBackend(ctx context.Context) (err error) {
	if b.Backend != nil {
		return nil
	}
	reference := b.Record.Engine
	if !b.Host.Backends.Installed(reference) {
		reference = ""
	}
	b.Backend, err = b.Host.ChooseBackend(ctx, reference)
	return err
}

// Owns reports whether a container, which may be nil, is this box's.
func (b *Box) Owns(container *runtime.Container) bool {
	return container != nil && container.Box == b.Folder.ID && container.State == b.Host.StateLabel()
}

// Live reports whether the box's session is running.
func (b *Box) Live() bool {
	if b.Container == nil || !b.Container.Running || b.Record.Session == nil {
		return false
	}
	// A session beside the main process ends with the agentbox that follows it.
	return !mailbox.SessionRun(b.Folder, b.Record.Session).Ended() && (b.Record.Session.Main || b.Folder.Attached())
}

// NeedSharedFiles refuses a box that is running on another machine, whose files and git this one cannot change.
func (b *Box) NeedSharedFiles() error {
	if b.IsRemote() && b.Live() {
		return ui.Fail("box %s is running on another machine", b.Record.Name).Hint("wait for its task, or end it with `agentbox stop %s`", b.Argument())
	}
	return nil
}

// Busy is Live, except for a session that only keeps an imported box up.
func (b *Box) Busy() bool { return b.Live() && b.Record.Session.Purpose != state.Idle }

// startLock is held, in a box's folder, by the engine's client that starts a session. That client outlives a kill of agentbox.
const startLock = "starting"

// LockStart returns the lock for that client to inherit. The caller closes it.
func (b *Box) LockStart() (*os.File, error) {
	_ = os.Remove(b.Folder.Path(startLock)) // the last session's client may still hold that one
	return disk.CreateLocked(b.Folder.Path(startLock))
}

// awaitStart waits for a container that the engine is still making for an agentbox which was killed.
// The session would otherwise be closed as ended, and its container would then appear without a record.
func (b *Box) awaitStart(ctx context.Context) {
	isStarting := func() bool {
		return b.Record.Session != nil && !mailbox.SessionRun(b.Folder, b.Record.Session).Begun() && disk.Held(b.Folder.Path(startLock))
	}
	if b.Host.DryRun || !isStarting() {
		return
	}
	b.Streams.Say("waiting for the container that an earlier command was starting")
	proc.Poll(ctx, 20*time.Millisecond, time.Minute, func() bool { return !isStarting() })
}

// AwaitRemoval waits until the container of a session that has already returned is gone.
func (b *Box) AwaitRemoval(ctx context.Context) {
	path := b.Folder.Path(RemovalLock)
	if !disk.Exists(path) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, StopGrace)
	defer cancel()
	release, err := disk.Lock(ctx, path, func() { b.Streams.Say("waiting for the last session's container to be removed") })
	if err == nil {
		release()
	}
}

// StopContainer stops the box's container if it runs.
func (b *Box) StopContainer(ctx context.Context) error {
	if b.Container == nil || !b.Container.Running {
		return nil
	}
	if b.IsRemote() && b.Record.Job != nil { // otherwise the task would take this for an eviction, and go on
		b.Record.Job.StoppedByUser = true
		if err := b.Save(); err != nil {
			return err
		}
	}
	if err := b.Backend.Stop(ctx, b.Container.Name, StopGrace); err != nil {
		return err
	}
	b.Container.Running = false
	return nil
}

// StartIdle starts the kept container without a session, unless it runs.
func (b *Box) StartIdle(ctx context.Context) error {
	if b.Container.Running {
		return nil
	}
	if err := disk.Write(mailbox.IdleMark(b.Folder), nil, 0o600); err != nil {
		return err
	}
	if err := b.Host.Store().BeginWrites(b.Folder.ID, b.Record.Container.Writable); err != nil {
		return err
	}
	if err := b.Backend.Do(ctx, backend.Start{Container: b.Container.Name, Detach: true}); err != nil {
		return ui.Fail("cannot start the kept container %s: %w", b.Container.Name, err).Hint("launch the box with --rebuild to replace it")
	}
	b.Container.Running = true
	return nil
}

// Executor returns a function that runs a short command of agentbox's own in a container.
// The function does not use the box, so another goroutine may call it.
func (b *Box) Executor(container string) func(ctx context.Context, command []string) error {
	chosen, putOffPause := b.Backend, b.pauseGuard()
	return func(ctx context.Context, command []string) error {
		defer putOffPause(ctx)()
		return chosen.Do(ctx, backend.Exec{Container: container, Command: command})
	}
}

// BlockPause keeps the tripwire from pausing the container until release is called. Call it around the start of an exec.
func (b *Box) BlockPause(ctx context.Context) (release func()) { return b.pauseGuard()(ctx) }

func (b *Box) pauseGuard() func(context.Context) (release func()) {
	if b.Record == nil || b.Record.Import == nil { // only an imported box is ever paused
		return func(context.Context) func() { return func() {} }
	}
	return b.Supervisor().BlockPause
}
