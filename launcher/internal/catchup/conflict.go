package catchup

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/checkpoint"
	"agentbox/internal/git"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/undo"
)

// conflict is the error for a box whose git has stopped halfway.
type conflict struct {
	error
	// operation is empty if only the uncommitted changes conflict.
	operation git.Operation
}

func (c *conflict) Unwrap() error { return c.error }

func (s *syncer) stoppedAt(outcome boxgit.Outcome, files []string) error {
	g, name := s.box.Git, s.box.Argument()
	operation := g.OperationInBox(g.Main())
	text := fmt.Sprintf("box %s conflicts with %s", s.record.Name, g.BaseName())
	switch {
	case outcome == boxgit.UncommittedConflict:
		text = fmt.Sprintf("the commits of box %s are up to date, but its uncommitted changes conflict with %s", s.record.Name, g.BaseName())
	case outcome == boxgit.EarlierConflict && operation != "":
		text = fmt.Sprintf("box %s is in the middle of a %s", s.record.Name, operation)
	case outcome == boxgit.EarlierConflict:
		text = fmt.Sprintf("box %s still has conflicts", s.record.Name)
	}
	if len(files) > 0 {
		text += " in:\n" + strings.Join(ui.Shorten(files, 20), "\n")
	}
	problem := ui.Fail("%s", text).Hint("resolve the conflict in `agentbox shell %s`", name)
	if s.box.HasAgent() {
		problem.Fix += ", or have its agent do that with `agentbox sync " + name + " --resolve`"
	}
	if g.Sync != nil {
		problem.Fix += "; to cancel the sync, run `agentbox sync " + name + " --abort`"
	}
	return &conflict{error: problem, operation: operation}
}

// prompt asks the agent to finish a conflict. It quotes nothing that the box has said.
func (c *conflict) prompt(base string) string {
	const how = "Resolve the conflicts that `git status` lists, keeping what both sides meant to do. "
	if c.operation == "" {
		return "Your branch now builds on the new commits of " + base + ", and your uncommitted changes conflict with those. " + how +
			"Then run `git reset` and `git stash drop`. Do not commit, and change nothing else."
	}
	return fmt.Sprintf("A git %[1]s that brings in the new commits of %[2]s has stopped. %[3]sThen `git add` those files and run "+
		"`GIT_EDITOR=true git %[1]s --continue`, until the %[1]s is finished. Do not abort it, and change nothing else.", c.operation, base, how)
}

// resolve has the box's agent finish, and then checks that with git.
func (s *syncer) resolve(ctx context.Context, stopped *conflict) error {
	if s.DryRun {
		s.Streams.Say("would ask the agent in box %s to resolve the conflict", s.record.Name)
		return nil
	}
	s.Streams.Say("%v", stopped)
	s.Streams.Say("asking its agent to resolve that")
	base, baseName := s.box.Git.GivenBase(), s.box.Git.BaseName()
	s.box.Unlock()
	if err := s.Ask(ctx, s.record, stopped.prompt(baseName)); err != nil {
		return err
	}
	if err := s.open(ctx); err != nil {
		return err
	}
	if err := s.run(ctx, s.box.Git.CatchUpCommand("check")); err != nil {
		return err
	}
	g := s.box.Git
	if outcome, files := g.CatchUpResult(); outcome != boxgit.Clean || g.OperationInBox(g.Main()) != "" {
		return s.stoppedAt(boxgit.EarlierConflict, files)
	}
	if !g.BuildsOn(ctx, base) {
		return ui.Fail("the agent in box %s has given up, and the box still lacks the new commits of %s", s.record.Name, baseName).
			Hint("see `agentbox logs %s`", s.box.Argument())
	}
	s.Streams.Say("the agent has resolved the conflict, and box %s now builds on %s", s.record.Name, g.BaseName())
	g.EndSync()
	return g.Save()
}

// abort ends the box's rebase or merge, and puts all back as it was before the sync.
func (s *syncer) abort(ctx context.Context) error {
	name := s.box.Argument()
	nothing := ui.Fail("no sync of box %s has stopped at a conflict", s.record.Name).
		Hint("to undo a sync that has finished, find its checkpoint in `agentbox checkpoints %s`", name)
	if s.box.Git.Sync == nil {
		return nothing
	}
	store := s.box.Checkpoints().Store
	before, err := store.Load(s.box.Git.Sync.Checkpoint)
	if err != nil {
		return ui.Fail("the checkpoint from before the sync cannot be read: %w", err).Hint("abort it with git in `agentbox shell %s`", name)
	}
	if s.DryRun {
		s.Streams.Say("would put box %s back as it was before the sync", s.record.Name)
		return nil
	}
	halfway, err := s.box.SaveCheckpoint(ctx, checkpoint.BeforeUndo, "")
	if err != nil {
		return err
	}
	if err := s.run(ctx, s.box.Git.CatchUpCommand("abort")); err != nil {
		return err
	}
	g := s.box.Git
	if outcome, _ := g.CatchUpResult(); outcome == boxgit.Clean { // it has been finished in the box meanwhile
		g.EndSync()
		return cmp.Or(g.Save(), error(nothing))
	}
	restoration := undo.Restoration{Candidates: []*checkpoint.Checkpoint{before}, From: store, Reason: checkpoint.AfterUndo}
	if _, err := undo.Restore(ctx, s.box, restoration); err != nil {
		return err
	}
	g.EndSync()
	s.Streams.Say("box %s is as it was before the sync", s.record.Name)
	if halfway != nil {
		s.Streams.Detail("checkpoint %d has its files as they were just now", halfway.Number)
	}
	return g.Save()
}
