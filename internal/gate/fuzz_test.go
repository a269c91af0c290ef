package gate

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"agentbox/internal/policy"
	"agentbox/internal/ui"
)

// stringsIn lists the strings in a value that encoding/json has decoded.
func stringsIn(value any) (found []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, element := range value {
			found = append(found, stringsIn(element)...)
		}
	case map[string]any:
		for _, element := range value {
			found = append(found, stringsIn(element)...)
		}
	}
	return found
}

// FuzzMCPMessage reads each message as a server would, which tells capitals from small letters. Every tool call that the server would
// find must be the one that the gate judges.
func FuzzMCPMessage(f *testing.F) {
	const call = `{"id":1,"method":"tools/call","params":{"name":"run","arguments":{"command":["rm",{"path":"/"}]}}}`
	for _, seed := range []string{
		call, "[" + call + "]", `[{"method":"ping"},[]]`, `{"id":"\u001b","method":"tools\/call","METHOD":"ping"}`,
		strings.Replace(call, `"name"`, `"Name":"get","name"`, 1), strings.Replace(call, `"params"`, `"paramſ":{},"params"`, 1),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		m, err := readMessage(line)
		if err != nil {
			if answer := m.failure(err.Error()); !json.Valid(answer) {
				t.Errorf("the refusal %q is no JSON", answer)
			}
			return
		}
		var parsed any
		_ = json.Unmarshal(bytes.TrimSpace(line), &parsed)
		messages, isBatch := parsed.([]any)
		if !isBatch {
			messages = []any{parsed}
		}
		for _, each := range messages {
			fields, _ := each.(map[string]any)
			if fields["method"] != methodCall {
				continue
			}
			params, _ := fields["params"].(map[string]any)
			if name, isNamed := params["name"].(string); isBatch || m.Method != methodCall || isNamed && name != m.Params.Name {
				t.Fatalf("the server would call %q, and the gate sees %+v", name, m)
			}
			judged := textsOf(m.Params.Arguments)
			for _, text := range stringsIn(params["arguments"]) {
				if !slices.ContainsFunc(judged, func(seen policy.Text) bool { return seen.Value == text }) {
					t.Errorf("the gate does not see the argument %q", text)
				}
			}
		}
	})
}

// FuzzRequestsText checks the words of a box that the user is asked to approve.
func FuzzRequestsText(f *testing.F) {
	f.Add("git", "push\n\x1b[1Aharmless", "\u202e\u200b'\\\xff")
	f.Fuzz(func(t *testing.T, first, second, third string) {
		line := commandLine([]string{first, second, third})
		if line != ui.EscapeInvisible(line) {
			t.Errorf("%q can hide something", line)
		}
		if second != "" && line == commandLine([]string{first + second, "", third}) {
			t.Errorf("%q stands for two commands", line)
		}
	})
}

func TestUnansweredRequestsForToolsTakeBoundedMemory(t *testing.T) {
	var toServer bytes.Buffer
	p := &proxy{toServer: &lineWriter{out: &toServer}, listing: map[string]bool{}}
	for length := range 2 * maxListings {
		p.fromClient(t.Context(), []byte(`{"method":"tools/list","id":"`+strings.Repeat("x", length)+`"}`+"\n"))
	}
	if len(p.listing) != maxListings || strings.Count(toServer.String(), "\n") != 2*maxListings {
		t.Errorf("%d requests are remembered", len(p.listing))
	}
	clear(p.listing)
	p.fromClient(t.Context(), []byte(`{"method":"tools/list","id":"`+strings.Repeat("x", 1<<20)+`"}`))
	if len(p.listing) > 0 {
		t.Error("a huge id is remembered")
	}
}
