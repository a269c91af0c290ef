package launch_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"agentbox/internal/agent"
	"agentbox/internal/backend"
	"agentbox/internal/backend/backendtest"
	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/execute"
	"agentbox/launcher/internal/launch"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/remove"
	"agentbox/launcher/internal/spec"
	"agentbox/launcher/internal/stop"
	"agentbox/runtime"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func expectCalls(t *testing.T, w *boxtest.World, request spec.Request, want ...string) {
	t.Helper()
	if got := w.CallsOf(request); !slices.Equal(got, want) {
		t.Errorf("the backend got %q, not %q", got, want)
	}
}

func TestAWarmLaunchIsOneCall(t *testing.T) {
	t.Parallel()
	w := boxtest.New(t)
	if result, err := w.Launch(boxtest.Command("exit", "7")); err != nil || result.Status != 7 {
		t.Fatalf("got %+v and %v", result, err)
	}
	expectCalls(t, w, boxtest.Command("true"), "Run")
	w.ExpectState("ended")
}

func TestADryRunChangesNothing(t *testing.T) {
	t.Parallel()
	w := boxtest.New(t)
	const listFiles = "find .. -name output -o -print | sort; git for-each-ref"
	before := w.Shell(listFiles)
	summary, err := launch.Launcher{Host: w.Host}.Plan(t.Context(), spec.Request{Name: "fix", UseStash: true, With: []string{"redis"}})
	w.Must(err)
	if after := w.Shell(listFiles); after != before || len(w.Backend.Calls()) > 0 || len(summary.Steps) == 0 {
		t.Errorf("the steps %q have called %q, and left:\n%s", summary.Steps, w.Backend.Calls(), after)
	}
}

func TestASessionRunsOnUntilItIsStopped(t *testing.T) {
	t.Parallel()
	w, request := boxtest.New(t), boxtest.Command("wait")
	boxes := w.Boxes()
	request.Detach = true
	w.CallsOf(request)
	w.ExpectState("detached")
	expectCalls(t, w, request, "FindContainer") // a second launch joins it

	request.Privileged = true
	if _, err := w.Launch(request); err == nil || !strings.Contains(err.Error(), "--privileged: the box has the default, this launch has on") {
		t.Errorf("a launch with other settings gave %v", err)
	}
	if status, err := (execute.Handler{Boxes: boxes}).Execute(t.Context(), "fix", execute.Execution{Command: []string{"exit", "3"}}); status != 3 {
		t.Errorf("an exec gave %d and %v", status, err)
	}
	removal := remove.Handler{Boxes: boxes, Streams: w.Host.Streams}
	if failed, _ := removal.Remove(t.Context(), []string{"fix"}, remove.Options{}); !failed {
		t.Error("rm has taken a running box")
	}
	w.Must(stop.Handler{Boxes: boxes, Streams: w.Host.Streams}.Stop(t.Context(), nil, true))
	w.ExpectState("ended")
	if failed, err := removal.Remove(t.Context(), nil, remove.Options{All: true}); failed || err != nil {
		t.Errorf("rm gave %v", err)
	}
	w.ExpectNothingLeft("")
}

// The entry script takes no request twice: it would idle for ever.
func TestAReportThatIsCutOffIsAskedForInANewRun(t *testing.T) {
	t.Parallel()
	w, request := boxtest.New(t), boxtest.Command("wait")
	var reports []string
	usual := w.Backend.Program
	w.Backend.Program = func(p backendtest.Process) int {
		if run := p.Command[len(p.Command)-1]; slices.Contains(p.Command, mailbox.Inbox+"/entry.sh") && run != "main" {
			if reports = append(reports, run); len(reports) == 1 {
				return 137
			}
		}
		return usual(p)
	}
	request.Detach = true
	w.CallsOf(request)
	b, err := w.Boxes().OpenNamedWork(t.Context(), "fix")
	w.Must(err)
	b.Unlock()
	if len(reports) != 2 || reports[0] == reports[1] || b.CollectErr != nil {
		t.Errorf("the runs were %q, and gave %v", reports, b.CollectErr)
	}
	w.Must(stop.Handler{Boxes: w.Boxes(), Streams: w.Host.Streams}.Stop(t.Context(), nil, true))
}

func TestAKeptContainerIsUsedAgain(t *testing.T) {
	t.Parallel()
	w, request := boxtest.New(t), boxtest.Command("true")
	request.Keep = true
	w.CallsOf(request)
	w.ExpectState("kept")
	expectCalls(t, w, request, "FindContainer", "Exec", "Exec") // the first exec collects what the idle container may have committed

	request.Rebuild = true
	if calls := w.CallsOf(request); !slices.Contains(calls, "Build") || slices.Index(calls, "Remove") > slices.Index(calls, "Run") {
		t.Errorf("--rebuild has called %q", calls)
	}
	w.Must(w.Backend.Remove(t.Context(), "agentbox-project-fix"))
}

func TestAStartRepairsWhatItAssumed(t *testing.T) {
	t.Parallel()
	w := boxtest.New(t)
	w.CallsOf(boxtest.Command("true"))
	records, _ := w.Host.Store().Records()

	w.Must(w.Backend.RemoveImage(t.Context(), records[0].Image))
	if calls := w.CallsOf(boxtest.Command("true")); !slices.Contains(calls, "Build") || calls[len(calls)-1] != "Run" {
		t.Errorf("without its image, a launch has called %q", calls)
	}

	namesake := runtime.Spec{Name: "agentbox-project-fix", Image: records[0].Image, Keep: true, Entry: []string{"true"}}
	w.Must(w.Backend.Do(t.Context(), backend.Run{Spec: namesake}))
	expectCalls(t, w, boxtest.Command("true"), "Run", "FindContainer", "Run")
	if left := w.Backend.Leftovers(); !slices.Equal(left, []string{namesake.Name}) {
		t.Errorf("the backend has %q, and not just the other's container", left)
	}
}

func TestALaunchWaitsForTheLastSessionsContainerToEnd(t *testing.T) {
	t.Parallel()
	w, request := boxtest.New(t), boxtest.Command("wait")
	request.Detach = true
	launched, err := w.Launch(request)
	w.Must(err)
	folder := w.Host.Store().Box(launched.BoxID)
	record, err := folder.Load()
	w.Must(err)
	name := record.Container.Name
	record.Container, record.Session = nil, nil // as after a session's end
	w.Must(folder.Save(record))

	var ending sync.WaitGroup
	defer ending.Wait()
	looks := 0
	w.Backend.Fail = func(method string) error {
		if method == "FindContainer" {
			looks++
			if looks == 2 {
				ending.Go(func() { _ = w.Backend.Stop(t.Context(), name, 0) })
			}
		}
		return nil
	}
	if _, err := w.Launch(boxtest.Command("true")); err != nil || looks < 2 {
		t.Errorf("after %d looks at the container, the launch has given %v", looks, err)
	}
}

// TestEachCallOfALaunchMayFail makes the first call of the backend fail, then the second, and so on.
// The launch must then either begin its session after all, or leave nothing behind. The user's changes are never lost.
func TestEachCallOfALaunchMayFail(t *testing.T) {
	for name, request := range map[string]spec.Request{
		"worktree": {Name: "fix", UseStash: true},
		"services": {Name: "fix", Agent: agent.None, Args: []string{"true"}, UseStash: true, Safe: true, With: []string{"redis"}},
		"in place": {InPlace: true, Agent: agent.None, Args: []string{"true"}, Blocked: []string{"notes"}},
		"staged":   {Agent: agent.None, Args: []string{"true"}, Preset: "node:22", Staging: &state.Staging{Purpose: state.Try}},
	} {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && name != "worktree" {
				t.Skip("launches a box for each call of the backend")
			}
			t.Parallel()
			calls := boxtest.New(t).CallsOf(request)
			failures := 0
			for at, call := range calls {
				t.Run(fmt.Sprint(at, " ", call), func(t *testing.T) { failures += failCall(t, request, at) })
			}
			if failures == 0 {
				t.Error("no launch has failed, so no undo has been tested")
			}
		})
	}
}

// failCall makes one call fail, and each later one that would start a container. It returns 1 if the session has not begun.
func failCall(t *testing.T, request spec.Request, at int) int {
	w := boxtest.New(t)
	w.Shell("echo mine >notes")
	count, injected := 0, errors.New("the backend has failed")
	w.Backend.Fail = func(method string) error {
		count++
		if count == at+1 || count > at && method == "Run" {
			return injected
		}
		return nil
	}
	_, err := w.Launch(request)
	if err == nil {
		if found := w.Shell("cat $(find . -name notes)"); found != "mine\n" {
			t.Errorf("the user's file has %q", found)
		}
		return 0
	}
	if !strings.Contains(err.Error(), injected.Error()) && !strings.Contains(w.Said(), injected.Error()) {
		t.Errorf("the error does not name the cause: %v", err)
	}
	w.ExpectNothingLeft("?? notes\n")
	return 1
}

func TestAFailureWhileTheContainerStartsLeavesNothing(t *testing.T) {
	for _, detach := range []bool{false, true} {
		t.Run(fmt.Sprint("detach=", detach), func(t *testing.T) {
			t.Parallel()
			w, request := boxtest.New(t), boxtest.Command("wait")
			request.Detach = detach
			w.Shell("touch .git/refs/agentbox") // so git cannot make the reference that keeps the box's commit
			_, err := w.Launch(request)
			if err == nil || !strings.Contains(err.Error(), "cannot set up git for the box") || !slices.Contains(w.Backend.Calls(), "Run") {
				t.Errorf("got %v after the calls %q", err, w.Backend.Calls())
			}
			w.Shell("rm .git/refs/agentbox")
			w.ExpectNothingLeft("")
		})
	}
}

// A devcontainer's image can run a program of its own before the entry script, while the host still fills the box's git dir.
func TestALinkInANewGitDirIsNotFollowed(t *testing.T) {
	t.Parallel()
	w, outside := boxtest.New(t), t.TempDir()
	w.Backend.Fail = func(method string) error {
		if method == "Run" {
			w.Shell("cd ../home/state/boxes/*/git/main && ln -s " + outside + " refs && ln -s " + outside + "/file config")
		}
		return nil
	}
	_, err := w.Launch(boxtest.Command("true"))
	if written := disk.List(outside); err == nil || len(written) > 0 {
		t.Errorf("the launch has given %v, and written %q", err, written)
	}
}

func TestAFailedStartKeepsAnEarlierBoxAsItWas(t *testing.T) {
	t.Parallel()
	w := boxtest.New(t)
	w.CallsOf(boxtest.Command("true"))
	const showBox = "cat ../home/state/boxes/*/box.json agentbox-worktrees/fix/work"
	before := w.Shell("echo work >agentbox-worktrees/fix/work; " + showBox)
	w.Backend.Fail = func(method string) error {
		if method == "Run" {
			return errors.New("no room")
		}
		return nil
	}
	request := boxtest.Command("true")
	request.Safe = true
	if _, err := w.Launch(request); err == nil || !strings.Contains(err.Error(), "fake could not start the container: no room") {
		t.Fatalf("got %v", err)
	}
	if after := w.Shell(showBox); after != before {
		t.Errorf("the box was\n%s\nand is\n%s", before, after)
	}
}

func TestASafeBoxsLoginCanBeBlockedAtItsFirstLaunch(t *testing.T) {
	w := boxtest.New(t)
	w.Must(disk.Write(w.Host.Dirs.State+"/logins/claude-code/.claude/.credentials.json", []byte("{}"), 0o600))
	_, err := w.Launch(spec.Request{Name: "fix", Safe: true, Blocked: []string{"~/.claude/.credentials.json"}})
	w.Must(err)
	if strings.Contains(w.Said(), "nothing is hidden") {
		t.Error("the login is not hidden")
	}
}
