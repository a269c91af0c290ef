package launcher

import (
	"cmp"
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
	"agentbox/runtime"
)

// findRepositories lists the repositories in the workspace, once that exists.
func (in *inputs) findRepositories(ctx context.Context) error {
	in.places, in.foreign = nil, nil
	workspace := in.identity.Workspace
	if in.repo == nil || in.InPlace && workspace != in.repo.Checkout {
		return nil
	}
	in.places = []boxgit.Place{{Path: ".", GitDir: in.repo.GitDirOf(workspace), CommonDir: in.repo.CommonDir}}
	submodules, err := in.repo.Submodules(ctx, workspace)
	var mirrors []git.Submodule
	if len(submodules) > 0 && workspace != in.repo.Root {
		mirrors, _ = in.repo.Submodules(ctx, in.repo.Root)
	}
	for _, sub := range submodules {
		if sub.GitDir == "" {
			in.foreign = append(in.foreign, sub.Path)
			continue
		}
		place := boxgit.Place{Path: sub.Path, GitDir: sub.GitDir, CommonDir: sub.GitDir}
		if i := slices.IndexFunc(mirrors, func(mirror git.Submodule) bool { return mirror.Path == sub.Path }); i >= 0 {
			place.Mirror = cmp.Or(mirrors[i].GitDir, filepath.Join(in.repo.Root, sub.Path, ".git"))
		}
		in.places = append(in.places, place)
	}
	return err
}

// hideRepository covers every way to the host's git dirs, and the other boxes' worktrees.
func (p *planner) hideRepository() {
	if p.repo == nil {
		return
	}
	if len(p.places) == 0 && p.History != boxgit.NoGit {
		p.note("the box has no git, as this folder is only part of the checkout %s", p.repo.Checkout)
	}
	for _, place := range p.places {
		p.cover(path.Join(p.plan.Workdir, place.Path, ".git"), disk.IsDir(filepath.Join(p.identity.Workspace, place.Path, ".git")))
	}
	for _, sub := range p.foreign {
		if p.Staging == nil {
			p.note("submodule %s has no git in the box; to change that, run `git submodule absorbgitdirs`", sub)
		}
		if disk.IsDir(filepath.Join(p.identity.Workspace, sub, ".git")) {
			sub = path.Join(sub, ".git")
		}
		p.cover(path.Join(p.plan.Workdir, sub), true)
	}
	if p.Visit != nil { // it has no worktrees
		return
	}
	p.hideFolders(p.repo.CommonDir, worktree.Path(p.repo, ""))
	if p.InPlace {
		p.hideFolders(slices.DeleteFunc(p.repo.LinkedWorktrees(), func(dir string) bool { return !disk.IsDir(dir) })...)
	}
}

// mountGit puts a private git dir in place of each cover over a .git that is not blocked.
func (p *planner) mountGit() {
	for _, place := range p.places {
		target := path.Join(p.plan.Workdir, place.Path, ".git")
		if p.History == boxgit.NoGit || !slices.ContainsFunc(p.plan.Mounts, func(mount runtime.Mount) bool { return mount.Target == target }) {
			continue
		}
		private := boxgit.PrivateDir(p.folder, place)
		p.mount(runtime.Mount{Source: private, Target: path.Join(boxgit.BoxDirs, place.Key())})
		if disk.IsDir(filepath.Join(p.identity.Workspace, place.Path, ".git")) {
			p.mount(runtime.Mount{Source: private, Target: target}) // a file cannot cover a folder
		} else {
			p.mount(runtime.Mount{Source: boxgit.PointerFile(p.folder.Inbox(), place), Target: target, ReadOnly: true})
		}
	}
}

// mountedInProject lists the paths at which the box sees something other than the workspace's files.
func (p Plan) mountedInProject() (paths []string) {
	for _, mount := range p.Mounts {
		if name, inside := disk.Within(p.Workdir, mount.Target); inside && mount.Source != filepath.Join(p.Box.Workspace, name) {
			paths = append(paths, name)
		}
	}
	return paths
}

// openGit reads the box's git state, the first time that it is needed.
func (b *box) openGit() (*boxgit.Box, error) {
	if b.git == nil {
		opened, err := boxgit.Open(b.Runner, b.folder, b.record.Workspace)
		if err != nil {
			return nil, err
		}
		b.git = opened
	}
	b.git.ReadOnly, b.git.Mountpoints = b.DryRun, b.record.Mountpoints
	return b.git, nil
}

// parentOf returns the reference from which this launch makes a branch, or "".
func (s *launch) parentOf(ctx context.Context, branch string) string {
	parent, _ := s.in.repo.Output(ctx, "rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options", cmp.Or(s.in.From, "HEAD"))
	if s.in.Job != nil {
		parent = cmp.Or(s.in.Job.Parent, parent)
	}
	if !strings.HasPrefix(parent, "refs/") || parent == git.Heads+branch {
		return ""
	}
	return parent
}

// prepareGit readies the box's private git dirs for the session.
func (s *launch) prepareGit(ctx context.Context, plan Plan) error {
	if len(s.in.places) == 0 || s.in.Staging != nil {
		return nil
	}
	if s.git != nil && s.git.Reopen(s.record.Workspace) != nil {
		s.git = nil // openGit reports it
	}
	g, err := s.openGit()
	if err != nil {
		return err
	}
	setup := boxgit.Setup{
		Name: plan.Box.Name, Places: s.in.places, History: s.in.History, Workdir: plan.Workdir,
		Hidden: plan.hidden, Mounted: plan.mountedInProject(), InPlace: s.in.InPlace, Pushes: plan.pushes(),
	}
	if s.in.Visit != nil {
		setup.InPlace, setup.Base = false, s.in.imported.Base
	}
	if tree := s.in.worktree; tree != nil {
		setup.Fresh = !tree.Exists && s.carried == nil
		if g.Main() == nil || tree.NewBranchAt != "" {
			g.MadeBranch, setup.Adopted = tree.NewBranchAt != "", tree.Exists
			setup.Restarted = g.MadeBranch
			g.Parent = s.parentOf(ctx, tree.Branch)
		}
	}
	defer s.Streams.SayIfSlow("copying the branch into the box's git")()
	prepared, err := g.Prepare(ctx, setup)
	s.gitReplaced = prepared.Replaced
	if s.in.Visit != nil {
		if g.TakeStir(); !prepared.Replaced { // once is enough, for a box that starts unasked
			prepared.Notes = nil
		}
	}
	s.tell(prepared.Notes, prepared.Warnings)
	return err
}

// fillWorktree gives a new worktree what git leaves out: submodules, and the ignored files that the user names.
func (s *launch) fillWorktree(ctx context.Context, plan worktree.Plan) error {
	from := s.checkout(s.in)
	problems, err := worktree.AddSubmodules(ctx, s.in.repo, from, plan)
	if err != nil {
		return err
	}
	s.tell(nil, problems)
	copied, err := worktree.CopyIncluded(ctx, s.in.repo, from, plan.Path)
	if copied > 0 {
		s.Streams.Say("copied %s that %s names", ui.Count(copied, "ignored file"), worktree.IncludeFile)
	}
	return err
}

// startsFromBoxWork reports whether a new worktree would hold files that a box committed, and that the user has not merged.
func (s *launch) startsFromBoxWork(ctx context.Context, plan worktree.Plan) bool {
	records, _ := s.store().Records()
	records = filter(records, func(r *state.Record) bool { return r.Repository == s.in.repo.CommonDir })
	if len(records) == 0 {
		return false
	}
	start := cmp.Or(plan.NewBranchAt, git.Heads+plan.Branch)
	trusted, _ := s.in.repo.At(s.in.repo.Root).Commit(ctx, "HEAD")
	if s.in.repo.IsAncestor(ctx, start, trusted) {
		return false
	}
	return slices.ContainsFunc(records, func(record *state.Record) bool {
		g, err := boxgit.Open(s.Runner, s.store().Box(record.ID), record.Workspace)
		return err != nil || g.Wrote(ctx, start, trusted)
	})
}
