package workspace

import (
	"cmp"
	"context"
	"path"
	"path/filepath"
	"slices"
	"time"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/lists"
	"agentbox/internal/supervisor"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/layout"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/spec"
	"agentbox/runtime"
)

// checkout is what the kinds of workspace share: a folder, which may hold repositories, that a box works in directly.
type checkout struct {
	places  []boxgit.Place
	foreign []string
}

func (*checkout) Complete(_ context.Context, r *spec.Resolver) error {
	r.Command.SetUp += mailbox.ChangeDir(r.Flags.StartIn)
	r.UseLFS()
	return r.UseProjectFiles()
}

func (c *checkout) Observe(ctx context.Context, b *box.Box, s *spec.Spec) error {
	b.RestoreGitFiles()
	if s.Repo == nil || s.Box.Workspace != s.Repo.Checkout {
		return nil
	}
	return c.findRepositories(ctx, s.Repo, s.Box.Workspace)
}

// findRepositories lists the repository at dir and its submodules.
func (c *checkout) findRepositories(ctx context.Context, repo *git.Repo, dir string) error {
	c.places, c.foreign = []boxgit.Place{{Path: ".", GitDir: repo.GitDirOf(dir), CommonDir: repo.CommonDir}}, nil
	submodules, err := repo.Submodules(ctx, dir)
	var mirrors []git.Submodule
	if len(submodules) > 0 && dir != repo.Root {
		mirrors, _ = repo.Submodules(ctx, repo.Root)
	}
	for _, sub := range submodules {
		if sub.GitDir == "" {
			c.foreign = append(c.foreign, sub.Path)
			continue
		}
		place := boxgit.Place{Path: sub.Path, GitDir: sub.GitDir, CommonDir: sub.GitDir}
		if i := slices.IndexFunc(mirrors, func(mirror git.Submodule) bool { return mirror.Path == sub.Path }); i >= 0 {
			place.Mirror = cmp.Or(mirrors[i].GitDir, filepath.Join(repo.Root, sub.Path, ".git"))
		}
		c.places = append(c.places, place)
	}
	return err
}

// checkGitIsIdle refuses a checkout in which the user's git has stopped halfway. The box's git knows nothing of
// that, so its next commit would lose a merge's second parent, or the rest of a rebase.
func (c *checkout) checkGitIsIdle(ctx context.Context, b *box.Box, s *spec.Spec, root string) error {
	if b.Live() || s.History == boxgit.NoGit {
		return nil
	}
	for _, place := range c.places {
		dir := filepath.Join(root, place.Path)
		if operation := s.Repo.InCheckout(dir, place.GitDir).Operation(ctx); operation != "" {
			return ui.Fail("git is in the middle of a %s in %s, which the box's git cannot finish", operation, dir).
				Hint("finish it there, or run `%s`; or add --history none, so that the box only edits the files",
					ui.Quote("git", "-C", dir, string(operation), "--abort"))
		}
	}
	return nil
}

// Snapshot hides the repository's git dir and all of its worktrees.
func (c *checkout) Snapshot(_ *box.Box, s *spec.Spec) Snapshot {
	snapshot := Snapshot{Path: s.Box.Workspace, Tree: s.Box.Workspace, Places: c.places, Foreign: c.foreign}
	if s.Repo != nil {
		snapshot.HiddenDirs = append([]string{s.Repo.CommonDir, worktree.Path(s.Repo, "")}, lists.Filter(s.Repo.LinkedWorktrees(), disk.IsDir)...)
	}
	return snapshot
}

func (*checkout) FallBack(*box.Box, *spec.Spec) bool { return false }

// Hide covers every way to the host's git dirs, and the other boxes' worktrees.
func (*checkout) Hide(in Input, l *layout.Layout) {
	if in.Repo != nil && len(in.Places) == 0 && in.History != boxgit.NoGit {
		l.Note("the box has no git, as this folder is only part of the checkout %s", in.Repo.Checkout)
	}
	for _, place := range in.Places {
		l.Cover(path.Join(l.Workdir, place.Path, ".git"), l.Files.IsDir(filepath.Join(in.Path, place.Path, ".git")))
	}
	for _, submodule := range in.Foreign {
		if !l.Masks {
			l.Note("submodule %s has no git in the box; to change that, run `git submodule absorbgitdirs`", submodule)
		}
		if l.Files.IsDir(filepath.Join(in.Path, submodule, ".git")) {
			submodule = path.Join(submodule, ".git")
		}
		l.Cover(path.Join(l.Workdir, submodule), true)
	}
	l.HideFolders(in.HiddenDirs...)
}

// Mount puts a private git dir in place of each cover over a .git, unless --block-folder has hidden that whole repository.
func (*checkout) Mount(in Input, l *layout.Layout) {
	for _, place := range in.Places {
		target := path.Join(l.Workdir, place.Path, ".git")
		if in.History == boxgit.NoGit || !l.HasMountAt(target) {
			continue
		}
		private := boxgit.PrivateDir(l.Folder, place)
		l.Mount(runtime.Mount{Source: private, Target: path.Join(boxgit.BoxDirs, place.Key())})
		if l.Files.IsDir(filepath.Join(in.Path, place.Path, ".git")) {
			l.Mount(runtime.Mount{Source: private, Target: target}) // a file cannot cover a folder
		} else {
			l.Mount(runtime.Mount{Source: boxgit.PointerFile(l.Folder.Inbox(), place), Target: target, ReadOnly: true})
		}
	}
}

func (*checkout) Provision(Input) []apply.Operation         { return nil }
func (*checkout) Arrange(Input, []string) []apply.Operation { return nil }

// gitSetup describes the private git dirs that the planned container needs.
func gitSetup(in Input, container Planned) boxgit.Setup {
	return boxgit.Setup{
		Name: in.Box.Name, Places: in.Places, History: in.History, Workdir: container.Layout.Workdir,
		Hidden: container.Layout.Blocked, Mounted: container.Layout.MountedInProject(), Pushes: container.Pushes, Hooks: in.Hooks,
		Aliases: in.Policy.Folders == nil, // an alias may hold a token, so a box without the user's own folders gets none
	}
}

func (*checkout) Repair(context.Context, *box.Box) error   { return nil }
func (*checkout) Guard(context.Context, *box.Box) error    { return nil }
func (*checkout) AdoptGit(context.Context, *box.Box) error { return nil }
func (*checkout) EndWatches(context.Context, *box.Box)     {}
func (*checkout) Ending(*box.Box) Ending                   { return Ending{} }

func (*checkout) PrepareExec(_ context.Context, b *box.Box, _ supervisor.Config, request *mailbox.Request) (env []string, err error) {
	request.PreStart, err = b.Host.Dirs.PreStart()
	return nil, err
}

func (*checkout) WatchExec(context.Context, *box.Box, string) (func(), error) { return func() {}, nil }

func (*checkout) ReportChanges(ctx context.Context, b *box.Box, began, ended time.Time) {
	b.ReportHazards(ctx, began, ended)
}
