package agent

import (
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"agentbox/internal/activity"
)

// TestScreenRules shows each screen after a turn of which no hook has told.
func TestScreenRules(t *testing.T) {
	archive, err := txtar.ParseFile("testdata/screens.txtar")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range archive.Files {
		t.Run(file.Name, func(t *testing.T) {
			name, rest, _ := strings.Cut(file.Name, " ")
			state, message, _ := strings.Cut(rest, " ")
			title, text, _ := strings.Cut(string(file.Data), "\n")
			rules := lookup(t, name).Screen
			rules.Busy += "|^a turn$"
			rules.Began = "^a turn$"
			tracker, now := activity.NewTracker(rules), time.Now()
			tracker.See(activity.Screen{Text: "a turn"}, now)
			tracker.See(activity.Screen{Title: title, Text: text}, now)
			got, _ := tracker.Read(now.Add(time.Minute))
			takesPrompt := got.State != activity.Waiting && got.State != activity.Working
			if string(got.State) != state || !strings.HasPrefix(got.Message, message) || got.TakesPrompt != takesPrompt {
				t.Errorf("got %+v", got)
			}
		})
	}
}
