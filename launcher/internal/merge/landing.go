package merge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/remove"
	"agentbox/launcher/internal/stop"
)

// A landing makes the merged result away from the user's checkout, and then only fast-forwards that.
// It locks its box only for moments, since a check or an agent's turn may take long.
type landing struct {
	Handler
	Options
	record *state.Record
	// repo is the repository as seen from the current folder.
	repo *git.Repo
	// moved is true once the user's branch has moved to the result. An error may still follow.
	moved bool
}

// landEach goes on after a box that fails, and sums up.
func (h Handler) landEach(ctx context.Context, records []*state.Record, options Options) error {
	var merged, unchanged, failed []string
	for _, record := range records {
		moved, err := h.land(ctx, record, options)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			h.Streams.Report(err)
			failed = append(failed, record.Name)
		}
		if moved {
			merged = append(merged, record.Name)
		} else if err == nil && !h.DryRun {
			unchanged = append(unchanged, record.Name)
		}
	}
	if len(merged) > 0 {
		h.Streams.Say("merged: %s", strings.Join(merged, ", "))
	}
	if len(unchanged) > 0 {
		h.Streams.Say("had nothing new to merge: %s", strings.Join(unchanged, ", "))
	}
	if len(failed) > 0 {
		return ui.Fail("%d of %d boxes failed: %s", len(failed), len(records), strings.Join(failed, ", ")).Hint("see each one's error above")
	}
	return nil
}

// land merges one box, and reports whether that has moved the user's branch.
func (h Handler) land(ctx context.Context, record *state.Record, options Options) (moved bool, err error) {
	l := &landing{Handler: h, Options: options, record: record}
	wasLive := false
	err = l.withBox(ctx, func(b merger) (err error) {
		wasLive = b.Live()
		l.repo, err = b.prepare(ctx, options)
		return err
	})
	if err != nil {
		return false, err
	}
	if h.DryRun {
		return false, l.withTarget(ctx, func(b merger, target mergeTarget) error { return l.describe(ctx, b, target) })
	}
	err = l.tryUntilResolved(ctx)
	if err == nil && options.Remove {
		err = l.removeBox(ctx, options.Resolve && !wasLive)
	}
	return l.moved, err
}

// removeBox first ends the session if this command may have started it.
func (l *landing) removeBox(ctx context.Context, mayStop bool) error {
	if record, _ := l.Store().Box(l.record.ID).Load(); mayStop && record != nil && record.Session != nil {
		if err := (stop.Handler{Boxes: l.Boxes, Streams: l.Streams}).Stop(ctx, []string{record.ID}, false); err != nil {
			return err
		}
	}
	return l.withBox(ctx, func(b merger) error { return remove.Box(ctx, b.Box) })
}

func (l *landing) withBox(ctx context.Context, use func(merger) error) error {
	b, err := l.open(ctx, l.record)
	if err != nil {
		return err
	}
	defer b.Unlock()
	return use(b)
}

// withTarget calls use with the locks of the box and of the repository held.
func (l *landing) withTarget(ctx context.Context, use func(merger, mergeTarget) error) error {
	return l.withBox(ctx, func(b merger) error {
		return b.withTarget(ctx, l.repo, l.Squash, func(target mergeTarget) error { return use(b, target) })
	})
}

func (l *landing) describe(ctx context.Context, b merger, target mergeTarget) error {
	tip, name, err := b.Git.Work(ctx)
	if err != nil {
		return err
	}
	if b.isMerged(ctx, target, tip) {
		l.Streams.Say("%s has all of %s already", target.branch, name)
		return nil
	}
	text := fmt.Sprintf("would merge %s into %s", name, target.branch)
	if l.Rebase {
		text += " by a rebase"
	}
	if l.Sign {
		text += ", signed"
	}
	if l.Verify != "" {
		text += ", if this passes in a throwaway box: " + l.Verify
	}
	l.Streams.Say("%s", text)
	if !l.Sign && !l.Squash && !l.Rebase {
		b.warnOfUnsigned(ctx, target, tip)
	}
	return nil
}

// try makes the result, verifies it, and moves the branch. Landings take turns, or each would move the branch under another's check.
func (l *landing) try(ctx context.Context) error {
	release, err := disk.Lock(ctx, filepath.Join(l.Dirs.State, "locks", disk.HashName("landing", l.repo.CommonDir)), func() {
		l.Streams.Say("waiting for another merge in this repository")
	})
	if err != nil {
		return err
	}
	defer release()
	var c *candidate
	err = l.withTarget(ctx, func(b merger, target mergeTarget) (err error) {
		c, err = l.propose(ctx, b, target)
		return err
	})
	if err != nil || c == nil {
		return err
	}
	if l.Verify != "" && c.result != c.head {
		if err := l.verify(ctx, c); err != nil {
			return err
		}
	}
	// Signing comes last, so that the user's key never signs what has failed, and no box sees a signed commit that has not landed.
	if err := cmp.Or(c.checkBranchUnmoved(ctx, c.target), context.Cause(ctx)); err != nil {
		return err
	}
	if err := c.sign(ctx, l.Sign); err != nil {
		return err
	}
	return l.withTarget(ctx, func(b merger, target mergeTarget) error {
		// An interrupt would leave half of the files changed.
		return l.fastForward(context.WithoutCancel(ctx), b, target, c)
	})
}

// propose returns nil if there is nothing to merge.
func (l *landing) propose(ctx context.Context, b merger, target mergeTarget) (*candidate, error) {
	if b.CollectErr != nil {
		return nil, ui.Fail("some of the box's commits have not reached your repository").Hint("see the error above")
	}
	c, err := newCandidate(ctx, b, target)
	if err != nil {
		return nil, err
	}
	if b.isMerged(ctx, target, c.tip) {
		l.Streams.Say("%s has all of %s already", target.branch, c.name)
		return nil, nil
	}
	if err := c.build(ctx, l.Options); err != nil {
		return nil, err
	}
	changed, err := target.checkChanges(ctx, c.name, c.result)
	if err == nil {
		err = target.checkUnedited(ctx, changed)
	}
	if err != nil {
		return nil, err
	}
	c.ref = b.Git.CandidateRef(c.result)
	if !l.Sign && target.IsAncestor(ctx, c.tip, c.result) {
		b.warnOfUnsigned(ctx, target, c.tip)
	}
	return c, nil
}

func (c *candidate) checkBranchUnmoved(ctx context.Context, now mergeTarget) error {
	head, err := now.Commit(ctx, "HEAD")
	if err != nil || head == c.head && now.branch == c.target.branch {
		return err
	}
	what := c.target.branch + " has moved"
	if now.branch != c.target.branch {
		what = "the checkout has left " + c.target.branch
	}
	return ui.Fail("%s meanwhile, so %s is not merged", what, c.name).Hint("run the same command again, which starts from where the checkout is now")
}

// fastForward moves the branch and the checkout to the candidate's result.
func (l *landing) fastForward(ctx context.Context, b merger, target mergeTarget, c *candidate) error {
	defer proc.Protect()()
	if err := c.checkBranchUnmoved(ctx, target); err != nil {
		return err
	}
	changed, err := target.checkChanges(ctx, c.name, c.result)
	if err != nil {
		return err
	}
	err = target.WithEnv("GIT_REFLOG_ACTION=merge "+c.name).
		Run(ctx, "merge", "--quiet", "--ff-only", "--no-overwrite-ignore", "--no-verify-signatures", "--", c.result)
	if !target.IsAncestor(ctx, c.result, "HEAD") {
		err = errors.Join(cmp.Or(err, errors.New("the branch has not moved")), target.takeBack(ctx))
		return ui.Fail("git cannot merge %s: %w", c.name, err).Hint("the box is unchanged; see `git status`")
	}
	l.moved = c.result != c.head
	if !target.IsAncestor(ctx, c.tip, c.result) {
		b.Git.Squash = &boxgit.Squash{Tip: c.tip, Result: c.result}
	}
	b.sayMergedHazards(ctx, target, changed)
	if err := b.report(ctx, target, c.name, c.tip, changed); err != nil {
		return err
	}
	if tip, _, _ := b.Git.Work(ctx); tip != c.tip {
		b.Streams.Say("box %s has made newer commits meanwhile, which are not merged", b.Record.Name)
	}
	return nil
}
