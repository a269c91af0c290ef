package boxgit

import (
	"cmp"
	"context"
	"io"
	"slices"

	"agentbox/internal/git"
	"agentbox/internal/ui"
)

// base returns the commit against which the work on tip is measured. That is Base, until the
// parent branch and the box's have come to share something newer, by a merge or a rebase.
func (b *Box) base(ctx context.Context, repo *Repo, tip string) string {
	if repo.Path != "." || b.Parent == "" || tip == repo.Base || tip == "" {
		return repo.Base
	}
	objects := b.objects(repo)
	shared, _ := objects.Output(ctx, "merge-base", b.Parent, tip)
	if shared == "" || objects.IsAncestor(ctx, shared, repo.Base) && objects.IsAncestor(ctx, repo.Base, tip) {
		return repo.Base
	}
	return shared
}

// Committed returns the box's commits, newest first, and the paths that they change.
func (b *Box) Committed(ctx context.Context) (commits, paths []string, err error) {
	repo := b.Main()
	tip, err := b.workTip(ctx, repo)
	if err != nil || tip == "" || tip == repo.Base {
		return nil, nil, err
	}
	base := b.base(ctx, repo, tip)
	if commits, err = b.oneLine(ctx, repo, append(git.Excluding(base), tip)...); err != nil {
		return nil, nil, err
	}
	if base, err = treeish(ctx, b.objects(repo), base); err != nil {
		return nil, nil, err
	}
	paths, err = b.objects(repo).Fields(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", base, tip)
	return commits, paths, err
}

// oneLine uses rev-list, since log may be configured to run gpg on a commit's signature.
func (b *Box) oneLine(ctx context.Context, repo *Repo, revisions ...string) ([]string, error) {
	return b.objects(repo).Lines(ctx, nil, slices.Concat([]string{"rev-list", "--oneline"}, revisions, []string{"--"})...)
}

// Diff writes all of the box's work against its base, with options for git diff-tree. If some files cannot be
// read, it writes the rest and then fails with ErrUnreadable.
func (b *Box) Diff(ctx context.Context, out io.Writer, options ...string) error {
	// If tree is "", only the commits are compared.
	write := func(repo *Repo, g git.Git, tree string) error {
		tip, err := b.workTip(ctx, repo)
		if err != nil {
			return err
		}
		base, err := treeish(ctx, g, b.base(ctx, repo, tip))
		if err != nil {
			return err
		}
		prefix := repo.prefix()
		args := []string{"diff-tree", "-r", "-M", "--no-ext-diff", "--no-textconv", "--src-prefix=a/" + prefix, "--dst-prefix=b/" + prefix}
		return g.Pipe(ctx, nil, out, slices.Concat(args, options, []string{base, cmp.Or(tree, tip, repo.Agreed, base)})...)
	}
	if main := b.Main(); !b.hasCheckout(main) {
		if err := write(main, b.objects(main), ""); err != nil {
			return err
		}
	}
	var unreadable []string
	err := b.eachCheckout(ctx, b.checkouts(), func(repo *Repo, files checkoutStatus) error {
		unreadable = append(unreadable, repo.inWorkspace(files.unreadable)...)
		g, tree, err := b.snapshot(ctx, repo, files, true)
		if err != nil {
			return err
		}
		return write(repo, g, tree)
	})
	if err == nil && len(unreadable) > 0 {
		return b.Unreadable(unreadable...)
	}
	return err
}

// Files lists what git does not ignore in the workspace. A path may be missing. One with a
// final slash is a folder that git does not look into.
func (b *Box) Files(ctx context.Context) (paths []string, err error) {
	if err := b.CheckReadable(ctx); err != nil {
		return nil, err
	}
	for _, repo := range b.checkouts() {
		checkout, err := b.checkout(ctx, repo)
		if err != nil {
			return nil, err
		}
		names, err := checkout.Fields(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
		if err != nil {
			return nil, err
		}
		unseen, err := b.underGitlinks(ctx, repo, checkout)
		if err != nil {
			return nil, err
		}
		paths = append(paths, repo.inWorkspace(append(names, unseen...))...)
	}
	return slices.DeleteFunc(union(paths), func(name string) bool { return slices.Contains(b.Mountpoints, name) }), nil
}

// Bundle writes the branch with its whole history, and what is kept beside it.
func (b *Box) Bundle(ctx context.Context, out io.Writer) error {
	repo := b.Main()
	objects := b.objects(repo)
	if err := b.CheckBranch(ctx); err != nil {
		return err
	}
	refs, err := objects.Refs(ctx, b.Prefix)
	if err != nil {
		return err
	}
	names := []string{repo.Ref}
	if head, _ := b.head(ctx, repo); head == repo.Ref && head != detached && b.hasCheckout(repo) {
		names = append(names, "HEAD") // so that a clone checks it out
	}
	for _, ref := range refs {
		if slices.ContainsFunc(repo.Kept, func(kept Kept) bool { return kept.Ref == ref.Name && kept.Kind != Dropped && kept.Kind != Staged }) {
			names = append(names, ref.Name)
		}
	}
	return objects.Pipe(ctx, nil, out, append([]string{"bundle", "create", "--quiet", "-"}, names...)...)
}

// CandidateRef names the reference that marks a commit as made from the box's work, while a merge verifies that commit.
// Its history need not show that, as after a squash.
func (b *Box) CandidateRef(commit string) string { return b.Prefix + "candidate-" + commit }

// Wrote reports whether commit has a CandidateRef, or builds on the box's commits while the checkout at trusted does not.
func (b *Box) Wrote(ctx context.Context, commit, trusted string) bool {
	repo := b.Main()
	if repo == nil {
		return false
	}
	objects := b.objects(repo)
	if marked, _ := b.commitOf(ctx, repo, b.CandidateRef(commit)); marked != "" {
		return true
	}
	if repo.Agreed == "" || repo.Agreed == repo.Base {
		return false
	}
	shared, _ := objects.Output(ctx, "merge-base", repo.Agreed, commit)
	return shared != "" && !objects.IsAncestor(ctx, shared, repo.Base) && !objects.IsAncestor(ctx, shared, trusted)
}

// CheckBranch fails if the box's branch is gone.
func (b *Box) CheckBranch(ctx context.Context) error {
	if tip, err := b.tip(ctx, b.Main()); tip != "" || err != nil {
		return err
	}
	return ui.Fail("branch %s no longer exists", b.Main().Branch()).
		Hint("if you renamed it, launch the box once; otherwise, the reference %spin has its last commits", b.Prefix)
}

// squashed returns the tip of which a merge took a squashed, rebased or signed copy, while some branch still has the result.
func (b *Box) squashed(ctx context.Context) string {
	if b.Squash == nil {
		return ""
	}
	if lost, err := b.oneLine(ctx, b.Main(), "-1", b.Squash.Result, "--not", "--branches"); err != nil || len(lost) > 0 {
		return ""
	}
	return b.Squash.Tip
}
