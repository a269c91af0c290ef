package workspace

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"time"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/forge"
	"agentbox/internal/git"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/layout"
	"agentbox/launcher/internal/spec"
)

// branch is a branch's git worktree, which is the default workspace.
type branch struct {
	checkout
	repo *git.Repo
	// from is where a new branch starts, and parent is the reference to record for that if from is a bare commit.
	from, parent string
	// fromBoxWork is true if from is known to be a box's commit.
	fromBoxWork bool
	// pullRequest is set if from is the commit of one.
	pullRequest *forge.Start
	// usersCheckout has the submodules and ignored files that a new worktree gets.
	usersCheckout string
	useStash      bool
	// folder is where a new worktree goes. It is empty for the usual one, in the checkout.
	folder string

	// The rest is observed, and changes as the operations run.
	plan worktree.Plan
	// created is true once this launch has made the worktree. CheckedOut is when, until the user's edits have been looked for.
	created    bool
	checkedOut time.Time
	carried    bool
}

func (w *branch) Identify(ctx context.Context, r *spec.Resolver) (err error) {
	if err := r.FindProject(ctx); err != nil {
		return err
	}
	if r.Project.Repo == nil {
		problem := ui.Fail("%s is %w", r.Project.Dir, git.ErrNotRepository).
			Hint("run `git init` and commit, or pass --no-git-worktree to use this folder as it is")
		problem.Status = ui.StatusNotRepository
		return problem
	}
	w.repo, w.from, w.useStash, w.usersCheckout = r.Project.Repo, r.Flags.From, r.Flags.UseStash, r.Project.UsersCheckout()
	w.fromBoxWork = r.Flags.FromBoxWork
	if r.Flags.Job != nil {
		w.parent = r.Flags.Job.Parent
	}
	if start := r.Flags.PullRequest; start != nil {
		w.pullRequest, w.parent = start, start.Base
	}
	r.Defaults.SubfolderDevcontainer = r.Flags.Job == nil // a task names its own folder
	if dir := r.Flags.WorktreeDir; dir != "" {
		if w.folder, err = worktree.FolderIn(w.repo, r.Dirs.Expand(dir, r.Dirs.Home)); err != nil {
			return err
		}
	}
	r.Box.Kind, r.Box.Name = state.Worktree, cmp.Or(r.Flags.Name, "agentbox-"+time.Now().Format(time.DateOnly))
	r.Box.ID = r.Boxes.LocateID(ctx, w.repo, state.WorktreeID(w.repo.CommonDir, r.Box.Name))
	return git.CheckBranchName(r.Box.Name)
}

func (w *branch) Observe(ctx context.Context, b *box.Box, s *spec.Spec) (err error) {
	name := s.Box.Name
	// The repository may have been copied, or moved without its box.
	if admin := worktree.StrayAdminDir(w.repo, name); admin != "" && !b.Host.DryRun {
		b.Streams.Say("the worktree of %s was moved or copied from %s, and now belongs to this repository", name, git.CheckoutOf(admin))
		if err := worktree.Relink(ctx, w.repo, worktree.Path(w.repo, name), admin, []string{boxgit.AsideIn(w.repo.CommonDir)}); err != nil {
			return err
		}
	}
	b.RestoreGitFiles()
	if b.Record != nil && (b.Record.WorktreeFolder != "" || disk.IsDir(b.Record.Workspace)) { // a box's worktree stays where it is
		w.folder = b.Record.WorktreeFolder
	}
	from := w.from
	if w.pullRequest != nil && b.Host.DryRun { // the request's commit has not been fetched
		from = "HEAD"
	}
	if w.plan, err = worktree.ResolveIn(ctx, w.repo, w.folder, name, from); err != nil {
		return err
	}
	if from != w.from {
		w.plan.NewBranchAt = w.from
	}
	return w.findRepositories(ctx, w.repo, w.plan.Path)
}

// Admit refuses a branch that is checked out in another box's worktree.
func (w *branch) Admit(ctx context.Context, b *box.Box, s *spec.Spec) (Admission, error) {
	if !b.Live() && w.plan.Path != worktree.Path(w.repo, w.plan.Branch) {
		records, _ := b.Host.Store().Records()
		for _, other := range records {
			if other.ID != b.Folder.ID && other.Kind == state.Worktree && other.Workspace == w.plan.Path {
				return Admission{}, ui.Fail("branch %s is checked out in the worktree of box %s", w.plan.Branch, other.Name).
					Hint("launch that box: `agentbox start %s`", ui.Quote(other.Name))
			}
		}
	}
	if !w.plan.Exists {
		return Admission{}, nil
	}
	return Admission{}, w.checkGitIsIdle(ctx, b, s, w.plan.Path)
}

func (w *branch) Snapshot(*box.Box, *spec.Spec) Snapshot {
	snapshot := Snapshot{
		Path: w.plan.Path, Tree: w.plan.Path, Worktree: new(w.plan), Places: w.places, Foreign: w.foreign,
		HiddenDirs: []string{w.repo.CommonDir, worktree.Path(w.repo, "")}, New: w.created || !w.plan.Exists, Carried: w.carried,
		Direct: true, Untouched: !w.plan.Exists && !w.carried,
	}
	if !disk.IsDir(w.plan.Path) {
		snapshot.Tree = cmp.Or(w.repo.Checkout, w.repo.Root)
	}
	return snapshot
}

func (w *branch) Hide(in Input, l *layout.Layout) {
	if in.Worktree.NewBranchAt == "" && w.from != "" && in.Command.Task == nil { // a task always names its commit
		l.Note("branch %s exists, so --from has no effect", in.Worktree.Branch)
	}
	w.checkout.Hide(in, l)
}

func (w *branch) Provision(in Input) []apply.Operation {
	operations := []apply.Operation{ignoreWorktrees{repo: w.repo}}
	if in.Worktree.Exists {
		return operations
	}
	identity := in.Box
	identity.Workspace = in.Path
	return append(operations, createWorktree{branch: w, identity: identity, agent: in.Agent.Name})
}

func (w *branch) Arrange(in Input, uses []string) (operations []apply.Operation) {
	if !in.Worktree.Exists {
		operations = append(operations, keepIfEdited{w})
	}
	if w.useStash {
		operations = append(operations, carryChanges{branch: w, needed: uses})
	}
	return operations
}

func (w *branch) Prepare(in Input, container Planned) []apply.Operation {
	setup := gitSetup(in, container)
	setup.Fresh = !in.Worktree.Exists && !in.Carried
	return []apply.Operation{prepareGit{setup: setup, before: w.noteOrigin, quiet: in.Command.Purpose == state.Errand}}
}

// makingMark is in a box's folder while its worktree is made and filled. Git holds a lock on the file, and may outlive a killed agentbox.
const makingMark = "making-worktree"

// Repair deals with a launch that was killed during the checkout. A session there would take the missing files for deleted.
func (*branch) Repair(ctx context.Context, b *box.Box) error {
	mark := b.Folder.Path(makingMark)
	if b.Record == nil || b.Host.DryRun || !disk.Exists(mark) {
		return nil
	}
	release, err := disk.Lock(ctx, mark, func() { b.Streams.Say("waiting for git to finish the worktree of an earlier launch") })
	if err != nil {
		return err
	}
	defer release()
	dir := b.Record.Workspace
	repo, err := git.Discover(ctx, b.Host.Runner, b.Record.Repository)
	// Submodules and copied files are added after git's checkout, and nothing shows whether they are complete.
	hasAdditions := disk.Exists(filepath.Join(dir, ".gitmodules")) || disk.Exists(filepath.Join(b.Record.Project, worktree.IncludeFile))
	if err != nil || !ownsWorktree(b) || worktree.IsComplete(repo, dir) && !hasAdditions {
		return os.Remove(mark)
	}
	if len(disk.List(dir)) > 0 { // the user may have worked there since
		place, err := disk.MoveAside(dir, []string{boxgit.AsideIn(repo.CommonDir), filepath.Dir(dir)}, "half-made")
		if err != nil {
			return err
		}
		b.Streams.Say("an earlier launch was killed during the checkout; the incomplete worktree is now in %s", place)
	}
	if err := worktree.Forget(repo, dir); err != nil {
		return err
	}
	return os.Remove(mark)
}

func (*branch) LaunchCommand(b *box.Box, more ...string) string {
	if b.IsNear() {
		return startCommand(b, b.Host.Dir, nil, more)
	}
	return startCommand(b, b.Record.Project, nil, more)
}

func (*branch) Ending(*box.Box) Ending {
	return Ending{NextSteps: []string{"merge it:   agentbox merge %s", "remove it:  agentbox rm %s"}}
}
