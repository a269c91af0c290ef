package launch_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"agentbox/internal/agent"
	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/launcher/internal/execute"
	"agentbox/launcher/internal/launch"
	"agentbox/launcher/internal/list"
	"agentbox/launcher/internal/remove"
	"agentbox/launcher/internal/session"
	"agentbox/launcher/internal/spec"
	"agentbox/launcher/internal/stop"
	"agentbox/runtime"
)

func command(words ...string) spec.Request {
	return spec.Request{Name: "fix", Agent: agent.None, Args: words}
}

func (w *world) expectCalls(request spec.Request, want ...string) {
	w.t.Helper()
	if got := w.callsOf(request); !slices.Equal(got, want) {
		w.t.Errorf("the backend got %q, not %q", got, want)
	}
}

func (w *world) expectState(want string) {
	w.t.Helper()
	statuses, err := list.List(w.t.Context(), w.host, false)
	if err != nil || len(statuses) != 1 || statuses[0].State != want {
		w.t.Fatalf("got %+v and %v, not one box that is %s", statuses, err, want)
	}
}

func TestAWarmLaunchIsOneCall(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if result, err := w.launch(command("exit", "7")); err != nil || result.Status != 7 {
		t.Fatalf("got %+v and %v", result, err)
	}
	w.expectCalls(command("true"), "Run")
	w.expectState("ended")
}

func TestADryRunChangesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const listFiles = "find .. -name output -o -print | sort; git for-each-ref"
	before := w.shell(listFiles)
	summary, err := launch.Launcher{Host: w.host}.Plan(t.Context(), spec.Request{Name: "fix", UseStash: true, With: []string{"redis"}})
	w.must(err)
	if after := w.shell(listFiles); after != before || len(w.backend.Calls()) > 0 || len(summary.Steps) == 0 {
		t.Errorf("the steps %q have called %q, and left:\n%s", summary.Steps, w.backend.Calls(), after)
	}
}

func TestASessionRunsOnUntilItIsStopped(t *testing.T) {
	t.Parallel()
	w, request := newWorld(t), command("wait")
	boxes := session.Boxes{Host: w.host}
	request.Detach = true
	w.callsOf(request)
	w.expectState("detached")
	w.expectCalls(request, "FindContainer") // a second launch joins it

	request.Privileged = true
	if _, err := w.launch(request); err == nil || !strings.Contains(err.Error(), "--privileged: the box has none, this launch has on") {
		t.Errorf("a launch with other settings gave %v", err)
	}
	if status, err := (execute.Handler{Boxes: boxes}).Execute(t.Context(), "fix", execute.Execution{Command: []string{"exit", "3"}}); status != 3 {
		t.Errorf("an exec gave %d and %v", status, err)
	}
	removal := remove.Handler{Boxes: boxes, Streams: w.host.Streams}
	if failed, _ := removal.Remove(t.Context(), []string{"fix"}, remove.Options{}); !failed {
		t.Error("rm has taken a running box")
	}
	w.must(stop.Handler{Boxes: boxes, Streams: w.host.Streams}.Stop(t.Context(), nil, true))
	w.expectState("ended")
	if failed, err := removal.Remove(t.Context(), nil, remove.Options{All: true}); failed || err != nil {
		t.Errorf("rm gave %v", err)
	}
	w.expectNothingLeft("")
}

func TestAKeptContainerIsUsedAgain(t *testing.T) {
	t.Parallel()
	w, request := newWorld(t), command("true")
	request.Keep = true
	w.callsOf(request)
	w.expectState("kept")
	w.expectCalls(request, "FindContainer", "Exec", "Exec") // the first exec collects what the idle container may have committed

	request.Rebuild = true
	if calls := w.callsOf(request); !slices.Contains(calls, "Build") || slices.Index(calls, "Remove") > slices.Index(calls, "Run") {
		t.Errorf("--rebuild has called %q", calls)
	}
	w.must(w.backend.Remove(t.Context(), "agentbox-project-fix"))
}

func TestAStartRepairsWhatItAssumed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.callsOf(command("true"))
	records, _ := w.host.Store().Records()

	w.must(w.backend.RemoveImage(t.Context(), records[0].Image))
	if calls := w.callsOf(command("true")); !slices.Contains(calls, "Build") || calls[len(calls)-1] != "Run" {
		t.Errorf("without its image, a launch has called %q", calls)
	}

	namesake := runtime.Spec{Name: "agentbox-project-fix", Image: records[0].Image, Keep: true, Entry: []string{"true"}}
	w.must(w.backend.Do(t.Context(), backend.Run{Spec: namesake}))
	w.expectCalls(command("true"), "Run", "FindContainer", "Run")
	if left := w.backend.Leftovers(); !slices.Equal(left, []string{namesake.Name}) {
		t.Errorf("the backend has %q, and not just the other's container", left)
	}
}

// expectNothingLeft checks that the backend and the repository are as before a first launch. Status is that of the user's changes.
func (w *world) expectNothingLeft(status string) {
	w.t.Helper()
	got := w.shell("git for-each-ref --format='%(refname)'; git worktree list --porcelain | grep -c '^worktree'; git status --porcelain")
	if want := "refs/heads/main\n1\n" + status; got != want {
		w.t.Errorf("the repository has\n%snot\n%s", got, want)
	}
	if left := slices.Concat(w.backend.Leftovers(), disk.List(filepath.Join(w.host.Dirs.State, "boxes"))); len(left) > 0 {
		w.t.Errorf("%q are left", left)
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
			t.Parallel()
			calls := newWorld(t).callsOf(request)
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
	w := newWorld(t)
	w.shell("echo mine >notes")
	count, injected := 0, errors.New("the backend has failed")
	w.backend.Fail = func(method string) error {
		count++
		if count == at+1 || count > at && method == "Run" {
			return injected
		}
		return nil
	}
	_, err := w.launch(request)
	if err == nil {
		if found := w.shell("cat $(find . -name notes)"); found != "mine\n" {
			t.Errorf("the user's file has %q", found)
		}
		return 0
	}
	if !strings.Contains(err.Error(), injected.Error()) && !strings.Contains(w.said(), injected.Error()) {
		t.Errorf("the error does not name the cause: %v", err)
	}
	w.expectNothingLeft("?? notes\n")
	return 1
}

func TestAFailedStartKeepsAnEarlierBoxAsItWas(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.callsOf(command("true"))
	const showBox = "cat ../home/state/boxes/*/box.json agentbox-worktrees/fix/work"
	before := w.shell("echo work >agentbox-worktrees/fix/work; " + showBox)
	w.backend.Fail = func(method string) error {
		if method == "Run" {
			return errors.New("no room")
		}
		return nil
	}
	request := command("true")
	request.Safe = true
	if _, err := w.launch(request); err == nil || !strings.Contains(err.Error(), "fake could not start the container: no room") {
		t.Fatalf("got %v", err)
	}
	if after := w.shell(showBox); after != before {
		t.Errorf("the box was\n%s\nand is\n%s", before, after)
	}
}
