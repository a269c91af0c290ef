package activity

import (
	"cmp"
	"encoding/json"
)

// EventKind says what has happened in a conversation.
type EventKind string

// The kinds of event.
const (
	// Prompted begins a turn. The event's text is the prompt.
	Prompted EventKind = "prompt"
	// Acted shows that a turn goes on. The text describes a tool's call, and may be empty.
	Acted EventKind = "tool"
	// Asked means that the agent waits for the answer to the text.
	Asked EventKind = "question"
	// Finished and Errored end a turn, with the agent's last message or the error.
	Finished EventKind = "agent"
	Errored  EventKind = "failed"
)

// Event is what one of an agent's hooks has said, in the same form for all agents. The zero value says nothing.
type Event struct {
	Kind EventKind
	Text string
}

// hookInput has the fields of the hooks' input.
type hookInput struct {
	Name        string          `json:"hook_event_name"`
	Prompt      string          `json:"prompt"`
	Tool        string          `json:"tool_name"`
	ToolInput   json.RawMessage `json:"tool_input"`
	Error       string          `json:"error"`
	LastMessage string          `json:"last_assistant_message"`
}

// ParseHook reads what a hook has been given.
func ParseHook(input []byte) Event {
	var in hookInput
	_ = json.Unmarshal(input, &in)
	switch in.Name {
	case "UserPromptSubmit":
		return Event{Kind: Prompted, Text: in.Prompt}
	case "PreToolUse":
		return Event{Kind: Acted, Text: in.Tool + " " + string(in.ToolInput)}
	case "PostToolUse":
		return Event{Kind: Acted}
	case "PermissionRequest":
		return Event{Kind: Asked, Text: "may it use " + in.Tool + " " + string(in.ToolInput) + "?"}
	case "Stop":
		return Event{Kind: Finished, Text: in.LastMessage}
	case "StopFailure":
		return Event{Kind: Errored, Text: cmp.Or(in.LastMessage, in.Error)}
	}
	return Event{}
}
