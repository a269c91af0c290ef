package merge

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/hazard"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
)

// merge merges the commit tip, which is the end of what name stands for.
func (b merger) merge(ctx context.Context, target mergeTarget, name, tip string, options Options) error {
	defer proc.Protect()()
	squash := options.Squash
	changed, err := target.checkChanges(ctx, name, tip)
	if err != nil {
		return err
	}
	said, err := target.Output(ctx, mergeArguments(ctx, target, name, tip, options)...)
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
		if err := b.commitSquash(ctx, target, name, tip, options.Message); err != nil {
			return err
		}
	}
	if b.Host.Verbose {
		b.Streams.Say("%s", said)
	}
	return b.report(ctx, target, name, tip, changed)
}

func mergeArguments(ctx context.Context, target mergeTarget, name, tip string, options Options) []string {
	args := []string{"merge", "--no-edit", "--no-overwrite-ignore", "--no-verify-signatures"}
	if options.Squash {
		args = append(args, "--squash", "--ff")
	} else if options.Message != "" { // a fast-forward would have no commit for the message
		return append(args, "--no-ff", "--cleanup=whitespace", "--message="+options.Message, "--", tip)
	}
	if named, _ := target.Commit(ctx, name); named == tip {
		return append(args, "--", name) // git then has the name for the commit's message
	}
	if !options.Squash {
		args = append(args, "--message=Merge branch '"+name+"'")
	}
	return append(args, "--", tip)
}

// report tells of a merge that has been committed, and of what is left for the user to do.
func (b merger) report(ctx context.Context, target mergeTarget, name, tip string, changed []string) error {
	b.Streams.Say("merged %s into %s, changing %s", name, target.branch, ui.Count(len(changed), "file"))
	if head, _ := target.Commit(ctx, "HEAD"); head != tip && target.SkipsSigning(target.config) {
		b.Streams.Warn("the commit is not signed, because a box could have changed your signing program; `git commit --amend --no-edit` signs it")
	}
	if slices.ContainsFunc(b.Git.Repos, func(repo *boxgit.Repo) bool { return slices.Contains(changed, repo.Path) }) {
		b.Streams.Say("submodules have changed: run `git submodule update --recursive`")
	}
	if err := b.Git.Save(); err != nil {
		return err
	}
	if conflicts, _ := target.Conflicts(ctx); len(conflicts) > 0 {
		return ui.Fail("your uncommitted changes, which merge.autoStash had put aside, conflict with the merge in:\n%s", strings.Join(conflicts, "\n")).
			Hint("the merge is done, and `git stash list` has a copy of them; resolve the conflicts")
	}
	return nil
}

func (b merger) commitSquash(ctx context.Context, target mergeTarget, name, tip, message string) error {
	if target.anyStaged(ctx) {
		if message == "" {
			message = target.squashMessage(ctx, name, "HEAD.."+tip)
		}
		if err := target.Pipe(ctx, strings.NewReader(message), nil, "commit", "--quiet", "--cleanup=whitespace", "--file=-"); err != nil {
			return ui.Fail("cannot commit the squashed changes: %w", err).Hint("they are staged: run `git commit`")
		}
	}
	result, err := target.Commit(ctx, "HEAD")
	b.Git.Squash = &boxgit.Squash{Tip: tip, Result: result}
	return err
}

// squashMessage is the usual message of a commit that stands for the commits of some revisions.
func (t mergeTarget) squashMessage(ctx context.Context, name string, revisions ...string) string {
	subjects, _ := t.Output(ctx, slices.Concat([]string{"log", "--no-show-signature", "--reverse", "--format=* %s"}, revisions, []string{"--"})...)
	return "Squash branch '" + name + "'\n\n" + subjects + "\n"
}

func (b merger) sayMergedHazards(ctx context.Context, target mergeTarget, changed []string) {
	var lines []string
	hooks := b.Git.HooksDir(ctx)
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
		filtered = lists.Filter(filtered, func(name string) bool { return slices.Contains(changed, name) })
		if len(filtered) > 0 {
			b.Streams.Warn("the git filter %q did not run on these files, because the box could have chosen it; "+
				"to run it, delete and check them out again:", filter)
			b.Streams.List(filtered, 15)
		}
	}
}
