package launch_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"agentbox/internal/agent"
	"agentbox/internal/backend"
	"agentbox/internal/backend/backendtest"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/internal/tripwire"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/imports"
	"agentbox/launcher/internal/launch"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/spec"
)

// TestMain gives the tests an environment with none of the developer's settings or keys.
func TestMain(m *testing.M) {
	// A launch starts this program again as the box's supervisor, which has no fake container to attach to.
	if filepath.Base(os.Args[0]) == supervisor.Name {
		fmt.Println(`{"error": ""}`)
		return
	}
	path, temporary := os.Getenv("PATH"), os.TempDir()
	os.Clearenv()
	for name, value := range map[string]string{
		"PATH": path, "TMPDIR": temporary, "TZ": "UTC", "ANTHROPIC_API_KEY": "dummy-key", "GORACE": "atexit_sleep_ms=0",
		"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.DevNull,
		"GIT_AUTHOR_NAME": "Test", "GIT_AUTHOR_EMAIL": "test@example.com", "GIT_COMMITTER_NAME": "Test", "GIT_COMMITTER_EMAIL": "test@example.com",
	} {
		_ = os.Setenv(name, value)
	}
	m.Run()
}

// world is a user's machine, with real files and real git, and a fake backend. The current folder is a repository.
type world struct {
	t       *testing.T
	root    string
	backend *backendtest.Fake
	host    *box.Host
}

var nativeEngine = backend.Capabilities{
	Native: true, Overlay: true, CPUs: 8, Memory: 16 << 30, LimitsMemory: true, LimitsCPU: true, LimitsProcesses: true, CgroupVersion: "2",
}

func newWorld(t *testing.T) *world {
	root := disk.Real(t.TempDir())
	w := &world{t: t, root: root}
	w.backend = &backendtest.Fake{Dir: filepath.Join(root, "engine"), Has: nativeEngine, Program: runInBox}
	output, err := os.Create(filepath.Join(root, "output"))
	w.must(err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("agentbox said:\n%s", w.said())
		}
		_ = output.Close()
	})
	home := filepath.Join(root, "home")
	w.host = &box.Host{
		Streams: ui.Streams{In: output, Out: output, Err: output}, Dir: filepath.Join(root, "project"),
		Dirs:          config.Dirs{Home: home, Settings: home + "/settings", Cache: home + "/cache", State: home + "/state"},
		Containerfile: "FROM base\n", Backends: w.backend,
	}
	w.must(os.Mkdir(home, 0o700))
	w.makeRepository(w.host.Dir)
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) said() string {
	text, _ := os.ReadFile(filepath.Join(w.root, "output"))
	return string(text)
}

// shell runs a script in the project, and returns its output.
func (w *world) shell(script string) string {
	w.t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = w.host.Dir
	output, err := command.CombinedOutput()
	if err != nil {
		w.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func (w *world) makeRepository(dir string) {
	w.must(disk.Write(filepath.Join(dir, "package.json"), []byte("{}\n"), 0o644))
	w.shell(ui.Quote("cd", dir) + "; git init -q -b main; git add -A; git commit -qm first")
}

// importRepository makes the imported box @stranger.
func (w *world) importRepository() {
	draft := tripwire.Wire{Dir: filepath.Join(w.host.Store().ImportsDir(), state.DraftPrefix+"1")}
	w.makeRepository(draft.Workspace())
	imported, err := imports.New(w.t.Context(), w.host, "stranger", "")
	w.must(err)
	defer imported.Close()
	base := strings.TrimSpace(w.shell(ui.Quote("git", "-C", draft.Workspace(), "rev-parse", "HEAD")))
	w.must(imported.Adopt(w.t.Context(), draft, state.Import{Source: "https://example.com/stranger", Base: base}))
}

func (w *world) launch(request spec.Request) (launch.Result, error) {
	return launch.Launcher{Host: w.host}.Launch(w.t.Context(), request)
}

// callsOf returns the calls of the backend that a launch makes.
func (w *world) callsOf(request spec.Request) []string {
	w.t.Helper()
	before := len(w.backend.Calls())
	_, err := w.launch(request)
	w.must(err)
	return w.backend.Calls()[before:]
}

var (
	runID       = regexp.MustCompile(`(?m)^agentbox_run='?(\w+)`)
	exitCommand = regexp.MustCompile(`(?m)^agentbox_command=\('?exit'? '?(\d+)`)
)

// runInBox stands in for the programs in a container. The command `exit N` ends with that status, `wait` runs until the
// container is stopped, and any other command succeeds at once.
func runInBox(p backendtest.Process) int {
	sourceOf := func(target string) string {
		for _, mount := range p.Spec.Mounts {
			if mount.Target == target {
				return mount.Source
			}
		}
		return ""
	}
	switch {
	case slices.Contains(p.Command, mailbox.Inbox+"/entry.sh"):
		return enter(p, sourceOf(mailbox.Inbox), sourceOf(mailbox.Outbox))
	case slices.Contains(p.Command, agent.InstallScript):
		_ = disk.Write(filepath.Join(sourceOf(agent.Parts[0].Target), "bin", p.Command[4]), nil, 0o755)
	case strings.Contains(strings.Join(p.Command, " "), "sleep 86400") || strings.Contains(p.Spec.Image, "redis"):
		<-p.Stopped
	}
	return 0
}

// enter does the part of entry.sh that the host sees.
func enter(p backendtest.Process, inbox, outbox string) (status int) {
	request, _ := os.ReadFile(filepath.Join(inbox, p.Command[len(p.Command)-1]+".sh"))
	id := runID.FindSubmatch(request)
	if id == nil { // a kept container without a session is idle
		<-p.Stopped
		return 0
	}
	write := func(suffix, text string) {
		_ = disk.Write(filepath.Join(outbox, string(id[1])+suffix), []byte(text+"\n"), 0o600)
	}
	write(".pid", "1")
	write(".stage", mailbox.StageRunning)
	if exit := exitCommand.FindSubmatch(request); exit != nil {
		status, _ = strconv.Atoi(string(exit[1]))
	}
	if strings.Contains(string(request), "agentbox_command=(wait)") {
		<-p.Stopped
	}
	for _, repository := range disk.List(filepath.Join(inbox, "git")) {
		write("."+filepath.Base(repository)+".refs", "end")
	}
	write(".status", strconv.Itoa(status))
	return status
}
