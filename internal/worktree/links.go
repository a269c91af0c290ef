package worktree

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
)

// pointerTarget returns the git dir that a checkout's .git file names, or "" if .git is not such a file.
func pointerTarget(checkout string) string {
	if disk.IsLink(filepath.Join(checkout, ".git")) {
		return ""
	}
	text, _ := disk.ReadUntrusted(checkout, ".git", 4096)
	target, isPointer := strings.CutPrefix(strings.TrimRight(string(text), "\r\n"), "gitdir: ")
	if !isPointer {
		return ""
	}
	if filepath.IsAbs(target) {
		return target
	}
	return checkout + "/" + target
}

// PointsTo reports whether a checkout's .git is a plain file that names gitDir.
func PointsTo(checkout, gitDir string) bool {
	target := pointerTarget(checkout)
	// disk.Real is not used, because it would drop "link/.." without following the link as git does.
	resolved, err := filepath.EvalSymlinks(target)
	return target != "" && err == nil && resolved == gitDir
}

// WritePointer makes a checkout's .git name gitDir. Anything but a plain file is first moved into one of the aside folders.
func WritePointer(checkout, gitDir string, aside []string) error {
	path := filepath.Join(checkout, ".git")
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	case err != nil:
	case info.Mode().IsRegular():
		err = os.Chmod(path, 0o644)
	default:
		_, err = disk.MoveAside(path, aside, "pointer")
	}
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(checkout)
	if err != nil {
		return err
	}
	defer root.Close()
	// The file is written in place, because a running box has a mount on it, which a rename would take away.
	return root.WriteFile(".git", []byte("gitdir: "+gitDir+"\n"), 0o644)
}

// StrayAdminDir returns the git dir of a branch's worktree that has come along with a moved or copied repository, and
// that git still expects in its old place. Otherwise it returns "".
func StrayAdminDir(repo *git.Repo, branch string) string {
	path := Path(repo, branch)
	if !disk.Exists(filepath.Join(path, ".git")) || repo.AdminDir(path) != "" {
		return ""
	}
	for _, admin := range disk.List(filepath.Join(repo.CommonDir, "worktrees")) {
		if strings.HasSuffix(git.CheckoutOf(admin), "/"+Folder+"/"+branch) {
			return admin
		}
	}
	return ""
}

// Relink joins a worktree and its git dir again after a move or a copy, and each submodule with its own.
// Unlike `git worktree repair`, it leaves the original of a copy alone.
func Relink(ctx context.Context, repo *git.Repo, checkout, admin string, aside []string) error {
	if git.CheckoutOf(admin) != checkout {
		if err := disk.Write(filepath.Join(admin, "gitdir"), []byte(filepath.Join(checkout, ".git")+"\n"), 0o644); err != nil {
			return err
		}
	}
	if !PointsTo(checkout, admin) {
		if err := WritePointer(checkout, admin, aside); err != nil {
			return err
		}
	}
	return relinkSubmodules(ctx, repo, checkout, admin, admin)
}

func relinkSubmodules(ctx context.Context, repo *git.Repo, checkout, gitDir, admin string) error {
	names, _, err := repo.Gitlinks(ctx, checkout, gitDir)
	for _, name := range names {
		dir := filepath.Join(checkout, name)
		_, module, inWorktree := strings.Cut(pointerTarget(dir), "/worktrees/"+filepath.Base(admin)+"/modules/")
		ownDir := filepath.Join(admin, "modules", module)
		if !inWorktree || !filepath.IsLocal(module) || disk.Real(dir) != dir || !disk.IsDir(ownDir) {
			continue
		}
		if !PointsTo(dir, ownDir) {
			err = errors.Join(err, WritePointer(dir, ownDir, nil))
		}
		err = errors.Join(err, relinkSubmodules(ctx, repo, dir, ownDir, admin))
	}
	return err
}

// Enclosing returns the project and the outermost checkout, if dir lies in one of the boxes' worktrees.
func Enclosing(dir string) (project, checkout string) {
	project, _, inFolder := strings.Cut(dir, "/"+Folder+"/")
	if !inFolder {
		return "", ""
	}
	if checkout = CheckoutIn(filepath.Join(project, Folder), dir); checkout == "" {
		return "", ""
	}
	return project, checkout
}

// CheckoutIn returns the outermost checkout on the way from a folder of worktrees down to dir, or "".
func CheckoutIn(folder, dir string) string {
	rest, _ := disk.Within(folder, dir)
	for part := range strings.SplitSeq(rest, "/") {
		folder = filepath.Join(folder, part)
		if disk.Exists(filepath.Join(folder, ".git")) {
			return folder
		}
	}
	return ""
}
