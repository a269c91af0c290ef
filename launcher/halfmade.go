package launcher

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/state"
	"agentbox/internal/worktree"
)

// makingMark is in a box's folder while git makes its worktree. Git holds a lock on it, and may outlive a killed agentbox.
const makingMark = "making-worktree"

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
		place, err := disk.MoveAside(b.record.Workspace, []string{filepath.Join(repo.CommonDir, "agentbox-moved"), filepath.Dir(b.record.Workspace)}, "half-made")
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
