package box

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"agentbox/devcontainer"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
)

// Project is the current folder, and the repository around it.
type Project struct {
	Dir string
	// Repo is nil outside a repository.
	Repo *git.Repo
}

// FindProject refuses the folder of an imported box, where git could meet a planted repository.
func (h *Host) FindProject(ctx context.Context) (Project, error) {
	project := Project{Dir: h.Dir}
	if name := h.ImportAround(); name != "" {
		return project, ui.Fail("this folder belongs to the imported box %s, so you cannot start another box or edit an allowlist here", name).
			Hint("use `agentbox %[1]s`, or once you trust it `agentbox promote %[1]s --to DIR`", name)
	}
	repo, err := h.Discover(ctx, h.Dir)
	if err == nil {
		project.Repo = repo
	} else if !errors.Is(err, git.ErrNotRepository) {
		return project, err
	}
	return project, nil
}

// Discover finds the repository around a folder. In a box's worktree whose .git does not lead to the project
// around it, git would fail or use another repository, so the answer is then as from the main checkout.
func (h *Host) Discover(ctx context.Context, dir string) (*git.Repo, error) {
	if project, checkout := h.enclosingWorktree(dir); project != "" {
		repo, err := git.Discover(ctx, h.Runner, project)
		if err == nil && repo.Root == project && !worktree.PointsTo(checkout, repo.AdminDir(checkout)) {
			return repo, nil
		}
	}
	return git.Discover(ctx, h.Runner, dir)
}

// enclosingWorktree is worktree.Enclosing, and also knows the folders of --worktree-dir.
func (h *Host) enclosingWorktree(dir string) (project, checkout string) {
	for folder := filepath.Dir(dir); len(folder) > 1; folder = filepath.Dir(folder) {
		if project, err := os.Readlink(h.folderLink(folder)); err == nil {
			if checkout := worktree.CheckoutIn(folder, dir); checkout != "" {
				return project, checkout
			}
		}
	}
	return worktree.Enclosing(dir)
}

func (h *Host) folderLink(folder string) string {
	return filepath.Join(h.Dirs.State, "worktree-folders", disk.HashName(folder))
}

// NoteWorktreeFolder remembers whose worktrees a folder outside the checkout holds, in a place that no box can write.
func (h *Host) NoteWorktreeFolder(folder, project string) error {
	link := h.folderLink(folder)
	if err := os.MkdirAll(filepath.Dir(link), 0o700); err != nil {
		return err
	}
	return disk.Link(project, link)
}

// ImportAround names the imported box whose folder holds the current one, or returns "".
func (h *Host) ImportAround() string {
	relative, inside := disk.Within(disk.Real(h.Store().ImportsDir()), h.Dir)
	if !inside || relative == "." {
		return ""
	}
	name, _, _ := strings.Cut(relative, "/")
	return "@" + name
}

// InGitDir reports whether the current folder is part of the repository's git dir.
func (p Project) InGitDir() bool {
	return p.Repo != nil && p.Repo.Checkout == "" && disk.IsWithin(p.Repo.CommonDir, p.Dir)
}

// UsersCheckout is the folder whose settings count. It is never a box's worktree, which an agent may have edited.
func (p Project) UsersCheckout() string {
	switch {
	case p.Repo == nil:
		return p.Dir
	case !p.inUsersCheckout():
		return p.Repo.Root
	}
	return p.Repo.Checkout
}

func (p Project) inUsersCheckout() bool {
	return p.Repo == nil || p.Repo.Checkout != "" && !disk.IsWithin(worktree.Path(p.Repo, ""), p.Dir) && !worktree.IsOutsideBox(p.Repo)
}

// NearestDevcontainerDir is UsersCheckout, unless the current folder lies in that and has a devcontainer of its own.
func (p Project) NearestDevcontainerDir() string {
	checkout := p.UsersCheckout()
	if p.inUsersCheckout() && checkout != p.Dir && len(devcontainer.Find(p.Dir)) > 0 {
		return p.Dir
	}
	return checkout
}

// Allowlist is the path of the project's list of hosts for agents, or for other commands.
func (p Project) Allowlist(forAgent bool) string {
	if forAgent {
		return filepath.Join(p.UsersCheckout(), trust.AgentList)
	}
	return filepath.Join(p.UsersCheckout(), trust.CommandList)
}
