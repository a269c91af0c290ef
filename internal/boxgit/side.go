package boxgit

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
)

// SideBranch returns the branch or detached HEAD on which the box works, if it has left its own branch and committed
// there. Otherwise it returns nil. The workspace then has that commit's files, so that commit is the box's work.
func (b *Box) SideBranch(ctx context.Context) *Kept {
	if b.Main() == nil {
		return nil
	}
	return b.sideBranch(ctx, b.Main())
}

func (b *Box) sideBranch(ctx context.Context, repo *Repo) *Kept {
	if repo.Path != "." || repo.Private == nil {
		return nil
	}
	i := slices.IndexFunc(repo.Kept, func(kept Kept) bool {
		return kept.ID == repo.Private.Head && (kept.Kind == Branch || kept.Kind == Detached)
	})
	// A rebase also detaches HEAD, but only until it is finished.
	if i < 0 || b.OperationInBox(repo) == "rebase" {
		return nil
	}
	side := repo.Kept[i]
	tip, err := b.tip(ctx, repo)
	if err != nil || tip != repo.Agreed || b.objects(repo).IsAncestor(ctx, side.ID, tip) {
		return nil // the user has moved the branch since, or it has these commits
	}
	return &side
}

// workTip returns the last commit of the box's work in a repository, or "".
func (b *Box) workTip(ctx context.Context, repo *Repo) (string, error) {
	if side := b.sideBranch(ctx, repo); side != nil {
		return side.ID, nil
	}
	tip, err := b.tip(ctx, repo)
	if tip == "" && err == nil {
		return b.renamedTip(ctx, repo), nil
	}
	return tip, err
}

// renamedTip is for a box whose branch is gone. If the user has renamed it, the worktree is on another branch that has
// the box's commits, and renamedTip returns the tip of that. Otherwise it returns "".
func (b *Box) renamedTip(ctx context.Context, repo *Repo) string {
	if repo.GitDir == repo.CommonDir || !disk.IsDir(repo.GitDir) { // in the user's own checkout, that branch could be any of theirs
		return ""
	}
	head, _ := b.head(ctx, repo)
	if !git.IsBranch(head) {
		return ""
	}
	if tip, _ := b.commitOf(ctx, repo, head); b.objects(repo).IsAncestor(ctx, repo.Agreed, tip) {
		return tip
	}
	return ""
}

// Work returns the last commit of the box's work, or "", and what to call the place where that is.
func (b *Box) Work(ctx context.Context) (tip, name string, err error) {
	side := b.SideBranch(ctx)
	if side != nil && side.Kind == Branch {
		return side.ID, side.Name, nil
	}
	if side != nil {
		return side.ID, "the detached HEAD of " + b.Main().Branch(), nil
	}
	tip, err = b.tip(ctx, b.Main())
	return tip, b.Main().Branch(), err
}

// IsOwnWorktree reports whether the .git at a path in the workspace belongs to a worktree that the box added to
// its private git dir. Such a file leads nowhere on the host, so the user's git cannot be misled by it.
func (b *Box) IsOwnWorktree(dotGit string) bool {
	if disk.IsLink(filepath.Join(b.workspace, dotGit)) {
		return false
	}
	text, _ := disk.ReadUntrusted(b.workspace, dotGit, 4096)
	return slices.ContainsFunc(b.Repos, func(repo *Repo) bool {
		name, inPrivateDir := strings.CutPrefix(strings.TrimSuffix(string(text), "\n"), "gitdir: "+BoxDirs+"/"+repo.Key()+"/worktrees/")
		return inPrivateDir && !strings.ContainsAny(name, "/\x00") && !disk.Exists(BoxDirs)
	})
}

// ownWorktrees lists the worktrees that the box has added within a checkout, each with a final slash.
func (b *Box) ownWorktrees(repo *Repo) (folders []string) {
	private := PrivateDir(b.folder, repo.Place)
	entries, _ := os.ReadDir(filepath.Join(private, "worktrees"))
	for _, entry := range entries {
		inBox, _ := disk.ReadUntrusted(private, filepath.Join("worktrees", entry.Name(), "gitdir"), 4096)
		// The file holds a path as the box sees it. Some suffix of that is the path within the checkout.
		for rest := filepath.Clean(strings.TrimSuffix(string(inBox), "\n")); strings.Contains(rest, "/"); _, rest, _ = strings.Cut(rest, "/") {
			if filepath.IsLocal(rest) && b.IsOwnWorktree(filepath.Join(repo.Path, rest)) {
				folders = append(folders, filepath.Dir(rest)+"/")
				break
			}
		}
	}
	return folders
}
