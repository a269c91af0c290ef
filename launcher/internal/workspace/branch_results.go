package workspace

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/setup"
)

// ownsWorktree is false for a worktree that the user made outside the boxes' folder.
func ownsWorktree(b *box.Box) bool {
	return disk.IsWithin(worktreeFolder(b), b.Record.Workspace)
}

func worktreeFolder(b *box.Box) string {
	return disk.Real(cmp.Or(b.Record.WorktreeFolder, filepath.Join(b.Record.Project, worktree.Folder)))
}

func (w *branch) AdoptGit(ctx context.Context, b *box.Box) error {
	if repo, err := git.Discover(ctx, b.Host.Runner, b.Record.Repository); err == nil && repo.CommonDir == b.Record.Repository {
		return w.adopt(ctx, b, repo)
	}
	return nil
}

// adopt makes the git state of a worktree in which no session has begun, or whose state file is lost. The git state must be open.
func (w *branch) adopt(ctx context.Context, b *box.Box, repo *git.Repo) error {
	dir := b.Record.Workspace
	place := boxgit.Place{Path: ".", GitDir: repo.AdminDir(dir), CommonDir: repo.CommonDir}
	b.Git.Adopt(b.Record.Name, place)
	if origin := b.Record.Origin; origin != nil { // without that, all of the branch's history counts as the box's work
		b.Git.Main().Base, b.Git.Parent, b.Git.MadeBranch = origin.Commit, origin.Parent, true
	}
	if place.GitDir == "" {
		return nil
	}
	if err := w.findRepositories(ctx, repo, dir); err != nil {
		return err
	}
	return b.Git.AdoptSubmodules(ctx, w.places[1:])
}

// isLocked is the reason against removing a worktree that the user has protected with `git worktree lock`.
const isLocked = "its worktree is locked"

// Unsaved also counts the files and the branch of a worktree that would be removed.
func (w *branch) Unsaved(ctx context.Context, b *box.Box) (reasons []string, err error) {
	dir, main := b.Record.Workspace, b.Git.Main()
	switch {
	case !ownsWorktree(b):
		return w.checkout.Unsaved(ctx, b)
	case git.IsDenied(dir):
		return nil, b.Git.Unreadable(".")
	case disk.IsDir(dir) && (main == nil || !disk.IsDir(main.GitDir)):
		return []string{"its folder is no longer a git worktree, so all files in it count as unsaved"}, nil
	case main == nil || b.LostRepository(ctx):
		return w.checkout.Unsaved(ctx, b)
	case disk.Exists(filepath.Join(main.GitDir, "locked")):
		reasons = append(reasons, isLocked)
	}
	uncommitted, err := b.Git.Unsaved(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range uncommitted {
		reasons = append(reasons, "uncommitted "+name)
	}
	unmerged, err := b.Git.Unmerged(ctx, b.Record.Name, b.Host.BoxBranches(b.Record.Repository))
	return append(ui.Shorten(reasons, maxReasons), ui.Shorten(unmerged, maxReasons)...), err
}

func (*branch) ExplainUnsaved(ctx context.Context, b *box.Box, reasons []string) error {
	if slices.Equal(reasons, []string{isLocked}) {
		return ui.Fail("box %s cannot be removed while %s", b.Record.Name, isLocked).
			Hint("run `%s`, or add --force", ui.Quote("git", "-C", b.Record.Project, "worktree", "unlock", b.Record.Workspace))
	}
	howToSave := "merge the work with `agentbox merge " + b.Argument() + "`, which lists anything that it does not merge"
	if uncommitted, _ := b.Git.Uncommitted(ctx); len(uncommitted) > 0 {
		howToSave = "merge the work with `agentbox merge " + b.Argument() + " --commit`"
	}
	return refuseRemoval(ctx, b, reasons, howToSave)
}

// Remove also deletes the branch, if agentbox made it and it holds nothing that the user's branches lack.
func (*branch) Remove(ctx context.Context, b *box.Box) error {
	return withRepository(ctx, b, func(lost bool) (err error) {
		if !ownsWorktree(b) {
			if err := releaseGit(ctx, b, "", false); err != nil {
				return err
			}
			b.Streams.Say("the worktree %s stays: agentbox did not make it", b.Record.Workspace)
			return nil
		}
		var repo *git.Repo
		if !lost && disk.IsDir(b.Record.Repository) {
			if repo, err = git.Discover(ctx, b.Host.Runner, b.Record.Repository); err != nil {
				return err
			}
		}
		return removeWorktree(ctx, b, repo)
	})
}

// removeWorktree takes a nil repo if the repository is gone.
func removeWorktree(ctx context.Context, b *box.Box, repo *git.Repo) error {
	name, dir, boxBranches := b.Record.Name, b.Record.Workspace, b.Host.BoxBranches(b.Record.Repository)
	var deletedBranch string
	if repo != nil && b.Git.CanDeleteBranch(ctx, name, boxBranches) {
		if checkedOut, err := repo.CheckedOutAt(ctx, name); err == nil && (checkedOut == "" || checkedOut == dir) {
			deletedBranch = name
		}
	}
	if err := releaseGit(ctx, b, deletedBranch, true); err != nil {
		return err
	}
	// The folder leaves in one step, since after a kill half a worktree would look like uncommitted deletions.
	leaving := filepath.Join(worktreeFolder(b), ".removing-"+b.Record.ID)
	if disk.RemoveAll(leaving) == nil {
		_ = os.Rename(dir, leaving)
	}
	err := errors.Join(disk.RemoveLargeTree(leaving), disk.RemoveAll(dir), disk.RemoveAll(setup.Scratch(b.Record.Identity)))
	if err != nil || repo == nil {
		return err
	}
	tip, _ := repo.Commit(ctx, git.Heads+name)
	deletes := tip != "" && deletedBranch != ""
	if tip != "" && !deletes {
		b.Streams.Say("branch %s stays", name)
	}
	boxBranches.NoteRemoved(name, deletes)
	return worktree.Remove(ctx, repo, worktree.Plan{Branch: name, Path: dir}, deletes)
}
