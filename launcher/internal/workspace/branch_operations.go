package workspace

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/forge"
	"agentbox/internal/git"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
)

// createWorktree makes the worktree, and the branch if that is new.
type createWorktree struct {
	apply.HostOnly
	*branch
	identity state.Identity
	agent    string
}

func (c createWorktree) Describe() []string {
	if c.plan.NewBranchAt == "" {
		return []string{"make the worktree"}
	}
	return []string{"make branch " + c.plan.Branch + " at " + cmp.Or(c.plan.Track, c.plan.NewBranchAt), "make the worktree"}
}

func (c createWorktree) Apply(ctx context.Context, t *apply.Target) error {
	b := t.Box
	release, err := b.Host.LockRepository(ctx, c.repo.CommonDir)
	if err != nil {
		return err
	}
	defer release()
	c.plan.Untrusted = c.pullRequest != nil || c.startsFromBoxWork(ctx, b.Host)
	if c.plan.Untrusted {
		if config, _ := c.repo.Config(ctx); len(config.Filters()) > 0 {
			b.Streams.Warn("this branch has unmerged commits of a box or a pull request, so your git filters are not run on its files")
		}
	}
	defer b.Streams.SayIfSlow("checking out %s", c.plan.Branch)()
	if err := c.writeFirstRecord(ctx, t); err != nil {
		return err
	}
	if c.pullRequest != nil {
		if err := c.pullRequest.Tracked.Save(b.Folder); err != nil {
			return err
		}
	}
	if c.folder != "" {
		if err := b.Host.NoteWorktreeFolder(c.folder, c.repo.Root); err != nil {
			return err
		}
	}
	if err := c.checkOut(ctx, t); err != nil {
		return err
	}
	c.created, c.checkedOut = true, time.Now()
	t.OnFailure(func(ctx context.Context) error {
		if !c.findEdits(ctx) {
			return nil
		}
		if g, err := b.OpenGit(); err == nil && g.Main() == nil && c.adopt(ctx, b, c.repo) == nil { // so that ls counts the user's commits
			_ = g.Save()
		}
		return apply.ErrKeep
	})
	return c.findRepositories(ctx, c.repo, c.plan.Path)
}

// writeFirstRecord comes before the checkout, so that a kill leaves no worktree that `ls` does not show.
func (c createWorktree) writeFirstRecord(ctx context.Context, t *apply.Target) error {
	b := t.Box
	var origin *state.Origin
	if c.plan.NewBranchAt != "" {
		origin = &state.Origin{Commit: c.plan.NewBranchAt, Parent: c.parentRef(ctx)}
	}
	if b.Record != nil {
		b.Record.Workspace, b.Record.WorktreeFolder, b.Record.Origin = c.identity.Workspace, c.folder, cmp.Or(origin, b.Record.Origin)
		return b.Save()
	}
	newFolder := !disk.Exists(b.Folder.Dir)
	t.NewFolder = newFolder
	t.OnFailure(func(context.Context) error {
		b.Record, b.Git = nil, nil
		if newFolder {
			return disk.RemoveAll(b.Folder.Dir)
		}
		return os.RemoveAll(b.Folder.Path("box.json"))
	})
	b.Record = &state.Record{
		Identity: c.identity, WorktreeFolder: c.folder, Origin: origin, Agent: c.agent, Engine: b.Backend.Reference(),
		Created: time.Now(), Started: time.Now(),
	}
	return b.Save()
}

func (c createWorktree) checkOut(ctx context.Context, t *apply.Target) error {
	mark, err := disk.CreateLocked(t.Box.Folder.Path(makingMark))
	if err != nil {
		return err
	}
	undo, err := worktree.Create(ctx, c.repo, c.plan, mark)
	if err == nil {
		t.OnFailure(func(context.Context) error { return undo() })
		err = c.addIgnoredFiles(ctx, t.Box.Host)
	}
	return errors.Join(err, mark.Close(), os.Remove(mark.Name()))
}

// addIgnoredFiles gives the worktree what git leaves out: submodules, and the ignored files that the user names.
func (c createWorktree) addIgnoredFiles(ctx context.Context, host *box.Host) error {
	streams := host.Streams
	problems, err := worktree.AddSubmodules(ctx, c.repo, c.usersCheckout, c.plan)
	if err != nil {
		return err
	}
	streams.Tell(nil, problems)
	copied, err := worktree.CopyIncluded(ctx, c.repo, c.usersCheckout, c.plan.Path)
	if copied > 0 {
		streams.Say("copied %s that %s names", ui.Count(copied, "ignored file"), worktree.IncludeFile)
	}
	if names := worktree.LeftBehind(ctx, c.repo, c.usersCheckout); len(names) > 0 && host.Dirs.FirstTime("include", c.usersCheckout) {
		streams.Say("git ignores %s, so a new box does not get that; to copy such files into boxes, list them in %s",
			strings.Join(names, ", "), worktree.IncludeFile)
	}
	return err
}

// startsFromBoxWork reports whether the worktree would hold files that a box committed or got from a pull request, and that
// the user has not merged.
func (c createWorktree) startsFromBoxWork(ctx context.Context, host *box.Host) bool {
	records, _ := host.Store().Records()
	records = lists.Filter(records, func(r *state.Record) bool { return r.Repository == c.repo.CommonDir })
	if len(records) == 0 && !c.fromBoxWork {
		return false
	}
	start := cmp.Or(c.plan.NewBranchAt, git.Heads+c.plan.Branch)
	trusted, _ := c.repo.AtRoot().Commit(ctx, "HEAD")
	if c.repo.IsAncestor(ctx, start, trusted) {
		return false
	}
	if c.fromBoxWork {
		return true
	}
	return slices.ContainsFunc(records, func(record *state.Record) bool {
		g, err := host.ReadGit(record)
		tracked, trackedErr := forge.Load(host.Store().Box(record.ID))
		if tracked != nil && c.repo.IsAncestor(ctx, tracked.StartedAt, start) && !c.repo.IsAncestor(ctx, tracked.StartedAt, trusted) {
			return true
		}
		return err != nil || trackedErr != nil || g.Wrote(ctx, start, trusted)
	})
}

// findEdits reports whether the user has worked in the new worktree while the launch waited for a build. If so, the
// worktree counts as one that existed. It looks only once, before agentbox itself writes there.
func (w *branch) findEdits(ctx context.Context) bool {
	since := w.checkedOut
	w.checkedOut = time.Time{}
	if since.IsZero() || time.Since(since) <= time.Second {
		return false
	}
	// A commit need not change a file.
	tip, _ := w.repo.Commit(ctx, git.Heads+w.plan.Branch)
	committed := w.plan.NewBranchAt != "" && tip != w.plan.NewBranchAt
	w.plan.Exists = committed || disk.ChangedSince(w.plan.Path, since)
	return w.plan.Exists
}

// keepIfEdited keeps a later failure from removing a new worktree in which the user has already worked.
type keepIfEdited struct{ *branch }

func (keepIfEdited) Describe() []string { return nil }

func (k keepIfEdited) Apply(ctx context.Context, t *apply.Target) error {
	if k.findEdits(context.WithoutCancel(ctx)) {
		t.Keep()
	}
	return nil
}

// noteOrigin tells the git state where the branch comes from, if the state or the branch is new.
func (w *branch) noteOrigin(ctx context.Context, b *box.Box, setup *boxgit.Setup) {
	g, newBranch := b.Git, w.plan.NewBranchAt != ""
	if g.Main() != nil && !newBranch {
		return
	}
	if origin := b.Record.Origin; origin != nil {
		g.MadeBranch, g.Parent = true, origin.Parent
	} else {
		g.MadeBranch, g.Parent = false, w.parentRef(ctx)
	}
	setup.Adopted, setup.Restarted = w.plan.Exists, newBranch
}

// parentRef returns the reference from which this launch makes the branch, or "".
func (w *branch) parentRef(ctx context.Context) string {
	parent := cmp.Or(w.parent, w.repo.FullName(ctx, cmp.Or(w.from, "HEAD")))
	if !strings.HasPrefix(parent, "refs/") || parent == git.Heads+w.plan.Branch {
		return ""
	}
	return parent
}

// carryChanges moves the uncommitted changes of the user's checkout into the worktree, apart from the needed files.
type carryChanges struct {
	apply.HostOnly
	*branch
	needed []string
}

func (carryChanges) Describe() []string {
	return []string{"move this checkout's uncommitted changes into the worktree"}
}

func (c carryChanges) Apply(ctx context.Context, t *apply.Target) error {
	streams := t.Box.Streams
	release, err := t.Box.Host.LockRepository(ctx, c.repo.CommonDir)
	if err != nil {
		return err
	}
	defer release()
	carried, err := worktree.Carry(ctx, c.repo, c.plan, c.needed)
	if carried == nil {
		return err
	}
	c.carried = true
	streams.Say("moved the uncommitted changes to %s into the worktree", ui.Count(len(carried.Paths), "file"))
	t.OnFailure(func(ctx context.Context) error {
		c.carried = false
		streams.Say("putting the uncommitted changes back")
		return carried.Undo(ctx)
	})
	t.OnBegin(func(ctx context.Context) {
		if err := carried.Finish(ctx); err != nil {
			streams.Warn("a copy of the moved changes is still in `git stash list`: %v", err)
		}
	})
	return err
}
