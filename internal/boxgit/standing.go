package boxgit

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/lists"
)

// Standing is how a box's commits stand to its base, and to the other boxes' commits.
type Standing struct {
	// Behind counts the commits of the base that the box lacks.
	Behind int
	// Checked is false if it is not known whether the box conflicts.
	Checked           bool
	ConflictsWithBase bool
	ConflictsWith     []*Box
}

// maxComparedBoxes bounds the boxes that are each merged with each other.
const maxComparedBoxes = 20

// comparisons are results that stay true, since their keys are two commits with a space between.
type comparisons struct {
	Behind map[string]int `json:"behind"`
	// Conflicts are the paths at which a merge would stop.
	Conflicts map[string][]string `json:"conflicts"`
}

// Standings compares boxes of one repository, the most recent first. Ahead has the results of that function.
// The results are kept in cacheDir for the next call, unless that is "".
func Standings(ctx context.Context, siblings []*Box, ahead map[*Box]int, cacheDir string) map[*Box]Standing {
	first := siblings[0]
	tips, bases := branchTips(ctx, siblings), map[string]string{}
	withBase := map[*Box]string{}
	for _, b := range siblings {
		if _, isRead := bases[b.Parent]; !isRead && b.hasBaseBranch(b.Main()) {
			bases[b.Parent], _ = b.commitOf(ctx, b.Main(), b.Parent)
		}
		if base := bases[b.Parent]; base != "" && tips[b] != "" && tips[b] != base {
			withBase[b] = base + " " + tips[b]
		}
	}
	file := filepath.Join(cacheDir, disk.HashName(first.Main().CommonDir)+".json")
	var earlier comparisons
	if cacheDir != "" {
		earlier, _ = disk.ReadJSON[comparisons](file)
	}
	c := comparisons{Behind: first.countBehind(ctx, union(slices.Collect(maps.Values(withBase))), earlier.Behind)}

	working := lists.Filter(siblings, func(b *Box) bool { return ahead[b] > 0 })
	compared := working[:min(len(working), maxComparedBoxes)]
	pair := func(a, b *Box) string { return min(tips[a], tips[b]) + " " + max(tips[a], tips[b]) }
	var merges []string
	for i, b := range working {
		if c.Behind[withBase[b]] > 0 {
			merges = append(merges, withBase[b])
		}
		for _, other := range compared[min(i+1, len(compared)):] {
			merges = append(merges, pair(b, other))
		}
	}
	c.Conflicts = first.findConflicts(ctx, union(merges), earlier.Conflicts)
	if cacheDir != "" && (!maps.Equal(c.Behind, earlier.Behind) || !maps.EqualFunc(c.Conflicts, earlier.Conflicts, slices.Equal)) {
		_ = disk.WriteJSON(file, c)
	}

	standings := map[*Box]Standing{}
	isComplete := len(c.Conflicts) == len(union(merges))
	for _, b := range siblings {
		standing := Standing{Behind: c.Behind[withBase[b]], ConflictsWithBase: len(c.Conflicts[withBase[b]]) > 0}
		standing.Checked = ahead[b] == 0 || isComplete && slices.Contains(compared, b)
		for _, other := range compared {
			// A conflict with the base also shows in a merge with any box that has the base's commits.
			paths := lists.Without(c.Conflicts[pair(b, other)], slices.Concat(c.Conflicts[withBase[b]], c.Conflicts[withBase[other]]))
			if len(paths) > 0 && ahead[b] > 0 {
				standing.ConflictsWith = append(standing.ConflictsWith, other)
			}
		}
		standings[b] = standing
	}
	return standings
}

// countBehind counts, for each pair of commits, those of the first that the second lacks. Two calls of git serve all pairs.
func (b *Box) countBehind(ctx context.Context, pairs []string, known map[string]int) map[string]int {
	counts, unknown := splitKnown(pairs, known)
	if len(unknown) == 0 {
		return counts
	}
	objects := b.objectsAt(b.Main().CommonDir)
	ids := union(strings.Fields(strings.Join(unknown, " ")))
	shared, _ := objects.Output(ctx, append([]string{"merge-base", "--octopus"}, ids...)...)
	lines, err := objects.Lines(ctx, append(ids, git.Excluding(shared)...), "rev-list", "--parents", "--stdin")
	if err != nil {
		return counts
	}
	parents := graphOf(lines)
	for _, pair := range unknown {
		base, tip, _ := strings.Cut(pair, " ")
		seen := map[string]bool{}
		reach(parents, tip, seen)
		counts[pair] = reach(parents, base, seen)
	}
	return counts
}

func splitKnown[T any](keys []string, known map[string]T) (found map[string]T, unknown []string) {
	found = map[string]T{}
	for _, key := range keys {
		if value, isKnown := known[key]; isKnown {
			found[key] = value
		} else {
			unknown = append(unknown, key)
		}
	}
	return found, unknown
}

// findConflicts merges each pair of commits in a temporary repository, where no merge driver of the user's runs.
// The result lacks the pairs that git has not got to in time, and all new ones if git is older than 2.39.
func (b *Box) findConflicts(ctx context.Context, pairs []string, known map[string][]string) map[string][]string {
	conflicts, unknown := splitKnown(pairs, known)
	if len(unknown) == 0 {
		return conflicts
	}
	scratch, remove, err := b.Scratch(b.Main())
	if err != nil {
		return conflicts
	}
	defer remove()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for i, result := range mergeEach(ctx, scratch, unknown) {
		conflicts[unknown[i]] = result.conflicts
	}
	return conflicts
}

// mergeResult is what git makes of a pair of commits.
type mergeResult struct {
	// tree is empty unless the merge is clean.
	tree      string
	conflicts []string
}

// mergeEach returns the results for as many of the pairs as git has merged.
func mergeEach(ctx context.Context, g git.Git, pairs []string) (merged []mergeResult) {
	var out strings.Builder
	input := strings.NewReader(strings.Join(pairs, "\n") + "\n")
	_ = g.Pipe(ctx, input, &out, "merge-tree", "--stdin", "--name-only", "--no-messages", "--allow-unrelated-histories")
	// Each result is a status, a tree and the paths, and ends in an empty field.
	results := strings.Split(out.String(), "\x00\x00")
	for _, result := range results[:len(results)-1] {
		fields := strings.Split(result, "\x00")
		if len(fields) == 2 && fields[0] == "1" {
			merged = append(merged, mergeResult{tree: fields[1]})
		} else {
			merged = append(merged, mergeResult{conflicts: fields[min(2, len(fields)):]})
		}
	}
	return merged
}
