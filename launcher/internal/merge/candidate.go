package merge

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"agentbox/internal/git"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
)

// candidate is a merged result that no branch has yet. Making it writes only objects, and no file of a checkout.
type candidate struct {
	target mergeTarget
	// head is the target's commit, tip the end of the box's work, and result the commit that is to replace head.
	head, tip, result string
	// name is what to call the box's work, and argument names the box in a hint.
	name, argument string
	hasAgent       bool
	// base is the reference from which the box's branch was made. Inherited are revisions whose commits are not the box's own.
	base      string
	inherited []string
	// copied is an earlier tip of the box whose changes head has as other commits, or "".
	copied string
	// ref marks the result as the box's work while it is verified.
	ref string
}

func newCandidate(ctx context.Context, b merger, target mergeTarget) (c *candidate, err error) {
	c = &candidate{
		target: target, argument: b.Argument(), hasAgent: b.HasAgent(), base: b.Git.Parent, inherited: []string{b.Git.Main().Base, b.Git.Parent},
	}
	if c.tip, c.name, err = b.Git.Work(ctx); err != nil {
		return nil, err
	}
	if c.head, err = target.Commit(ctx, "HEAD"); err != nil {
		return nil, err
	}
	if c.head == "" {
		return nil, ui.Fail("%s has no commit yet to merge onto", target.branch).Hint("commit first, or switch to another branch")
	}
	if copied := b.copiedTip(ctx, target); target.IsAncestor(ctx, copied, c.tip) {
		c.copied = copied
	}
	return c, nil
}

// build sets the result.
func (c *candidate) build(ctx context.Context, options Options) (err error) {
	switch {
	case options.Squash:
		c.result, err = c.squash(ctx, options.Message)
	case options.Rebase, options.Sign && c.copied != "" && options.Message == "": // a merge would bring the copied commits a second time
		c.result, err = c.rebase(ctx)
	default:
		c.result, err = c.merge(ctx, options.Message)
	}
	return err
}

func (c *candidate) merge(ctx context.Context, message string) (string, error) {
	rule := c.target.fastForwardRule()
	switch {
	case message == "" && rule != noFastForward && c.target.IsAncestor(ctx, c.head, c.tip):
		return c.tip, nil
	case message == "" && rule == onlyFastForward:
		return "", ui.Fail("your git settings allow only fast-forwards, and %s lacks commits of %s", c.name, c.target.branch).
			Hint("add --rebase or --squash")
	}
	tree, err := c.mergedTree(ctx)
	if err != nil {
		return "", err
	}
	if message == "" {
		var usual strings.Builder
		merged := strings.NewReader(c.tip + "\t\tbranch '" + c.name + "' of .\n")
		if err := c.target.Pipe(ctx, merged, &usual, "fmt-merge-msg"); err != nil {
			return "", err
		}
		// With merge.log, git adds comments that only its own commit would strip.
		if message, err = pipeText(ctx, c.target.Git, usual.String(), "stripspace", "--strip-comments"); err != nil {
			return "", err
		}
	}
	return commitTree(ctx, c.target.Git, commit{tree: tree, parents: []string{c.head, c.tip}, message: message})
}

func (c *candidate) squash(ctx context.Context, message string) (string, error) {
	tree, err := c.mergedTree(ctx)
	if err != nil || tree == c.treeOf(ctx, c.head) {
		return c.head, err
	}
	if message == "" {
		message = c.target.squashMessage(ctx, c.name, append(git.Excluding(c.head, c.copied), c.tip)...)
	}
	return commitTree(ctx, c.target.Git, commit{tree: tree, parents: []string{c.head}, message: message})
}

// rebase does what git rebase does: it leaves out merge commits, and commits whose changes the branch has already.
func (c *candidate) rebase(ctx context.Context) (string, error) {
	merges, err := c.target.Lines(ctx, append(git.Excluding(c.head, c.copied), c.tip), "rev-list", "--merges", "--stdin")
	if err != nil || len(merges) == 0 && c.target.IsAncestor(ctx, c.head, c.tip) {
		return c.tip, err
	}
	ids, err := c.target.Lines(ctx, append(git.Excluding(c.copied), c.head+"..."+c.tip),
		"rev-list", "--reverse", "--topo-order", "--no-merges", "--cherry-pick", "--right-only", "--stdin")
	if err != nil {
		return "", err
	}
	result := c.head
	for _, id := range ids {
		if result, err = c.pick(ctx, id, result); err != nil {
			return "", err
		}
	}
	if len(merges) == 0 {
		return result, nil
	}
	// A merge commit can have changes of its own. The box will count as merged, so they must not go missing.
	tree, err := c.mergedTree(ctx)
	if err == nil && tree != c.treeOf(ctx, result) {
		err = ui.Fail("a rebase would lose changes that %s has made in a merge commit", c.name).Hint("merge with --squash, or without --rebase")
	}
	return result, err
}

// pick copies a commit onto another, and returns the new end of the branch.
func (c *candidate) pick(ctx context.Context, id, onto string) (string, error) {
	picked, err := readCommit(ctx, c.target.Git, id)
	if err != nil {
		return "", err
	}
	if len(picked.parents) == 0 {
		return "", ui.Fail("%s has a commit without a parent, %s, which cannot be rebased", c.name, id).Hint("merge with --squash, or without --rebase")
	}
	wasEmpty := picked.tree == c.treeOf(ctx, picked.parents[0])
	if picked.tree, err = c.mergeTrees(ctx, onto, id, picked.parents[0]); err != nil {
		return "", err
	}
	if !wasEmpty && picked.tree == c.treeOf(ctx, onto) {
		return onto, nil
	}
	picked.parents = []string{onto}
	return commitTree(ctx, c.target.Git, picked)
}

// mergedTree returns the tree of a merge of the box's work into head.
func (c *candidate) mergedTree(ctx context.Context) (string, error) {
	switch {
	case c.target.IsAncestor(ctx, c.head, c.tip):
		return c.treeOf(ctx, c.tip), nil
	case c.copied != "":
		return c.mergeTrees(ctx, c.head, c.tip, c.head, c.copied)
	}
	return c.mergeTrees(ctx, c.head, c.tip)
}

// mergeTrees merges two commits, and returns the tree. If history is given, ours counts as having those parents instead of
// its own, which is how a git before 2.40 is told of a merge base.
func (c *candidate) mergeTrees(ctx context.Context, ours, theirs string, history ...string) (tree string, err error) {
	if len(history) > 0 {
		standIn := commit{tree: ours + "^{tree}", parents: history, message: "A stand-in for a merge"}
		if ours, err = commitTree(ctx, c.target.Git, standIn); err != nil {
			return "", err
		}
	}
	const conflicts, unknownOption = 1, 129
	fields, err := c.target.Fields(ctx, "merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs)
	switch {
	case err == nil && len(fields) > 0:
		return fields[0], nil
	case proc.Exited(err, conflicts) && len(fields) > 0:
		return "", c.conflictIn(ctx, fields[1:])
	case proc.Exited(err, unknownOption):
		return "", ui.Fail("this kind of merge is prepared outside your checkout, which needs git 2.38 or later").
			Hint("upgrade git, or first bring the box up to date with `agentbox sync %s`", c.argument)
	}
	return "", ui.Fail("git cannot merge %s: %v", c.name, err).Hint("nothing is merged; see `agentbox diff %s`", c.argument)
}

// conflictIn returns a setback, unless bringing the box up to date would not help.
func (c *candidate) conflictIn(ctx context.Context, paths []string) error {
	problem := ui.Fail("%s conflicts with %s in:\n%s", c.name, c.target.branch, strings.Join(ui.Shorten(paths, maxPaths), "\n"))
	switch {
	case c.target.IsAncestor(ctx, c.head, c.tip):
		return problem.Hint("the box has resolved that in a merge commit, which a rebase leaves out; merge with --squash, or without --rebase")
	case c.target.branch == "HEAD":
		return problem.Hint("your checkout is untouched; run `agentbox merge %s --no-verify`, and resolve the conflict here", c.argument)
	case !c.isOntoBase():
		return problem.Hint("your checkout is untouched; %s, and merge again", c.howToResolve(" --onto "+ui.Quote(c.target.branch)))
	}
	problem.Fix = "your checkout is untouched; " + c.howToResolve("") + ", and merge again"
	return &setback{error: problem, candidate: c}
}

// howToResolve says how to resolve a conflict in the box, by a sync with those flags.
func (c *candidate) howToResolve(flags string) string {
	if c.hasAgent {
		return fmt.Sprintf("have the box's agent resolve the conflict with `agentbox sync %s%s --resolve`", c.argument, flags)
	}
	return fmt.Sprintf("run `agentbox sync %[1]s%[2]s`, resolve the conflict in `agentbox shell %[1]s`", c.argument, flags)
}

// isOntoBase reports whether a sync would give the box the commits of the target.
func (c *candidate) isOntoBase() bool { return c.base == git.Heads+c.target.branch }

// treeOf returns the id of a commit's tree or, if git fails, a revision that equals no id.
func (c *candidate) treeOf(ctx context.Context, id string) string {
	tree, _ := c.target.Output(ctx, "rev-parse", "--verify", id+"^{tree}")
	return cmp.Or(tree, id+"^{tree}")
}
