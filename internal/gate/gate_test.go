package gate

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"agentbox/internal/audit"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/policy"
)

func tempGate(t *testing.T, rules string) Gate {
	dirs := config.Dirs{Home: t.TempDir(), Settings: t.TempDir(), State: t.TempDir()}
	t.Setenv("HOME", dirs.Home)
	put(t, dirs.Setting(RulesFile), rules)
	workspace := disk.Real(t.TempDir())
	return Gate{Dirs: dirs, dir: workspace, workspace: workspace}
}

func put(t *testing.T, path, text string) {
	t.Helper()
	if err := disk.Write(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
}

// No daemon runs here, so a command that needs approval is denied.
func TestAuthorize(t *testing.T) {
	for rules, want := range map[string]string{
		"":                       "",
		"block make\u00a0all\n":  "cannot be approved",
		"approve make\n":         "daemon is not running",
		"this is not any rule\n": "your rules cannot be read",
	} {
		g := tempGate(t, rules)
		v := g.judge(audit.Command, "make all", func() policy.Decision { return orAsk(g.Check([]string{"make", "all"})) })
		err := v.authorize(t.Context())
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("with %q got %v, want %q", rules, err, want)
		}
		if !audit.In(g.Dirs.State).Waiting() {
			t.Errorf("with %q nothing was logged", rules)
		}
	}
}

func TestWithoutAnAuditLogOnlyAllowedCommandsRun(t *testing.T) {
	for rules, runs := range map[string]bool{"": true, "block make\n": false} {
		g := tempGate(t, rules)
		put(t, filepath.Dir(audit.In(g.Dirs.State).Path()), "a file in the place of the log's folder")
		stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
		if err != nil {
			t.Fatal(err)
		}
		g.Err = stderr
		v := g.judge(audit.Command, "make all", func() policy.Decision { return orAsk(g.Check([]string{"make", "all"})) })
		if err := v.authorize(t.Context()); (err == nil) != runs {
			t.Errorf("with %q got %v", rules, err)
		}
		_ = stderr.Close()
		if said, _ := os.ReadFile(stderr.Name()); !strings.Contains(string(said), "warning: this decision is not recorded") {
			t.Errorf("with %q the user was told %q", rules, said)
		}
	}
}

func TestTheProxyPassesOnlyWhatItHasJudged(t *testing.T) {
	g := tempGate(t, "block mcp:get_blocked\n")
	const call = `{"id":1,"method":"tools/call","params":{"name":"get_time"}}`
	for line, refusal := range map[string]string{
		call:                  "",
		`[{"method":"ping"}]`: "",
		strings.Replace(call, "get_time", "get_blocked", 1):     "The tool has not run",
		strings.Replace(call, `"name"`, `"NAME":"x","name"`, 1): "twice",
		strings.Replace(call, `"get_time"`, "1", 1):             "form of a tool call",
		"[" + call + "]": "one by one",
		"[[]]":           "batch within a batch",
		call + call:      "not one line of JSON",
	} {
		var toClient, toServer bytes.Buffer
		p := &proxy{Gate: g, toClient: &lineWriter{out: &toClient}, toServer: &lineWriter{out: &toServer}}
		p.fromClient(t.Context(), []byte(line))
		passed := line
		if refusal != "" {
			passed = ""
		}
		if toServer.String() != passed || !strings.Contains(toClient.String(), refusal) {
			t.Errorf("%s: the server got %q, and the client %q", line, &toServer, &toClient)
		}
	}
}

func TestShimsLeadToTheNextProgramOnPath(t *testing.T) {
	g := tempGate(t, "")
	s := hostShims(g.Dirs)
	wrapper, plain := t.TempDir(), t.TempDir()
	put(t, wrapper+"/git", "")
	put(t, plain+"/git", "")
	put(t, plain+"/unrelated", "")
	t.Setenv("PATH", s.dir+":"+wrapper+":"+plain)
	if err := s.link(installed(nil)); err != nil || !slices.Equal(s.linked(), []string{"git"}) {
		t.Fatalf("got %v, %v", s.linked(), err)
	}
	shim, ok := AsShim([]string{"git"})
	if !ok || shim.Dirs != g.Dirs {
		t.Fatalf("got %+v", shim)
	}
	for after, want := range map[string]string{"": wrapper + "/git", wrapper + "/git": plain + "/git", plain + "/git": ""} {
		if got := shim.next(after); got != want {
			t.Errorf("after %q got %q, want %q", after, got, want)
		}
	}
}

func TestConnectionsShareAQuestionWithinLimits(t *testing.T) {
	b := &boxGate{asking: map[gateway.Destination]*question{}, denials: map[string]int{"denied.test": maxDenials}}
	asked, first, _ := b.join(gateway.Destination{Host: "a.test"})
	shared, again, _ := b.join(gateway.Destination{Host: "a.test"})
	if !first || again || asked != shared {
		t.Error("the second connection did not share the question")
	}
	if _, _, err := b.join(gateway.Destination{Host: "denied.test"}); err == nil {
		t.Error("a denied host was asked about again")
	}
	b.questions = maxQuestions
	if _, _, err := b.join(gateway.Destination{Host: "b.test"}); err == nil {
		t.Error("the limit on questions was exceeded")
	}
}

func TestPeekLeavesTheInputToBeRead(t *testing.T) {
	path := t.TempDir() + "/input"
	put(t, path, "select 1;\r\n")
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	for range 2 {
		if text, known := peek(file); text != "select 1;\n" || !known {
			t.Errorf("got %q, %v", text, known)
		}
	}
}
