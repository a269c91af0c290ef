package undo

import (
	"cmp"
	"context"
	"slices"

	"agentbox/internal/boxgit"
	"agentbox/internal/checkpoint"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
)

// Restoration is a return to a checkpoint.
type Restoration struct {
	// Candidates are the checkpoints to choose from, the newest first. The first that differs from the present state is taken.
	Candidates []*checkpoint.Checkpoint
	// From has their contents.
	From checkpoint.Store
	// Only names the files and folders to restore. Unless it is empty, the branch stays as it is.
	Only []string
	// Reason is that of the checkpoint which is saved afterwards.
	Reason checkpoint.Reason
}

// Restored is the result of a Restoration.
type Restored struct {
	// Target is nil if no candidate differs.
	Target *checkpoint.Checkpoint
	// Before has the state from before. In a dry run it has no number.
	Before *checkpoint.Checkpoint
	Paths  []string
}

// Restore puts back the files and the branch of a box that is open with its work. It first saves all that it replaces.
func Restore(ctx context.Context, b *box.Box, r Restoration) (result Restored, err error) {
	files := b.Checkpoints()
	release, err := files.Lock(ctx)
	if err != nil {
		return result, err
	}
	defer release()
	p := restorer{Box: b, Restoration: r, planner: checkpoint.Planner{Workspace: files, Only: r.Only}}
	if err := p.choose(ctx); err != nil || p.target == nil {
		return result, err
	}
	if err := p.checkBranches(ctx); err != nil {
		return result, err
	}
	result = Restored{Target: p.target, Before: p.planner.Now, Paths: p.plan.Paths()}
	if len(p.plan.Skipped) > 0 {
		b.Streams.Warn("these files are left as they are:")
		b.Streams.List(p.plan.Skipped, 10)
	}
	if b.Host.DryRun {
		return result, nil
	}
	defer proc.Protect()() // an interrupt would leave a mix of two states
	ctx = context.WithoutCancel(ctx)
	p.planner.Now.Reason = checkpoint.BeforeUndo
	if result.Before, err = files.Add(p.planner.Now); err != nil {
		return result, ui.Fail("cannot save the files as they are now: %w", err).Hint("nothing is changed")
	}
	failures, err := p.apply(ctx)
	release()
	_, saveErr := b.SaveCheckpoint(ctx, r.Reason, p.target.Prompt)
	b.WarnOfCheckpoint(saveErr)
	if err == nil && len(failures) > 0 {
		b.Streams.List(failures, 10)
		err = ui.Fail("%s could not be restored", ui.Count(len(failures), "file")).
			Hint("move away what is in the way, and run `agentbox undo %s %d`", b.Argument(), p.target.Number)
	}
	return result, cmp.Or(err, b.Git.Save())
}

type restorer struct {
	*box.Box
	Restoration
	planner checkpoint.Planner
	found   []boxgit.Checkout
	target  *checkpoint.Checkpoint
	plan    checkpoint.Plan
}

// choose captures the present state, and plans the way to the first candidate that differs.
func (r *restorer) choose(ctx context.Context) (err error) {
	if r.found, err = r.Git.Survey(ctx); err != nil {
		return err
	}
	if r.planner.Now, err = r.planner.Capture(ctx, r.found); err != nil {
		return err
	}
	if r.planner.Now == nil {
		return ui.Fail("the folder of box %s, %s, is gone", r.Record.Name, r.Record.Workspace).
			Hint("make it again with `agentbox exec %s -- true`", r.Argument())
	}
	for _, candidate := range r.Candidates {
		if r.plan, err = r.planner.Plan(ctx, candidate); err != nil {
			return ui.Fail("checkpoint %d cannot be restored: %w", candidate.Number, err).Hint("choose another; nothing is changed")
		}
		filesDiffer := r.plan.Differs() || len(r.Candidates) == 1 && len(r.plan.Paths()) > 0
		if filesDiffer || len(r.Only) == 0 && r.gitDiffers(candidate) {
			r.target = candidate
			break
		}
	}
	if r.target == nil {
		return nil
	}
	if r.planner.Now, err = r.planner.Capture(ctx, r.plan.WithOverwritten(r.found)); err != nil {
		return err
	}
	r.plan, err = r.planner.Plan(ctx, r.target)
	return err
}

func (r *restorer) gitDiffers(candidate *checkpoint.Checkpoint) bool {
	now := r.planner.Now
	isOnlyChoice := len(r.Candidates) == 1
	if isOnlyChoice && (candidate.Main().Base != now.Main().Base || r.Git.OperationInBox(r.Git.Main()) != "") {
		return true
	}
	return slices.ContainsFunc(candidate.Checkouts, func(then checkpoint.Checkout) bool {
		return slices.ContainsFunc(now.Checkouts, func(present checkpoint.Checkout) bool { return present.Path == then.Path && present.Head != then.Head })
	})
}

// branches returns the target's checkouts whose branches are to be put back.
func (r *restorer) branches() []checkpoint.Checkout {
	return lists.Filter(r.target.Checkouts, func(then checkpoint.Checkout) bool {
		return len(r.Only) == 0 && slices.ContainsFunc(r.found, func(present boxgit.Checkout) bool { return present.Repo.Path == then.Path })
	})
}

func (r *restorer) checkBranches(ctx context.Context) error {
	for _, then := range r.branches() {
		err := r.Git.CheckMovable(ctx, r.Git.Repo(then.Path), then.Head)
		if err = cmp.Or(err, r.CollectErr); err != nil {
			return ui.Fail("the branch cannot be put back: %w", err).
				Hint("nothing is changed; restore only the files with `agentbox undo %s %d --path .`", r.Argument(), r.target.Number)
		}
	}
	return nil
}

func (r *restorer) apply(ctx context.Context) (failures []string, err error) {
	if failures, err = r.planner.Restore(ctx, r.plan, r.found, r.From); err != nil || len(r.Only) > 0 {
		return failures, err
	}
	r.Git.Parent = cmp.Or(r.target.Parent, r.Git.Parent)
	for _, then := range r.branches() {
		if err := r.Git.MoveBranch(ctx, r.Git.Repo(then.Path), then.Head, then.Base); err != nil {
			return failures, err
		}
	}
	r.Git.EndSync()
	if !r.Live() {
		return failures, nil
	}
	return failures, r.Deliver(ctx)
}
