package git

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"strings"

	"agentbox/internal/disk"
)

// Submodule is a submodule that is checked out.
type Submodule struct {
	// Path is its place in the outermost checkout.
	Path string
	// GitDir is empty unless the git dir lies in its parent's "modules" folder. A git dir anywhere else
	// may have been written by a box.
	GitDir string
}

// Gitlinks is Git.Gitlinks for one of the repository's checkouts. If the checkout has no .gitmodules, it returns nothing.
func (r *Repo) Gitlinks(ctx context.Context, checkout, gitDir string) (paths []string, commits map[string]string, err error) {
	if !disk.Exists(filepath.Join(checkout, ".gitmodules")) {
		return nil, nil, nil
	}
	return r.InCheckout(checkout, gitDir).Gitlinks(ctx)
}

// Gitlinks returns the paths of the submodules in the index, and each one's commit.
func (g Git) Gitlinks(ctx context.Context) (paths []string, commits map[string]string, err error) {
	entries, err := g.Fields(ctx, "ls-files", "-z", "--stage")
	commits = map[string]string{}
	for _, entry := range entries {
		if rest, isLink := strings.CutPrefix(entry, "160000 "); isLink {
			head, name, _ := strings.Cut(rest, "\t")
			if commits[name] == "" {
				paths = append(paths, name)
			}
			commits[name], _, _ = strings.Cut(head, " ")
		}
	}
	return paths, commits, err
}

// Submodules lists the submodules in one of the repository's checkouts, at any depth, parents first.
func (r *Repo) Submodules(ctx context.Context, checkout string) ([]Submodule, error) {
	return r.submodules(ctx, checkout, Submodule{Path: ".", GitDir: r.GitDirOf(checkout)})
}

func (r *Repo) submodules(ctx context.Context, top string, parent Submodule) (found []Submodule, err error) {
	paths, _, err := r.Gitlinks(ctx, filepath.Join(top, parent.Path), parent.GitDir)
	for _, name := range paths {
		sub := Submodule{Path: path.Join(parent.Path, name)}
		dir := filepath.Join(top, sub.Path)
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err != nil || disk.Real(dir) != dir {
			continue
		}
		pointer, _ := disk.ReadUntrusted(dir, ".git", 4096)
		target, isPointer := strings.CutPrefix(strings.TrimSpace(string(pointer)), "gitdir: ")
		gitDir := disk.Real(absolute(dir, target))
		if !isPointer || !disk.IsWithin(filepath.Join(parent.GitDir, "modules"), gitDir) || !disk.Exists(filepath.Join(gitDir, "HEAD")) {
			found = append(found, sub)
			continue
		}
		sub.GitDir = gitDir
		nested, err := r.submodules(ctx, top, sub)
		if err != nil {
			return nil, err
		}
		found = append(append(found, sub), nested...)
	}
	return found, err
}
