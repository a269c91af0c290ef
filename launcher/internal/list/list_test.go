package list_test

import (
	"errors"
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
