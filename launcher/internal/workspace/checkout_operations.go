package workspace

import (
	"context"

	"agentbox/internal/boxgit"
	"agentbox/internal/git"
	"agentbox/internal/worktree"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
)

// ignoreWorktrees has the repository's git ignore the folder of the boxes' worktrees.
type ignoreWorktrees struct {
	apply.HostOnly
	repo *git.Repo
}

func (ignoreWorktrees) Describe() []string { return nil }

func (i ignoreWorktrees) Apply(context.Context, *apply.Target) error { return worktree.Hide(i.repo) }

// prepareGit readies the box's private git dirs for the session.
type prepareGit struct {
	apply.HostOnly
	setup boxgit.Setup
	// before may change the box's git state, which is open, and the setup first.
	before func(context.Context, *box.Box, *boxgit.Setup)
	// quiet leaves out the notes unless a git dir is new, for a box that starts without being asked to.
	quiet bool
}

func (p prepareGit) Describe() []string {
	if p.setup.History == boxgit.NoGit {
		return nil
	}
	return []string{"bring the box's own git dir up to date"}
}

func (p prepareGit) Apply(ctx context.Context, t *apply.Target) error {
	b := t.Box
	if b.Git != nil && b.Git.Reopen(b.Record.Workspace) != nil {
		b.Git = nil // OpenGit reports the failure
	}
	g, err := b.OpenGit()
	if err != nil {
		return err
	}
	if p.before != nil {
		p.before(ctx, b, &p.setup)
	}
	preparation, err := g.BeginPreparing(ctx, p.setup)
	t.NewGitDir = preparation.Replaced
	if err != nil {
		b.Streams.Tell(nil, preparation.Warnings)
		return err
	}
	return t.WhileStarting(ctx, func(ctx context.Context) error {
		defer b.Streams.SayIfSlow("copying the branch into the box's git")()
		err := preparation.Finish(ctx)
		if p.quiet && !preparation.Replaced {
			preparation.Notes = nil
		}
		b.Streams.Tell(preparation.Notes, preparation.Warnings)
		return err
	})
}
