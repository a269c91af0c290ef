package activity

import (
	"cmp"
	"time"
)

// Reading is what a Tracker has concluded.
type Reading struct {
	State   State
	Message string
	// TakesPrompt is true if typed text is known to go into a prompt, and not into a dialog.
	TakesPrompt bool
	// Turns counts the prompts that the agent has taken.
	Turns int
	// Prompt is the last of them that a hook has told of.
	Prompt string
	// Last is the last event that has begun, continued or ended a turn.
	Last Event
}

const (
	// settleTime is how long an agent must look idle before its screen is believed without a hook. Between two steps it can look idle too.
	settleTime = time.Second
	// doubtTime takes its place in a turn whose end the screen does not show.
	doubtTime = 5 * time.Second
)

// Tracker follows one agent. It has no clock of its own.
//
// A dialog or a sign of work on the screen overrules every hook: the user's own hooks can answer a question, or make a turn go on.
type Tracker struct {
	// OnInferred, if set, is called with each event that the screen has shown and no hook has told.
	OnInferred func(Event)

	reader screenReader
	view   view
	// hooked is true once a hook has fired. From then on only hooks begin a turn, or end one as a success.
	hooked   bool
	last     Event
	message  string
	question string
	prompt   string
	turns    int
	// quietSince is when the screen last became idle, or the last event came.
	quietSince time.Time
	// settled is true if the screen has been idle for long enough since the agent last worked.
	settled bool
	// mayHaveEnded is true if the screen has settled since the last event, so that new work is a new turn.
	mayHaveEnded bool
}

// NewTracker takes rules that have been checked.
func NewTracker(rules Rules) *Tracker { return &Tracker{reader: newScreenReader(rules)} }

// Hear takes a hook's event.
func (t *Tracker) Hear(event Event, now time.Time) {
	switch event.Kind {
	case "":
		return
	case Started:
		*t = Tracker{OnInferred: t.OnInferred, reader: t.reader, turns: t.turns}
		return
	case Said, Noted:
		t.message = cmp.Or(event.Text, t.message)
		return
	case Opened:
	case Continued:
		if t.last.Kind == Asked {
			t.last = event
		}
	case Prompted:
		if t.hooked || !t.inTurn() { // or else the screen has shown this turn first
			t.turns++
		}
		t.prompt = event.Text
		t.take(event)
	default:
		t.take(event)
	}
	t.hooked, t.quietSince = true, now
}

func (t *Tracker) take(event Event) {
	t.last, t.settled, t.mayHaveEnded = event, false, false
	switch event.Kind {
	case Asked:
		t.question = event.Text
	case Acted: // another tool's question may still be open
		t.message = event.Text
	default:
		t.message, t.question = event.Text, ""
	}
}

func (t *Tracker) inTurn() bool { return t.last.Kind != "" && !t.last.EndsTurn() }

func (t *Tracker) infer(event Event) {
	if t.OnInferred != nil {
		t.OnInferred(event)
	}
}

// See takes the screen, whenever that may have changed.
func (t *Tracker) See(screen Screen, now time.Time) {
	t.settle(now)
	before := t.view
	t.view = t.reader.read(screen)
	if t.view.idle && !before.idle && (!t.settled || before.dialog) {
		t.quietSince = now
	}
	if t.view.dialog && !before.dialog && t.question == "" {
		t.infer(Event{Kind: Asked, Text: t.view.question})
	}
	if before.dialog && !t.view.dialog && t.last.Kind != Asked {
		t.question = ""
	}
	if t.view.began && !t.hooked && (t.mayHaveEnded || !t.inTurn()) {
		t.turns++
		t.take(Event{Kind: Prompted})
	}
	t.settled = t.settled && !t.view.busy
}

// settle lets an idle screen end a turn that no hook has ended. It returns how long the screen must still stay idle for that.
func (t *Tracker) settle(now time.Time) time.Duration {
	if !t.view.idle || t.last.EndsTurn() && t.settled {
		return 0
	}
	ending := t.reader.ending(t.view.conversation)
	endsOpenTurn := t.inTurn() && ending.EndsTurn() && (ending.Kind != Finished || !t.hooked)
	needed := settleTime
	if t.inTurn() && !endsOpenTurn {
		needed = doubtTime
	}
	if remaining := needed - now.Sub(t.quietSince); remaining > 0 && !t.last.EndsTurn() {
		return remaining
	}
	// A hook may call an error a success, or leave out the last message.
	correctsHook := t.last.Kind == Finished && ending.Kind == Errored || t.last == Event{Kind: Finished} && ending.Kind == Finished
	if endsOpenTurn || correctsHook {
		t.take(ending)
		t.infer(ending)
	}
	t.settled, t.mayHaveEnded = true, true
	return 0
}

// Read returns the agent's state. If that can change without a new event or screen, again says when to ask next. Otherwise it is 0.
func (t *Tracker) Read(now time.Time) (reading Reading, again time.Duration) {
	again = t.settle(now)
	reading = Reading{State: t.state(again > 0), Message: t.message, TakesPrompt: t.view.idle && again == 0, Turns: t.turns, Last: t.last}
	reading.Prompt = t.prompt
	if reading.State == Waiting {
		reading.Message = cmp.Or(t.question, t.view.question)
	}
	return reading, again
}

func (t *Tracker) state(settling bool) State {
	switch {
	case t.view.dialog:
		return Waiting
	case t.view.busy, t.last.Background:
		return Working
	case t.last.Kind == Errored:
		return Failed
	case t.last.EndsTurn():
		return Done
	case t.last.Kind == Asked && !t.view.idle:
		return Waiting
	case t.inTurn() && (settling || !t.view.idle && !t.settled):
		return Working
	case !t.inTurn() && t.settled:
		return Done
	}
	return Unknown
}
