package task

import (
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"agentbox/internal/driver"
	"agentbox/internal/ui"
)

// FuzzResult checks that whatever a box reports of an attempt, the task can be written to the journal and keeps to its time limit.
func FuzzResult(f *testing.F) {
	f.Add(`{"Outcome":"failed","Detail":"\u001b[2J\n","Shown":"usage limit, try again in 99999999999 hours"}`)
	f.Add(`{"Reset":"2000-01-01T05:00:00Z"}`)
	f.Add(`{"Reset":"2000-01-02T05:00:00+24:00"}`)
	f.Fuzz(func(t *testing.T, text string) {
		var result driver.Result
		_ = json.Unmarshal([]byte(text), &result)
		synctest.Test(t, func(t *testing.T) { // whose clock starts in the year 2000
			running := Task{GiveUpAt: time.Now().Add(24 * time.Hour)}
			for _, after := range []Task{
				running.ended(Failed, result.Detail), running.limited(result.Reset), running.limited(resetIn(failureText(result, "the prompt"))),
			} {
				_, err := json.Marshal(after)
				verdict := after.Verdict()
				if err != nil || after.ResumeAt.After(running.GiveUpAt) || len(after.Detail) > 500+len("…") || verdict != ui.EscapeLine(verdict) {
					t.Errorf("the task is %+v: %v", after, err)
				}
			}
		})
	})
}
