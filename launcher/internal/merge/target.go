package merge

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
)

// mergeTarget is the checkout that gets a box's work. Its git is sealed, since the merge puts the box's files there.
type mergeTarget struct {
	git.Git
	// unsealed serves only to read the user's settings.
	unsealed git.Git
	branch   string
	config   git.Config
	// hasStaged is true if the user has staged changes there.
	hasStaged bool
}

// openMergeTarget refuses a checkout whose state would be mixed up with the merge's.
func openMergeTarget(ctx context.Context, repo *git.Repo, squash bool) (target mergeTarget, err error) {
	checkout := repo.InCheckout(repo.Checkout, repo.GitDirOf(repo.Checkout))
	if target.config, err = checkout.Config(ctx); err != nil {
		return target, err
	}
	target.Git, target.unsealed = checkout.Sealed(target.config), checkout
	if operation := target.Operation(ctx); operation != "" {
		return target, ui.Fail("a %s is in progress here", operation).Hint("finish it, or run `git %s --abort`", operation)
	}
	conflicts, err := target.Conflicts(ctx)
	if err != nil {
		return target, err
	}
	if len(conflicts) > 0 {
		return target, ui.Fail("this checkout still has conflicts from before, as `git stash pop` can leave, in:\n%s", strings.Join(conflicts, "\n")).
			Hint("nothing is merged yet; resolve them, and then run `git reset`")
	}
	target.hasStaged = target.anyStaged(ctx)
	if squash && target.hasStaged {
		return target, ui.Fail("staged changes here would become part of the squashed commit").Hint("commit or stash them first")
	}
	branch, _ := target.Output(ctx, "symbolic-ref", "--quiet", "--short", "HEAD")
	target.branch = cmp.Or(branch, "HEAD")
	return target, nil
}

func (t mergeTarget) anyStaged(ctx context.Context) bool {
	return t.Run(ctx, "diff", "--cached", "--quiet") != nil
}

// takeBack undoes what a merge that failed without a conflict has done to the checkout.
func (t mergeTarget) takeBack(ctx context.Context) error {
	if t.Operation(ctx) == "merge" {
		return t.Run(ctx, "merge", "--abort")
	}
	if !t.hasStaged && t.anyStaged(ctx) {
		return t.Run(ctx, "reset", "--quiet", "--merge")
	}
	return nil
}

// checkChanges returns the paths that a merge of tip would change, if the checkout can take them.
func (t mergeTarget) checkChanges(ctx context.Context, name, tip string) (changed []string, err error) {
	changed, err = t.Fields(ctx, "diff", "-z", "--name-only", "--no-renames", "HEAD..."+tip)
	if err != nil {
		return nil, ui.Fail("git cannot compare %s with %s: %w", name, t.branch, err).Hint("nothing is merged; see `git status`")
	}
	// Git would overwrite an ignored file, such as the user's .env, without a word.
	ignored, _ := t.Ignored(ctx)
	if paths := t.Overwriting(changed, ignored); len(paths) > 0 {
		return nil, ui.Fail("the merge would overwrite %s, which git ignores here", strings.Join(paths, ", ")).Hint("move that away first")
	}
	return changed, checkRoom(ctx, t.Git, tip, changed)
}

// checkUnedited refuses paths that have uncommitted changes. Git would refuse them too, but only after a check that may take long.
func (t mergeTarget) checkUnedited(ctx context.Context, paths []string) error {
	inTheWay, _ := t.Fields(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if !t.config.Bool("merge.autostash") && !slices.Contains(t.mergeOptions(), "--autostash") {
		edited, _ := t.Fields(ctx, "diff", "-z", "--name-only", "--no-renames", "--ignore-submodules", "--diff-filter=d", "HEAD", "--")
		inTheWay = append(inTheWay, edited...)
	}
	slices.Sort(inTheWay)
	both := lists.Filter(paths, func(name string) bool {
		_, found := slices.BinarySearch(inTheWay, name)
		return found
	})
	if len(both) == 0 {
		return nil
	}
	return ui.Fail("the merge would overwrite your uncommitted changes to:\n%s", strings.Join(ui.Shorten(both, maxPaths), "\n")).
		Hint("commit or stash them first; nothing is merged")
}

// maxPaths is how many paths a message lists.
const maxPaths = 20

// mergeOptions are those that the user has set for merges into this branch.
func (t mergeTarget) mergeOptions() []string {
	return strings.Fields(t.config.Get("branch." + t.branch + ".mergeoptions"))
}

// The options by which git merge decides whether to make a merge commit.
const (
	fastForward     = "--ff"
	noFastForward   = "--no-ff"
	onlyFastForward = "--ff-only"
)

// fastForwardRule returns the one of those options that the user's settings come to.
func (t mergeTarget) fastForwardRule() string {
	for _, option := range slices.Backward(t.mergeOptions()) {
		if option == fastForward || option == noFastForward || option == onlyFastForward {
			return option
		}
	}
	switch value, isSet := t.config.Lookup("merge.ff"); {
	case value == "only":
		return onlyFastForward
	case isSet && !t.config.Bool("merge.ff"):
		return noFastForward
	}
	return fastForward
}

// checkRoom refuses a merge that may not fit on the disk. Out of room, git leaves the checkout half merged, and then refuses to merge again.
func checkRoom(ctx context.Context, target git.Git, tip string, changed []string) error {
	const block, forGit = 4 << 10, 256 << 10
	paths, _ := target.Lines(ctx, nil, "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-path", "index")
	if len(paths) != 2 {
		return nil
	}
	needed := int64(forGit)
	if index, err := os.Stat(paths[1]); err == nil {
		needed += 2 * index.Size()
	}
	var blobs []string
	for _, name := range changed {
		blobs = append(blobs, tip+":"+name)
	}
	sizes, _ := target.Lines(ctx, blobs, "cat-file", "--batch-check=%(objectsize)")
	for _, line := range sizes {
		if size, err := strconv.ParseInt(line, 10, 64); err == nil {
			needed += size + block
		}
	}
	if disk.FreeBytes(paths[0]) >= needed {
		return nil
	}
	return ui.Fail("the disk of %s is too full for the merge", paths[0]).
		Hint("make room for %d MiB, and merge again; nothing is merged yet", needed>>20+1)
}
