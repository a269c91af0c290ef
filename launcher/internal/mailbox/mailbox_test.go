package mailbox

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/state"
)

func newMainRun(t *testing.T) Run {
	return Run{Folder: state.Store{Dir: t.TempDir()}.Box("box"), ID: "run", Main: true}
}

func TestBashReadsARequestAsItWasSent(t *testing.T) {
	const awkward = "a 'b' $(exit 9) \"c\"\n\\"
	run := newMainRun(t)
	request := Request{Command: []string{awkward, ""}, SetUp: awkward, Env: []config.Variable{{Name: "KEY", Value: "secret" + awkward}}}
	if err := run.Send(request); err != nil {
		t.Fatal(err)
	}
	const script = `. "$1"; IFS= read -rd '' env <"$2"; eval "$env"; printf '%s|' "${agentbox_command[@]}" "$agentbox_set_up" "$KEY"`
	got, err := exec.Command("bash", "-c", script, "bash", run.requestFile(), run.outboxFile(secretsSuffix)).CombinedOutput()
	if want := awkward + "||" + awkward + "|secret" + awkward + "|"; err != nil || string(got) != want {
		t.Errorf("got %q and %v", got, err)
	}
	for _, file := range disk.List(run.Folder.Inbox()) {
		if text, _ := os.ReadFile(file); strings.Contains(string(text), "secret"+awkward[:2]) {
			t.Errorf("%s holds the secret", file)
		}
	}
	run.RemoveRequest()
	if left := disk.List(run.Folder.Outbox()); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
}

func TestTheOutboxIsNotTrusted(t *testing.T) {
	run := newMainRun(t)
	for text, want := range map[string]int{"3\n": 3, "259": 3, "": -1, "done": -1, strings.Repeat("0", 100): -1} {
		if err := disk.Write(run.StatusFile(), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if status, ended := run.Status(); ended != (want >= 0) || ended && status != want {
			t.Errorf("%q gives %d and %v", text, status, ended)
		}
	}
	outside := filepath.Join(t.TempDir(), "file")
	if err := errors.Join(os.WriteFile(outside, []byte("1"), 0o600), disk.Link(outside, run.StatusFile())); err != nil {
		t.Fatal(err)
	}
	if run.Ended() {
		t.Error("a link out of the outbox was followed")
	}
}

func TestResetKeepsWhatOutlastsAContainer(t *testing.T) {
	folder := newMainRun(t).Folder
	for _, name := range []string{"done.a", "lingers.a", "plain.a", "run.pid", "run.status"} {
		if err := disk.Write(filepath.Join(folder.Outbox(), name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		newImage bool
		want     string
	}{{false, "lingers.a plain.a run.status"}, {true, "run.status"}} {
		err := Reset(folder, c.newImage)
		if got := strings.Join(lists.Map(disk.List(folder.Outbox()), filepath.Base), " "); err != nil || got != c.want {
			t.Errorf("got %q and %v, want %q", got, err, c.want)
		}
	}
}

func TestAFileWrittenAfterTheWaitForTheClockIsNewer(t *testing.T) {
	entry, err := os.ReadFile("entry.sh")
	if err != nil {
		t.Fatal(err)
	}
	functions, _, _ := strings.Cut(string(entry), "\nagentbox_main \"")
	const script = `
for round in {1..40}; do
	: >pid.$round
	agentbox_let_clock_pass pid.$round
	: >written.$round
	[[ -n $(find written.$round -newer pid.$round) ]] || echo "round $round"
done`
	bash := exec.Command("bash", "-c", functions+script)
	bash.Dir = t.TempDir()
	if overlooked, err := bash.CombinedOutput(); err != nil || len(overlooked) > 0 {
		t.Errorf("find overlooks a new file (%v):\n%s", err, overlooked)
	}
}
