package launcher

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
)

// makingMark is in a box's folder while git makes its worktree. Git holds a lock on it, and may outlive a killed agentbox.
const makingMark = "making-worktree"

func (s *launch) provideWorkspace(ctx context.Context) error {
	repo, plan := s.in.repo, s.in.worktree
	if repo == nil || s.in.Staging != nil || s.in.Visit != nil {
		return nil
	}
	if _, holdsWorktrees := disk.Within(s.in.identity.Workspace, repo.Root); plan != nil || holdsWorktrees {
		if err := worktree.Hide(repo); err != nil {
			return err
		}
	}
	if plan == nil || plan.Exists {
		return nil
	}
	release, err := s.lockRepository(ctx, repo.CommonDir)
	if err != nil {
		return err
	}
	defer release()
	plan.Untrusted = s.startsFromBoxWork(ctx, *plan)
	if plan.Untrusted {
		if config, _ := repo.Config(ctx); len(config.Filters()) > 0 {
			s.Streams.Warn("this branch has a box's unmerged commits, so your git filters are not run on its files")
		}
	}
	defer s.Streams.SayIfSlow("checking out %s", plan.Branch)()
	if err := s.createWorktree(ctx, *plan); err != nil {
		return err
	}
	if err := s.fillWorktree(ctx, *plan); err != nil {
		return err
	}
	s.newTree, s.checkedOut = true, time.Now()
	return s.in.findRepositories(ctx)
}

// lockRepository has agentbox processes take turns. Git's own locks make a second `worktree add`, `stash` or
// `merge` fail halfway rather than wait. Take a box's lock first, if that is needed too.
func (l *Launcher) lockRepository(ctx context.Context, commonDir string) (release func(), err error) {
	if l.DryRun {
		return func() {}, nil
	}
	return disk.Lock(ctx, filepath.Join(l.Dirs.State, "locks", disk.HashName(commonDir)), func() {
		l.Streams.Say("waiting for another agentbox that is changing this repository")
	})
}

// inTurn calls change with the repository's lock held.
func (l *Launcher) inTurn(ctx context.Context, commonDir string, change func() error) error {
	release, err := l.lockRepository(ctx, commonDir)
	if err != nil {
		return err
	}
	defer release()
	return change()
}

// spareEdits keeps a failed start from removing a new worktree in which the user has worked during a build.
func (s *launch) spareEdits(ctx context.Context) (spared bool) {
	since, tree := s.checkedOut, s.in.worktree
	if s.checkedOut = (time.Time{}); since.IsZero() || time.Since(since) <= time.Second {
		return false
	}
	// A commit need not change a file.
	tip, _ := s.in.repo.Commit(ctx, git.Heads+tree.Branch)
	moved := tree.NewBranchAt != "" && tip != tree.NewBranchAt
	if spared = moved || disk.ChangedSince(tree.Path, since); spared {
		tree.Exists, s.fresh, s.undo = true, false, nil
	}
	return spared
}

// noteBranch records where a spared worktree's new branch began, or all of its history would count as the box's work.
func (s *launch) noteBranch(ctx context.Context) {
	tree := s.in.worktree
	if g, err := s.openGit(); err == nil && g.Main() == nil && tree.NewBranchAt != "" {
		g.Adopt(tree.Branch, s.in.places[0])
		g.Main().Base, g.MadeBranch, g.Parent = tree.NewBranchAt, true, s.parentOf(ctx, tree.Branch)
		_ = g.Save()
	}
}

func (s *launch) carryChanges(ctx context.Context) error {
	if !s.in.UseStash || s.in.worktree == nil {
		return nil
	}
	release, err := s.lockRepository(ctx, s.in.repo.CommonDir)
	if err != nil {
		return err
	}
	defer release()
	if s.carried, err = worktree.Carry(ctx, s.in.repo, *s.in.worktree, s.in.uses()); s.carried != nil {
		s.Streams.Say("moved the uncommitted changes to %s into the worktree", ui.Count(len(s.carried.Paths), "file"))
		s.undo = append(s.undo, func() error {
			s.Streams.Say("putting the uncommitted changes back")
			return s.carried.Undo(context.WithoutCancel(ctx))
		})
	}
	return err
}

// createWorktree writes the record first, so that a kill leaves no worktree that `ls` does not show.
func (s *launch) createWorktree(ctx context.Context, plan worktree.Plan) error {
	if s.record == nil {
		s.fresh = !disk.Exists(s.folder.Dir)
		s.undo = append(s.undo, func() error {
			if s.record, s.git = nil, nil; !s.fresh {
				return os.RemoveAll(s.folder.Path("box.json"))
			}
			s.fresh = false
			return disk.RemoveAll(s.folder.Dir)
		})
		s.record = &state.Record{Identity: s.in.identity, Agent: s.in.agent.Name, Engine: s.engine.Reference(), Created: time.Now(), Started: time.Now()}
		if err := s.folder.Save(s.record); err != nil {
			return err
		}
	}
	mark, err := disk.CreateLocked(s.folder.Path(makingMark))
	if err != nil {
		return err
	}
	undo, err := worktree.Create(ctx, s.in.repo, plan, mark)
	if err == nil {
		s.undo = append(s.undo, undo)
	}
	return errors.Join(err, mark.Close(), os.Remove(mark.Name()))
}

// clearHalfMade deals with a launch that was killed during the checkout. A session there would take the missing files for deleted.
func (b *box) clearHalfMade(ctx context.Context) error {
	mark := b.folder.Path(makingMark)
	if b.record == nil || b.DryRun || !disk.Exists(mark) {
		return nil
	}
	release, err := disk.Lock(ctx, mark, func() { b.Streams.Say("waiting for git to finish the worktree of an earlier launch") })
	if err != nil {
		return err
	}
	defer release()
	repo, err := git.Discover(ctx, b.Runner, b.record.Repository)
	if err != nil || !b.ownsWorktree() || worktree.IsWhole(repo, b.record.Workspace) {
		return os.Remove(mark)
	}
	if entries, _ := os.ReadDir(b.record.Workspace); len(entries) > 0 { // the user may have been there since
		place, err := disk.MoveAside(b.record.Workspace, []string{boxgit.AsideIn(repo.CommonDir), filepath.Dir(b.record.Workspace)}, "half-made")
		if err != nil {
			return err
		}
		b.Streams.Say("an earlier launch was killed during the checkout; its part of the files is now in %s", place)
	}
	if err := worktree.Forget(repo, b.record.Workspace); err != nil {
		return err
	}
	return os.Remove(mark)
}
