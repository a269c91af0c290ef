package box

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
)

// LocateID returns the id of the box that has a usual id, after the repository's boxes have followed it here.
// Repo may be nil.
func (h *Host) LocateID(ctx context.Context, repo *git.Repo, usualID string) string {
	if h.Store().Has(usualID) {
		return usualID
	}
	records, _ := h.Store().Records()
	h.gatherMoved(ctx, repo, records)
	return h.Store().Locate(usualID)
}

// gatherMoved has each box that the repository had in an earlier place follow it, and updates its entry in records.
func (h *Host) gatherMoved(ctx context.Context, repo *git.Repo, records []*state.Record) {
	if repo == nil || h.DryRun {
		return
	}
	for _, record := range h.movedWith(ctx, repo, records) {
		b, err := h.Open(ctx, record.ID)
		if err == nil && b.Record != nil && b.Record.Repository == record.Repository {
			err = b.moveTo(ctx, repo)
		}
		if err != nil {
			h.Streams.WarnError(err)
		} else if b.Record != nil {
			*record = *b.Record
		}
		b.Unlock()
	}
}

// movedWith returns the records that name another place for this very repository. A copy takes no box from its original.
func (h *Host) movedWith(ctx context.Context, repo *git.Repo, records []*state.Record) (moved []*state.Record) {
	stamp := state.FolderStamp(repo.CommonDir)
	pins := sync.OnceValue(func() []git.Ref {
		refs, _ := repo.Refs(ctx, "refs/agentbox/*/pin")
		return refs
	})
	for _, record := range records {
		switch {
		case record.Repository == "" || record.Repository == repo.CommonDir || record.Import != nil:
		case stamp != "" && record.RepositoryStamp == stamp && state.FolderStamp(record.Repository) != stamp:
			moved = append(moved, record)
		case !disk.Exists(record.Repository): // a move to another disk changes the stamp
			g, err := h.ReadGit(record)
			if err == nil && slices.ContainsFunc(pins(), func(pin git.Ref) bool { return pin.Name == g.Pin() }) {
				moved = append(moved, record)
			}
		}
	}
	return moved
}

// FollowRepository finds a repository that was moved while the session ran, since the current folder has moved along.
func (b *Box) FollowRepository(ctx context.Context) {
	if b.Record.Repository == "" || disk.IsDir(b.Record.Workspace) {
		return
	}
	dir, err := os.Getwd()
	if err != nil {
		return
	}
	repo, err := b.Host.Discover(ctx, disk.Real(dir))
	if err != nil || len(b.Host.movedWith(ctx, repo, []*state.Record{b.Record})) == 0 {
		return
	}
	b.Host.Dir = disk.Real(dir)
	if err := b.moveTo(ctx, repo); err != nil {
		b.Streams.WarnError(err)
	}
}

// moveTo rewrites the box's paths for the repository's new place. It saves the record last, so it can be repeated.
func (b *Box) moveTo(ctx context.Context, repo *git.Repo) error {
	defer proc.Protect()()
	ctx = context.WithoutCancel(ctx)
	record, old := b.Record, b.Record.Identity
	oldSafeDir, newSafeDir := b.Host.SafeDir(old), b.Host.SafeDir(state.Identity{Repository: repo.CommonDir})
	moves := []struct{ from, to string }{{old.Repository, repo.CommonDir}, {old.Project, repo.Root}, {oldSafeDir, newSafeDir}}
	moved := func(path string) string {
		for _, move := range moves {
			if rest, inside := disk.Within(move.from, path); inside && path != "" {
				return filepath.Join(move.to, rest)
			}
		}
		return path
	}
	g, err := b.OpenGit()
	if err != nil {
		return err
	}
	g.Move(moved)
	workspace := moved(old.Workspace)
	if main := g.Main(); main != nil && main.GitDir != main.CommonDir && disk.IsDir(main.GitDir) && disk.IsDir(workspace) {
		if err := worktree.Relink(ctx, repo, workspace, main.GitDir, g.AsideDirs()); err != nil {
			return ui.Fail("cannot update box %s for its repository's new place, %s: %w", record.Name, repo.Root, err)
		}
	}
	if err := g.Save(); err != nil {
		return err
	}
	_ = os.Rename(oldSafeDir, newSafeDir) // the project's first box to follow takes the folder along
	record.Project, record.Repository, record.Workspace = repo.Root, repo.CommonDir, workspace
	record.RepositoryStamp = state.FolderStamp(repo.CommonDir)
	if record.Stage != nil {
		record.Stage.Dir = moved(record.Stage.Dir)
	}
	if container := record.Container; container != nil {
		container.MadeFor, container.SafeAgent = cmp.Or(container.MadeFor, old.Workspace), moved(container.SafeAgent)
	}
	b.Streams.Say("updated box %s, because its repository has moved here from %s", record.Name, old.Project)
	if since := record.Unchecked; !since.IsZero() {
		b.ReportHazards(ctx, since, since)
	}
	return b.Save()
}

// LostRepository reports whether the box's repository has been deleted, or replaced as by a new clone.
func (b *Box) LostRepository(ctx context.Context) bool {
	if b.Record == nil || b.Record.Import != nil {
		return false
	}
	g, err := b.OpenGit()
	if err != nil || g.Main() == nil {
		return false
	}
	// With the same folder in its place, and the worktree's git dir in that, there is no need to ask git.
	stamp := b.Record.RepositoryStamp
	if stamp != "" && stamp == state.FolderStamp(b.Record.Repository) && disk.IsDir(g.Main().GitDir) {
		return false
	}
	return g.LostRepository(ctx, b.Record.Repository)
}

// Rescue takes the commits out of a box whose repository is lost, and says where they are. The box is left without git state.
func (b *Box) Rescue(ctx context.Context) error {
	defer proc.Protect()()
	ctx = context.WithoutCancel(ctx)
	if err := b.Git.BeginRescue(ctx, filepath.Join(b.Host.Dirs.State, "moved")); err != nil {
		return ui.Fail("cannot save the commits of box %s, whose repository is gone: %w", b.Record.Name, err)
	}
	// If this fails, FinishRescue moves the private git dir aside.
	b.CollectCommits(ctx, Collection{Final: true, Quiet: true})
	b.CollectErr = nil
	var warnings []string
	rescued, err := b.Git.FinishRescue(ctx, b.Record.Repository, &warnings)
	b.Streams.Say("the repository that box %s was made from is gone", b.Record.Name)
	for _, found := range rescued {
		if found.Repository != b.Record.Repository {
			b.Streams.Say("its commits are saved in a repository of their own")
			b.Streams.Detail("see them:  %s", ui.Quote("git", "-C", found.Repository, "log", "--all", "--patch"))
			continue
		}
		for _, kept := range found.Kept {
			what, command := kept.Describe(b.Record.Project)
			b.Streams.Say("kept: %s", what)
			b.Streams.Detail("get it:  %s", command)
		}
	}
	b.Streams.Tell(nil, warnings)
	return err
}
