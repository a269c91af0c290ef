package activity

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestParseHook(t *testing.T) {
	const bash = `"tool_name":"Bash","tool_input":{"command":"make","description":"build"}`
	for input, want := range map[string]Event{
		`{"hook_event_name":"SessionStart","source":"startup","transcript_path":"/a.jsonl"}`:       {Kind: Opened, Record: "/a.jsonl"},
		`{"hook_event_name":"UserPromptSubmit","prompt":"go","transcript_path":null}`:              {Kind: Prompted, Text: "go"},
		`{"hook_event_name":"UserPromptSubmit","prompt":""}`:                                       {Kind: Continued},
		`{"hook_event_name":"PreToolUse",` + bash + `}`:                                            {Kind: Acted, Text: "Bash make"},
		`{"hook_event_name":"PreToolUse","tool_name":"Grep","tool_input":{ "pattern": "x" }}`:      {Kind: Acted, Text: `Grep {"pattern":"x"}`},
		`{"hook_event_name":"PreToolUse","agent_id":"a1",` + bash + `}`:                            {},
		`{"hook_event_name":"PermissionRequest","agent_id":"a1",` + bash + `}`:                     {Kind: Asked, Text: "may it use Bash make?"},
		`{"hook_event_name":"PermissionRequest","tool_name":"bash","tool_input":"make"}`:           {Kind: Asked, Text: "may it use bash make?"},
		`{"hook_event_name":"PermissionRequest","tool_input":{"questions":[{"question":"Why?"}]}}`: {Kind: Asked, Text: "Why?"},
		`{"hook_event_name":"Stop","last_assistant_message":"ok","background_tasks":[]}`:           {Kind: Finished, Text: "ok"},
		`{"hook_event_name":"Stop","background_tasks":[{"id":"b1","status":"running"}]}`:           {Kind: Finished, Background: true},
		`{"hook_event_name":"Stop","background_tasks":[{"id":"b1","status":"completed"}]}`:         {Kind: Finished},
		`{"hook_event_name":"Stop","agent_id":"a1","last_assistant_message":"ok"}`:                 {},
		`{"hook_event_name":"SubagentStop","last_assistant_message":"ok"}`:                         {},
		`{"hook_event_name":"StopFailure","error":"rate_limit","last_assistant_message":"429"}`:    {Kind: Errored, Text: "429", Cause: "rate_limit"},
		`{"hook_event_name":"StopFailure","error":"unknown","error_details":"400"}`:                {Kind: Errored, Text: "400", Cause: "unknown"},
		`{"hook_event_name":"Interrupt"}`:                                                          {Kind: Interrupted, Text: "interrupted"},
		`not JSON`:                                                                                 {},
	} {
		if got := ParseHook([]byte(input)); got != want {
			t.Errorf("%s gives %+v, want %+v", input, got, want)
		}
	}
}

func TestARecordGivesEachNewRemarkOnce(t *testing.T) {
	path, content := filepath.Join(t.TempDir(), "record"), ""
	add := func(text string) {
		content += text
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	line := func(text, stop string) string {
		return `{"type":"assistant","message":{"stop_reason":"` + stop + `","content":[{"type":"text","text":"` + text + `"}]}}` + "\n"
	}
	var record Record
	add(line("of an earlier session", "tool_use"))
	record.Follow(path)
	late := line("late", "")
	add(line("first", "tool_use") + line("the hook tells this", "end_turn") + late[:20])
	if got := record.NewRemarks(); !slices.Equal(got, []string{"first"}) {
		t.Errorf("got %q", got)
	}
	add(late[20:])
	record.Follow(path)
	if got := record.NewRemarks(); !slices.Equal(got, []string{"late"}) {
		t.Errorf("then got %q", got)
	}
}
