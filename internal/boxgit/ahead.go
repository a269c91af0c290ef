package boxgit

import (
	"context"
	"strconv"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
)

// Ahead counts, for each box, its commits that its parent branch lacks. Boxes with the same parent share one call of git.
func Ahead(ctx context.Context, boxes []*Box) map[*Box]int {
	type origin struct{ repository, parent string }
	groups := map[origin][]*Box{}
	for _, b := range boxes {
		if main := b.Main(); main != nil {
			key := origin{main.CommonDir, b.Parent}
			groups[key] = append(groups[key], b)
		}
	}
	counts := map[*Box]int{}
	for key, members := range groups {
		countAhead(ctx, members, key.parent, counts)
	}
	return counts
}

// countAhead fills in counts for boxes that have the same repository and the same parent branch.
func countAhead(ctx context.Context, siblings []*Box, parent string, counts map[*Box]int) {
	common := siblings[0].Main().CommonDir
	objects := siblings[0].objectsAt(common)
	tips := branchTips(ctx, siblings)
	var revisions []string
	for _, b := range siblings {
		if tip := tips[b]; tip == "" || tip == b.Main().Base || tip == b.squashed(ctx) {
			delete(tips, b)
		}
	}
	for b, tip := range tips {
		revisions = append(revisions, tip, b.Main().Base)
	}
	var beyond []string
	if len(tips) > 1 && parent != "" {
		if id, _ := objects.Commit(ctx, parent); id != "" { // without the parent, one call would list the whole history
			beyond = git.Excluding(id)
		}
	}
	if beyond == nil {
		for b, tip := range tips {
			out, _ := objects.Output(ctx, append([]string{"rev-list", "--count", "--ignore-missing", tip}, git.Excluding(b.Main().Base, parent)...)...)
			counts[b], _ = strconv.Atoi(out)
		}
		return
	}
	lines, _ := objects.Lines(ctx, append(union(revisions), beyond...), "rev-list", "--parents", "--ignore-missing", "--stdin")
	parents := graphOf(lines)
	for b, tip := range tips {
		seen := map[string]bool{}
		reach(parents, b.Main().Base, seen)
		counts[b] = reach(parents, tip, seen)
	}
}

// branchTips returns the workTip of each box of one repository. One call of git reads all packed branches.
func branchTips(ctx context.Context, siblings []*Box) map[*Box]string {
	tips := map[*Box]string{}
	var packed map[string]string
	for _, b := range siblings {
		main := b.Main()
		if side := b.SideBranch(ctx); side != nil {
			tips[b] = side.ID
			continue
		}
		if !strings.HasPrefix(main.Ref, git.Heads) || disk.Exists(main.CommonDir+"/"+main.Ref) {
			tips[b], _ = b.tip(ctx, main)
			continue
		}
		if packed == nil {
			packed = map[string]string{}
			refs, _ := b.objects(main).Refs(ctx, git.Heads)
			for _, ref := range refs {
				packed[ref.Name] = ref.ID
			}
		}
		if tips[b] = packed[main.Ref]; tips[b] == "" {
			tips[b] = b.renamedTip(ctx, main)
		}
	}
	return tips
}

// graphOf returns each commit's parents, from the lines of `git rev-list --parents`.
func graphOf(lines []string) map[string][]string {
	parents := map[string][]string{}
	for _, line := range lines {
		ids := strings.Fields(line)
		parents[ids[0]] = ids[1:]
	}
	return parents
}

// reach marks the commits of the graph that lead to id, and counts those that were not marked yet.
func reach(parents map[string][]string, id string, seen map[string]bool) (count int) {
	for todo := []string{id}; len(todo) > 0; todo = todo[1:] {
		if above, inGraph := parents[todo[0]]; inGraph && !seen[todo[0]] {
			seen[todo[0]] = true
			count++
			todo = append(todo, above...)
		}
	}
	return count
}
