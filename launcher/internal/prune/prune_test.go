package prune_test

import (
	"path/filepath"
	"testing"

	"agentbox/internal/disk"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/prune"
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
