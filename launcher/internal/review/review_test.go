package review_test

import (
	"path/filepath"
	"testing"

	"agentbox/internal/agent"
	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/review"
	"agentbox/launcher/internal/spec"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestAChangeIsPendingUntilItIsFinished(t *testing.T) {
	w := boxtest.New(t)
	w.CallsOf(spec.Request{Agent: agent.None, Args: []string{"true"}, Preset: "node:22", Staging: &state.Staging{Purpose: state.Try, Copy: true}})
	w.ExpectState("pending")
	staged, err := review.Open(t.Context(), w.Boxes(), "")
	w.Must(err)
	w.Must(disk.Write(filepath.Join(staged.Layer.Files(), "made"), nil, 0o644))
	if list, err := staged.Changes(t.Context()); err != nil || len(list) != 1 || list[0].Path != "made" {
		t.Errorf("got %+v and %v", list, err)
	}
	w.Must(staged.Finish(t.Context(), state.Discarded, false))
	staged.Close()
	w.ExpectNothingLeft("")
	if _, err := review.Open(t.Context(), w.Boxes(), ""); err == nil {
		t.Error("the change is still pending")
	}
}
