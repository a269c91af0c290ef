package prune_test

import (
	"path/filepath"
	"testing"

	"agentbox/internal/disk"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/prune"
	"agentbox/launcher/internal/remove"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestOnlyOldLeftoversWithoutWorkArePruned(t *testing.T) {
	w := boxtest.New(t)
	w.Shell(`mkdir -p ../home/state/boxes; cd ../home/state/boxes; mkdir -p old/in young/in commits/git; touch -t 202001010000 old commits`)
	for _, host := range []*box.Host{w.Host.ForDryRun(), w.Host} {
		pruned, err := prune.Prune(t.Context(), host)
		if err != nil || len(pruned) != 1 || filepath.Base(pruned[0].Name) != "old" || disk.Exists(pruned[0].Name) != host.DryRun {
			t.Errorf("got %+v and %v", pruned, err)
		}
	}
}

func TestASafeHomeIsPrunedOnceItsProjectHasNoBox(t *testing.T) {
	w, request := boxtest.New(t), boxtest.Command("true")
	request.Safe = true
	w.CallsOf(request)
	w.Shell("cd ../home/state/safe/*/; touch home/note; mkdir -p claude; touch claude/conversation")
	filesAfterPrune := func() string {
		_, err := prune.Prune(t.Context(), w.Host)
		w.Must(err)
		return w.Shell("cd ../home/state/safe/*/; find . -name note -o -name conversation | sort")
	}
	if got := filesAfterPrune(); got != "./claude/conversation\n./home/note\n" {
		t.Errorf("with a box, prune leaves %q", got)
	}
	if failed, err := (remove.Handler{Boxes: w.Boxes(), Streams: w.Host.Streams}).Remove(t.Context(), []string{"fix"}, remove.Options{}); failed {
		t.Fatal("rm has failed:", err)
	}
	if got := filesAfterPrune(); got != "./claude/conversation\n" {
		t.Errorf("without a box, prune leaves %q", got)
	}
}
