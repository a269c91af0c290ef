package supervisor

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"agentbox/internal/activity"
	"agentbox/internal/checkpoint"
	"agentbox/internal/keeper"
)

func TestATurnsCommitsAreCollectedBeforeItsCheckpoint(t *testing.T) {
	for name, c := range map[string]struct {
		busyFor time.Duration
		want    []checkpoint.Reason
	}{
		"an exchange is under way":      {time.Second, []checkpoint.Reason{"", checkpoint.TurnEnded}},
		"the user's command lasts long": {time.Hour, []checkpoint.Reason{checkpoint.TurnEnded}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var done []checkpoint.Reason
				w, began := newWorkWatch(), time.Now()
				finish := w.start(t.Context(), Work{}, func(_ context.Context, due Due) bool {
					if due.Checkpoint == "" && time.Since(began) < c.busyFor {
						return false
					}
					done = append(done, due.Checkpoint)
					return true
				})
				var status keeper.Status
				status.State, status.Turns = activity.Done, 1
				w.noteTurn(status)
				time.Sleep(time.Minute)
				finish()
				if !slices.Equal(done, c.want) {
					t.Errorf("got %q, want %q", done, c.want)
				}
			})
		})
	}
}
