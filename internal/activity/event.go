package activity

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// EventKind says what has happened in a conversation.
type EventKind string

// The kinds of event.
const (
	// Prompted begins a turn. The event's text is the prompt.
	Prompted EventKind = "prompt"
	// Acted is a tool's call, and Said is what the agent says in the middle of a turn.
	Acted EventKind = "tool"
	Said  EventKind = "said"
	// Asked means that the agent waits for the answer to the text, and Continued that it no longer does.
	Asked     EventKind = "question"
	Continued EventKind = "continued"
	// Finished, Errored and Interrupted end a turn. The text is the agent's last message, or the error.
	Finished    EventKind = "agent"
	Errored     EventKind = "failed"
	Interrupted EventKind = "interrupted"
	// Opened only names the agent's record of the conversation.
	Opened EventKind = "opened"
	// Started and Noted come from a task's driver: it has started the agent's screen anew, or it has a message that changes no state.
	Started EventKind = "started"
	Noted   EventKind = "note"
)

// Event is what one of an agent's hooks has said, in the same form for all agents. The zero value says nothing.
type Event struct {
	Kind EventKind
	Text string
	// Cause is the agent's own name for an error, such as rate_limit.
	Cause string `json:",omitempty"`
	// Background is true if a finished turn has left tasks running.
	Background bool `json:",omitempty"`
	// Record is the file in which Claude Code keeps the conversation.
	Record string `json:",omitempty"`
}

var interruption = Event{Kind: Interrupted, Text: "interrupted"}

// EndsTurn reports whether the event is the last of a turn.
func (e Event) EndsTurn() bool {
	return e.Kind == Finished || e.Kind == Errored || e.Kind == Interrupted
}

// Speaker returns the name that goes before the event's text in a transcript.
func (e Event) Speaker() string {
	switch e.Kind {
	case Said:
		return string(Finished)
	case Interrupted:
		return "agentbox"
	default:
		return string(e.Kind)
	}
}

// hookInput has the fields of Claude Code's input for a hook. The other agents, or agentbox's plugins for them, use the same.
type hookInput struct {
	Name        string           `json:"hook_event_name"`
	Record      string           `json:"transcript_path"`
	Subagent    string           `json:"agent_id"`
	Prompt      string           `json:"prompt"`
	Tool        string           `json:"tool_name"`
	ToolInput   json.RawMessage  `json:"tool_input"`
	Error       string           `json:"error"`
	Details     string           `json:"error_details"`
	LastMessage string           `json:"last_assistant_message"`
	Background  []backgroundTask `json:"background_tasks"`
}

type backgroundTask struct{ Status string }

func (t backgroundTask) isRunning() bool {
	return !slices.Contains([]string{"completed", "failed", "cancelled", "killed"}, t.Status)
}

// ParseHook reads what a hook has been given. Of a subagent's events, only its questions concern the user.
func ParseHook(input []byte) Event {
	var in hookInput
	_ = json.Unmarshal(input, &in) // a field of an unexpected type stays empty
	switch {
	case in.Name == "PermissionRequest":
		return Event{Kind: Asked, Text: in.question()}
	case in.Name == "PostToolUse":
		return Event{Kind: Continued}
	case in.Subagent != "":
		return Event{}
	}
	switch in.Name {
	case "SessionStart":
		return Event{Kind: Opened, Record: in.Record}
	case "UserPromptSubmit":
		if in.Prompt == "" { // Qwen Code also fires this for a tool's result
			return Event{Kind: Continued}
		}
		return Event{Kind: Prompted, Text: in.Prompt}
	case "PreToolUse":
		return Event{Kind: Acted, Text: in.call()}
	case "Said":
		return Event{Kind: Said, Text: in.LastMessage}
	case "Stop":
		return Event{Kind: Finished, Text: in.LastMessage, Background: slices.ContainsFunc(in.Background, backgroundTask.isRunning)}
	case "StopFailure":
		return Event{Kind: Errored, Text: cmp.Or(in.LastMessage, in.Details, in.Error), Cause: in.Error}
	case "Interrupt":
		return interruption
	}
	return Event{}
}

// call names a tool with its command or its file, or else with all of its input.
func (in hookInput) call() string {
	var known struct {
		Command string
		File    string `json:"file_path"`
	}
	var text string
	var whole bytes.Buffer
	_, _, _ = json.Unmarshal(in.ToolInput, &known), json.Unmarshal(in.ToolInput, &text), json.Compact(&whole, in.ToolInput)
	return strings.TrimSpace(in.Tool + " " + cmp.Or(known.Command, known.File, text, whole.String()))
}

// question returns the agent's own questions, if its tool is one that asks the user.
func (in hookInput) question() string {
	var input struct{ Questions []struct{ Question string } }
	_ = json.Unmarshal(in.ToolInput, &input)
	var questions []string
	for _, asked := range input.Questions {
		questions = append(questions, asked.Question)
	}
	return cmp.Or(strings.Join(questions, "\n"), "may it use "+in.call()+"?")
}
