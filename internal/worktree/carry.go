package worktree

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
)

// Carried are uncommitted changes on their way into a worktree. Until Finish or Undo they are
// also in a stash entry, so a kill at any moment loses nothing.
type Carried struct {
	Paths []string

	from, to git.Git
	toPath   string
	stash    string
}

// Carry moves the current checkout's uncommitted changes, untracked files too, into the worktree.
// It returns nil if there are none. On failure the changes are back where they were.
// Needed are host paths that the launch itself uses. Carry refuses to take changes away from those.
func Carry(ctx context.Context, repo *git.Repo, plan Plan, needed []string) (*Carried, error) {
	if repo.Checkout == "" || repo.Checkout == plan.Path {
		return nil, nil
	}
	carried := &Carried{
		from: repo.At(repo.Checkout), toPath: plan.Path,
		to: repo.InCheckout(plan.Path, repo.AdminDir(plan.Path)),
	}
	changed, err := carried.from.Changed(ctx)
	// Git stashes no nested repository, which it lists as a folder.
	carried.Paths = slices.DeleteFunc(changed, func(path string) bool { return strings.HasSuffix(path, "/") })
	if err != nil || len(carried.Paths) == 0 {
		return nil, err
	}
	if plan.Exists || plan.Untrusted {
		config, err := carried.to.Config(ctx)
		if err != nil {
			return nil, err
		}
		carried.to = carried.to.Sealed(config)
	}
	if err := carried.checkSource(ctx, repo, needed); err != nil {
		return nil, err
	}
	if err := carried.checkOverlap(ctx); err != nil {
		return nil, err
	}

	ctx = context.WithoutCancel(ctx)
	defer proc.Protect()()
	if err := carried.push(ctx, "agentbox: on the way to "+plan.Branch); err != nil {
		return nil, err
	}
	if err := apply(ctx, carried.to, carried.stash); err != nil {
		if err := carried.Undo(ctx); err != nil {
			return nil, err
		}
		return nil, ui.Fail("the uncommitted changes do not apply to branch %s: %w", plan.Branch, err).
			Hint("they are back where they were; commit them, or start a new branch from here")
	}
	return carried, nil
}

// checkSource refuses changes that a stash cannot restore exactly, and changes in the paths that the launch needs.
func (c *Carried) checkSource(ctx context.Context, repo *git.Repo, needed []string) error {
	const hint = "commit that first, or leave out --use-stash"
	if operation := repo.InCheckout(repo.Checkout, repo.GitDirOf(repo.Checkout)).Operation(ctx); operation != "" {
		return ui.Fail("--use-stash would cancel the %s in progress", operation).Hint("finish that first, or leave out --use-stash")
	}
	deleted, err := c.from.Fields(ctx, "diff", "-z", "--name-only", "--no-renames", "--diff-filter=D", "HEAD")
	if err != nil {
		return err
	}
	for _, name := range deleted {
		// If the path is not simply missing, something else has replaced the file or a folder above it.
		if _, err := os.Lstat(filepath.Join(repo.Checkout, name)); !errors.Is(err, fs.ErrNotExist) {
			return ui.Fail("git cannot stash %s, which is both deleted and replaced", name).Hint(hint)
		}
	}
	for _, path := range needed {
		name, inside := disk.Within(repo.Checkout, disk.Real(path))
		if inside && slices.ContainsFunc(c.Paths, func(moved string) bool { return moved == name || strings.HasPrefix(moved, name+"/") }) {
			return ui.Fail("--use-stash would take away changes in %s, which this launch mounts or builds from", name).Hint(hint)
		}
	}
	return nil
}

// checkOverlap refuses to carry a path that the worktree has changed too. Undo relies on each carried path having been
// either unchanged or absent there.
func (c *Carried) checkOverlap(ctx context.Context) error {
	differing, err := c.to.Changed(ctx)
	if err != nil {
		return err
	}
	ignored, err := c.to.Ignored(ctx)
	if err != nil {
		return err
	}
	if both := c.to.Overwriting(c.Paths, append(differing, ignored...)); len(both) > 0 {
		return ui.Fail("%s has uncommitted changes both here and in %s", both[0], c.toPath).Hint("commit one of the two, or leave out --use-stash")
	}
	return nil
}

// push moves the changes into a new stash entry, and notes the entry's id.
func (c *Carried) push(ctx context.Context, message string) error {
	message += " (" + disk.RandomName() + ")"
	err := c.from.Run(ctx, "stash", "push", "--quiet", "--include-untracked", "--message", message)
	// The entry is found by its message, because the top entry may be an older one, or another launch's.
	entries, listErr := c.from.Output(ctx, "stash", "list", "--format=%H %gs")
	for entry := range strings.SplitSeq(entries, "\n") {
		if strings.HasSuffix(entry, message) {
			c.stash, _, _ = strings.Cut(entry, " ")
		}
	}
	if err == nil && c.stash != "" {
		return nil
	}
	problem := ui.Fail("cannot stash the uncommitted changes: %w", errors.Join(err, listErr, errors.New("git made no complete stash")))
	if c.stash != "" {
		return problem.Hint("a copy is in `git stash list`")
	}
	return problem.Hint("commit them, or leave out --use-stash")
}

// apply applies a stash, and keeps its staged changes staged where git can. If the staged part does not apply, git
// refuses --index before it changes anything, so a second try without that option is safe.
func apply(ctx context.Context, to git.Git, stash string) error {
	before, err := to.Changed(ctx)
	if err != nil {
		return err
	}
	// --index resets the index, so it is only for a checkout without changes of its own.
	if len(before) == 0 {
		if err = to.Run(ctx, "stash", "apply", "--quiet", "--index", stash); err == nil {
			return nil
		}
		if after, _ := to.Changed(ctx); len(after) > 0 {
			return err
		}
	}
	return to.Run(ctx, "stash", "apply", "--quiet", stash)
}

// Finish drops the stash entry, once the changes are where they will stay.
func (c *Carried) Finish(ctx context.Context) error {
	entries, err := c.from.Output(ctx, "stash", "list", "--format=%H")
	if i := slices.Index(strings.Split(entries, "\n"), c.stash); i >= 0 {
		return c.from.Run(ctx, "stash", "drop", "--quiet", "stash@{"+strconv.Itoa(i)+"}")
	}
	return err
}

// Undo puts the changes back where they came from, and takes them out of the worktree.
func (c *Carried) Undo(ctx context.Context) error {
	if err := c.from.Run(ctx, "stash", "apply", "--quiet", "--index", c.stash); err != nil {
		return ui.Fail("cannot put the uncommitted changes back: %w", err).Hint("they are safe in `git stash list`, as %s", c.stash)
	}
	return errors.Join(c.Finish(ctx), c.clearWorktree(ctx))
}

func (c *Carried) clearWorktree(ctx context.Context) error {
	root, err := os.OpenRoot(c.toPath)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, path := range c.Paths {
		_ = root.Remove(path)
	}
	literal := c.to.With("--literal-pathspecs")
	err = literal.Pipe(ctx, strings.NewReader(strings.Join(c.Paths, "\x00")), nil,
		"reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", "HEAD")
	if err != nil {
		return err
	}
	deleted, err := c.to.Fields(ctx, "ls-files", "-z", "--deleted")
	if err != nil {
		return err
	}
	deleted = slices.DeleteFunc(deleted, func(path string) bool { return !slices.Contains(c.Paths, path) })
	return c.to.Pipe(ctx, strings.NewReader(strings.Join(deleted, "\x00")), nil, "checkout-index", "-z", "--stdin", "--index")
}
