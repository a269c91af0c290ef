package worktree

import (
	"path/filepath"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/ui"
)

const (
	// outsideMark is in git's own folder for a box's worktree that lies outside the checkout.
	outsideMark = "agentbox-box"
	// npmIgnoreFile keeps the boxes out of the project's package, since npm does not read git's info/exclude.
	npmIgnoreFile = ".npmignore"
)

// FolderIn returns the folder for a repository's worktrees under --worktree-dir, which several projects can share.
// A relative dir starts at the checkout's root.
func FolderIn(repo *git.Repo, dir string) (string, error) {
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(repo.Root, dir)
	}
	folder := disk.Real(filepath.Join(dir, strings.TrimSuffix(filepath.Base(repo.Root), ".git")))
	if disk.IsWithin(repo.Root, folder) || disk.IsWithin(repo.CommonDir, folder) {
		return "", ui.Usage("--worktree-dir: the worktrees would be in %s, which is not outside the checkout", folder).
			Hint("choose a folder such as ~/worktrees or ../worktrees")
	}
	return folder, nil
}

// IsOutsideBox reports whether repo was found from within a box's worktree that lies outside the checkout.
func IsOutsideBox(repo *git.Repo) bool {
	return repo.Checkout != "" && disk.Exists(filepath.Join(repo.GitDirOf(repo.Checkout), outsideMark))
}

// mark keeps a new worktree from being taken for the user's own files.
func (p Plan) mark(repo *git.Repo) error {
	switch {
	case p.outside:
		return disk.Write(filepath.Join(repo.AdminDir(p.Path), outsideMark), nil, 0o600)
	case disk.Exists(filepath.Join(repo.Root, "package.json")):
		return disk.Write(filepath.Join(p.folder(), npmIgnoreFile), []byte("*\n"), 0o644)
	}
	return nil
}
