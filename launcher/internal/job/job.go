// Package job follows one attempt at a task from outside its box.
package job

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"agentbox/internal/backend"
	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/network"
	"agentbox/launcher/internal/services"
	"agentbox/launcher/internal/session"
	"agentbox/runtime"
)

// Job is an attempt that has begun. It holds its box's lock only while it changes the box.
type Job struct {
	Began time.Time
	// ExitStatus is set by Finish, unless the container was killed.
	ExitStatus *int
	// NeverBegan is set by Over if the attempt's launch was cut off.
	NeverBegan bool
	// Changes is the size of the branch's work. Finish sets it, unless the agent is to go on or git fails.
	Changes *boxgit.DiffSize

	box *box.Box
	run mailbox.Run
	// seenOver is when the session's end was seen, and nextInspection when the backend may be asked again.
	seenOver, nextInspection time.Time
	// unanswered counts the inspections in a row that the backend has not answered.
	unanswered int
	lostEngine bool
	// stopwatch is nil unless the attempt runs on another machine.
	stopwatch *stopwatch
}

// Follow returns nil if that attempt has not begun.
func Follow(ctx context.Context, host *box.Host, boxID, jobID string) (*Job, error) {
	b, err := host.Open(ctx, boxID)
	if err != nil {
		return nil, err
	}
	defer b.Unlock()
	if b.Record == nil || b.Record.Job == nil || b.Record.Job.ID != jobID {
		return nil, nil
	}
	j := &Job{Began: b.Record.Job.Began, box: b, run: mailbox.Run{Folder: b.Folder, ID: b.Record.Job.Run, Main: true}}
	if b.Record.Job.Remote {
		j.stopwatch = openStopwatch(b.Folder.Path("stopwatch.json"), j.run.ID)
	}
	return j, nil
}

// Close does nothing, since a Job holds nothing between its calls. It stays because it has been released.
func (j *Job) Close() {}

// IsRemote is true for an attempt on another machine.
func (j *Job) IsRemote() bool { return j.stopwatch != nil }

// IsPaused is true while an attempt on another machine cannot be reached.
func (j *Job) IsPaused() bool {
	return j.IsRemote() && (j.unanswered > 0 || disk.Exists(j.box.Supervisor().Outage()))
}

// MayBeEvicted is true if a stop that agentbox has not asked for is the other machine's doing. It comes after Finish.
func (j *Job) MayBeEvicted() bool {
	record := j.box.Record
	return j.IsRemote() && record != nil && record.Job != nil && !record.Job.StoppedByUser
}

func (j *Job) isCurrent() bool {
	record := j.box.Record
	return record != nil && record.Session != nil && record.Session.Run == j.run.ID
}

// Open opens a file that the box has written in its outbox.
func (j *Job) Open(name string) (*os.File, error) {
	return disk.OpenUntrusted(j.box.Folder.Outbox(), name)
}

// Limit is empty unless the model API's last answer was a 429.
func (j *Job) Limit() gateway.Limit {
	limit, _ := disk.ReadJSON[gateway.Limit](j.box.Supervisor().Limit())
	return limit
}

// LostEngine reports whether the session ended while the engine did not answer.
func (j *Job) LostEngine() bool { return j.lostEngine || disk.Exists(j.box.Supervisor().Outage()) }

// Lasted is how long the session has run.
func (j *Job) Lasted() time.Duration {
	if j.IsRemote() {
		return j.stopwatch.Elapsed
	}
	return cmp.Or(j.run.EndedAt(), j.seenOver, time.Now()).Sub(j.Began)
}

// Over reports whether the session has ended. It asks the backend only if the box's supervisor has gone, and
// starts a new supervisor if the session still runs.
func (j *Job) Over(ctx context.Context) (bool, error) {
	const maxUnanswered = 60
	b := j.box
	if j.run.Ended() || !j.isCurrent() {
		return true, nil
	}
	if j.IsRemote() {
		j.stopwatch.tick(time.Now(), !b.Supervisor().IsLinked())
	}
	if j.IsRemote() && !j.run.Begun() { // its launch was cut off, and the container may be waiting for a start that never comes
		j.NeverBegan = true
		err := j.Stop(ctx)
		return err == nil, err
	}
	if b.Supervisor().Running() || time.Now().Before(j.nextInspection) {
		return false, nil
	}
	if err := b.Lock(ctx); err != nil {
		return false, err
	}
	defer b.Unlock()
	if !j.isCurrent() {
		return true, nil
	}
	j.nextInspection = time.Now().Add(time.Second)
	if err := b.FindContainer(ctx); err != nil { // an engine may restart, and a connection may come back
		j.nextInspection = time.Now().Add(5 * time.Second)
		j.unanswered++
		if (j.unanswered < maxUnanswered || j.IsRemote()) && !errors.Is(err, backend.ErrGone) {
			err = nil
		}
		return false, err
	}
	j.unanswered = 0
	if !b.Live() {
		j.seenOver = time.Now()
		return true, nil
	}
	_, err := network.Restore(ctx, b)
	return false, err
}

// Stop lets the guest end the agent, and write its result.
func (j *Job) Stop(ctx context.Context) error {
	if j.box.Record == nil || j.box.Record.Container == nil { // the session has ended already
		return nil
	}
	if err := j.box.NeedBackend(ctx); err != nil {
		return err
	}
	err := j.box.Backend.Stop(ctx, j.box.Record.Container.Name, box.StopGrace)
	if err != nil && j.IsRemote() { // without a supervisor the box stays paused, also once it can be reached again
		j.box.Supervisor().Stop()
	}
	return err
}

// Finish collects the commits and, unless the agent is to go on, commits the uncommitted work. It can be repeated.
func (j *Job) Finish(ctx context.Context, message string, goesOn func() bool) error {
	b := j.box
	j.seenOver = cmp.Or(j.seenOver, time.Now())
	if err := b.Lock(ctx); err != nil {
		return err
	}
	defer b.Unlock()
	b.WillSummarize = true
	if err := session.Inspect(ctx, b); err != nil {
		j.lostEngine = j.lostEngine || errors.Is(err, runtime.ErrNotWorking)
		return err
	}
	if b.Record == nil {
		return ui.Fail("its box has been removed")
	}
	if b.Live() { // the user has launched the branch again
		return nil
	}
	j.ExitStatus = b.Record.ExitStatus
	g, err := b.OpenGit()
	switch {
	case err != nil:
		return err
	case b.CollectErr != nil:
		return ui.Fail("some of its commits have not reached your repository: %w", b.CollectErr)
	}
	if j.IsRemote() { // the connection may have been lost just when the container was to be removed
		if err := services.Remove(ctx, b); err != nil {
			return err
		}
	}
	if goesOn() {
		return nil
	}
	defer session.Summarize(ctx, b)
	err = commitRest(ctx, g, b.Record.Workspace, message)
	if size, sizeErr := g.CommittedSize(ctx); sizeErr == nil {
		j.Changes = &size
	}
	return err
}

func commitRest(ctx context.Context, g *boxgit.Box, dir, message string) error {
	if uncommitted, err := g.Uncommitted(ctx); err != nil || len(uncommitted) == 0 && g.SideBranch(ctx) == nil {
		return err
	}
	err := g.CheckCommittable(ctx)
	if err == nil {
		err = g.CommitAll(ctx, message)
	}
	if err == nil || errors.Is(err, boxgit.ErrUnreadable) {
		return err
	}
	return ui.Fail("cannot commit its remaining changes: %w", err).Hint("it is in %s", dir)
}
