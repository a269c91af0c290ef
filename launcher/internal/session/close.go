package session

import (
	"cmp"
	"context"
	"os"

	"agentbox/internal/checkpoint"
	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/remote"
	"agentbox/launcher/internal/services"
	"agentbox/launcher/internal/workspace"
	"agentbox/runtime"
)

// Close deals with the end of the box's session. If the box's Container is nil, it also deals with the end of the container.
// It can be repeated, and saves the record last.
func Close(ctx context.Context, b *box.Box) error {
	defer proc.Protect()()
	ctx = context.WithoutCancel(ctx)
	b.FollowRepository(ctx)
	b.RestoreGitFiles()
	hadSession, stopped := b.Record.Session != nil, b.Container == nil || !b.Container.Running
	if b.HasLink() && (stopped || hadSession) {
		b.Supervisor().Stop()
	}
	if b.HasGateway() && (stopped || hadSession) {
		b.GatewayEnded = hadSession
		agents.ShareRenewedLogin(b)
	}
	if b.Container == nil || b.StaysStopped() && stopped {
		b.Host.Store().EndWrites(b.Folder.ID)
	}
	if stopped {
		services.Stop(ctx, b)
	}
	if hadSession {
		if err := closeRun(ctx, b); err != nil {
			return err
		}
	}
	if stopped || hadSession {
		workspace.Of(b).EndWatches(ctx, b)
	}
	collectAtEnd(ctx, b, b.Container == nil || b.StaysStopped() && stopped)
	if b.IsRemote() && b.CollectErr != nil { // only this session's report leads to those commits
		return ui.Fail("box %s has ended, and %w: %w", b.Record.Name, remote.ErrNotCollected, b.CollectErr).
			Hint("fix the cause, and run `agentbox diff %[1]s` to try again; `agentbox rm --force %[1]s` discards those commits", b.Argument())
	}
	if b.IsRemote() {
		remote.MakeLocal(ctx, b)
	}
	isErrand := hadSession && b.Record.Session.Purpose == state.Errand
	b.Record.Session = nil
	if b.Container == nil {
		b.Record.Container = nil
		b.RemoveMountpoints()
	}
	if b.Git != nil && !isErrand {
		noteFiles(ctx, b)
	}
	return b.Save()
}

// noteFiles saves a checkpoint, and notes the uncommitted files for ls.
func noteFiles(ctx context.Context, b *box.Box) {
	b.Surveyed = nil
	_, err := b.SaveCheckpoint(ctx, checkpoint.SessionEnded, "")
	if b.Surveyed != nil { // otherwise the files cannot be read at all, which the summary and every other command say
		b.WarnOfCheckpoint(err)
	} else if !b.WillSummarize {
		_, _ = b.Git.Uncommitted(ctx)
	}
	_ = b.Git.Save()
}

// closeRun records the session's exit status, and tells the user of what it has changed on the host.
func closeRun(ctx context.Context, b *box.Box) error {
	run := mailbox.SessionRun(b.Folder, b.Record.Session)
	if b.IsRemote() {
		if err := remote.Fetch(ctx, b, run); err != nil {
			return err
		}
	}
	b.Record.Ended = run.EndedAt()
	switch status, ended := run.Status(); {
	case b.Record.Session.Purpose == state.Errand:
	case ended:
		b.Record.ExitStatus = &status
	default:
		b.Record.ExitStatus = nil
	}
	run.RemoveRequest()
	if run.Main && b.Container == nil && !run.Begun() {
		run.Withdraw() // the engine may yet make the container of a killed launch, which would be idle for good without a request
	}
	_ = os.Remove(b.Folder.Path(terminalModesFile))
	agents.ReportSettingsChanges(b)
	ReclaimFiles(ctx, b, b.Record.Started)
	// This comes before the commits, since a gitlink among them would have the host's git enter a nested repository.
	workspace.Of(b).ReportChanges(ctx, b, b.Record.Session.Began, run.EndedAt())
	return nil
}

// collectAtEnd collects the commits. Final is true if nothing can commit in the box any more.
func collectAtEnd(ctx context.Context, b *box.Box, final bool) {
	var runID string
	if b.Record.Session != nil {
		runID = b.Record.Session.Run
	}
	idleMark := mailbox.IdleMark(b.Folder)
	// A kept container that has run on may have commits that are newer than the session's report.
	if runID != "" && final && b.Record.Container.Keep && (!b.StaysStopped() || disk.Exists(idleMark)) {
		b.CollectCommits(ctx, box.Collection{RunID: runID})
		runID = ""
	}
	b.CollectCommits(ctx, box.Collection{RunID: runID, Final: final})
	if final {
		_ = os.Remove(idleMark)
	}
}

// CollectWhileRunning takes the lock again, and collects the commits of a box whose container goes on. RunID may be empty.
func CollectWhileRunning(ctx context.Context, b *box.Box, runID string) {
	record := b.Record
	if b.Lock(ctx) == nil && b.Record != nil && b.Record.Container != nil {
		b.Container = &runtime.Container{Name: b.Record.Container.Name, Running: true}
		b.FollowRepository(ctx)
		b.RestoreGitFiles()
		b.CollectCommits(ctx, box.Collection{RunID: runID})
	}
	b.Record = cmp.Or(b.Record, record)
	b.Unlock()
}

// Erase removes a box with all that it has. Each step can be repeated, and the record goes last.
func Erase(ctx context.Context, b *box.Box) error {
	err := erase(ctx, b, func() {})
	if err == nil {
		retireCheckpoints(ctx, b)
	}
	return err
}

// EraseUnsaved is Erase for a box whose files are saved nowhere else. It leaves a last checkpoint of them, and reports whether it could.
func EraseUnsaved(ctx context.Context, b *box.Box) (saved bool, err error) {
	var last *checkpoint.Checkpoint
	err = erase(ctx, b, func() {
		var saveErr error
		last, saveErr = b.SaveLastCheckpoint(ctx)
		b.WarnOfCheckpoint(saveErr)
		if last != nil && len(last.LeftOut()) > 0 {
			b.Streams.Warn("these files are not saved in any checkpoint:")
			b.Streams.List(last.LeftOut(), 10)
		}
		// While a sync has stopped, the uncommitted changes from before it are not among the files.
		if b.HasCheckpoints() && b.Git.Sync != nil && b.KeepAfterRemoval(b.Git.Sync.Checkpoint) == nil {
			b.Streams.Say("its sync was not finished; checkpoint %d has its work from before that", b.Git.Sync.Checkpoint)
		}
	})
	if err != nil {
		return false, err
	}
	saved = last != nil
	if !saved && b.HasCheckpoints() && b.Record.Kind == state.Worktree { // on a full disk, there is room for this only now
		numbers := b.Checkpoints().Numbers()
		saved = len(numbers) > 0 && b.KeepAfterRemoval(numbers[len(numbers)-1]) == nil
	}
	retireCheckpoints(ctx, b)
	return saved, nil
}

// erase calls stopped once nothing can write the box's files any more.
func erase(ctx context.Context, b *box.Box, stopped func()) error {
	defer proc.Protect()()
	b.AwaitRemoval(ctx)
	if err := workspace.DiscardChange(b); err != nil {
		return err
	}
	if b.Live() { // let the agent finish its commit
		if err := b.StopContainer(ctx); err != nil {
			return err
		}
	}
	if b.Container != nil {
		if !b.IsRemote() { // there, the container may hold the work, and Close removes it after fetching that
			if err := b.Backend.Remove(ctx, b.Container.Name); err != nil {
				return err
			}
		}
		b.Container = nil
		if err := Close(ctx, b); err != nil {
			return err
		}
	}
	b.Supervisor().Stop()
	b.Host.Store().EndWrites(b.Folder.ID)
	stopped()
	err := services.Remove(ctx, b)
	if err == nil {
		err = workspace.Of(b).Remove(ctx, b)
	}
	if err != nil {
		return ui.Fail("cannot remove box %s: %w", b.Record.Name, err).
			Hint("remove what is in the way, and run `agentbox rm --force %s`", b.Argument())
	}
	return b.Folder.Remove()
}

// retireCheckpoints deletes a removed box's checkpoints, except one that is kept for `undo`, and the expired ones of other boxes.
// If a deletion fails, a later command's removal or `self prune` tries again.
func retireCheckpoints(ctx context.Context, b *box.Box) {
	_ = checkpoint.StoreOf(b.Host.Store(), b.Folder.ID).Retire(ctx)
	b.Host.RetireExpiredCheckpoints(ctx)
}
