package testscripts

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"agentbox/internal/disk"
)

// The stand-in model has one turn: it runs a shell command if it is offered a shell and has not
// seen a result yet, and otherwise says that it is done.
const (
	modelCommand = "echo proof > proof.txt"
	modelDone    = "MODEL_DONE"
)

var (
	shellTool  = regexp.MustCompile(`"name":\s*"(Bash|bash|run_shell_command|exec_command)"`)
	toolResult = regexp.MustCompile(`"type":\s*"(tool_result|function_call_output)"|"role":\s*"tool"|"functionResponse":`)
)

// answerModel also goes by these files in the work folder:
//
//	model-calls   Claude Code's calls instead, a tool and its JSON input on each line
//	model-limit   answer 429, with its text as Retry-After
//	model-hang    hold each answer back for as long as the file exists
//	model-error   answer 400, which no agent tries again
func answerModel(w http.ResponseWriter, r *http.Request, body, work string) {
	for disk.Exists(work+"/model-hang") && r.Method == http.MethodPost && r.Context().Err() == nil {
		time.Sleep(20 * time.Millisecond)
	}
	if r.Method == http.MethodPost && answerWithError(w, work) {
		return
	}
	tool, arguments := "", shellArguments
	offered, results := shellTool.FindStringSubmatch(body), len(toolResult.FindAllString(body, -1))
	if text, err := os.ReadFile(work + "/model-calls"); err == nil && offered != nil {
		if calls := strings.Split(strings.TrimSpace(string(text)), "\n"); results < len(calls) {
			tool, arguments, _ = strings.Cut(calls[results], " ")
		}
	} else if offered != nil && results == 0 {
		tool = offered[1]
	}
	var events []string
	switch path := r.URL.Path; {
	case r.Method != http.MethodPost:
	case strings.HasSuffix(path, "/invoke-with-response-stream"):
		answerAsBedrock(w, anthropicEvents(tool, arguments, strconv.Itoa(results)))
		return
	case strings.HasSuffix(path, "/invoke") || strings.HasSuffix(path, ":rawPredict"): // Claude Code asks a cloud which models it has
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"type":"message","role":"assistant","content":[],"usage":{"input_tokens":1,"output_tokens":1}}`)
		return
	case strings.HasSuffix(path, "/token"):
		answerWithToken(w)
		return
	case strings.HasSuffix(path, "/messages") || strings.HasSuffix(path, ":streamRawPredict"):
		events = anthropicEvents(tool, arguments, strconv.Itoa(results))
	case strings.HasSuffix(path, "/chat/completions"):
		events = chatEvents(tool)
	case strings.HasSuffix(path, "/responses"):
		events = responsesEvents(tool)
	case strings.HasSuffix(path, ":streamGenerateContent"):
		events = geminiEvents(tool)
	}
	if events == nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if rest, typed := strings.CutPrefix(event, `{"type":"`); typed {
			name, _, _ := strings.Cut(rest, `"`)
			fmt.Fprintf(w, "event: %s\n", name)
		}
		fmt.Fprintf(w, "data: %s\n\n", event)
	}
}

// answerWithError returns false if no file asks for an error.
func answerWithError(w http.ResponseWriter, work string) bool {
	status, kind, message := http.StatusBadRequest, "invalid_request_error", "MODEL_ERROR"
	if after, err := os.ReadFile(work + "/model-limit"); err == nil {
		w.Header().Set("Retry-After", strings.TrimSpace(string(after)))
		status, kind, message = http.StatusTooManyRequests, "rate_limit_error", "slow down"
	} else if !disk.Exists(work + "/model-error") {
		return false
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"type":"error","error":{"type":%q,"code":%d,"message":%q}}`, kind, status, message)
	return true
}

// answerWithToken stands in for an OAuth server. It is slow, so that agents that renew a login at the same time do overlap.
func answerWithToken(w http.ResponseWriter) {
	time.Sleep(time.Second)
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprint(w, `{"access_token":"issued-token","refresh_token":"next-refresh-token","token_type":"Bearer",`+
		`"expires_in":36000,"scope":"user:inference"}`)
}

// answerAsBedrock frames each event as a message of AWS's binary event stream.
func answerAsBedrock(w http.ResponseWriter, events []string) {
	const stringType, framing = 7, 16
	var headers []byte
	for _, header := range [][2]string{{":message-type", "event"}, {":event-type", "chunk"}, {":content-type", "application/json"}} {
		headers = append(append(headers, byte(len(header[0]))), header[0]...)
		headers = append(append(headers, stringType, 0, byte(len(header[1]))), header[1]...)
	}
	withChecksum := func(data []byte) []byte { return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)) }
	w.Header().Set("Content-Type", "application/vnd.amazon.eventstream")
	for _, event := range events {
		payload := `{"bytes":"` + base64.StdEncoding.EncodeToString([]byte(event)) + `"}`
		prelude := binary.BigEndian.AppendUint32(nil, uint32(framing+len(headers)+len(payload)))
		prelude = withChecksum(binary.BigEndian.AppendUint32(prelude, uint32(len(headers))))
		_, _ = w.Write(withChecksum(slices.Concat(prelude, headers, []byte(payload))))
	}
}

const shellArguments = `{"command":"` + modelCommand + `","description":"write the proof"}`

func anthropicEvents(tool, arguments, id string) []string {
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":"`+modelDone+`"}`, "end_turn"
	if tool != "" {
		block = `{"type":"tool_use","id":"toolu_` + id + `","name":"` + tool + `","input":{}}`
		delta, stop = `{"type":"input_json_delta","partial_json":`+strconv.Quote(arguments)+`}`, "tool_use"
	}
	return []string{
		`{"type":"message_start","message":{"id":"msg_` + stop + id + `","type":"message","role":"assistant",` +
			`"model":"standin","content":[],"usage":{"input_tokens":1,"output_tokens":1}}}`,
		`{"type":"content_block_start","index":0,"content_block":` + block + `}`,
		`{"type":"content_block_delta","index":0,"delta":` + delta + `}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":1}}`,
		`{"type":"message_stop"}`,
	}
}

func chatEvents(tool string) []string {
	delta, stop := `{"role":"assistant","content":"`+modelDone+`"}`, "stop"
	if tool != "" {
		delta, stop = `{"role":"assistant","tool_calls":[{"index":0,"id":"call_1","type":"function","function":{"name":"`+
			tool+`","arguments":`+strconv.Quote(shellArguments)+`}}]}`, "tool_calls"
	}
	const chunk = `{"id":"chat_1","object":"chat.completion.chunk","model":"standin","choices":[{"index":0,`
	return []string{
		chunk + `"delta":` + delta + `}]}`,
		chunk + `"delta":{},"finish_reason":"` + stop + `"}],"usage":{"prompt_tokens":1,"completion_tokens":1,"total_tokens":2}}`,
		"[DONE]",
	}
}

func responsesEvents(tool string) []string {
	item := `{"type":"message","id":"msg_1","role":"assistant","content":[{"type":"output_text","text":"` + modelDone + `"}]}`
	if tool != "" {
		item = `{"type":"function_call","call_id":"call_1","name":"` + tool + `","arguments":` + strconv.Quote(`{"cmd":"`+modelCommand+`"}`) + `}`
	}
	return []string{
		`{"type":"response.created","response":{"id":"resp_1"}}`,
		`{"type":"response.output_item.done","item":` + item + `}`,
		`{"type":"response.completed","response":{"id":"resp_1","usage":{"input_tokens":1,"output_tokens":1,"total_tokens":2}}}`,
	}
}

func geminiEvents(tool string) []string {
	part := `{"text":"` + modelDone + `"}`
	if tool != "" {
		part = `{"functionCall":{"name":"` + tool + `","args":` + shellArguments + `}}`
	}
	return []string{`{"candidates":[{"content":{"role":"model","parts":[` + part + `]},"finishReason":"STOP"}],` +
		`"usageMetadata":{"promptTokenCount":1,"candidatesTokenCount":1,"totalTokenCount":2}}`}
}
