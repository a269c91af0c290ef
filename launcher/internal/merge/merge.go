// Package merge is `agentbox merge`.
package merge

import (
	"cmp"
	"context"
	"errors"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/errand"
	"agentbox/launcher/internal/remove"
	"agentbox/launcher/internal/session"
)

// Handler merges the work of boxes. Only Options.Verify and Options.Resolve need its CommandLine.
type Handler struct{ errand.Runner }

// Options shape a merge.
type Options struct {
	Squash, Remove bool
	// Commit says whether to commit the box's uncommitted work first. If it is nil, the user is asked.
	Commit *bool
	// Rebase puts copies of the box's commits on top of the branch. Sign signs the box's commits with the user's key.
	Rebase, Sign bool
	// Message is that of the merge commit or the squashed commit, or "" for the usual one.
	Message string
	// Verify is a line for the shell that must pass on the merged result, or "".
	Verify string
	// Resolve sends a conflict, or a failure of that line, back to the box's agent.
	Resolve bool
}

// merger merges one box.
type merger struct{ *box.Box }

// Merge merges the boxes' branches into the branch of the current folder, in turn. No name means the current folder's box.
// Of several boxes, one that fails does not stop the others.
func (h Handler) Merge(ctx context.Context, names []string, options Options) error {
	if h.CommandLine == nil && (options.Verify != "" || options.Resolve) {
		return errors.New("only the command line can start a box to verify or resolve a merge")
	}
	records, err := h.FindEach(ctx, names)
	if err != nil {
		return err
	}
	h.removeAbandoned(ctx)
	switch {
	case len(names) > 1:
		return h.landEach(ctx, records, options)
	case options.Verify != "" || options.Rebase || options.Sign || options.Resolve:
		_, err := h.land(ctx, records[0], options)
		return err
	}
	return h.mergeInCheckout(ctx, records[0], options)
}

// mergeInCheckout has git merge in the user's checkout, where a conflict then stays.
func (h Handler) mergeInCheckout(ctx context.Context, record *state.Record, options Options) error {
	b, err := h.open(ctx, record)
	if err != nil {
		return err
	}
	defer b.Unlock()
	repo, err := b.prepare(ctx, options)
	if err != nil {
		return err
	}
	err = b.withTarget(ctx, repo, options.Squash, func(target mergeTarget) error { return b.mergeInto(ctx, target, options) })
	if err != nil || !options.Remove || b.Host.DryRun {
		return err
	}
	return remove.Box(ctx, b.Box)
}

// open locks a box and collects its commits. The box gets a copy of the host, since a host remembers where the branches were.
func (h Handler) open(ctx context.Context, record *state.Record) (merger, error) {
	opened, err := session.Boxes{Host: new(*h.Host)}.OpenGitWork(ctx, record)
	return merger{opened}, err
}

// prepare checks the box and the checkout, and deals with uncommitted work. It returns the repository as seen from the current folder.
func (b merger) prepare(ctx context.Context, options Options) (*git.Repo, error) {
	repo, err := b.checkMergeable(ctx, options)
	if err != nil {
		return nil, err
	}
	// The checkout is checked before the question about uncommitted work, and again after it, since a question holds no lock.
	err = b.withTarget(ctx, repo, options.Squash, func(target mergeTarget) error {
		if options.Sign {
			return target.checkCanSign(ctx)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := b.offerToCommit(ctx, options.Commit); err != nil {
		return nil, err
	}
	b.sayLeftOut(ctx)
	return repo, nil
}

// withTarget calls use with the repository's lock held, if the current checkout can take a merge.
func (b merger) withTarget(ctx context.Context, repo *git.Repo, squash bool, use func(mergeTarget) error) error {
	release, err := b.Host.LockRepository(ctx, repo.CommonDir)
	if err != nil {
		return err
	}
	defer release()
	target, err := openMergeTarget(ctx, repo, squash)
	if err != nil {
		return err
	}
	return use(target)
}

func (b merger) mergeInto(ctx context.Context, target mergeTarget, options Options) error {
	tip, name, err := b.Git.Work(ctx)
	if err != nil {
		return err
	}
	isMerged := b.isMerged(ctx, target, tip)
	if !isMerged && !options.Squash {
		b.warnOfUnsigned(ctx, target, tip)
	}
	switch {
	case b.Host.DryRun:
		b.Streams.Say("would merge %s into %s", name, target.branch)
	case isMerged:
		b.Streams.Say("%s has all of %s already", target.branch, name)
	default:
		// An interrupt would leave half a merge.
		return b.merge(context.WithoutCancel(ctx), target, name, tip, options)
	}
	return nil
}

func (b merger) isMerged(ctx context.Context, target mergeTarget, tip string) bool {
	return target.IsAncestor(ctx, tip, "HEAD") || tip != "" && b.copiedTip(ctx, target) == tip
}

// copiedTip returns the box's commit up to which an earlier merge has put copies of its work on the target's branch, or "".
func (b merger) copiedTip(ctx context.Context, target mergeTarget) string {
	if copied := b.Git.Squash; copied != nil && target.IsAncestor(ctx, copied.Result, "HEAD") {
		return copied.Tip
	}
	return ""
}

// checkMergeable checks that the box can be merged, and returns the repository as seen from the current folder.
func (b merger) checkMergeable(ctx context.Context, options Options) (*git.Repo, error) {
	name := b.Argument()
	if b.Record.Import != nil {
		return nil, ui.Fail("box %s is imported, so it has no branch in a repository of yours", b.Record.Name).
			Hint("use `agentbox export %[1]s --patch` or `agentbox promote %[1]s --to DIR`", name)
	}
	if b.Record.Kind == state.InPlace {
		b.sayKept(ctx, "these commits of the box are not on any of your branches:", "")
		return nil, ui.Fail("box %s works in place, so its work is in your checkout already", b.Record.Name).Hint("`agentbox diff %s` shows it", name)
	}
	if err := b.NeedGit(ctx); err != nil {
		return nil, err
	}
	if err := b.Git.CheckBranch(ctx); err != nil {
		return nil, err
	}
	repo, err := b.Host.Discover(ctx, b.Host.Dir)
	switch {
	case err != nil || repo.CommonDir != b.Record.Repository || repo.Checkout == "" || disk.IsWithin(b.Record.Workspace, b.Host.Dir):
		return nil, ui.Fail("merge must be run in the checkout that you want to merge into").
			Hint("run `cd %s && agentbox merge %s`", ui.Quote(b.Record.Project), name)
	case b.CollectErr != nil:
		return nil, ui.Fail("some of the box's commits have not reached your repository").Hint("see the error above")
	case options.Remove && b.Live():
		return nil, ui.Fail("box %s is running", b.Record.Name).Hint("end it with `agentbox stop %s`, or leave out --rm", name)
	}
	return repo, nil
}

// sayLeftOut names the box's commits that the merge does not take.
func (b merger) sayLeftOut(ctx context.Context) {
	tip, name, _ := b.Git.Work(ctx)
	b.sayKept(ctx, "these commits of the box are not on "+name+", so they are not merged:", tip)
	if main := b.Git.Main(); b.Git.SideBranch(ctx) != nil && !git.In(b.Host.Runner, main.CommonDir).IsAncestor(ctx, main.Agreed, tip) {
		take := ui.Quote("git", "merge", "--no-edit", main.Branch())
		b.Streams.Warn("branch %s has commits that %s lacks; take them with `%s`", main.Branch(), name, take)
	}
}

// sayKept lists, under a heading, the box's commits that no branch has, other than those that lead to tip.
func (b merger) sayKept(ctx context.Context, heading, tip string) {
	unmerged, _ := b.Git.KeptUnmerged(ctx)
	var lines []string
	for _, kept := range unmerged {
		if git.In(b.Host.Runner, b.Record.Repository).IsAncestor(ctx, kept.ID, tip) {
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

// offerToCommit offers to commit the work that a merge would leave behind.
func (b merger) offerToCommit(ctx context.Context, decided *bool) error {
	uncommitted, err := b.Git.Uncommitted(ctx)
	if err != nil || len(uncommitted) == 0 {
		return err
	}
	b.Streams.Say("box %s has %s with uncommitted changes", b.Record.Name, ui.Count(len(uncommitted), "file"))
	b.Streams.List(uncommitted, 10)
	if declined := decided != nil && !*decided; declined || b.Host.DryRun {
		return nil
	}
	switch obstacle := b.Git.CheckCommittable(ctx); {
	case b.Live():
		return ui.Fail("agentbox cannot commit those changes while the box is running").
			Hint("end it with `agentbox stop %s`, or merge only its commits with --no-commit", b.Argument())
	case errors.Is(obstacle, boxgit.ErrUnreadable):
		return obstacle
	case obstacle != nil:
		return ui.Fail("agentbox cannot commit those changes: %w", obstacle).
			Hint("commit them yourself, in the box or in %s; or leave them out with --no-commit", b.Record.Workspace)
	case decided == nil && !b.Streams.CanAsk():
		return ui.Fail("there is no terminal to ask whether to commit them").Hint("pass --commit, or --no-commit to leave them out")
	case decided == nil:
		if commit, err := b.Streams.Confirm(ctx, "commit them first?"); err != nil || !commit {
			return err
		}
	}
	if err := b.Git.CommitAll(context.WithoutCancel(ctx), "Commit the remaining changes of box "+b.Record.Name); err != nil {
		return ui.Fail("cannot commit them: %w", err).Hint("they are unchanged, in %s", b.Record.Workspace)
	}
	_, err = b.Git.Uncommitted(ctx)
	return cmp.Or(err, b.Git.Save())
}
