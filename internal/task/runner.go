package task

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/approval"
	"agentbox/internal/config"
	"agentbox/internal/daemon"
	"agentbox/internal/disk"
	"agentbox/internal/driver"
	"agentbox/internal/policy"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher"
	"agentbox/runtime"
)

// RunnerName is the program name under which agentbox sees one attempt at a task through.
const RunnerName = "agentbox-task"

// stopFile holds the state that a running task is being stopped for.
const stopFile = "stop"

type runner struct {
	Store
	task Task
	spec Spec
	l    *launcher.Launcher
	box  *launcher.Job
	// copied counts the bytes of this attempt's transcript.
	copied int64
	// pausedSince is zero while the box can be reached.
	pausedSince time.Time
}

// RunnerMain takes agentbox's folders and a task's id. If it is killed, the next runner finds the box and goes on.
func RunnerMain(args []string, streams ui.Streams, containerfile string) int {
	dirs := config.DirsFromArgs(args)
	r := &runner{Store: In(dirs.State), l: &launcher.Launcher{Streams: streams, Dirs: dirs, Containerfile: containerfile}}
	id := args[len(args)-1]
	// The lock is tried for a while, because hasRunner takes it for a moment to test it.
	bounded, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	lock := r.runnerLock(id)
	if _, err := lock.TryLockContext(bounded, time.Millisecond); err != nil {
		return 0 // The task has another runner.
	}
	claimed, err := r.claim(id)
	if claimed {
		err = r.recordAttempt(r.attempt(context.Background()))
	}
	_ = lock.Unlock()
	if claimed && err == nil {
		err = daemon.Client{Dirs: dirs}.WakeUnlessStopped() // The daemon may have been killed.
		notifyPhone(dirs, r.task)
	}
	if err != nil {
		return streams.Report(err)
	}
	return 0
}

// notifyPhone sends a verdict to the user's phone. The detail stays out, as it may quote the agent.
func notifyPhone(dirs config.Dirs, t Task) {
	if !t.Finished() {
		return
	}
	maskedTitle := ui.EscapeLine(policy.NewMasker(os.Environ()).Text(t.Title))
	text := fmt.Sprintf("%s\n\nBranch: %s\nIn: %s\nagentbox task ls %s", maskedTitle, t.Branch, ui.EscapeLine(t.Project), t.ID)
	if err := approval.Notify(context.Background(), dirs, "agentbox: task "+t.State, text); err != nil {
		fmt.Fprintln(os.Stderr, "cannot send the result of task", t.ID, "to the phone:", err)
	}
}

// claim moves a task from queued to running, which nothing else does. A task that is running already has lost its runner, and is
// claimed as it is.
func (r *runner) claim(id string) (claimed bool, err error) {
	err = r.change(id, func(t Task) error {
		r.task = t
		if t.Finished() || t.ResumeAt.After(time.Now()) {
			return nil
		}
		claimed = true
		if t.State == Running {
			return nil
		}
		r.task.State = Running
		r.task.Detail = ""
		r.task.ResumeAt = time.Time{}
		r.task.Attempts++
		r.task.Started = cmp.Or(t.Started, time.Now())
		return r.record(r.task)
	})
	return claimed && err == nil, err
}

// recordAttempt records the task as an attempt has left it. A cancel that has arrived since the attempt ended still counts.
func (r *runner) recordAttempt(t Task) error {
	return r.locked(func() error {
		if !t.Finished() && r.stopReason() == Cancelled {
			t = t.ended(Cancelled, "")
		}
		r.task = t
		defer os.Remove(r.path(t.ID, stopFile))
		return r.finish(t)
	})
}

func (r *runner) stopReason() string {
	reason, _ := os.ReadFile(r.path(r.task.ID, stopFile))
	return string(reason)
}

func (r *runner) failed(err error) Task {
	r.l.Streams.Report(err)
	if r.stopReason() == Cancelled {
		return r.task.ended(Cancelled, "")
	}
	return r.task.ended(Failed, r.detail(err))
}

// detail describes an error and, for a fault that is not the task's, says how to go on. The error's text is cut to leave room for
// that advice.
func (r *runner) detail(err error) string {
	switch {
	case ui.DiskFull(err):
		return fmt.Sprintf("%.350v; make room on the disk, then run `agentbox task retry %s`", err, r.task.ID)
	case errors.Is(err, runtime.ErrNotWorking) && r.task.Cluster == "":
		return fmt.Sprintf("%.350v; start the engine, then run `agentbox task retry %s`", err, r.task.ID)
	}
	return err.Error()
}

func (r *runner) attempt(ctx context.Context) Task {
	var err error
	if r.spec, err = r.Store.spec(r.task.ID); err != nil {
		return r.failed(err)
	}
	r.l = r.spec.launcher(r.l)
	attempt := r.task.ID + "-" + strconv.Itoa(r.task.Attempts)
	var launchPatience time.Duration
	if r.task.Cluster != "" {
		launchPatience = r.spec.MaxWait
	}
	err = r.despiteOutage(launchPatience, func() error { return r.findOrLaunch(ctx, attempt) })
	if err == nil {
		err = r.despiteOutage(r.patience(0), func() error { return r.watch(ctx) })
	}
	if err != nil {
		return r.failed(err)
	}
	saveErr := r.finishBox(ctx)
	r.collectLogs()
	r.task.Changes = r.box.Changes
	t := r.taskAfterAttempt()
	if saveErr != nil {
		r.l.Streams.Report(saveErr)
		if t.State == Done || !t.Finished() {
			t.State = Failed
		}
		return t.ended(t.State, r.detail(saveErr))
	}
	return t
}

func (r *runner) findOrLaunch(ctx context.Context, attempt string) (err error) {
	if r.box, err = r.l.FollowJob(ctx, r.task.Box, attempt); err != nil || r.box != nil {
		return err
	}
	if err := r.launch(ctx, attempt); err != nil {
		return err
	}
	if r.box, err = r.l.FollowJob(ctx, r.task.Box, attempt); err == nil && r.box == nil {
		return errors.New("its box has been removed")
	}
	return err
}

// finishBox saves the box's work. If the engine has stopped, and the box with it, finishBox waits up to five minutes for the
// engine to return.
func (r *runner) finishBox(ctx context.Context) error {
	return r.despiteOutage(r.patience(5*time.Minute), func() error {
		return r.box.Finish(ctx, "Commit the loose work of: "+r.task.Title, r.willContinue)
	})
}

// patience returns how long to wait for the backend of a box that has begun. Another machine gets as long as it keeps the box.
func (r *runner) patience(onThisMachine time.Duration) time.Duration {
	if r.box.IsRemote() {
		return r.spec.Timeout + state.LongestPause
	}
	return onThisMachine
}

// despiteOutage repeats a step for as long as it fails because the backend does not answer, and the task is not cancelled.
func (r *runner) despiteOutage(patience time.Duration, step func() error) error {
	var firstFailure time.Time
	for pause := time.Second; ; pause = min(pause+time.Second, 10*time.Second) {
		err := step()
		isFirst := firstFailure.IsZero()
		firstFailure = cmp.Or(firstFailure, time.Now())
		if !errors.Is(err, runtime.ErrNotWorking) || r.stopReason() == Cancelled || time.Since(firstFailure) >= patience {
			return err
		}
		if isFirst {
			r.l.Streams.WarnError(fmt.Errorf("waiting for %s: %w", cmp.Or(r.task.Cluster, "the engine"), err))
		}
		time.Sleep(pause)
	}
}

// willContinue is true if the task will get another attempt, in which the agent may want its files as it has left them.
func (r *runner) willContinue() bool { return !r.taskAfterAttempt().Finished() }

// launch starts the task's box. It watches for a cancel meanwhile, because it may have to build an image.
func (r *runner) launch(ctx context.Context, attempt string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			if r.stopReason() == Cancelled {
				cancel(errors.New("the task was cancelled"))
			}
		}
	}()
	driven, err := agent.Lookup(r.l.Dirs, r.task.Agent)
	if err != nil {
		return err
	}
	resume := r.task.Turns > 0
	request := r.spec.request(attempt)
	request.Rebuild = request.Rebuild && !resume
	request.RefreshCache = request.RefreshCache && !resume
	request.Job.Order, _ = json.Marshal(driver.Request{
		Agent: driven, Model: r.spec.Model, Prompt: r.spec.fullPrompt(resume), Screen: r.spec.Mode == Screen, Resume: resume,
		Verify: r.spec.Verify, Retries: r.spec.Retries - r.task.Spent.FailedVerifications,
	})
	_, err = r.l.Launch(ctx, request)
	return err
}

// watch returns when the box's session is over.
func (r *runner) watch(ctx context.Context) error {
	timeLeft, interval := r.spec.Timeout-time.Duration(r.task.Spent.Seconds*float64(time.Second)), 20*time.Millisecond
	if r.box.IsRemote() { // there may be hundreds of remote tasks, so each looks less often
		interval = 100 * time.Millisecond
	}
	for ; ; time.Sleep(interval) {
		if err := r.followPause(); err != nil {
			return err
		}
		r.copyTranscript()
		if over, err := r.box.Over(ctx); over || err != nil {
			return err
		}
		reason := r.stopReason()
		switch {
		case reason != "":
			return r.box.Stop(ctx)
		case r.box.Lasted() > timeLeft:
			reason = TimedOut
		case isLasting(r.box.Limit()):
			reason = Limited
		default:
			continue
		}
		err := r.locked(func() error {
			return disk.Write(r.path(r.task.ID, stopFile), []byte(cmp.Or(r.stopReason(), reason)), 0o600)
		})
		if err != nil { // a full disk must not keep the box running
			return errors.Join(err, r.box.Stop(ctx))
		}
	}
}

// followPause tells the user when a pause begins, and fails once the other machine cannot have the box any more.
func (r *runner) followPause() error {
	switch {
	case !r.box.IsPaused():
		r.pausedSince = time.Time{}
	case r.pausedSince.IsZero():
		r.pausedSince = time.Now()
		r.l.Streams.Say("the task is paused until its machine can be reached again")
	case time.Since(r.pausedSince) > r.patience(0):
		return errors.New("its machine could not be reached for more than a day")
	}
	return nil
}

// maxDecisions bounds what one attempt can add to the decision log.
const maxDecisions = 1 << 20

// copyOut copies the bytes from..limit of a file in the outbox into a log, at base+from. The position is fixed, so that a runner
// which takes over repeats nothing.
func (r *runner) copyOut(name string, from, limit int64, log string, base int64) (count int64) {
	source, err := r.box.Open(name)
	if err != nil {
		return 0
	}
	defer source.Close()
	if info, err := source.Stat(); err != nil || min(info.Size(), limit) <= from {
		return 0
	}
	if target, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		count, _ = io.Copy(io.NewOffsetWriter(target, base+from), io.NewSectionReader(source, from, limit-from))
		_ = target.Close()
	}
	return count
}

func (r *runner) copyTranscript() {
	r.copied += r.copyOut(driver.TranscriptFile, r.copied, driver.MaxTranscript, r.task.Transcript, r.task.TranscriptBytes)
}

func (r *runner) collectLogs() {
	r.copyTranscript()
	r.task.TranscriptBytes += r.copied
	r.task.DecisionBytes += r.copyOut(driver.DecisionsFile, 0, maxDecisions, r.task.Decisions, r.task.DecisionBytes)
}

// withSpending returns the task with the time, turns and tokens of this attempt added.
func (r *runner) withSpending(result driver.Result) Task {
	t := r.task
	lasted := r.box.Lasted().Round(time.Millisecond)
	t.Spent.Seconds += lasted.Seconds()
	t.GiveUpAt = t.GiveUpAt.Add(lasted)
	t.Spent.FailedVerifications += max(0, result.FailedVerification)
	if result.Usage != (driver.Usage{}) {
		t.Usage = new(cmp.Or(t.Usage, &driver.Usage{}).Plus(result.Usage))
	}
	t.Turns += max(0, result.Turns)
	if r.copied > 0 {
		t.Turns = max(t.Turns, 1)
	}
	return t
}

// taskAfterAttempt returns the task as this attempt leaves it.
func (r *runner) taskAfterAttempt() Task {
	const maxInterruptions = 2
	var result driver.Result
	if file, err := r.box.Open(driver.ResultFile); err == nil {
		_ = json.NewDecoder(io.LimitReader(file, 1<<20)).Decode(&result)
		_ = file.Close()
	}
	// The driver may report a stop that nobody has asked for. A container that is killed hangs up its terminal first, which looks like
	// a stop. An engine that goes down or comes back also stops the container, and so does an eviction. All count as interruptions.
	if result.Outcome == driver.Stopped && (r.box.ExitStatus == nil || r.box.LostEngine() || r.box.MayBeEvicted()) {
		result.Outcome = ""
	}
	t := r.withSpending(result)
	reason := r.stopReason()
	limit := r.box.Limit()
	said := failureText(result, r.spec.Prompt)
	switch {
	case result.Outcome == driver.Done && limit.Count == 0, result.Outcome == driver.Done && r.spec.Mode != Screen:
		return t.ended(Done, "")
	case reason == Cancelled:
		return t.ended(Cancelled, "")
	case reason == TimedOut:
		return t.ended(TimedOut, "after "+r.spec.Timeout.String())
	case result.Outcome == driver.Unverified && limit.Count == 0:
		return t.ended(Failed, result.Detail)
	case reason == Limited, limit.Count > 0 && result.Outcome != driver.Stopped, result.Outcome == driver.AgentFailed && mentionsLimit(said):
		return t.limited(cmp.Or(limit.Reset, result.Reset, resetIn(said)))
	case result.Outcome == driver.Stopped:
		return t.ended(Cancelled, "its box was stopped")
	case result.Outcome != "":
		return t.ended(Failed, result.Detail)
	case r.box.ExitStatus != nil && *r.box.ExitStatus < 128 && r.copied == 0 && !r.box.LostEngine():
		return t.ended(Failed, fmt.Sprintf("the box ended with status %d before the agent started; see %s", *r.box.ExitStatus, r.Log(t.ID)))
	case r.box.NeverBegan:
		t.State, t.Detail = Queued, "it was interrupted while it was starting"
		return t
	case t.Spent.Interruptions >= maxInterruptions:
		return t.ended(Failed, "its container was killed each time, by its memory limit or from outside")
	}
	t.State = Queued
	t.Detail = "its container was killed"
	t.Spent.Interruptions++
	return t
}
