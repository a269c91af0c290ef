package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"agentbox/internal/activity"
	"agentbox/internal/agent"
	"agentbox/internal/guestfiles"
	"agentbox/internal/keeper"
	"agentbox/internal/proc"
)

const (
	// If no hook ends the turn and the screen does not change for idleTimeout, the turn fails.
	idleTimeout = 30 * time.Second
	// userHoldTime is how long after a person's last key the driver leaves the session to that person.
	userHoldTime = 2 * time.Minute
	clearScreen  = "\x1b[2J\x1b[H"
)

// screen runs the agent interactively on the keeper's terminal. The keeper types the prompts, and tells what the agent does.
type screen struct {
	*driver
	stop       func()
	ended      chan struct{}
	exitStatus int
	// record is the agent's own record of the conversation, if a hook has named it.
	record activity.Record

	// now is what the keeper has last said, and printed is when that last showed new output.
	now     keeper.Details
	printed time.Time
	// refreshed is when the keeper was last asked.
	refreshed time.Time
	// typedBefore is when a person had last pressed a key as the agent started. Whoever has quit the agent has given control back.
	typedBefore time.Time
}

func (s *screen) start(ctx context.Context) error {
	args, env, err := s.Agent.Unattended(agent.Turn{
		Screen: true, Resume: s.Resume, Model: s.Model, Args: s.args, Hook: guestfiles.Hook, Dir: string(s.keeper) + "-files",
	})
	if err != nil {
		return err
	}
	fmt.Print(clearScreen)
	if err := s.keeper.tell(activity.Event{Kind: activity.Started}); err != nil {
		return fmt.Errorf("cannot read the agent's screen: %w", err)
	}
	s.refresh()
	s.printed, s.typedBefore = time.Now(), s.now.Status.Typed
	ctx, stop := context.WithCancel(ctx)
	process, err := proc.Runner{}.Start(ctx, proc.Command{
		Name: s.program[0], Args: slices.Concat(s.program[1:], args), Env: append(os.Environ(), env...),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stdout,
	})
	if err != nil {
		stop()
		return err
	}
	s.stop, s.ended = stop, make(chan struct{})
	go func() {
		s.exitStatus, _ = process.Wait()
		close(s.ended)
	}()
	return nil
}

func (s *screen) close() {
	if s.stop != nil {
		s.stop()
		<-s.ended
		s.refresh()
		s.stop = nil
	}
}

// refresh asks the keeper, and adds what is new in the agent's record to the transcript.
func (s *screen) refresh() {
	if now, err := s.keeper.details(); err == nil {
		if now.Status.Output != s.now.Status.Output {
			s.printed = time.Now()
		}
		s.now = now
	}
	if time.Since(s.refreshed) > idleTimeout/6 { // the whole box has been paused, so its screen could not change
		s.printed = time.Now()
	}
	s.refreshed = time.Now()
	s.record.Follow(s.now.Record)
	for _, line := range s.record.NewLines() { // which have the form of Claude Code's structured output
		(&stream{driver: s.driver}).take(line)
	}
}

// await returns true once done does, and false if the agent ends first.
func (s *screen) await(done func() bool) bool {
	for s.refresh(); !done(); s.refresh() {
		select {
		case <-s.ended:
			s.refresh()
			return false
		case <-time.After(100 * time.Millisecond):
		}
	}
	return true
}

func (s *screen) hasEnded() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

func (s *screen) isIdle() bool { return time.Since(s.printed) > idleTimeout }

func (s *screen) userIsActive() bool {
	typed := s.now.Status.Typed
	return typed.After(s.typedBefore) && time.Since(typed) < userHoldTime
}

func (s *screen) lastShown() string { return endOf(activity.Words(s.now.Screen), 1000) }

func endOf(text string, size int) string {
	return strings.ToValidUTF8(text[max(0, len(text)-size):], "")
}

// failure quotes as much of the screen as fits into a verdict.
func (s *screen) failure(cause string) error {
	s.Shown = s.lastShown()
	return fmt.Errorf("%s: %s", cause, endOf(s.Shown, 400))
}

// ready starts the agent if need be, and waits until it takes a prompt or its screen has gone idle.
func (s *screen) ready(ctx context.Context) error {
	if s.stop == nil || s.hasEnded() {
		s.close()
		if err := s.start(ctx); err != nil {
			return err
		}
	}
	switch {
	case s.await(func() bool { return s.now.Reading.TakesPrompt || s.isIdle() }):
		return nil
	case s.Resume && ctx.Err() == nil:
		s.note("agentbox", "there is no conversation to resume, so a new one begins")
		s.Resume = false
		return s.ready(ctx)
	}
	return s.failure(fmt.Sprint("the agent exited while it was starting, with status ", s.exitStatus))
}

// send also types on a screen that no rule knows, as that of a new release may be. It never types into a dialog.
func (s *screen) send(prompt string) error {
	reading := s.now.Reading
	receipt, err := s.keeper.send(keeper.Prompt{Text: prompt, Force: !reading.TakesPrompt && reading.State != activity.Waiting})
	if err == nil && receipt.Refusal != nil {
		return s.failure("the agent did not accept the prompt")
	}
	return err
}

func (s *screen) turn(ctx context.Context, prompt string) error {
	if err := s.ready(ctx); err != nil {
		return err
	}
	s.Resume = true
	turnsBefore := s.now.Reading.Turns
	if err := s.send(prompt); err != nil {
		return err
	}
	s.printed = time.Now()
	over := s.await(func() bool {
		hasResult := s.result(turnsBefore).Kind != "" && s.now.Reading.State != activity.Working
		return !s.userIsActive() && (hasResult || s.isIdle())
	})
	result := s.result(turnsBefore)
	s.noteResult(result)
	return s.verdict(ctx, result, over)
}

// result returns the event with which a later turn has finished or failed, or the zero Event.
func (s *screen) result(turnsBefore int) activity.Event {
	last := s.now.Reading.Last
	if s.now.Reading.Turns > turnsBefore && (last.Kind == activity.Finished || last.Kind == activity.Errored) {
		return last
	}
	return activity.Event{}
}

// noteResult makes sure that the transcript has the agent's last message.
func (s *screen) noteResult(result activity.Event) {
	if s.record.Path() == "" {
		s.note("screen", s.lastShown())
		s.note("agent", result.Text)
	} else { // the agent writes its record a moment after the hook fires
		deadline := time.Now().Add(time.Second)
		s.await(func() bool { return s.lastMessage == strings.TrimSpace(result.Text) || time.Now().After(deadline) })
	}
	s.lastMessage = cmp.Or(result.Text, s.lastMessage)
}

// verdict returns an error if the turn has failed. over is false if the agent exited before the driver saw the turn end.
func (s *screen) verdict(ctx context.Context, result activity.Event, over bool) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case result.Kind == activity.Errored:
		return fmt.Errorf("%s: %s", cmp.Or(result.Cause, "error"), result.Text)
	case !over && (s.exitStatus != 0 || !s.userIsActive()):
		return s.failure(fmt.Sprint("the agent ended, with status ", s.exitStatus))
	case !over && result.Kind == "":
		return errors.New("a person has quit the agent before its turn was over")
	case result.Kind == "":
		return s.failure("the agent's screen stopped changing, but no hook reported the end of its turn")
	}
	return nil
}
