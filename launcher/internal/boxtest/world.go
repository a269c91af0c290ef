// Package boxtest gives tests a machine on which boxes can be launched without an engine.
package boxtest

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
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/backend"
	"agentbox/internal/backend/backendtest"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/guestfiles"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/internal/tripwire"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/imports"
	"agentbox/launcher/internal/launch"
	"agentbox/launcher/internal/list"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/session"
	"agentbox/launcher/internal/spec"
)

// Main is the TestMain of a package that uses World. It gives the tests an
// environment with none of the developer's settings or keys.
func Main(m *testing.M) {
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

// World is a user's machine, with real files and real git, and a fake backend. The current folder is a repository.
type World struct {
	t *testing.T
	// Root holds the project and the home folder.
	Root    string
	Backend *backendtest.Fake
	Host    *box.Host
}

// NativeEngine is what the backend of a new World can do.
var NativeEngine = backend.Capabilities{
	Native: true, Overlay: true, CPUs: 8, Memory: 16 << 30, LimitsMemory: true, LimitsCPU: true, LimitsProcesses: true, CgroupVersion: "2",
}

// New makes a World whose project has one commit.
func New(t *testing.T) *World {
	root := disk.Real(t.TempDir())
	w := &World{t: t, Root: root}
	w.Backend = &backendtest.Fake{Dir: filepath.Join(root, "engine"), Has: NativeEngine, Program: runInBox}
	output, err := os.Create(filepath.Join(root, "output"))
	w.Must(err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("agentbox said:\n%s", w.Said())
		}
		_ = output.Close()
	})
	home := filepath.Join(root, "home")
	w.Host = &box.Host{
		Streams: ui.Streams{In: output, Out: output, Err: output}, Dir: filepath.Join(root, "project"),
		Dirs:          config.Dirs{Home: home, Settings: home + "/settings", Cache: home + "/cache", State: home + "/state"},
		Containerfile: "FROM base\n", Backends: w.Backend,
	}
	w.Must(os.Mkdir(home, 0o700))
	// The fake backend never runs the guest, so an empty folder saves copying the whole test program.
	guest, err := guestfiles.Find(w.Host.Dirs.Cache)
	w.Must(err)
	w.Must(os.MkdirAll(guest.Dir, 0o700))
	w.makeRepository(w.Host.Dir)
	return w
}

// Must ends the test on an error.
func (w *World) Must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// Said returns all that agentbox has printed.
func (w *World) Said() string {
	text, _ := os.ReadFile(filepath.Join(w.Root, "output"))
	return string(text)
}

// Shell runs a script in the project, and returns its output.
func (w *World) Shell(script string) string {
	w.t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = w.Host.Dir
	output, err := command.CombinedOutput()
	if err != nil {
		w.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func (w *World) makeRepository(dir string) {
	w.Must(disk.Write(filepath.Join(dir, "package.json"), []byte("{}\n"), 0o644))
	w.Shell(ui.Quote("cd", dir) + "; git init -q -b main; git add -A; git commit -qm first")
}

// ImportRepository makes the imported box @stranger.
func (w *World) ImportRepository() {
	draft := tripwire.Wire{Dir: filepath.Join(w.Host.Store().ImportsDir(), state.DraftPrefix+"1")}
	w.makeRepository(draft.Workspace())
	imported, err := imports.New(w.t.Context(), w.Host, "stranger", "")
	w.Must(err)
	defer imported.Close()
	base := strings.TrimSpace(w.Shell(ui.Quote("git", "-C", draft.Workspace(), "rev-parse", "HEAD")))
	w.Must(imported.Adopt(w.t.Context(), draft, state.Import{Source: "https://example.com/stranger", Base: base}))
}

// Launch launches a box.
func (w *World) Launch(request spec.Request) (launch.Result, error) {
	return launch.Launcher{Host: w.Host}.Launch(w.t.Context(), request)
}

// CallsOf returns the calls of the backend that a launch makes.
func (w *World) CallsOf(request spec.Request) []string {
	w.t.Helper()
	before := len(w.Backend.Calls())
	_, err := w.Launch(request)
	w.Must(err)
	return w.Backend.Calls()[before:]
}

// Command is a request to run a command, without an agent, on the branch fix.
func Command(words ...string) spec.Request {
	return spec.Request{Name: "fix", Agent: agent.None, Args: words}
}

// ExpectState checks that there is one box, and what ls says of it.
func (w *World) ExpectState(want string) {
	w.t.Helper()
	statuses, err := list.List(w.t.Context(), w.Host, false)
	if err != nil || len(statuses) != 1 || statuses[0].State != want {
		w.t.Fatalf("got %+v and %v, not one box that is %s", statuses, err, want)
	}
}

// ExpectNothingLeft checks that the backend and the repository are as before a first launch. Status is that of the user's changes.
func (w *World) ExpectNothingLeft(status string) {
	w.t.Helper()
	got := w.Shell("git for-each-ref --format='%(refname)'; git worktree list --porcelain | grep -c '^worktree'; git status --porcelain")
	if want := "refs/heads/main\n1\n" + status; got != want {
		w.t.Errorf("the repository has\n%snot\n%s", got, want)
	}
	if left := slices.Concat(w.Backend.Leftovers(), disk.List(filepath.Join(w.Host.Dirs.State, "boxes"))); len(left) > 0 {
		w.t.Errorf("%q are left", left)
	}
}

// Boxes opens the boxes of the world.
func (w *World) Boxes() session.Boxes { return session.Boxes{Host: w.Host} }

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
	if strings.Contains(string(request), "agentbox_held=on") && !awaitRelease(filepath.Join(inbox, "preparing."+string(id[1]))) {
		return 125
	}
	write := func(suffix, text string) {
		_ = disk.Write(filepath.Join(outbox, string(id[1])+suffix), []byte(text+"\n"), 0o600)
	}
	write(".pid", "1")
	write(".stage", mailbox.StageRunning)
	if exit := exitCommand.FindSubmatch(request); exit != nil {
		status, _ = strconv.Atoi(string(exit[1]))
	}
	if strings.Contains(string(request), "agentbox_command=(wait)") || strings.Contains(string(request), "sleep 86400") {
		<-p.Stopped
	}
	for _, repository := range disk.List(filepath.Join(inbox, "git")) {
		write("."+filepath.Base(repository)+".refs", "end")
	}
	write(".status", strconv.Itoa(status))
	return status
}

// awaitRelease waits for the end of a run's hold, and reports whether the run may begin.
func awaitRelease(holdFolder string) bool {
	for {
		marks := disk.List(holdFolder)
		if released := disk.Exists(filepath.Join(holdFolder, ".released")); released || len(marks) == 0 {
			return released
		}
		time.Sleep(time.Millisecond)
	}
}
