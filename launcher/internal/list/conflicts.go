package list

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"agentbox/internal/boxgit"
	"agentbox/internal/state"
	"agentbox/launcher/internal/box"
)

// Conflicts says with what a box's commits would not merge.
type Conflicts struct {
	Base  bool     `json:"base"`
	Boxes []string `json:"boxes"`
}

// compare fills in Behind and Conflicts for the boxes that have a branch.
func compare(ctx context.Context, host *box.Host, statuses []Status, indexOf map[*boxgit.Box]int) {
	byRepository, ahead := map[string][]*boxgit.Box{}, map[*boxgit.Box]int{}
	for g, i := range indexOf {
		if statuses[i].Kind == state.Worktree && g.Main() != nil {
			byRepository[statuses[i].Repository] = append(byRepository[statuses[i].Repository], g)
			ahead[g] = statuses[i].Ahead
		}
	}
	cacheDir := filepath.Join(host.Dirs.Cache, "comparisons")
	if host.DryRun {
		cacheDir = ""
	}
	for _, siblings := range byRepository {
		slices.SortFunc(siblings, func(a, b *boxgit.Box) int {
			return cmp.Or(statuses[indexOf[b]].Started.Compare(statuses[indexOf[a]].Started), indexOf[a]-indexOf[b])
		})
		for g, standing := range boxgit.Standings(ctx, siblings, ahead, cacheDir) {
			status := &statuses[indexOf[g]]
			status.Behind = standing.Behind
			if !standing.Checked && !standing.ConflictsWithBase {
				continue
			}
			status.Conflicts = &Conflicts{Base: standing.ConflictsWithBase, Boxes: []string{}}
			for _, other := range standing.ConflictsWith {
				status.Conflicts.Boxes = append(status.Conflicts.Boxes, statuses[indexOf[other]].Name)
			}
			slices.Sort(status.Conflicts.Boxes)
		}
	}
}
