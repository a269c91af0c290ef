package supervisor

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"agentbox/internal/activity"
	"agentbox/internal/keeper"
	"agentbox/internal/notify"
)

func TestWhoIsToldOfWhat(t *testing.T) {
	status := func(state activity.State, turns int) func(*activityWatch) {
		return func(w *activityWatch) {
			w.take(keeper.Status{State: state, Turns: turns, Unfocused: w.status.Unfocused})
			time.Sleep(time.Minute)
		}
	}
	working, done := status(activity.Working, 1), status(activity.Done, 1)
	attach := func(w *activityWatch) {
		release, _ := w.files.MarkAttached()
		t.Cleanup(release)
	}
	lookAway := func(w *activityWatch) { w.status.Unfocused = true }
	flicker := func(w *activityWatch) { w.take(keeper.Status{State: activity.Waiting, Turns: 1}) }
	askGate := func(w *activityWatch) {
		defer w.ask("push")()
		time.Sleep(time.Minute)
	}
	asTask := func(w *activityWatch) { w.Task, w.stored.Task = true, true }
	exit := func(code int) func(*activityWatch) { return func(w *activityWatch) { w.end(&code) } }
	for name, test := range map[string]struct {
		steps []func(*activityWatch)
		want  []activity.State
	}{
		"an agent that has only started": {[]func(*activityWatch){status(activity.Done, 0)}, nil},
		"a turn, and a stop after it":    {[]func(*activityWatch){working, done, done, exit(143)}, []activity.State{activity.Done}},
		"two turns":                      {[]func(*activityWatch){done, status(activity.Done, 2)}, []activity.State{activity.Done, activity.Done}},
		"a state that is over at once":   {[]func(*activityWatch){working, flicker, working}, nil},
		"a user who watches":             {[]func(*activityWatch){attach, working, done, (*activityWatch).loseKeeper, exit(1)}, nil},
		"a user in another window":       {[]func(*activityWatch){attach, lookAway, working, done}, []activity.State{activity.Done}},
		"the gate, although watched":     {[]func(*activityWatch){attach, working, askGate}, []activity.State{activity.Waiting}},
		"a crash":                        {[]func(*activityWatch){working, exit(1), exit(1)}, []activity.State{activity.Failed}},
		"a task, only at its end":        {[]func(*activityWatch){asTask, working, done, working, exit(0)}, []activity.State{activity.Done}},
	} {
		files := newSupervisor(t, nil).files
		synctest.Test(t, func(t *testing.T) {
			told := make(chan activity.State, 10)
			w := &activityWatch{files: files, notices: rateLimit{perMinute: 10}, notify: func(n notify.Notice) { told <- n.State }}
			for _, step := range test.steps {
				step(w)
			}
			time.Sleep(time.Minute)
			var got []activity.State
			for len(told) > 0 {
				got = append(got, <-told)
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("%s: the user was told of %v", name, got)
			}
		})
	}
}

func TestAnUnknownTurnIsNotDoneJustBecauseTheAgentHasQuit(t *testing.T) {
	unknown := activity.Activity{State: activity.Unknown}
	for stored, want := range map[StoredActivity]activity.State{
		{Activity: unknown, Turns: 1}:              activity.Unknown,
		{Activity: unknown, Sent: 1, Silent: true}: activity.Done,
		{Activity: unknown}:                        activity.Done,
	} {
		if got := stored.AfterExit(new(0), time.Now()).State; got != want {
			t.Errorf("%+v ends as %s", stored, got)
		}
	}
}
