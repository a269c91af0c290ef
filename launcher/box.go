package launcher

import (
	"context"
	"os"
	"slices"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/runtime"
)

// box is a box that this process has opened.
type box struct {
	*Launcher
	folder state.Box
	// record is nil for a box that has never started.
	record *state.Record
	unlock func()
	// engine and container are set by look. Container is nil if the box has none.
	engine    *runtime.Engine
	container *runtime.Container
	// git is set by openGit.
	git *boxgit.Box
	// knownRivals, by repository, is filled by rivals.
	knownRivals map[string]*boxgit.Rivals
	// stranded is why commits have just failed to come home, or nil.
	stranded error
	// summing is true if a summary will tell of the commits that come home.
	summing bool
	// rescuing is true while commits go to a stand-in for a lost repository, which rescue tells of itself.
	rescuing bool
	// networked is true if a session behind the gateway has just ended.
	networked bool
	// launched is true if this process has started the session.
	launched bool
	// syncing is true if the next command has to bring the box's git up to date.
	syncing bool
}

// open locks a box and reads its record.
func (l *Launcher) open(ctx context.Context, id string) (*box, error) {
	b := &box{Launcher: l, folder: l.store().Box(id), unlock: func() {}}
	return b, b.lock(ctx)
}

// lock takes the box's lock, again if it was let go, and rereads the record.
func (b *box) lock(ctx context.Context) (err error) {
	b.unlock()
	if !b.DryRun {
		unlock, err := b.folder.Lock(ctx, func() { b.Streams.Say("waiting for another agentbox that is changing this box") })
		if err != nil {
			return err
		}
		b.unlock = unlock
	}
	before := b.record
	if b.record, err = b.folder.Load(); err != nil {
		b.unlock()
	}
	moved := before != nil && b.record != nil && before.Workspace != b.record.Workspace
	if b.git != nil && (moved || b.git.Reload() != nil) {
		b.git = nil // openGit reads it again, and reports any failure
	}
	return err
}

// close lets the lock go.
func (b *box) close() { b.unlock() }

// look asks the engine about the box's container, if the record expects one, and deals with a
// session that has ended unseen.
func (b *box) look(ctx context.Context) (err error) {
	b.container = nil
	if b.record == nil {
		return nil
	}
	if b.record.Container == nil {
		if _, err := b.openGit(); err != nil || b.DryRun {
			return err
		}
		b.bringHome(ctx, "", true)                                                                      // only if that failed last time
		if slices.ContainsFunc(b.record.Owned, func(owned state.Owned) bool { return owned.Running }) { // a launch was killed
			b.stopServices(ctx)
			return b.folder.Save(b.record)
		}
		return nil
	}
	if err := b.findContainer(ctx); err != nil {
		return err
	}
	if b.live() || b.DryRun {
		return nil
	}
	if b.container != nil && !b.record.Container.Keep {
		if err := b.engine.Remove(ctx, b.container.Name); err != nil {
			return err
		}
		b.container = nil
	}
	return b.settle(ctx, b.container != nil)
}

func (b *box) findContainer(ctx context.Context) (err error) {
	if b.container = nil; !runtime.Installed(b.record.Engine) {
		return nil
	}
	if b.engine, err = b.chooseEngine(ctx, b.record.Engine); err != nil {
		return err
	}
	if err := needLocal(b.engine); err != nil && !b.isRemote() { // which would not find it, and take it for ended
		return err
	}
	b.awaitRemoval(ctx)
	found, err := b.engine.FindContainer(ctx, b.record.Container.Name)
	if b.owns(found) {
		b.container = found
	}
	return err
}

// needEngine chooses one for a helper, in a box that has no container.
func (b *box) needEngine(ctx context.Context) (err error) {
	if b.engine != nil {
		return nil
	}
	name := b.record.Engine
	if !runtime.Installed(name) {
		name = ""
	}
	b.engine, err = b.chooseEngine(ctx, name)
	return err
}

func (b *box) owns(container *runtime.Container) bool {
	return container != nil && container.Box == b.folder.ID && container.State == b.stateLabel()
}

// live reports whether the box's session is running.
func (b *box) live() bool { return isLive(b.folder, b.record, b.container) }

func isLive(folder state.Box, record *state.Record, container *runtime.Container) bool {
	if container == nil || !container.Running || record.Session == nil {
		return false
	}
	_, ended := run{folder: folder, id: record.Session.Run}.status()
	return !ended && (record.Session.Main || folder.Attached())
}

// settle deals with the end of the box's session, and of its container unless that remains. It can be repeated.
func (b *box) settle(ctx context.Context, containerRemains bool) error {
	defer proc.Protect()()
	ctx = context.WithoutCancel(ctx)
	if !containerRemains {
		b.container = nil
	}
	b.followRepository(ctx)
	b.restorePointers()
	stopped := b.container == nil || !b.container.Running
	if b.hasGateway() && (stopped || b.record.Session != nil) {
		b.gatewayFiles().Stop()
		b.networked = b.record.Session != nil
		b.returnLogin()
	}
	if stopped {
		b.stopServices(ctx)
	}
	var last run
	if session := b.record.Session; session != nil {
		last = run{folder: b.folder, id: session.Run, main: session.Main}
		if b.isRemote() {
			if err := b.retrieve(ctx, last); err != nil {
				return err
			}
		}
		b.record.ExitStatus = nil
		if status, ended := last.status(); ended {
			b.record.ExitStatus = &status
		}
		last.clean()
		_ = os.Remove(b.folder.Path(resumeFile))
		b.reportSettingsChanges()
		b.reclaim(ctx, b.record.Started)
		// Before the commits: a gitlink among them would have the host's git enter a nested repository.
		b.nameHazards(ctx, session.Began, last.endedAt())
	}
	if stopped || last.id != "" {
		b.endWatch(ctx, "")
	}
	final := !containerRemains || b.rests() && stopped
	if last.id != "" && final && b.record.Container.Keep && (!b.rests() || disk.Exists(b.idleMark())) {
		b.bringHome(ctx, last.id, false)
		last.id = "" // a kept container may have made commits after that report
	}
	b.bringHome(ctx, last.id, final)
	if final {
		_ = os.Remove(b.idleMark())
	}
	if b.isRemote() && b.git != nil && b.engine != nil {
		b.comeBack(ctx)
	}
	b.record.Session = nil
	if !containerRemains {
		b.record.Container = nil
		b.removeMountpoints()
	}
	if !b.summing && b.git != nil {
		_, _ = b.git.Loose(ctx) // for ls
		_ = b.git.Save()
	}
	return b.folder.Save(b.record)
}
