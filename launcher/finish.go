package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// stopGrace is how long an agent has to end by itself.
const stopGrace = 10 * time.Second

// finish deals with the end of a session's client, and returns agentbox's exit status.
func (b *box) finish(ctx context.Context, c client, result outcome) (int, error) {
	defer proc.Protect()()
	ctx = context.WithoutCancel(ctx)
	status, ended := c.run.status()
	if result.left && !ended {
		if b.record.Session.Purpose != state.Idle {
			b.sayRunning()
		}
		if !result.justBegun {
			b.catchUp(ctx, "")
		}
		return result.status, nil
	}
	containerRemains := b.record.Container.Keep
	if !ended && c.run.statusLost() {
		b.Streams.Warn("the box could not record its end, as the disk of %s is full", b.Dirs.State)
		if status, ended = result.status, true; c.rejoin { // an attach may lose the status
			status = cmp.Or(status, ui.StatusFailure)
		}
	}
	if !ended {
		found, err := b.engine.FindContainer(ctx, c.container)
		if problem, ok := errors.AsType[*ui.Problem](err); ok {
			return 0, ui.Fail("lost the connection to box %s: %w", b.record.Name, err).
				Hint("%s; the box's work is kept, and `agentbox diff %s` then shows it", problem.Fix, ui.Quote(b.record.Name))
		} else if err != nil {
			return 0, err
		}
		containerRemains = containerRemains && b.owns(found)
		switch status = result.status; {
		case !b.owns(found) || !found.Running:
			if status == 0 || c.rejoin {
				status = proc.Interrupted{Signal: syscall.SIGKILL}.Status()
			}
			if !b.isRemote() { // whose status is yet to be fetched
				b.Streams.Say("the container was killed, by its memory limit or from outside")
			}
		case c.terminal && c.run.main:
			b.Streams.Say("lost the connection to the box: %s", result.complaint)
			b.sayRunning()
			return ui.StatusFailure, nil
		case c.run.main:
			// Nothing reads its output any more, as after `agentbox … | head`.
			if err := b.engine.Stop(ctx, c.container, stopGrace); err != nil {
				return 0, err
			}
		default:
			b.sendSignal(ctx, c.container, c.run, syscall.SIGTERM)
		}
	}
	if ended && result.cutOff {
		if err := b.engine.Stop(ctx, c.container, stopGrace); err != nil {
			return 0, err
		}
	}
	if ended {
		status = b.explainEarlyEnd(c.run, status)
	}
	if result.lostOutput {
		status = cmp.Or(status, ui.StatusFailure)
	}
	identity := b.record.Identity
	if err := b.lock(ctx); err != nil {
		return 0, err
	}
	// Another agentbox may have seen the end first, and even started the next session.
	if b.record != nil && b.record.Session != nil && b.record.Session.Run == c.run.id {
		b.summing = true
		if terminated := (proc.Interrupted{Signal: syscall.SIGTERM}).Status(); status == terminated && !result.signalled {
			b.Streams.Say("the session was ended by SIGTERM, as happens when %s or the container is stopped", b.engine.Name)
		}
		if b.container = (&runtime.Container{Name: c.container, Running: !b.rests()}); containerRemains && b.rests() {
			b.putToRest(ctx, c)
		}
		if err := b.settle(ctx, containerRemains); err != nil {
			return 0, err
		}
		if containerRemains && !b.rests() {
			b.leaveKept(ctx, c)
		}
		b.summarize(ctx)
	} else {
		b.sayWorkspace(identity)
	}
	return status, nil
}

// catchUp brings home the commits of a box whose container goes on. RunID may be empty.
func (b *box) catchUp(ctx context.Context, runID string) {
	record := b.record
	if b.lock(ctx) == nil && b.record != nil && b.record.Container != nil {
		b.container = &runtime.Container{Name: b.record.Container.Name, Running: true}
		b.followRepository(ctx)
		b.restorePointers()
		b.bringHome(ctx, runID, false)
	}
	b.record = cmp.Or(b.record, record)
	b.unlock()
}

// explainEarlyEnd reports a run that ended before its command started, and returns the exit status.
func (b *box) explainEarlyEnd(r run, status int) int {
	switch r.stage() {
	case stagePreStart:
		b.Streams.Report(ui.Fail("%s ended with status %d before the command started", config.PreStartFile, status).
			Hint("it is sourced, so `exit` and `set -e` end the session; change it with `agentbox config edit %s`", config.PreStartFile))
		return max(status, ui.StatusFailure)
	case stageFailed:
		b.Streams.Report(ui.Fail("the devcontainer could not be set up, so the session did not start").
			Hint("the next launch goes on from the failed command; for a shell without it, run `%s`", b.launchCommand("--no-lifecycle", "--no-autostart")))
	case stageMissing:
		b.Streams.Report(ui.Fail("%s: no such command in the box", r.program).Hint("check the name, or choose an image that has it"))
	}
	return status
}

// leaveKept starts the container again, idle: the engine's exec needs it running.
func (b *box) leaveKept(ctx context.Context, c client) {
	if c.run.main {
		err := b.engine.Stop(ctx, c.container, stopGrace) // after an attach it may still be going down
		if err == nil {
			err = cmp.Or(b.checkKeptLinks(), b.checkWorkspaceExists())
		}
		if err == nil {
			err = b.engine.Call(ctx, b.engine.StartArgs(c.container, true))
		}
		if err != nil {
			b.Streams.Caution(fmt.Errorf("cannot start the kept container again: %w", err))
			return
		}
	}
	if name := ui.Quote(b.record.Name); b.record.Stage != nil {
		b.Streams.Say("container kept; enter it with `agentbox shell %[1]s`, and remove it with `agentbox rm %[1]s`", name)
		return
	}
	b.Streams.Say("container kept; launch the box again to go on in it, or")
	if b.hasGateway() { // which the engine's own exec would not start
		b.Streams.Detail("open a shell:  agentbox shell %s", ui.Quote(b.record.Name))
	} else {
		b.Streams.Detail("open a shell:  %s exec -it %s bash", b.engine.Name, c.container)
	}
	b.Streams.Detail("remove it:     %s rm -f %s", b.engine.Name, c.container)
}

// startIdle makes sure that the kept container runs.
func (b *box) startIdle(ctx context.Context) error {
	if b.container.Running {
		return nil
	}
	if err := disk.Write(b.idleMark(), nil, 0o600); err != nil {
		return err
	}
	if err := b.engine.Call(ctx, b.engine.StartArgs(b.container.Name, true)); err != nil {
		return ui.Fail("cannot start the kept container %s: %w", b.container.Name, err).Hint("launch the box with --rebuild to replace it")
	}
	b.container.Running = true
	return nil
}

func (b *box) sayRunning() {
	name := b.argument()
	if b.launched && b.record.Job != nil && b.record.Job.Run == b.record.Session.Run {
		b.Streams.Say("the agent is at work; `agentbox attach %s` shows it", name)
		return
	}
	b.Streams.Say("box %s keeps running in container %s", b.record.Name, b.record.Container.Name)
	b.Streams.Detail("join it:  agentbox attach %s", name)
	b.Streams.Detail("end it:   agentbox stop %s", name)
	b.sayWorkspace(b.record.Identity)
}

func (l *Launcher) sayWorkspace(id state.Identity) {
	if id.Kind == state.Worktree {
		l.Streams.Say("worktree: %s", id.Workspace)
	}
}
