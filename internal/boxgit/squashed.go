package boxgit

import (
	"context"
	"errors"
	"slices"
	"strings"

	"agentbox/internal/git"
	"agentbox/internal/lists"
)

// This file finds a branch's changes in commits with other ids, as a forge makes them when it squashes or rebases a pull request.

// baseTips returns the tips of the branches into which the box's work may have been merged: its base and the usual default
// branches, here and on the remotes. BoxBranches must have read the references.
func (b *Box) baseTips(own string, boxBranches *BoxBranches) (tips []string) {
	names := []string{branchName(b.Parent), "HEAD", "main", "master"}
	for _, ref := range boxBranches.refs {
		if slices.Contains(names, branchName(ref.Name)) && ref.ID != b.Main().Base && !boxBranches.belongsToBox(ref.Name, own) {
			tips = append(tips, ref.ID)
		}
	}
	return union(tips)
}

// branchName returns the name of a local or remote branch, without its remote.
func branchName(ref string) string {
	if rest, isRemote := strings.CutPrefix(ref, git.Remotes); isRemote {
		_, name, _ := strings.Cut(rest, "/")
		return name
	}
	return strings.TrimPrefix(ref, git.Heads)
}

// isMergedByContent reports whether one of the bases has, or once had, every change of tip. If git cannot tell, the answer is no.
func (b *Box) isMergedByContent(ctx context.Context, tip string, bases []string) bool {
	objects := b.objects(b.Main())
	differing := func(input []string, args ...string) ([]string, error) {
		options := []string{"diff-tree", "-r", "-z", "--name-only", "--no-commit-id", "--no-renames", "--ignore-submodules=none"}
		var out strings.Builder
		err := objects.Pipe(ctx, strings.NewReader(strings.Join(input, "\n")+"\n"), &out, append(options, args...)...)
		return union(strings.Split(out.String(), "\x00")), err
	}
	return slices.ContainsFunc(bases, func(base string) bool {
		shared, _ := objects.Output(ctx, "merge-base", base, tip)
		if shared == "" || shared == base {
			return false
		}
		changed, err := differing(nil, shared, tip)
		if err != nil || len(changed) == 0 { // commits that change nothing in the end leave no trace to go by
			return false
		}
		// A path that a later commit has put back counts too, since the base may have only the earlier commit.
		commits, listErr := objects.Lines(ctx, nil, "rev-list", tip, "^"+base)
		touched, touchedErr := differing(commits, "--stdin")
		unlike, unlikeErr := differing(nil, tip, base)
		if errors.Join(listErr, touchedErr, unlikeErr) != nil {
			return false
		}
		touched = union(touched, changed)
		isTouched := set(touched)
		return !slices.ContainsFunc(unlike, func(name string) bool { return isTouched[name] }) || b.hasMergeOf(ctx, tip, base, touched)
	})
}

// hasMergeOf reports whether the history of base has the very tree that a merge of tip into an earlier commit gives. That also
// holds if others have changed the same files before or since. It tries the commits before those that touch the paths, and needs git 2.39.
func (b *Box) hasMergeOf(ctx context.Context, tip, base string, paths []string) bool {
	const maxTries = 200
	objects := b.objects(b.Main()).With("--literal-pathspecs")
	history := func(format string, limit ...string) []string {
		lines, _ := objects.Lines(ctx, append([]string{base, "^" + tip}, limit...), "rev-list", "--format="+format, "--stdin")
		return slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "commit ") })
	}
	paths = lists.Filter(paths, func(name string) bool { return !strings.Contains(name, "\n") })
	earlier := history("%P", append([]string{"--"}, paths...)...)
	if len(earlier) == 0 {
		return false
	}
	earlier = lists.Map(earlier[:min(len(earlier), maxTries)], func(parents string) string { return strings.Fields(parents)[0] })
	treeOf, isInHistory := map[string]string{}, map[string]bool{}
	for _, line := range history("%H %T") {
		commit, tree, _ := strings.Cut(line, " ")
		treeOf[commit], isInHistory[tree] = tree, true
	}
	scratch, remove, err := b.Scratch(b.Main())
	if err != nil {
		return false
	}
	defer remove()
	pairs := lists.Map(earlier, func(commit string) string { return commit + " " + tip })
	for i, result := range mergeEach(ctx, scratch, pairs) {
		if result.tree != "" && isInHistory[result.tree] && result.tree != treeOf[earlier[i]] {
			return true
		}
	}
	return false
}
