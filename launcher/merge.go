package launcher

import (
	"cmp"
	"context"
	"errors"
	"slices"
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
	repo, err := b.checkMergeable(ctx, options)
	if err != nil {
		return err
	}
	// The checkout is checked before the question about loose work, and again after it: a question holds no lock.
	err = b.inTurn(ctx, repo.CommonDir, func() error {
		_, err := openMergeTarget(ctx, repo, options.Squash)
		return err
	})
	if err != nil {
		return err
	}
	if err := b.commitLoose(ctx, options.Commit); err != nil {
		return err
	}
	b.sayLeftOut(ctx)
	if err := b.inTurn(ctx, repo.CommonDir, func() error { return b.mergeInto(ctx, repo, options.Squash) }); err != nil {
		return err
	}
	if options.Remove && !l.DryRun {
		return b.remove(ctx, false)
	}
	return nil
}

func (b *box) mergeInto(ctx context.Context, repo *git.Repo, squash bool) error {
	target, err := openMergeTarget(ctx, repo, squash)
	if err != nil {
		return err
	}
	tip, name, err := b.git.Work(ctx)
	squashed := b.git.Squash
	switch {
	case err != nil:
		return err
	case b.DryRun:
		b.Streams.Say("would merge %s into %s", name, target.branch)
	case target.IsAncestor(ctx, tip, "HEAD") || squashed != nil && squashed.Tip == tip && target.IsAncestor(ctx, squashed.Result, "HEAD"):
		b.Streams.Say("%s has all of %s already", target.branch, name)
	default:
		// Not to be interrupted: git would leave half a merge.
		return b.merge(context.WithoutCancel(ctx), target, name, tip, squash)
	}
	return nil
}

// checkMergeable checks that the box can be merged, and returns the repository as seen from the current folder.
func (b *box) checkMergeable(ctx context.Context, options MergeOptions) (*git.Repo, error) {
	name := b.argument()
	if b.record.Import != nil {
		return nil, ui.Fail("box %s is imported, so it has no branch in a repository of yours", b.record.Name).
			Hint("use `agentbox export %[1]s --patch` or `agentbox promote %[1]s --to DIR`", name)
	}
	if b.record.Kind == state.InPlace {
		b.sayKept(ctx, "these are on no branch of yours:", "")
		return nil, ui.Fail("box %s works in place, so its work is in your checkout already", b.record.Name).Hint("`agentbox diff %s` shows it", name)
	}
	if err := b.needGit(ctx); err != nil {
		return nil, err
	}
	if err := b.git.CheckBranch(ctx); err != nil {
		return nil, err
	}
	repo, err := b.discover(ctx)
	_, inWorktree := disk.Within(b.record.Workspace, b.Dir)
	switch {
	case err != nil || repo.CommonDir != b.record.Repository || repo.Checkout == "" || inWorktree:
		return nil, ui.Fail("run merge in the checkout that is to get the work").Hint("run `cd %s && agentbox merge %s`", ui.Quote(b.record.Project), name)
	case b.stranded != nil:
		return nil, ui.Fail("some of the box's commits have not come home").Hint("see the error above")
	case options.Remove && b.live():
		return nil, ui.Fail("box %s is running", b.record.Name).Hint("end it with `agentbox stop %s`, or leave out --rm", name)
	}
	return repo, nil
}

// sayLeftOut names the box's commits that the merge does not take.
func (b *box) sayLeftOut(ctx context.Context) {
	tip, name, _ := b.git.Work(ctx)
	b.sayKept(ctx, "these are not on "+name+", so they are not merged:", tip)
	if main := b.git.Main(); b.git.Side(ctx) != nil && !git.In(b.Runner, main.CommonDir).IsAncestor(ctx, main.Agreed, tip) {
		b.Streams.Warn("branch %s has commits that %s lacks; take them with `%s`", main.Branch(), name, ui.Quote("git", "merge", "--no-edit", main.Branch()))
	}
}

// sayKept lists, under a heading, the box's commits that no branch has, other than those that lead to tip.
func (b *box) sayKept(ctx context.Context, heading, tip string) {
	unmerged, _ := b.git.KeptUnmerged(ctx)
	var lines []string
	for _, kept := range unmerged {
		if git.In(b.Runner, b.record.Repository).IsAncestor(ctx, kept.ID, tip) {
			continue
		}
		command := ui.Quote("git", "merge", "--no-edit", kept.Ref)
		if kept.Kind == boxgit.Stash {
			command = ui.Quote("git", "stash", "apply", kept.Ref)
		}
		what, _ := kept.Describe("")
		lines = append(lines, what+": `"+command+"`")
	}
	if len(lines) > 0 {
		b.Streams.Warn("%s", heading)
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
			Hint("end it with `agentbox stop %s`, or merge only its commits with --no-commit", b.argument())
	case errors.Is(obstacle, boxgit.ErrUnreadable):
		return obstacle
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

// merge merges the commit tip, which is the end of what name stands for.
func (b *box) merge(ctx context.Context, target mergeTarget, name, tip string, squash bool) error {
	defer proc.Protect()()
	changed, err := target.Fields(ctx, "diff", "-z", "--name-only", "--no-renames", "HEAD..."+tip)
	if err != nil {
		return ui.Fail("git cannot compare %s with %s: %w", name, target.branch, err).Hint("nothing is merged; see `git status`")
	}
	// Git would overwrite an ignored file, such as the user's .env, without a word.
	if ignored := ignoredAmong(ctx, target.Git, changed); len(ignored) > 0 {
		return ui.Fail("the merge would overwrite %s, which git ignores here", strings.Join(ignored, ", ")).Hint("move that away first")
	}
	if err := checkRoom(ctx, target.Git, tip, changed); err != nil {
		return err
	}
	args := []string{"merge", "--no-edit", "--no-overwrite-ignore", "--no-verify-signatures"}
	if squash {
		args = append(args, "--squash", "--ff")
	}
	revision := tip
	if named, _ := target.Commit(ctx, name); named == tip {
		revision = name // for the commit's message
	} else if !squash {
		args = append(args, "--message=Merge branch '"+name+"'")
	}
	said, err := target.Output(ctx, append(args, "--", revision)...)
	conflicts, _ := target.Conflicts(ctx)
	merged := target.IsAncestor(ctx, tip, "HEAD")
	switch {
	case merged:
	case len(conflicts) > 0:
		b.sayMergedHazards(ctx, target, changed)
		abort := "git merge --abort"
		if squash {
			abort = "git reset --merge"
		}
		return ui.Fail("the merge has conflicts in:\n%s", strings.Join(conflicts, "\n")).
			Hint("resolve them and commit, or run `%s`; the box is unchanged", abort)
	case err != nil || !squash:
		err = errors.Join(cmp.Or(err, errors.New("it made no commit")), target.takeBack(ctx))
		return ui.Fail("git cannot merge %s: %w", name, err).Hint("the box is unchanged; see `git status`")
	}
	b.sayMergedHazards(ctx, target, changed)
	if squash {
		if err := b.commitSquash(ctx, target, name, tip); err != nil {
			return err
		}
	}
	if b.Verbose {
		b.Streams.Say("%s", said)
	}
	b.Streams.Say("merged %s into %s, changing %s", name, target.branch, ui.Count(len(changed), "file"))
	if head, _ := target.Commit(ctx, "HEAD"); head != tip && target.SkipsSigning(target.config) {
		b.Streams.Warn("the commit is not signed, as your signing program may lie in the project; `git commit --amend --no-edit` signs it")
	}
	if slices.ContainsFunc(b.git.Repos, func(repo *boxgit.Repo) bool { return slices.Contains(changed, repo.Path) }) {
		b.Streams.Say("submodules have changed: run `git submodule update --recursive`")
	}
	if err := b.git.Save(); err != nil {
		return err
	}
	if conflicts, _ := target.Conflicts(ctx); len(conflicts) > 0 {
		return ui.Fail("your uncommitted changes, which merge.autoStash had put aside, conflict with the merge in:\n%s", strings.Join(conflicts, "\n")).
			Hint("the merge is done, and `git stash list` has a copy of them; resolve the conflicts")
	}
	return nil
}

func (b *box) commitSquash(ctx context.Context, target mergeTarget, name, tip string) error {
	if target.anyStaged(ctx) {
		subjects, _ := target.Output(ctx, "log", "--no-show-signature", "--reverse", "--format=* %s", "HEAD.."+tip)
		message := strings.NewReader("Squash branch '" + name + "'\n\n" + subjects + "\n")
		if err := target.Pipe(ctx, message, nil, "commit", "--quiet", "--file=-"); err != nil {
			return ui.Fail("cannot commit the squashed changes: %w", err).Hint("they are staged: run `git commit`")
		}
	}
	result, err := target.Commit(ctx, "HEAD")
	b.git.Squash = &boxgit.Squash{Tip: tip, Result: result}
	return err
}

func (b *box) sayMergedHazards(ctx context.Context, target mergeTarget, changed []string) {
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
	for _, filter := range target.config.Filters() {
		filtered, _ := target.Fields(ctx, "ls-files", "-z", ":(attr:filter="+filter+")")
		if filtered = slices.DeleteFunc(filtered, func(name string) bool { return !slices.Contains(changed, name) }); len(filtered) > 0 {
			b.Streams.Warn("the git filter %q did not run on these, as the box could have chosen it; to run it, delete and check them out again:", filter)
			b.Streams.List(filtered, 15)
		}
	}
}
