package list_test

import (
	"errors"
	"strings"
	"testing"

	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/list"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestTheStatesOfABox(t *testing.T) {
	w, request := boxtest.New(t), boxtest.Command("wait")
	request.Detach = true
	w.CallsOf(request)
	w.ExpectState("detached")

	w.Backend.Fail = func(string) error { return errors.New("no answer") }
	w.ExpectState("unknown")
	w.Backend.Fail = nil

	// The session ends while no agentbox follows it.
	w.Must(w.Backend.Stop(t.Context(), "agentbox-project-fix", 0))
	w.Shell("cd agentbox-worktrees/fix; git commit -q --allow-empty -m work; touch new")
	statuses, err := list.List(t.Context(), w.Host, false)
	w.Must(err)
	if got := statuses[0]; got.State != "ended" || got.ExitStatus == nil || got.Ahead != 1 || !got.Dirty {
		t.Errorf("got %+v", got)
	}
}

func TestARenamedBranchIsStillAhead(t *testing.T) {
	w := boxtest.New(t)
	w.CallsOf(boxtest.Command("true"))
	expectAhead := func(when string, want int) {
		t.Helper()
		statuses, err := list.List(t.Context(), w.Host, false)
		w.Must(err)
		if statuses[0].Ahead != want {
			t.Errorf("%s, the box is %d ahead, not %d", when, statuses[0].Ahead, want)
		}
	}
	w.Shell("cd agentbox-worktrees/fix; touch file; git add file; git commit -qm work; git branch -m fix renamed")
	expectAhead("after the rename", 1)
	b, err := w.Boxes().OpenNamedWork(t.Context(), "fix")
	w.Must(err)
	var diff strings.Builder
	w.Must(b.Git.Diff(t.Context(), &diff, "--name-only"))
	b.Unlock()
	if diff.String() != "file\n" {
		t.Errorf("the box's diff is %q", diff.String())
	}
	w.Shell("git pack-refs --all")
	expectAhead("with packed references", 1)
	w.CallsOf(boxtest.Command("true"))
	expectAhead("after the next launch", 1)
}
