package testscripts

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// gitserver serves the repositories in $WORK by git's own HTTP backend, at $GIT_URL.
func cmdGitServer(ts *testscript.TestScript, _ []string) {
	git, err := exec.LookPath("git")
	ts.Check(err)
	server := httptest.NewServer(&cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + ts.Getenv("WORK"), "GIT_HTTP_EXPORT_ALL=1"}, Stderr: io.Discard,
	})
	ts.Defer(server.Close)
	ts.Setenv("GIT_URL", server.URL)
}

// results prints, from Claude Code's stream-json in the last output, a line for what each tool call gave back.
func cmdResults(ts *testscript.TestScript, _ []string) {
	count := 0
	for line := range strings.Lines(ts.ReadFile("stdout")) {
		var event struct {
			Message struct {
				Content []struct {
					Type    string
					Content json.RawMessage
					Failed  bool `json:"is_error"`
				}
			}
		}
		_ = json.Unmarshal([]byte(line), &event)
		for _, block := range event.Message.Content {
			if block.Type == "tool_result" {
				count++
				fmt.Fprintln(ts.Stdout(), count, map[bool]string{true: "failed", false: "ok"}[block.Failed], string(block.Content))
			}
		}
	}
}
