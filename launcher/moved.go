package launcher

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
)

// discover finds the repository around the current folder. In a box's worktree whose .git does not lead to the
// project around it, git would fail or use another repository, so the answer is then as from the main checkout.
func (l *Launcher) discover(ctx context.Context) (*git.Repo, error) {
	return l.discoverAt(ctx, l.Dir)
}

func (l *Launcher) discoverAt(ctx context.Context, dir string) (*git.Repo, error) {
	if project, checkout := worktree.Around(dir); project != "" {
		repo, err := git.Discover(ctx, l.Runner, project)
		if err == nil && repo.Root == project && !worktree.PointsTo(checkout, repo.AdminDir(checkout)) {
			return repo, nil
		}
	}
	return git.Discover(ctx, l.Runner, dir)
}

// boxIDFor returns the id of the box that has a usual id, after the repository's boxes have followed it here.
// Repo may be nil.
func (l *Launcher) boxIDFor(ctx context.Context, repo *git.Repo, usualID string) string {
	if l.store().Has(usualID) {
		return usualID
	}
	records, _ := l.store().Records()
	l.gatherMoved(ctx, repo, records)
	return l.store().Locate(usualID)
}

// gatherMoved has each box that the repository had in an earlier place follow it, and updates its entry in records.
func (l *Launcher) gatherMoved(ctx context.Context, repo *git.Repo, records []*state.Record) {
	if repo == nil || l.DryRun {
		return
	}
	for _, record := range l.movedWith(ctx, repo, records) {
		b, err := l.open(ctx, record.ID)
		if err != nil {
			l.Streams.Caution(err)
			continue
		}
		if b.record != nil && b.record.Repository == record.Repository {
			err = b.moveTo(ctx, repo)
		}
		if err != nil {
			l.Streams.Caution(err)
		} else if b.record != nil {
			*record = *b.record
		}
		b.close()
	}
}

// movedWith returns the records that name another place for this very repository. A copy takes no box from its original.
func (l *Launcher) movedWith(ctx context.Context, repo *git.Repo, records []*state.Record) (moved []*state.Record) {
	stamp := state.FolderStamp(repo.CommonDir)
	var pins []git.Ref
	asked := false
	for _, record := range records {
		switch {
		case record.Repository == "" || record.Repository == repo.CommonDir || record.Import != nil:
		case stamp != "" && record.RepositoryStamp == stamp && state.FolderStamp(record.Repository) != stamp:
			moved = append(moved, record)
		case !disk.Exists(record.Repository): // a move to another disk changes the stamp
			if !asked {
				pins, _ = repo.Refs(ctx, "refs/agentbox/*/pin")
				asked = true
			}
			g, err := boxgit.Open(l.Runner, l.store().Box(record.ID), record.Workspace)
			if err == nil && slices.ContainsFunc(pins, func(pin git.Ref) bool { return pin.Name == g.Pin() }) {
				moved = append(moved, record)
			}
		}
	}
	return moved
}

// followRepository is for a session whose repository was moved while it ran. The current folder has moved along.
func (b *box) followRepository(ctx context.Context) {
	if b.record.Repository == "" || disk.IsDir(b.record.Workspace) {
		return
	}
	dir, err := os.Getwd()
	if err != nil {
		return
	}
	repo, err := b.discoverAt(ctx, disk.Real(dir))
	if err != nil || len(b.movedWith(ctx, repo, []*state.Record{b.record})) == 0 {
		return
	}
	b.Dir = disk.Real(dir)
	if err := b.moveTo(ctx, repo); err != nil {
		b.Streams.Caution(err)
	}
}

// moveTo rewrites the box's paths for the repository's new place. The record comes last, so it can be repeated.
func (b *box) moveTo(ctx context.Context, repo *git.Repo) error {
	defer proc.Protect()()
	ctx = context.WithoutCancel(ctx)
	record, old := b.record, b.record.Identity
	oldHome, newHome := b.safeHome(old), b.safeHome(state.Identity{Repository: repo.CommonDir})
	moved := func(path string) string {
		for _, move := range [][2]string{{old.Repository, repo.CommonDir}, {old.Project, repo.Root}, {oldHome, newHome}} {
			if rest, inside := disk.Within(move[0], path); inside && path != "" {
				return filepath.Join(move[1], rest)
			}
		}
		return path
	}
	g, err := b.openGit()
	if err != nil {
		return err
	}
	g.Move(moved)
	workspace := moved(old.Workspace)
	if main := g.Main(); main != nil && main.GitDir != main.CommonDir && disk.IsDir(main.GitDir) && disk.IsDir(workspace) {
		if err := worktree.Relink(ctx, repo, workspace, main.GitDir, g.Aside()); err != nil {
			return ui.Fail("box %s cannot follow its repository to %s: %w", record.Name, repo.Root, err)
		}
	}
	if err := g.Save(); err != nil {
		return err
	}
	_ = os.Rename(oldHome, newHome) // the project's first box to follow takes it along
	record.Project, record.Repository, record.Workspace = repo.Root, repo.CommonDir, workspace
	record.RepositoryStamp = state.FolderStamp(repo.CommonDir)
	if record.Stage != nil {
		record.Stage.Dir = moved(record.Stage.Dir)
	}
	if made := record.Container; made != nil {
		made.MadeFor, made.SafeAgent = cmp.Or(made.MadeFor, old.Workspace), moved(made.SafeAgent)
	}
	b.Streams.Say("box %s has followed its repository from %s", record.Name, old.Project)
	if since := record.Unchecked; !since.IsZero() {
		b.nameHazards(ctx, since, since)
	}
	return b.folder.Save(record)
}

// checkKeptPlace refuses to start a kept container whose mounts name the project's old place.
func (b *box) checkKeptPlace() error {
	if madeFor := b.record.Container.MadeFor; madeFor != "" && madeFor != b.record.Workspace {
		return ui.Fail("box %s has a kept container that mounts the project's old place, %s", b.record.Name, madeFor).
			Hint("replace it, and lose its files outside the project, with `%s && %s`",
				ui.Quote(b.record.Engine, "rm", "-f", b.record.Container.Name), b.launchCommand())
	}
	return nil
}

// relinkWorktree mends the links of the branch's worktree in a repository that was copied, or moved without its box.
func (s *launch) relinkWorktree(ctx context.Context) error {
	repo := s.in.repo
	if s.in.identity.Kind != state.Worktree || s.DryRun {
		return nil
	}
	admin := worktree.StrayAdminDir(repo, s.in.identity.Name)
	if admin == "" {
		return nil
	}
	s.Streams.Say("the worktree of %s has come along from %s, and now belongs to this repository", s.in.identity.Name, git.CheckoutOf(admin))
	return worktree.Relink(ctx, repo, worktree.Path(repo, s.in.identity.Name), admin, []string{boxgit.AsideIn(repo.CommonDir)})
}

// lostRepository reports whether the box's repository has been deleted, or replaced as by a new clone.
func (b *box) lostRepository(ctx context.Context) bool {
	if b.record == nil || b.record.Import != nil {
		return false
	}
	// With the same folder in its place, and the box's own git dir in that, there is no need to ask git.
	g, err := b.openGit()
	if err != nil || g.Main() == nil {
		return false
	}
	stamp := b.record.RepositoryStamp
	if stamp != "" && stamp == state.FolderStamp(b.record.Repository) && disk.IsDir(g.Main().GitDir) {
		return false
	}
	return g.LostRepository(ctx, b.record.Repository)
}

// rescue takes the commits out of a box whose repository is lost, says where they are, and leaves it without git state.
func (b *box) rescue(ctx context.Context) error {
	defer proc.Protect()()
	ctx = context.WithoutCancel(ctx)
	g := b.git
	if err := g.BeginRescue(ctx, filepath.Join(b.Dirs.State, "moved")); err != nil {
		return ui.Fail("cannot save the commits of box %s, whose repository is gone: %w", b.record.Name, err)
	}
	b.rescuing = true
	b.bringHome(ctx, "", true) // if that fails, the private git dir is moved aside below
	b.rescuing, b.stranded = false, nil
	var warnings []string
	rescued, err := g.FinishRescue(ctx, b.record.Repository, &warnings)
	b.Streams.Say("the repository that box %s was made from is gone", b.record.Name)
	for _, found := range rescued {
		if found.Repository != b.record.Repository {
			b.Streams.Say("its commits are saved in a repository of their own")
			b.Streams.Detail("see them:  %s", ui.Quote("git", "-C", found.Repository, "log", "--all", "--patch"))
			continue
		}
		for _, kept := range found.Kept {
			what, command := kept.Describe(b.record.Project)
			b.Streams.Say("kept: %s", what)
			b.Streams.Detail("get it:  %s", command)
		}
	}
	b.tell(nil, warnings)
	return err
}

// restorePointers undoes what a box has done to the .git files of its checkouts. They are covered, but on a file
// system that ignores letter case the box reaches them under another spelling.
func (b *box) restorePointers() {
	if b.record == nil || b.record.Container == nil || b.DryRun {
		return
	}
	g, err := b.openGit()
	if err != nil {
		return
	}
	for _, repo := range g.Repos {
		checkout := filepath.Join(b.record.Workspace, repo.Path)
		if !disk.IsDir(repo.GitDir) || !disk.IsDir(checkout) || disk.Real(checkout) != checkout || worktree.PointsTo(checkout, repo.GitDir) {
			continue
		}
		pointer := filepath.Join(checkout, ".git")
		linked := repo.GitDir != repo.CommonDir && git.CheckoutOf(repo.GitDir) == checkout
		// The user may have taken a submodule's files away, or have a git dir of their own there.
		submodule := repo.Path != "." && disk.Exists(pointer)
		if disk.Real(pointer) == repo.GitDir || !linked && !submodule {
			continue
		}
		if err := worktree.WritePointer(checkout, repo.GitDir, g.Aside()); err != nil {
			b.Streams.Warn("%s was changed in the session, and cannot be restored: %v; do not run git in that folder", pointer, err)
		} else {
			b.Streams.Warn("%s was changed in the session, which could have misled your git; it is restored", pointer)
		}
	}
}
