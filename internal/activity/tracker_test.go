package activity

import (
	"testing"
	"time"
)

var madeUpRules = Rules{
	Dialog: `^\? (.*)\z`, Busy: `^(working|starting)\z`, Began: `^working\z`, Input: `^>\z`,
	Entry: `^[*!^]`, Interrupted: `\A\^C`, Failed: `\A! (.*)`, Finished: `\A\* (.*)`,
}

// step is a screen, an event or a pause, and what the tracker has to say after it.
type step struct {
	screen  string
	event   Event
	pause   time.Duration
	state   State
	message string
	turns   int
	takes   bool
}

var (
	prompt   = Event{Kind: Prompted, Text: "go"}
	question = Event{Kind: Asked, Text: "may it?"}
	answer   = Event{Kind: Finished, Text: "ok"}
)

var conversations = map[string][]step{
	"an agent that starts": {
		{screen: "loading", state: Unknown},
		{screen: ">", state: Unknown},
		{screen: "? trust", pause: time.Hour, state: Waiting, message: "trust"},
		{screen: "starting", state: Working},
		{screen: "! an error of an earlier session\n>", state: Unknown},
		{pause: settleTime, state: Done, takes: true},
	},
	"hooks show at once": {
		{screen: ">", event: prompt, state: Working, message: "go", turns: 1},
		{screen: "an unknown dialog", event: question, state: Waiting, message: "may it?", turns: 1},
		{event: Event{Kind: Continued}, state: Working, message: "go", turns: 1},
		{screen: ">", event: answer, state: Done, message: "ok", turns: 1, takes: true},
		{event: Event{Kind: Continued}, state: Done, message: "ok", turns: 1, takes: true},
		{event: prompt, state: Working, message: "go", turns: 2},
		{event: Event{Kind: Errored, Text: "429"}, state: Failed, message: "429", turns: 2, takes: true},
	},
	"a permission is answered, and the turn interrupted": {
		{screen: "working", state: Working, turns: 1},
		{event: prompt, state: Working, message: "go", turns: 1},
		{screen: "? proceed", event: question, state: Waiting, message: "may it?", turns: 1},
		{screen: "working", state: Working, message: "go", turns: 1},
		{screen: "^C\n>", state: Working, message: "go", turns: 1},
		{pause: settleTime, state: Done, message: "interrupted", turns: 1, takes: true},
		{screen: "? a menu", state: Waiting, message: "a menu", turns: 1},
	},
	"the screen does not call a turn done in place of a hook": {
		{event: prompt, state: Working, message: "go", turns: 1},
		{screen: "* so far\n>", pause: time.Hour, state: Unknown, message: "go", turns: 1, takes: true},
		{screen: "working", state: Working, message: "go", turns: 1},
	},
	"the user's hook makes a turn go on": {
		{screen: "working", event: prompt, state: Working, message: "go", turns: 1},
		{event: answer, pause: time.Hour, state: Working, message: "ok", turns: 1},
	},
	"background tasks": {
		{event: prompt, state: Working, message: "go", turns: 1},
		{screen: ">", event: Event{Kind: Finished, Background: true}, pause: time.Hour, state: Working, turns: 1, takes: true},
		{event: answer, state: Done, message: "ok", turns: 1, takes: true},
	},
	"a hook calls an error a success": {
		{screen: "working", event: prompt, state: Working, message: "go", turns: 1},
		{event: answer, state: Working, message: "ok", turns: 1},
		{screen: "! 400\n>", state: Failed, message: "400", turns: 1, takes: true},
	},
	"a hook leaves out the message": {
		{screen: "* ok\n>", event: Event{Kind: Finished}, state: Done, message: "ok", takes: true},
	},
	"no hooks": {
		{screen: "working", state: Working, turns: 1},
		{screen: "* so far\n>", pause: settleTime / 2, state: Working, turns: 1},
		{screen: "working", state: Working, turns: 1},
		{screen: "* so far\n* ok\n>", pause: settleTime, state: Done, message: "ok", turns: 1, takes: true},
		{screen: "working", state: Working, turns: 2},
		{screen: ">", pause: settleTime, state: Working, turns: 2},
		{pause: doubtTime, state: Unknown, turns: 2, takes: true},
		{screen: "working", state: Working, turns: 3},
		{screen: "* ok\n! 400\n>", pause: settleTime, state: Failed, message: "400", turns: 3, takes: true},
	},
	"a task's driver": {
		{event: Event{Kind: Noted, Text: "verify"}, state: Unknown, message: "verify"},
		{screen: ">", event: prompt, state: Working, message: "go", turns: 1},
		{event: answer, state: Done, message: "ok", turns: 1, takes: true},
		{event: Event{Kind: Started}, pause: time.Hour, state: Unknown, turns: 1},
	},
}

func TestTracker(t *testing.T) {
	for name, steps := range conversations {
		t.Run(name, func(t *testing.T) {
			tracker, now := NewTracker(madeUpRules), time.Unix(0, 0)
			var lastPrompt string
			for i, s := range steps {
				if s.screen != "" {
					tracker.See(Screen{Text: s.screen}, now)
				}
				tracker.Hear(s.event, now)
				now = now.Add(s.pause)
				got, _ := tracker.Read(now)
				if s.event.Kind == Prompted || s.event.Kind == Started {
					lastPrompt = s.event.Text
				}
				want := Reading{State: s.state, Message: s.message, Turns: s.turns, TakesPrompt: s.takes, Prompt: lastPrompt, Last: got.Last}
				if got != want {
					t.Fatalf("after step %d: got %+v, want %+v", i, got, want)
				}
			}
		})
	}
}

func TestATrackerAsksToBeReadAgainOnlyWhileAScreenSettles(t *testing.T) {
	tracker, now := NewTracker(madeUpRules), time.Unix(0, 0)
	for _, test := range []struct {
		screen string
		again  time.Duration
	}{{"loading", 0}, {"? trust", 0}, {"working", 0}, {">", doubtTime}, {"a clock ticks\n>", 0}} {
		tracker.See(Screen{Text: test.screen}, now)
		if _, again := tracker.Read(now); again != test.again {
			t.Errorf("at %q it asks to be read after %v", test.screen, again)
		}
		now = now.Add(test.again)
	}
}
