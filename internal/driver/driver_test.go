package driver

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/internal/agent"
	"agentbox/internal/disk"
)

// runScript runs a task in a new folder, with a shell script as its agent. It returns the result and the outbox.
func runScript(t *testing.T, request Request, script string) (Result, string) {
	t.Helper()
	t.Chdir(t.TempDir())
	outbox := t.TempDir()
	request.Agent.Name = agent.None
	if err := disk.WriteJSON("request.json", request); err != nil {
		t.Fatal(err)
	}
	runErr := Run([]string{"request.json", outbox, "no-interpreter", "sh", "-c", script})
	result, err := disk.ReadJSON[Result](filepath.Join(outbox, ResultFile))
	if err != nil || (runErr == nil) != (result.Outcome == Done) {
		t.Fatalf("Run returned %v and left %+v, %v", runErr, result, err)
	}
	return result, outbox
}

func TestOutcomes(t *testing.T) {
	for name, test := range map[string]struct {
		request Request
		script  string
		want    Result
	}{
		"success":      {Request{}, "true", Result{Outcome: Done, Turns: 1}},
		"failed agent": {Request{Verify: "true"}, "echo broken >&2; exit 3", Result{Outcome: AgentFailed, Detail: "exit status 3: broken", Turns: 1}},
		"the check's output goes back to the agent": {
			Request{Verify: "test -e fixed || { echo needs$((1+1)); exit 1; }", Retries: 1}, "if grep -q needs2; then touch fixed; fi",
			Result{Outcome: Done, Turns: 2, FailedVerification: 1},
		},
		"retries run out": {
			Request{Verify: "exit 4", Retries: 1}, "true",
			Result{Outcome: Unverified, Detail: "--verify failed: exit status 4", Turns: 2, FailedVerification: 2},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got, _ := runScript(t, test.request, test.script); got != test.want {
				t.Errorf("got %+v, want %+v", got, test.want)
			}
		})
	}
}

func TestTheLastMessageBecomesTheSummary(t *testing.T) {
	_, outbox := runScript(t, Request{Prompt: "the prompt"}, `echo first; printf 'read %s' "$(cat)"`)
	if got, _ := os.ReadFile(filepath.Join(outbox, DecisionsFile)); string(got) != "\n## Summary\n\nread the prompt\n" {
		t.Errorf("the decisions are %q", got)
	}
}

func TestTheTranscriptHasNoEscapeSequences(t *testing.T) {
	_, outbox := runScript(t, Request{}, `printf 'a\033[2Jb\n'`)
	got, _ := os.ReadFile(filepath.Join(outbox, TranscriptFile))
	if strings.Contains(string(got), "\x1b") || !strings.Contains(string(got), "agent: a") {
		t.Errorf("the transcript is %q", got)
	}
}

func TestStructuredOutput(t *testing.T) {
	for name, test := range map[string]struct {
		events, message, failure string
		usage                    Usage
	}{
		"Claude Code": {
			events: `{"type":"assistant","message":{"content":[{"type":"text","text":"hello"}]}}
				{"type":"user","message":{"content":[{"type":"text","text":"not the agent"}]}}
				{"type":"result","usage":{"input_tokens":1,"cache_creation_input_tokens":2,"cache_read_input_tokens":4,"output_tokens":8}}`,
			message: "hello", usage: Usage{InputTokens: 3, CachedTokens: 4, OutputTokens: 8},
		},
		"Codex recovers from an error": {
			events: `{"type":"error","error":{"message":"reconnecting"}}
				{"type":"item.completed","item":{"type":"agent_message","text":"hello"}}
				{"type":"turn.completed","usage":{"input_tokens":10,"cached_input_tokens":4,"output_tokens":1}}`,
			message: "hello", usage: Usage{InputTokens: 6, CachedTokens: 4, OutputTokens: 1},
		},
		"Gemini CLI speaks in pieces": {
			events: `{"type":"message","role":"assistant","content":"hel"}
				{"type":"message","role":"assistant","content":"lo"}
				{"type":"result","status":"error","error":{"message":"quota"}}`,
			message: "hello", failure: "quota",
		},
		"Qwen Code calls an error a result": {events: `{"type":"result","result":"[API Error: 500]"}`, failure: "[API Error: 500]"},
	} {
		s := &stream{driver: &driver{transcript: io.Discard}}
		_, _ = io.WriteString(&lines{each: s.take}, test.events+"\n")
		if s.lastMessage != test.message || s.failure != test.failure || s.Usage != test.usage {
			t.Errorf("%s: got message %q, failure %q and usage %+v", name, s.lastMessage, s.failure, s.Usage)
		}
	}
}
