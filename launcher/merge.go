package launcher

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/hazard"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
)

// MergeOptions shape a merge.
type MergeOptions struct {
	Squash, Remove bool
	// Commit says whether to commit loose work first. If it is nil, the user is asked.
	Commit *bool
}

// Merge merges a box's branch into the branch of the current folder.
func (l *Launcher) Merge(ctx context.Context, name string, options MergeOptions) error {
	b, err := l.openNamedWork(ctx, name)
	if err != nil {
		return err
	}
	defer b.close()
	target, into, err := b.mergeTarget(ctx, options)
	if err != nil {
		return err
	}
	b.sayLeftOut(ctx)
	if err := b.commitLoose(ctx, options.Commit); err != nil {
		return err
	}
	branch, squash := b.git.Main().Branch(), b.git.Squash
	tip, err := target.Commit(ctx, b.git.Main().Ref)
	switch {
	case err != nil:
		return err
	case l.DryRun:
		l.Streams.Say("would merge %s into %s", branch, into)
		return nil
	case target.IsAncestor(ctx, tip, "HEAD") || squash != nil && squash.Tip == tip && target.IsAncestor(ctx, squash.Result, "HEAD"):
		l.Streams.Say("%s has all of %s already", into, branch)
	default:
		// Not to be interrupted: git would leave half a merge.
		if err := b.merge(context.WithoutCancel(ctx), target, into, tip, options.Squash); err != nil {
			return err
		}
	}
	if options.Remove {
		return b.remove(ctx, false)
	}
	return nil
}

// mergeTarget checks that a merge can go ahead, and returns the checkout and its branch.
func (b *box) mergeTarget(ctx context.Context, options MergeOptions) (target git.Git, branch string, err error) {
	name := ui.Quote(b.record.Name)
	if b.record.Import != nil {
		return target, "", ui.Fail("box %s is imported, so it has no branch in a repository of yours", name).Hint("use `agentbox export %[1]s` or `agentbox promote %[1]s --to DIR`", name)
	}
	if b.record.Kind == state.InPlace {
		return target, "", ui.Fail("box %s works in place, so its commits are on your branch already", b.record.Name).Hint("`agentbox diff %s` shows them", name)
	}
	if err := b.needGit(); err != nil {
		return target, "", err
	}
	if err := b.git.CheckBranch(ctx); err != nil {
		return target, "", err
	}
	repo, err := git.Discover(ctx, b.Runner, b.Dir)
	switch {
	case err != nil || repo.CommonDir != b.record.Repository || repo.Checkout == "" || repo.Checkout == b.record.Workspace:
		return target, "", ui.Fail("run merge in the checkout that is to get the work").Hint("cd %s", ui.Quote(b.record.Project))
	case b.stranded != nil:
		return target, "", ui.Fail("some of the box's commits have not come home").Hint("see the error above")
	case options.Remove && b.live():
		return target, "", ui.Fail("box %s is running", b.record.Name).Hint("end it with `agentbox stop %s`, or leave out --rm", name)
	case disk.Exists(filepath.Join(repo.GitDirOf(repo.Checkout), "MERGE_HEAD")):
		return target, "", ui.Fail("a merge is in progress here").Hint("commit it, or run `git merge --abort`")
	}
	config, err := repo.Config(ctx)
	if err != nil {
		return target, "", err
	}
	target = repo.At(repo.Checkout).Guarded(config)
	if options.Squash && target.Run(ctx, "diff", "--cached", "--quiet") != nil {
		return target, "", ui.Fail("staged changes here would become part of the squashed commit").Hint("commit or stash them first")
	}
	branch, _ = target.Output(ctx, "symbolic-ref", "--quiet", "--short", "HEAD")
	return target, cmp.Or(branch, "HEAD"), nil
}

// sayLeftOut names the box's commits that are not on its branch.
func (b *box) sayLeftOut(ctx context.Context) {
	if lines, _ := b.git.Unmerged(ctx, "", nil); len(lines) > 0 {
		b.Streams.Warn("these are not on %s; take one with `git merge REFERENCE` or `git stash apply REFERENCE`", b.git.Main().Branch())
		b.Streams.List(lines, 10)
	}
}

// commitLoose offers to commit the work that a merge would leave behind.
func (b *box) commitLoose(ctx context.Context, decided *bool) error {
	loose, err := b.git.Loose(ctx)
	if err != nil || len(loose) == 0 {
		return err
	}
	b.Streams.Say("box %s has %s with uncommitted changes", b.record.Name, ui.Count(len(loose), "file"))
	b.Streams.List(loose, 10)
	if declined := decided != nil && !*decided; declined || b.DryRun {
		return nil
	}
	switch obstacle := b.git.CheckCommittable(ctx); {
	case b.live():
		return ui.Fail("the box is running, so they cannot be committed from outside").
			Hint("end it with `agentbox stop %s`, or merge only its commits with --no-commit", ui.Quote(b.record.Name))
	case obstacle != nil:
		return ui.Fail("they cannot be committed from outside: %w", obstacle).
			Hint("commit them yourself, in the box or in %s; or leave them out with --no-commit", b.record.Workspace)
	case decided == nil && !b.Streams.CanAsk():
		return ui.Fail("there is no terminal to ask whether to commit them").Hint("pass --commit, or --no-commit to leave them out")
	case decided == nil:
		if commit, err := b.Streams.Confirm(ctx, "commit them first?"); err != nil || !commit {
			return err
		}
	}
	if err := b.git.CommitLoose(context.WithoutCancel(ctx), "Commit loose work of box "+b.record.Name); err != nil {
		return ui.Fail("cannot commit them: %w", err).Hint("they are unchanged, in %s", b.record.Workspace)
	}
	_, err = b.git.Loose(ctx)
	return cmp.Or(err, b.git.Save())
}

func (b *box) merge(ctx context.Context, target git.Git, into, tip string, squash bool) error {
	defer proc.Protect()()
	branch := b.git.Main().Branch()
	changed, _ := target.Fields(ctx, "diff", "-z", "--name-only", "--no-renames", "HEAD..."+tip)
	// Git would overwrite an ignored file, such as the user's .env, without a word.
	args := []string{"merge", "--no-edit", "--no-overwrite-ignore", "--no-verify-signatures"}
	if squash {
		args = append(args, "--squash", "--ff")
	}
	revision := tip
	if named, _ := target.Commit(ctx, branch); named == tip {
		revision = branch // for the commit's message
	}
	if ignored := ignoredAmong(ctx, target, changed); len(ignored) > 0 {
		return ui.Fail("the merge would overwrite %s, which git ignores here", strings.Join(ignored, ", ")).Hint("move that away first")
	}
	if err := checkRoom(ctx, target, tip, changed); err != nil {
		return err
	}
	said, err := target.Output(ctx, append(args, "--", revision)...)
	conflicts, _ := target.Fields(ctx, "diff", "-z", "--name-only", "--diff-filter=U")
	if err != nil && len(conflicts) == 0 {
		return ui.Fail("git cannot merge %s: %w", branch, err).Hint("the box is unchanged; see `git status`")
	}
	b.sayMergedHazards(ctx, target, changed)
	if len(conflicts) > 0 {
		abort := "git merge --abort"
		if squash {
			abort = "git reset --merge"
		}
		return ui.Fail("the merge has conflicts in:\n%s", strings.Join(conflicts, "\n")).
			Hint("resolve them and commit, or run `%s`; the box is unchanged", abort)
	}
	if squash {
		if target.Run(ctx, "diff", "--cached", "--quiet") != nil {
			subjects, _ := target.Output(ctx, "log", "--no-show-signature", "--reverse", "--format=* %s", "HEAD.."+tip)
			message := strings.NewReader("Squash branch '" + branch + "'\n\n" + subjects + "\n")
			if err := target.Pipe(ctx, message, nil, "commit", "--quiet", "--file=-"); err != nil {
				return ui.Fail("cannot commit the squashed changes: %w", err).Hint("they are staged: run `git commit`")
			}
		}
		result, _ := target.Commit(ctx, "HEAD")
		b.git.Squash = &boxgit.Squash{Tip: tip, Result: result}
	}
	if b.Verbose {
		b.Streams.Say("%s", said)
	}
	b.Streams.Say("merged %s into %s, changing %s", branch, into, ui.Count(len(changed), "file"))
	if slices.ContainsFunc(b.git.Repos, func(repo *boxgit.Repo) bool { return slices.Contains(changed, repo.Path) }) {
		b.Streams.Say("submodules have changed: run `git submodule update --recursive`")
	}
	return b.git.Save()
}

// checkRoom is there because git, out of room, leaves the checkout half merged, and then refuses to merge again.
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
	if disk.Room(paths[0]) >= needed {
		return nil
	}
	return ui.Fail("the disk of %s is too full for the merge", paths[0]).Hint("make room for %d MiB, and merge again; nothing is merged yet", needed>>20+1)
}

// ignoredAmong returns those of the paths that exist in the checkout as ignored files.
func ignoredAmong(ctx context.Context, target git.Git, paths []string) []string {
	ignored, _ := target.Fields(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	top, _ := target.Output(ctx, "rev-parse", "--show-toplevel")
	return slices.DeleteFunc(slices.Clone(paths), func(name string) bool {
		return !slices.ContainsFunc(ignored, func(entry string) bool {
			return strings.TrimSuffix(entry, "/") == name || strings.HasSuffix(entry, "/") && strings.HasPrefix(name, entry) && disk.Exists(filepath.Join(top, name))
		})
	})
}

func (b *box) sayMergedHazards(ctx context.Context, target git.Git, changed []string) {
	var lines []string
	hooks := b.git.HooksDir(ctx)
	for _, name := range changed {
		if what := hazard.Classify(name, hooks); what != "" {
			lines = append(lines, name+": "+what)
		}
	}
	if len(lines) > 0 {
		b.Streams.Warn("these are now in your checkout, and can make your git, editor or shell run a program:")
		b.Streams.List(lines, 15)
	}
	config, _ := git.In(b.Runner, b.Dir).Config(ctx)
	for _, filter := range config.Filters() {
		filtered, _ := target.Fields(ctx, "ls-files", "-z", ":(attr:filter="+filter+")")
		if filtered = slices.DeleteFunc(filtered, func(name string) bool { return !slices.Contains(changed, name) }); len(filtered) > 0 {
			b.Streams.Warn("the git filter %q did not run on these, as the box could have chosen it; to run it, delete and check them out again:", filter)
			b.Streams.List(filtered, 15)
		}
	}
}
