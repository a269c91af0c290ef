package driver

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"agentbox/internal/agent"
)

// event has the fields of every agent's structured output. A field whose JSON has an unexpected type stays empty.
type event struct {
	Type, Status string
	Error        apiError

	// Claude Code, Qwen Code and Cursor
	Message   message
	Result    string
	Failed    bool     `json:"is_error"`
	Cost      *float64 `json:"total_cost_usd"`
	RateLimit struct {
		Status   string
		ResetsAt int64
	} `json:"rate_limit_info"`
	// The agents above, and Codex
	Usage tokens
	Item  struct {
		Type, Text, Command, Message string
		Output                       string `json:"aggregated_output"`
	}
	// Gemini CLI
	Role, Content, Output string
	Tool                  string `json:"tool_name"`
	Parameters            json.RawMessage
	Stats                 tokens
	// GitHub Copilot CLI, and pi for a tool's call
	Data struct {
		Content, Message, ToolName string
		Arguments                  json.RawMessage
		Result                     struct{ Content string }
		Error                      apiError
	}
	ExitCode int
	ToolName string
	Args     json.RawMessage
	// OpenCode
	Part struct {
		Text, Tool string
		State      struct {
			Input         json.RawMessage
			Output, Error string
		}
		Cost   *float64
		Tokens struct {
			Input, Output int64
			Cache         struct{ Read, Write int64 }
		}
	}
}

type apiError struct {
	Message, Name string
	Data          struct{ Message string }
}

func (p apiError) String() string { return cmp.Or(p.Message, p.Data.Message, p.Name) }

type message struct {
	Content []struct {
		Type, Text, Name string
		Input, Content   json.RawMessage
	}
	// The remaining fields are pi's.
	Role, StopReason, ErrorMessage string
	Usage                          struct {
		Input, Output, CacheRead, CacheWrite int64
		Cost                                 struct{ Total *float64 }
	}
}

type tokens struct {
	Input  int64 `json:"input_tokens"`
	Output int64 `json:"output_tokens"`
	// Anthropic counts these apart from Input, and the others count Cached as part of it.
	CacheRead  int64 `json:"cache_read_input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"`
	Cached     int64 `json:"cached_input_tokens"`
}

func (t tokens) usage() Usage {
	return Usage{InputTokens: t.Input + t.CacheWrite - t.Cached, CachedTokens: t.CacheRead + t.Cached, OutputTokens: t.Output}
}

// stream turns one run's events into the transcript.
type stream struct {
	*driver
	// began is true once there is a conversation.
	began   bool
	failure string
	// partialMessage is an answer that comes in pieces.
	partialMessage strings.Builder
}

func (s *stream) say(text string) {
	text = strings.TrimSpace(text)
	if text != "" {
		s.lastMessage = text
		s.note("agent", text)
	}
}

func (s *stream) flush() {
	s.say(s.partialMessage.String())
	s.partialMessage.Reset()
}

func (s *stream) take(line []byte) {
	var e event
	_ = json.Unmarshal(line, &e)
	if e.Type == "" || s.Agent.Name == agent.None {
		s.say(string(line))
		return
	}
	if e.Type == "message" && e.Role == "assistant" {
		s.partialMessage.WriteString(e.Content)
		return
	}
	s.flush()
	s.began = s.began || e.Type != "result" && e.Type != "error"
	switch e.Type {
	case "assistant", "user":
		s.takeMessage(e)
	case "rate_limit_event":
		if e.RateLimit.Status == "rejected" && e.RateLimit.ResetsAt > 0 {
			s.Reset = time.Unix(e.RateLimit.ResetsAt, 0)
		}
	case "result", "turn.completed":
		if e.ExitCode == 0 {
			s.failure = ""
		}
		s.Usage = s.Usage.Plus(e.Usage.usage()).Plus(e.Stats.usage()).Plus(Usage{Cost: e.Cost})
		// Qwen Code reports an API error as a successful result.
		if e.Failed || e.Status == "error" || strings.HasPrefix(e.Result, "[API Error") {
			s.failure = cmp.Or(e.Error.String(), e.Result, "the agent has reported an error")
		}
	case "turn.failed", "error":
		s.failure = cmp.Or(e.Error.String(), s.failure)
	case "item.completed":
		if e.Item.Type == "agent_message" {
			s.say(e.Item.Text)
		}
		s.note("tool", e.Item.Command)
		s.note("output", e.Item.Output+e.Item.Message)
	case "tool_use", "tool_result":
		s.note("tool", e.Tool+e.Part.Tool+" "+string(e.Parameters)+string(e.Part.State.Input))
		s.note("output", e.Output+e.Part.State.Output+e.Part.State.Error)
	case "text":
		s.say(e.Part.Text)
	case "step_finish":
		used := e.Part.Tokens
		s.failure = ""
		s.Usage = s.Usage.Plus(Usage{used.Input + used.Cache.Write, used.Cache.Read, used.Output, e.Part.Cost})
	default:
		s.takeCopilotEvent(e)
		s.takePiEvent(e)
	}
}

func (s *stream) takeCopilotEvent(e event) {
	switch e.Type {
	case "assistant.message":
		s.say(e.Data.Content)
	case "tool.execution_start":
		s.note("tool", e.Data.ToolName+" "+string(e.Data.Arguments))
	case "tool.execution_complete":
		s.note("output", e.Data.Result.Content+e.Data.Error.String())
	case "session.error":
		s.failure = e.Data.Message
	}
}

func (s *stream) takePiEvent(e event) {
	switch m := e.Message; {
	case e.Type == "tool_execution_start":
		s.note("tool", e.ToolName+" "+string(e.Args))
	case e.Type != "message_end":
	case m.Role == "toolResult":
		for _, block := range m.Content {
			s.note("output", block.Text)
		}
	case m.Role == "assistant":
		for _, block := range m.Content {
			s.say(block.Text)
		}
		s.Usage = s.Usage.Plus(Usage{m.Usage.Input + m.Usage.CacheWrite, m.Usage.CacheRead, m.Usage.Output, m.Usage.Cost.Total})
		s.failure = ""
		if m.StopReason == "error" || m.StopReason == "aborted" {
			s.failure = cmp.Or(m.ErrorMessage, "the agent has reported an error")
		}
	}
}

func (s *stream) takeMessage(e event) {
	for _, block := range e.Message.Content {
		switch block.Type {
		case "text":
			if e.Type == "assistant" {
				s.say(block.Text)
			}
		case "tool_use":
			s.note("tool", block.Name+" "+string(block.Input))
		case "tool_result":
			text := string(block.Content)
			_ = json.Unmarshal(block.Content, &text)
			s.note("output", text)
		}
	}
}
