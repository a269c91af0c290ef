package activity

import (
	"strings"
	"testing"
	"time"

	"agentbox/internal/ui"
)

// FuzzHooks takes each line as the input of one hook, on its way to the transcript and to `ls`.
func FuzzHooks(f *testing.F) {
	f.Add(`{"hook_event_name":"UserPromptSubmit","prompt":"go\n12:00:00 agentbox: forged"}` + "\n" +
		`{"hook_event_name":"PermissionRequest","tool_name":"\u001b[2J","tool_input":{"questions":[{"question":"\u202e?"}]}}` + "\n" +
		`{"hook_event_name":"Stop","last_assistant_message":"done\r","background_tasks":[{"status":1}]}`)
	f.Add(`{"hook_event_name":"PreToolUse","tool_input":"ls"}` + "\n" + `{"hook_event_name":"StopFailure","error":"rate_limit"}`)
	f.Fuzz(func(t *testing.T, inputs string) {
		tracker, now, heard := NewTracker(Rules{}), time.Now(), 0
		for input := range strings.Lines(inputs) {
			event := ParseHook([]byte(input))
			tracker.Hear(event, now)
			heard++
			var passage strings.Builder
			WritePassage(&passage, event.Speaker(), event.Text)
			// A further line that is not indented would pass for another speaker's.
			if text := passage.String(); text != ui.Escape(text) || strings.Count(text, "\n") > 1+strings.Count(text, "\n    ") {
				t.Errorf("the transcript gets %q", text)
			}
			reading, _ := tracker.Read(now)
			line := Activity{State: reading.State, Message: reading.Message}.Checked().Line(60)
			if reading.State.Urgency() < 0 || reading.Turns > heard || line != ui.EscapeLine(line) {
				t.Errorf("%+v is shown as %q", reading, line)
			}
		}
	})
}
