package session

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"agentbox/internal/boxgit"
	"agentbox/internal/checkpoint"
	"agentbox/internal/disk"
	"agentbox/internal/keeper"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/tty"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/network"
)

// StopContainer is the operation that stops the kept container, so that its next start renews its mounts.
type StopContainer struct{}

func (StopContainer) Describe() []string { return []string{"stop the kept container"} }

func (StopContainer) Apply(ctx context.Context, t *apply.Target) error {
	return t.Box.StopContainer(ctx)
}

// StartIdle is the operation that starts the kept container without a session.
type StartIdle struct{}

func (StartIdle) Describe() []string { return []string{"start the kept container"} }

func (StartIdle) Apply(ctx context.Context, t *apply.Target) error { return t.Box.StartIdle(ctx) }

// RecordSession is the operation that saves the record with the session that is about to begin.
type RecordSession struct {
	Container state.Container
	Session   state.Session
	// TaskID is set for an attempt at a task.
	TaskID string
}

func (RecordSession) Describe() []string { return nil }

func (r RecordSession) Apply(_ context.Context, t *apply.Target) error {
	record := t.Box.Record
	store, id := t.Box.Host.Store(), t.Box.Folder.ID
	if t.Box.Container == nil {
		t.OnFailure(func(context.Context) error {
			store.EndWrites(id)
			return nil
		})
	}
	if err := store.BeginWrites(id, r.Container.Writable); err != nil {
		return err
	}
	r.Session.Began = time.Now()
	record.Container, record.Session = &r.Container, &r.Session
	record.LastRun, record.Ended = r.Session.Run, time.Time{}
	if record.Stage != nil {
		record.Stage.Run = r.Session.Run
	}
	if r.TaskID != "" {
		record.Job = &state.Job{ID: r.TaskID, Run: r.Session.Run, Began: r.Session.Began, Remote: r.Container.Remote != nil}
	}
	return t.Box.Save()
}

// SaveCheckpoint is the operation that saves the files with which a session begins. It goes on while the container starts.
type SaveCheckpoint struct {
	// Unchanged is true if the files have just been checked out.
	Unchanged bool
	// Held is true if the run waits at a hold. The command then begins only when the checkpoint is complete.
	Held bool
}

func (SaveCheckpoint) Describe() []string { return nil }

func (s SaveCheckpoint) Apply(ctx context.Context, t *apply.Target) error {
	return t.WhileStarting(ctx, func(ctx context.Context) error { return s.save(ctx, t) })
}

func (s SaveCheckpoint) save(ctx context.Context, t *apply.Target) error {
	own := t.Box.Host.Peek(t.Box.Folder.ID, new(*t.Box.Record)) // the launch goes on using the box
	g, err := own.OpenGit()
	if err != nil || !own.HasCheckpoints() {
		return err
	}
	g.ReadOnly = true
	survey := func(ctx context.Context) ([]boxgit.Checkout, error) {
		if s.Unchanged {
			return g.Unchanged(ctx), nil
		}
		return g.Survey(ctx)
	}
	var saving sync.WaitGroup
	saving.Go(func() {
		// The checkpoint at the session's end meets the same failure, and reports it when the terminal is free.
		_, _ = own.Checkpoints().Save(ctx, survey, func(captured *checkpoint.Checkpoint) { captured.Reason = checkpoint.SessionBegan })
	})
	t.OnEnd(saving.Wait)
	if t.NewFolder {
		t.OnFailure(own.Checkpoints().Retire)
	}
	if s.Held {
		defer t.Box.Streams.SayIfSlow("saving the first checkpoint")()
		saving.Wait()
	}
	return nil
}

// SendRequest is the operation that leaves the session's request for the entry script.
type SendRequest struct {
	Run     mailbox.Run
	Request mailbox.Request
}

func (SendRequest) Describe() []string { return nil }

func (s SendRequest) Apply(_ context.Context, t *apply.Target) error {
	return s.Run.Send(s.Request.OnTerminal(t.Box.Streams.Out))
}

// Connect is the operation that starts the session, and follows it until it ends or the user leaves.
// If the session does not begin, the error is a *NotStarted.
type Connect struct {
	Connection
	Detach bool
	// Held is true if the container starts before the box is fully prepared. The run then waits at a hold.
	Held bool
	// ShowsSetUp is true if a detached start is to wait for the lifecycle commands and the project's set-up.
	ShowsSetUp bool
	// HasSetUp is true if that wait goes on past pre_start.sh, which comes before the project's set-up.
	HasSetUp bool
	// Description says how the session gets into its container, and which lifecycle commands are due.
	Description []string
}

// NotStarted means that the entry script has not taken a request.
type NotStarted struct {
	Run mailbox.Run
	// Complaint is what the backend said.
	Complaint string
}

func (n *NotStarted) Error() string { return n.Complaint }

func (c Connect) Describe() []string { return c.Description }

func (c Connect) Apply(ctx context.Context, t *apply.Target) error {
	b := t.Box
	detach, err := b.Folder.MarkAttached()
	if err != nil {
		return err
	}
	defer detach()
	if c.Terminal && c.Run.Main && !c.Detach && b.Host.Dirs.FirstTime("detach", "") {
		b.Streams.Say("%s leaves the session running; `agentbox ls --watch` shows all your boxes", tty.DetachKeys)
	}
	if c.Held {
		hold, err := c.Run.Hold()
		if err != nil {
			return box.Refuse(err)
		}
		defer hold.Abandon()
		c.whileStarting = func() error { return finishPreparing(ctx, t, hold) }
	}
	var outcome Outcome
	if c.Detach {
		outcome, err = c.startDetached(ctx, t)
	} else {
		outcome, err = Follow(ctx, b, c.Connection, func() { t.Begin(ctx) })
	}
	if !outcome.Begun {
		c.Run.RemoveRequest()
		if err == nil {
			err = &NotStarted{Run: c.Run, Complaint: outcome.Complaint}
		}
		return err
	}
	detach()
	t.Status, err = finish(ctx, b, c.Connection, outcome)
	return err
}

// finishPreparing ends the hold, so that the run begins or, after a failure, ends.
func finishPreparing(ctx context.Context, t *apply.Target, hold *mailbox.Hold) error {
	if err := cmp.Or(t.FinishPreparing(ctx), context.Cause(ctx)); err != nil {
		hold.Abandon()
		return err
	}
	return box.Refuse(hold.Release())
}

const pollInterval = 10 * time.Millisecond

func (c Connect) startDetached(ctx context.Context, t *apply.Target) (Outcome, error) {
	if ctx.Err() != nil {
		return Outcome{}, context.Cause(ctx)
	}
	b, lasting := t.Box, context.WithoutCancel(ctx)
	started := make(chan error, 1)
	go func() { started <- b.Backend.Do(lasting, c.Call) }()
	prepareErr := c.finishPreparing()
	err := <-started
	if prepareErr != nil {
		if err == nil { // the container is about to end, and the undo must not find it running
			_ = b.Backend.Remove(lasting, c.Container)
		}
		return Outcome{}, prepareErr
	}
	if err != nil {
		if b.Backend.Capabilities().HoldsVolumes { // the container exists, so there is nothing for the caller to repair
			return Outcome{}, err
		}
		return Outcome{Complaint: err.Error()}, nil
	}
	detached := Outcome{Begun: true, left: true, detached: true}
	if b.IsRemote() { // its outbox is out of sight, so the run is taken to have begun
		c.Run.RemoveSecrets()
		t.Begin(ctx)
		return detached, disk.Write(c.Run.PIDFile(), []byte("1"), 0o600)
	}
	for polls := 1; !c.Run.Begun(); polls++ {
		time.Sleep(pollInterval)
		if polls%100 != 0 {
			continue
		}
		if running, err := c.containerRuns(lasting, b); !running && !c.Run.Begun() {
			return Outcome{Complaint: "the container ended before its command began"}, err
		}
	}
	c.Run.RemoveSecrets()
	t.Begin(ctx)
	if c.ShowsSetUp {
		c.showLifecycle(ctx, b)
	}
	// This is long enough to report a start that fails, without waiting for a slow pre_start.sh.
	proc.Poll(lasting, pollInterval, 3*time.Second, func() bool { return c.Run.Stage() == mailbox.StageRunning || c.Run.Ended() })
	return detached, nil
}

func (c Connect) containerRuns(ctx context.Context, b *box.Box) (bool, error) {
	found, err := b.Backend.FindContainer(ctx, c.Container)
	return found != nil && found.Running, err
}

// showLifecycle waits for a detached session's lifecycle commands and set-up, and shows their output. Ctrl-C ends only the wait.
func (c Connect) showLifecycle(ctx context.Context, b *box.Box) {
	var shown int64
	show := func() {
		text := c.Run.Log(shown)
		shown += int64(len(text))
		fmt.Fprint(b.Streams.Err, ui.Escape(strings.ReplaceAll(string(text), "\r", "")))
	}
	defer show()
	for polls := 1; ctx.Err() == nil; polls++ {
		stage := c.Run.Stage()
		if c.Run.Ended() || stage == mailbox.StageRunning || stage == mailbox.StagePreStart && !c.HasSetUp {
			return
		}
		if polls%200 == 0 {
			if running, _ := c.containerRuns(ctx, b); !running {
				return
			}
		}
		show()
		time.Sleep(pollInterval)
	}
}

// Join is the operation that attaches to the session that an earlier launch started. With Detach it only makes
// sure of that session's gateway.
type Join struct {
	Detach bool
	// Quiet is true for a launch that only wants the box to be up.
	Quiet bool
	// Prompt is sent to the session's agent first.
	Prompt string
}

func (j Join) Describe() []string {
	if j.Quiet {
		return nil
	}
	return []string{"attach to the running session"}
}

func (j Join) Apply(ctx context.Context, t *apply.Target) (err error) {
	if j.Prompt != "" {
		if err := Send(ctx, t.Box, keeper.Prompt{Text: j.Prompt}); err != nil || j.Detach {
			return err
		}
	}
	if !j.Detach {
		t.Status, err = attach(ctx, t.Box)
		return err
	}
	if _, err = network.Restore(ctx, t.Box); err == nil && !j.Quiet {
		SayRunning(t.Box)
	}
	return err
}
