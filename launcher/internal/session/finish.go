package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"

	"agentbox/internal/backend"
	"agentbox/internal/config"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/workspace"
	"agentbox/runtime"
)

// end is how a session has ended.
type end struct {
	status           int
	containerRemains bool
	// goesOn is true if only the connection has ended.
	goesOn bool
}

// finish deals with the end of a session's connection, and returns agentbox's exit status.
func finish(ctx context.Context, b *box.Box, c Connection, outcome Outcome) (int, error) {
	defer proc.Protect()()
	ctx = context.WithoutCancel(ctx)
	if outcome.left && !c.Run.Ended() {
		switch {
		case b.Record.Session.Purpose == state.Idle:
		case outcome.detached:
			sayStarted(b)
		default:
			SayRunning(b)
		}
		if !outcome.detached {
			CollectWhileRunning(ctx, b, "")
		}
		return outcome.Status, nil
	}
	e, err := findEnd(ctx, b, c, outcome)
	if err != nil || e.goesOn {
		return e.status, err
	}
	if outcome.lostOutput {
		e.status = cmp.Or(e.status, ui.StatusFailure)
	}
	identity := b.Record.Identity
	if err := b.Lock(ctx); err != nil {
		return 0, err
	}
	// Another agentbox may have seen the end first, and even started the next session.
	if b.Record == nil || b.Record.Session == nil || b.Record.Session.Run != c.Run.ID {
		SayWorktree(b.Streams, identity)
		return e.status, nil
	}
	if e.status == (proc.Interrupted{Signal: syscall.SIGTERM}).Status() && !outcome.signalled {
		b.Streams.Say("the session was ended by SIGTERM, as happens when %s or the container is stopped", b.Backend.Name())
	}
	isErrand := b.Record.Session.Purpose == state.Errand
	b.WillSummarize, b.Container = true, nil
	if e.containerRemains {
		b.Container = &runtime.Container{Name: c.Container, Running: !b.StaysStopped() || !stopAfterSession(ctx, b, c)}
	}
	if err := Close(ctx, b); err != nil {
		return 0, err
	}
	isKept := e.containerRemains && !b.StaysStopped()
	if isKept && c.Run.Main {
		if err := restartIdle(ctx, b, c.Container); err != nil { // the engine's own exec needs it running
			b.Streams.WarnError(fmt.Errorf("cannot start the kept container again: %w", err))
			isKept = false
		}
	}
	if isErrand {
		return e.status, nil
	}
	if isKept {
		sayKept(b, c)
	}
	Summarize(ctx, b)
	return e.status, nil
}

func findEnd(ctx context.Context, b *box.Box, c Connection, outcome Outcome) (end, error) {
	status, ended := c.Run.Status()
	if !ended && !c.Run.StatusLost() {
		return findEndWithoutStatus(ctx, b, c, outcome)
	}
	if !ended {
		b.Streams.Warn("the box could not record its end, as the disk of %s is full", b.Host.Dirs.State)
		status = outcome.Status
	}
	if !ended && c.Rejoin { // an attach may lose the status
		status = cmp.Or(status, ui.StatusFailure)
	}
	if outcome.cutOff {
		if err := b.Backend.Stop(ctx, c.Container, box.StopGrace); err != nil {
			return end{}, err
		}
	}
	return end{status: ExplainEarlyEnd(b, c, status), containerRemains: b.Record.Container.Keep}, nil
}

// findEndWithoutStatus asks the backend why the connection has ended although the run has not.
func findEndWithoutStatus(ctx context.Context, b *box.Box, c Connection, outcome Outcome) (end, error) {
	found, err := b.Backend.FindContainer(ctx, c.Container)
	if problem, ok := errors.AsType[*ui.Problem](err); ok {
		return end{}, ui.Fail("lost the connection to box %s: %w", b.Record.Name, err).
			Hint("%s; the box's work is kept, and `agentbox diff %s` then shows it", problem.Fix, ui.Quote(b.Record.Name))
	}
	if err != nil {
		return end{}, err
	}
	e := end{status: outcome.Status, containerRemains: b.Record.Container.Keep && b.Owns(found)}
	switch {
	case !b.Owns(found) || !found.Running:
		if e.status == 0 || c.Rejoin {
			e.status = proc.Interrupted{Signal: syscall.SIGKILL}.Status()
		}
		if !b.IsRemote() { // the status of a remote box is yet to be fetched
			b.Streams.Say("the container was killed, by its memory limit or from outside")
		}
	case c.Terminal && c.Run.Main:
		b.Streams.Say("lost the connection to the box: %s", outcome.Complaint)
		SayRunning(b)
		return end{status: ui.StatusFailure, goesOn: true}, nil
	case c.Run.Main: // nothing reads its output any more, as after `agentbox … | head`
		if err := b.Backend.Stop(ctx, c.Container, box.StopGrace); err != nil {
			return end{}, err
		}
	default:
		Signaller(b, c, syscall.SIGTERM)(ctx)
	}
	return e, nil
}

// ExplainEarlyEnd reports a run that ended before its command started, and returns the exit status.
func ExplainEarlyEnd(b *box.Box, c Connection, status int) int {
	switch c.Run.Stage() {
	case mailbox.StagePreStart:
		b.Streams.Report(ui.Fail("%s ended with status %d before the command started", config.PreStartFile, status).
			Hint("it is sourced, so `exit` and `set -e` end the session; change it with `agentbox config edit %s`", config.PreStartFile))
		return max(status, ui.StatusFailure)
	case mailbox.StageLifecycleFailed:
		b.Streams.Report(ui.Fail("the devcontainer could not be set up, so the session did not start").
			Hint("the next launch continues from the failed command; for a shell without it, run `%s`",
				workspace.Of(b).LaunchCommand(b, "--no-lifecycle", "--no-autostart")))
	case mailbox.StageSetUpFailed:
		b.Streams.Report(ui.Fail("%s failed, so the session did not start", config.SetUpFile).
			Hint("the next launch runs it again; for a shell without it, run `%s`", workspace.Of(b).LaunchCommand(b, "--no-setup", "--no-autostart")))
	case mailbox.StageNoSuchCommand:
		b.Streams.Report(ui.Fail("%s: no such command in the box", c.Program).Hint("check the name, or choose an image that has it"))
	}
	return status
}

// stopAfterSession stops a container that stays stopped between sessions, unless the session's end has done that.
func stopAfterSession(ctx context.Context, b *box.Box, c Connection) (stopped bool) {
	if c.Run.Main && !c.Rejoin && !c.Wake {
		return true
	}
	err := b.Backend.Stop(ctx, c.Container, box.StopGrace)
	if err != nil {
		b.Streams.Warn("cannot stop the container: %v", err)
	}
	return err == nil
}

// sayKept says how to use a kept container.
func sayKept(b *box.Box, c Connection) {
	name := ui.Quote(b.Record.Name)
	if b.Record.Stage != nil {
		b.Streams.Say("container kept; enter it with `agentbox shell %[1]s`, and remove it with `agentbox rm %[1]s`", name)
		return
	}
	b.Streams.Say("container kept; launch the box again to continue in it, or")
	if b.HasGateway() { // the engine's own exec would not start the gateway
		b.Streams.Detail("open a shell:  agentbox shell %s", name)
	} else {
		b.Streams.Detail("open a shell:  %s exec -it %s bash", b.Backend.Name(), c.Container)
	}
	b.Streams.Detail("remove it:     %s rm -f %s", b.Backend.Name(), c.Container)
}

func restartIdle(ctx context.Context, b *box.Box, container string) error {
	// After an attach, the container may still be going down.
	if err := b.Backend.Stop(ctx, container, box.StopGrace); err != nil {
		return err
	}
	if err := CheckKeptPaths(b); err != nil {
		return err
	}
	if err := b.CheckWorkspaceExists(); err != nil {
		return err
	}
	return b.Backend.Do(ctx, backend.Start{Container: container, Detach: true})
}
