package boxgit

import (
	"cmp"
	"context"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
)

// checkouts returns the repositories whose files are there.
func (b *Box) checkouts() []*Repo {
	return slices.DeleteFunc(slices.Clone(b.Repos), func(repo *Repo) bool { return !b.hasCheckout(repo) })
}

// loose lists a checkout's uncommitted paths, less agentbox's own mount points.
func (b *Box) loose(ctx context.Context, repo *Repo) (git.Git, []string, error) {
	checkout, err := b.checkout(ctx, repo)
	if err != nil {
		return checkout, nil, err
	}
	if b.ReadOnly {
		checkout = checkout.With("--no-optional-locks")
	}
	changed, err := checkout.Changed(ctx, true)
	return checkout, slices.DeleteFunc(changed, func(name string) bool { return slices.Contains(b.Mountpoints, path.Join(repo.Path, name)) }), err
}

// Loose lists the workspace's uncommitted paths, untracked ones included, and notes whether there are any.
func (b *Box) Loose(ctx context.Context) (paths []string, err error) {
	for _, repo := range b.checkouts() {
		_, changed, err := b.loose(ctx, repo)
		if err != nil {
			return nil, err
		}
		for _, name := range changed {
			paths = append(paths, path.Join(repo.Path, name))
		}
	}
	b.Dirty = len(paths) > 0
	return paths, nil
}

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

// Ahead counts the box's commits that the parent branch lacks, in at most one call of git.
func (b *Box) Ahead(ctx context.Context) int {
	repo := b.Main()
	if repo == nil {
		return 0
	}
	tip, _ := b.tip(ctx, repo)
	if tip == "" || tip == repo.Base || tip == b.Squashed {
		return 0
	}
	out, _ := b.objects(repo).Output(ctx, append([]string{"rev-list", "--count", "--ignore-missing", tip}, negated(repo.Base, b.Parent)...)...)
	count, _ := strconv.Atoi(out)
	return count
}

// Committed returns the box's commits, newest first, and the paths that they change.
func (b *Box) Committed(ctx context.Context) (commits, paths []string, err error) {
	repo := b.Main()
	tip, err := b.tip(ctx, repo)
	if err != nil || tip == "" || tip == repo.Base {
		return nil, nil, err
	}
	base := b.base(ctx, repo, tip)
	if commits, err = b.oneLine(ctx, repo, append(negated(base), tip)...); err != nil {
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

// snapshot writes a tree of a checkout as it is on disk. With scratch as the object folder, the
// repository is left as it was. The returned Git can read the tree.
func (b *Box) snapshot(ctx context.Context, repo *Repo, scratch string, temporary bool) (git.Git, string, error) {
	checkout, changed, err := b.loose(ctx, repo)
	if err != nil {
		return checkout, "", err
	}
	index := filepath.Join(scratch, "index-"+repo.Key())
	if own := filepath.Join(repo.GitDir, "index"); disk.Exists(own) {
		if err := disk.Copy(own, index); err != nil {
			return checkout, "", err
		}
	}
	checkout = checkout.WithEnv("GIT_INDEX_FILE="+index).With("-c", "core.splitIndex=false", "-c", "core.safecrlf=false")
	if temporary {
		checkout = checkout.WithEnv("GIT_OBJECT_DIRECTORY="+scratch, "GIT_ALTERNATE_OBJECT_DIRECTORIES="+git.Quote(filepath.Join(repo.CommonDir, "objects")))
	}
	// An untracked repository is no file, and a file that has become a folder goes before its contents come.
	var gone, present []string
	for _, name := range changed {
		info, err := os.Lstat(filepath.Join(b.dir(repo), name))
		switch {
		case strings.HasSuffix(name, "/"):
		case err != nil, info.IsDir() && !disk.Exists(filepath.Join(b.dir(repo), name, ".git")), disk.Real(filepath.Join(b.dir(repo), path.Dir(name))) != filepath.Join(b.dir(repo), path.Dir(name)):
			gone = append(gone, name)
		default:
			present = append(present, name)
		}
	}
	if err := cmp.Or(
		checkout.Feed(ctx, gone, "update-index", "--force-remove", "-z", "--stdin"),
		checkout.Feed(ctx, present, "update-index", "--add", "--remove", "--replace", "-z", "--stdin"),
	); err != nil {
		return checkout, "", err
	}
	tree, err := checkout.Output(ctx, "write-tree")
	return checkout, tree, err
}

// Diff writes all of the box's work against its base, with options for git diff-tree.
func (b *Box) Diff(ctx context.Context, out io.Writer, options ...string) error {
	scratch, err := os.MkdirTemp("", "agentbox-diff-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	for _, repo := range b.Repos {
		tip, err := b.tip(ctx, repo)
		if err != nil || repo.Path != "." && !b.hasCheckout(repo) {
			continue
		}
		g, now := b.objects(repo), cmp.Or(tip, repo.Agreed)
		if b.hasCheckout(repo) {
			if g, now, err = b.snapshot(ctx, repo, scratch, true); err != nil {
				return err
			}
		}
		base, err := treeish(ctx, g, b.base(ctx, repo, tip))
		if err != nil {
			return err
		}
		prefix := strings.TrimPrefix(repo.Path+"/", "./")
		args := []string{"diff-tree", "-r", "-M", "--no-ext-diff", "--no-textconv", "--src-prefix=a/" + prefix, "--dst-prefix=b/" + prefix}
		if err := g.Pipe(ctx, nil, out, slices.Concat(args, options, []string{base, cmp.Or(now, base)})...); err != nil {
			return err
		}
	}
	return nil
}

// CommitLoose commits all uncommitted work, submodules first, as the user.
func (b *Box) CommitLoose(ctx context.Context, message string) error {
	scratch, err := os.MkdirTemp("", "agentbox-commit-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	for _, repo := range slices.Backward(b.checkouts()) {
		g, tree, err := b.snapshot(ctx, repo, scratch, false)
		if err != nil {
			return err
		}
		parent, err := g.Commit(ctx, "HEAD")
		if err != nil {
			return err
		}
		if before, _ := g.Output(ctx, "rev-parse", parent+"^{tree}"); before == tree {
			continue
		}
		commit, err := g.Output(ctx, "commit-tree", "-p", parent, "-m", message, tree)
		if err != nil {
			return err
		}
		if err := g.Run(ctx, "update-ref", "-m", "agentbox: "+message, "HEAD", commit, parent); err != nil {
			return err
		}
		// From the index as it is, so that nothing stays staged that the commit lacks.
		checkout, _ := b.checkout(ctx, repo)
		if err := cmp.Or(checkout.Run(ctx, "read-tree", "--reset", "-i", commit), b.mirror(ctx, repo, "+HEAD:"+b.Prefix+"host-"+short(commit))); err != nil {
			return err
		}
	}
	return nil
}

// Files lists what git does not ignore in the workspace. A path may be missing, or a folder.
func (b *Box) Files(ctx context.Context) (paths []string, err error) {
	for _, repo := range b.checkouts() {
		checkout, err := b.checkout(ctx, repo)
		if err != nil {
			return nil, err
		}
		names, err := checkout.Fields(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			paths = append(paths, path.Join(repo.Path, name))
		}
	}
	return slices.DeleteFunc(union(paths), func(name string) bool { return slices.Contains(b.Mountpoints, name) }), nil
}

// Bundle writes the branch with its whole history, and what is kept beside it.
func (b *Box) Bundle(ctx context.Context, out io.Writer) error {
	repo := b.Main()
	objects := b.objects(repo)
	refs, err := objects.Refs(ctx, b.Prefix)
	names := []string{repo.Ref}
	if head, _ := b.head(ctx, repo); head == repo.Ref && head != detached && b.hasCheckout(repo) {
		names = append(names, "HEAD") // so that a clone checks it out
	}
	for _, ref := range refs {
		if slices.ContainsFunc(repo.Kept, func(kept Kept) bool { return kept.Ref == ref.Name && kept.Kind != Dropped }) {
			names = append(names, ref.Name)
		}
	}
	return cmp.Or(err, objects.Pipe(ctx, nil, out, append([]string{"bundle", "create", "--quiet", "-"}, names...)...))
}

// Wrote reports whether commit builds on the box's commits, and the checkout at trusted does not.
func (b *Box) Wrote(ctx context.Context, commit, trusted string) bool {
	repo := b.Main()
	if repo == nil || repo.Agreed == "" {
		return false
	}
	objects := b.objects(repo)
	shared, _ := objects.Output(ctx, "merge-base", repo.Agreed, commit)
	return shared != "" && !objects.IsAncestor(ctx, shared, repo.Base) && !objects.IsAncestor(ctx, shared, trusted)
}
