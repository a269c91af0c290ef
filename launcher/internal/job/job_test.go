package job_test

import (
	"testing"

	"agentbox/internal/state"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/job"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestFinishCommitsWhatTheAgentLeft(t *testing.T) {
	w, request := boxtest.New(t), boxtest.Command("true")
	request.Job = &state.Job{ID: "attempt"}
	result, err := w.Launch(request)
	w.Must(err)
	if other, err := job.Follow(t.Context(), w.Host, result.BoxID, "another attempt"); other != nil || err != nil {
		t.Errorf("got %v and %v", other, err)
	}
	followed, err := job.Follow(t.Context(), w.Host, result.BoxID, "attempt")
	w.Must(err)
	defer followed.Close()
	w.Must(followed.Stop(t.Context()))
	w.Shell("touch agentbox-worktrees/fix/new")
	for _, goesOn := range []bool{true, false, false} {
		w.Must(followed.Finish(t.Context(), "the rest", func() bool { return goesOn }))
		if got := w.Shell("git log --format=%s fix"); (got == "the rest\nfirst\n") == goesOn {
			t.Errorf("with goesOn %v, the branch has %q", goesOn, got)
		}
	}
}
