package activity

import (
	"regexp"
	"strings"
	"time"
)

// Rules are regular expressions for an agent's screen. They see its title in the first line, and then its last lines. An empty one never matches.
type Rules struct {
	// Dialog matches while the agent waits for an answer, and Busy while it works.
	Dialog string `toml:"dialog"`
	Busy   string `toml:"busy"`
	// Input matches when typed text would go into the agent's next prompt.
	Input string `toml:"input"`
	// Interrupted matches if the user has cut the last turn short.
	Interrupted string `toml:"interrupted"`
}

// Screen is what an agent shows.
type Screen struct {
	Title, Text string
}

// Reading is what a Tracker has concluded.
type Reading struct {
	State   State
	Message string
	// TakesPrompt is true if typed text is known to go into a prompt, and not into a dialog.
	TakesPrompt bool
	// Turns counts the prompts that the agent has taken.
	Turns int
}

// settleTime is how long a screen must have stood still before it overrules a hook.
const settleTime = time.Second

// Tracker follows one agent. It has no clock of its own.
type Tracker struct {
	dialog, busy, input, interrupted *regexp.Regexp

	last    Event
	message string
	turns   int
	shown   string
	changed time.Time
}

// NewTracker takes rules that have been checked.
func NewTracker(rules Rules) *Tracker {
	compile := func(pattern string) *regexp.Regexp {
		if pattern == "" {
			pattern = `$.^`
		}
		return regexp.MustCompile("(?m)" + pattern)
	}
	return &Tracker{dialog: compile(rules.Dialog), busy: compile(rules.Busy), input: compile(rules.Input), interrupted: compile(rules.Interrupted)}
}

// Hear takes a hook's event.
func (t *Tracker) Hear(event Event, now time.Time) {
	if event.Kind == "" {
		return
	}
	if event.Kind == Prompted {
		t.turns++
	}
	if event.Text != "" || event.Kind != Acted {
		t.message = event.Text
	}
	t.last, t.changed = event, now
}

// See takes the screen, whenever that may have changed.
func (t *Tracker) See(screen Screen, now time.Time) {
	lines := strings.Split(strings.TrimRight(screen.Text, "\n "), "\n")
	if shown := screen.Title + "\n" + strings.Join(lines[max(0, len(lines)-20):], "\n"); shown != t.shown {
		t.shown, t.changed = shown, now
	}
}

// Read returns the agent's state. If that can change without a new event or screen, again says when to ask next. Otherwise it is 0.
func (t *Tracker) Read(now time.Time) (reading Reading, again time.Duration) {
	reading = Reading{State: Unknown, Message: t.message, Turns: t.turns}
	again = max(0, settleTime-now.Sub(t.changed))
	atInput := t.input.MatchString(t.shown) && !t.busy.MatchString(t.shown)
	switch {
	case t.dialog.MatchString(t.shown):
		reading.State = Waiting
	case t.last.Kind == Finished || t.last.Kind == "" && atInput:
		reading.State, reading.TakesPrompt = Done, atInput
	case t.last.Kind == Errored:
		reading.State, reading.TakesPrompt = Failed, atInput
	case t.last.Kind == "":
	case t.last.Kind == Asked && again > 0:
		reading.State = Waiting
	case !atInput || again > 0:
		reading.State = Working
	case t.interrupted.MatchString(t.shown):
		reading.State, reading.Message, reading.TakesPrompt = Done, "interrupted", true
	default:
		reading.TakesPrompt = true
	}
	return reading, again
}
