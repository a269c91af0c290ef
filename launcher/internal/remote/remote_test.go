package remote_test

import (
	"strings"
	"testing"

	"agentbox/internal/state"
	"agentbox/launcher/internal/boxtest"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestUncommittedWorkIsNotLeftBehind(t *testing.T) {
	w, request := boxtest.New(t), boxtest.Command("true")
	_, err := w.Launch(request)
	w.Must(err)
	w.Shell("echo work >agentbox-worktrees/fix/new")

	w.Backend.Has.Native, w.Backend.Has.Elsewhere = false, "ssh://far"
	request.Job = &state.Job{ID: "attempt"}
	if _, err := w.Launch(request); err == nil || !strings.Contains(err.Error(), "would not go to the other machine") {
		t.Errorf("got %v", err)
	}
	if got := w.Shell("cat agentbox-worktrees/fix/new"); got != "work\n" {
		t.Errorf("the file holds %q", got)
	}
}
