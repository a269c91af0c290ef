// Package errand gets work done in boxes for agentbox's own commands: it starts a box for one command, or gives its agent one prompt.
package errand

import (
	"context"
	"os"
	"time"

	"agentbox/internal/activity"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/converse"
	"agentbox/launcher/internal/launch"
	"agentbox/launcher/internal/list"
	"agentbox/launcher/internal/recall"
	"agentbox/launcher/internal/session"
	"agentbox/launcher/internal/spec"
)

// CommandLine is what only the command line can do, since a box remembers its settings as flags.
type CommandLine interface {
	// Request returns the request that starts a box as before, attached and without its agent.
	Request(ctx context.Context, memory *recall.Memory) (spec.Request, error)
	// Send gives a box's agent a prompt. It starts a box whose session has ended, in the background.
	Send(ctx context.Context, name, prompt string) error
}

// Runner runs errands. The boxes that it is given must not be locked.
type Runner struct {
	session.Boxes
	CommandLine CommandLine
}

// Launch runs a command with the settings of a box that has no session, and returns the command's status. Adjust may change the
// request, also into one for a new box. The command gets no input, and its output goes to out.
func (r Runner) Launch(ctx context.Context, like *state.Record, command []string, out *os.File, adjust func(*spec.Request)) (launch.Result, error) {
	memory := recall.Of(like)
	request, err := r.CommandLine.Request(ctx, memory)
	if err != nil {
		return launch.Result{}, err
	}
	request.Args, request.Errand = command, true
	adjust(&request)
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return launch.Result{}, err
	}
	defer nothing.Close()
	host := *r.Host
	host.Dir, host.Streams.In, host.Streams.Out = memory.Dir, nothing, out
	return launch.Launcher{Host: &host}.Launch(ctx, request)
}

// AwaitErrand waits for the end of an errand that another command has started in the box, and that may have outlived that command.
// Such an errand is still changing the box's files, and its end would cut off any command beside it.
func (r Runner) AwaitErrand(ctx context.Context, record *state.Record) error {
	for first := true; record.Session != nil && record.Session.Purpose == state.Errand && !r.DryRun; first = false {
		b, err := r.OpenExisting(ctx, record)
		if err != nil {
			return err
		}
		record = b.Record
		isLive := b.Live()
		b.Unlock()
		if !isLive {
			return nil
		}
		if first {
			r.Streams.Say("waiting for an earlier command to finish in box %s", record.Name)
		}
		if !proc.Sleep(ctx, 200*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
	return nil
}

// AwaitTurn returns at once unless the box's agent is working. It fails if the agent then waits for an answer.
func (r Runner) AwaitTurn(ctx context.Context, record *state.Record) error {
	status := list.One(ctx, r.Host, record.ID)
	if status.IsLive() && status.Activity.State == activity.Working && !r.DryRun {
		r.Streams.Say("waiting for the agent in box %s to finish its turn", record.Name)
		stopped, err := converse.Wait(ctx, r.Boxes, []string{record.ID}, true)
		if err != nil {
			return err
		}
		status = stopped[0]
	}
	return r.failIfWaiting(record, status)
}

func (r Runner) failIfWaiting(record *state.Record, status list.Status) error {
	if !status.IsLive() || status.Activity.State != activity.Waiting {
		return nil
	}
	return ui.Fail("the agent in box %s waits for an answer: %s", record.Name, status.Activity.Line(200)).
		Hint("answer it with `agentbox attach %s`", r.Peek(record.ID, record).Argument())
}

// Ask gives the box's agent a prompt, and waits for the end of that turn. It fails if the turn does, or if the agent waits for an answer.
func (r Runner) Ask(ctx context.Context, record *state.Record, prompt string) error {
	if err := r.CommandLine.Send(ctx, record.ID, prompt); err != nil {
		return err
	}
	stopped, err := converse.Wait(ctx, r.Boxes, []string{record.ID}, true)
	if err != nil {
		return err
	}
	if ended := stopped[0].Activity; ended.State == activity.Failed {
		return ui.Fail("the agent in box %s has failed: %s", record.Name, ended.Line(200)).
			Hint("see `agentbox logs %s`", r.Peek(record.ID, record).Argument())
	}
	return r.failIfWaiting(record, stopped[0])
}
