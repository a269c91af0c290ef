package launcher

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
)

// RemoveOptions choose the boxes to remove, and how.
type RemoveOptions struct {
	// All means every box of this project. So does Merged, if no box is named.
	All bool
	// Merged passes over the boxes that have work of their own.
	Merged bool
	Force  bool
}

// Remove removes boxes. It goes on after one that it refuses, and then returns failed.
func (l *Launcher) Remove(ctx context.Context, names []string, options RemoveOptions) (failed bool, err error) {
	var records []*state.Record
	if len(names) == 0 && (options.All || options.Merged) {
		scope, err := l.scope(ctx)
		if err == nil && !scope.inProject {
			err = ui.Usage("this folder is no project, and rm does not sweep them all").Hint("run it in a project, or name the boxes")
		}
		if records = scope.project; err != nil {
			return false, err
		}
	} else if records, err = l.findEach(ctx, names, false); err != nil {
		return false, err
	}
	if len(records) == 0 {
		l.Streams.Say("there is no box here")
	}
	rivals := map[string]*boxgit.Rivals{}
	for _, record := range records {
		if ctx.Err() != nil {
			return true, context.Cause(ctx)
		}
		b, err := l.openWork(ctx, record)
		if err == nil {
			b.knownRivals = rivals
			err = b.remove(ctx, options.Force && !options.Merged)
			b.close()
		}
		if _, hasWork := errors.AsType[refusal](err); hasWork && options.Merged {
			l.Streams.Say("box %s stays: it is running, or has work that is not merged", record.Name)
		} else if err != nil {
			failed = true
			l.Streams.Report(err)
		}
	}
	return failed, nil
}

// ownsWorktree is false for a worktree that the user made outside the boxes' folder.
func (b *box) ownsWorktree() bool {
	_, inside := disk.Within(disk.Real(filepath.Join(b.record.Project, worktree.Folder)), b.record.Workspace)
	return b.record.Kind == state.Worktree && inside
}

// rivals returns the branches that agentbox made for the repository's boxes.
func (b *box) rivals() *boxgit.Rivals {
	if known := b.knownRivals[b.record.Repository]; known != nil {
		return known
	}
	var names []string
	records, _ := b.store().Records()
	for _, other := range records {
		if other.Repository == b.record.Repository {
			if g, err := boxgit.Open(b.Runner, b.store().Box(other.ID), other.Workspace); err == nil && g.MadeBranch {
				names = append(names, other.Name)
			}
		}
	}
	if b.knownRivals == nil {
		b.knownRivals = map[string]*boxgit.Rivals{}
	}
	b.knownRivals[b.record.Repository] = boxgit.NewRivals(names)
	return b.knownRivals[b.record.Repository]
}

// unsaved lists the reasons not to remove the box.
func (b *box) unsaved(ctx context.Context) (reasons []string, err error) {
	if b.live() && b.record.Session.Purpose != state.Idle {
		reasons = append(reasons, "its session is running")
	}
	if b.stranded != nil {
		reasons = append(reasons, "some of its commits have not come home")
	}
	if b.record.Stage != nil {
		pending, err := b.unapplied(ctx)
		return append(reasons, pending...), err
	}
	if b.record.Import != nil {
		work, err := b.unexported(ctx)
		return append(reasons, work...), err
	}
	main, branch := b.git.Main(), ""
	if b.ownsWorktree() && git.IsDenied(b.record.Workspace) {
		return nil, b.git.Unreadable(".")
	}
	if b.ownsWorktree() && disk.IsDir(b.record.Workspace) && (main == nil || !disk.IsDir(main.GitDir)) {
		return append(reasons, "git no longer knows its folder, so all files in it count as unsaved"), nil
	}
	if b.lostRepository(ctx) {
		if b.git.HasCommits() {
			reasons = append(reasons, "its repository is gone or has moved, and the box has commits")
		}
		return reasons, nil
	}
	if main == nil {
		return reasons, nil
	}
	if b.ownsWorktree() {
		branch = b.record.Name
		if disk.Exists(filepath.Join(main.GitDir, "locked")) {
			reasons = append(reasons, "its worktree is locked")
		}
		loose, err := b.git.Unsaved(ctx)
		if err != nil {
			return nil, err
		}
		for _, name := range loose {
			reasons = append(reasons, "uncommitted "+name)
		}
	}
	unmerged, err := b.git.Unmerged(ctx, branch, b.rivals())
	return append(ui.Shorten(reasons, 20), ui.Shorten(unmerged, 20)...), err
}

func (b *box) remove(ctx context.Context, force bool) error {
	if reasons, err := b.unsaved(ctx); errors.Is(err, boxgit.ErrUnreadable) && !force {
		return refusal{err}
	} else if err != nil && !force {
		return ui.Fail("cannot tell whether box %s has unsaved work: %w", b.record.Name, err).Hint("look at %s, and add --force", b.record.Workspace)
	} else if len(reasons) > 0 && !force && b.record.Stage != nil {
		return refusal{ui.Fail("box %s is not done with:\n%s", b.record.Name, strings.Join(reasons, "\n")).
			Hint("see `agentbox review %[1]s`, or drop it all with `agentbox rm --force %[1]s`", b.argument())}
	} else if len(reasons) > 0 && !force {
		return refusal{ui.Fail("box %s has work that is saved nowhere else:\n%s", b.record.Name, strings.Join(reasons, "\n")).
			Hint("%s; or add --force, which deletes uncommitted files and keeps every commit", b.howToSave(ctx))}
	}
	if b.DryRun {
		b.Streams.Say("would remove box %s", b.record.Name)
		return nil
	}
	if err := b.erase(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	b.Streams.Say("removed box %s", b.record.Name)
	return nil
}

// howToSave is the first step towards a box that rm accepts.
func (b *box) howToSave(ctx context.Context) string {
	name := b.argument()
	unreadable, _ := errors.AsType[*ui.Problem](b.git.CheckReadable(ctx))
	switch {
	case b.live() && b.record.Session.Purpose != state.Idle:
		return "end it with `agentbox stop " + name + "`"
	case b.lostRepository(ctx):
		return "if you have moved the repository, run agentbox there"
	case unreadable != nil && errors.Is(unreadable, boxgit.ErrUnreadable):
		return unreadable.Fix
	case b.record.Import != nil:
		return "commit it, and run `agentbox export " + name + " --bundle` or `agentbox promote " + name + " --to DIR`"
	case b.record.Kind == state.InPlace:
		return "take a reference with `git merge`"
	}
	if loose, _ := b.git.Loose(ctx); len(loose) > 0 {
		return "take the work with `agentbox merge " + name + " --commit`"
	}
	return "take the work with `agentbox merge " + name + "`, which also names what it leaves out"
}

// erase takes each step so that it can be repeated, and the record last.
func (b *box) erase(ctx context.Context) error {
	defer proc.Protect()()
	b.awaitRemoval(ctx)
	if b.record.Pending() && b.record.Stage.Observed { // nobody has vouched for the hosts that filled it
		if err := disk.RemoveAll(b.record.Stage.Cache); err != nil {
			return err
		}
	}
	if err := b.closeStage(state.Discarded); err != nil {
		return err
	}
	if b.container != nil {
		if b.live() { // let the agent finish its commit
			if err := b.engine.Stop(ctx, b.container.Name, stopGrace); err != nil {
				return err
			}
		}
		if err := b.engine.Remove(ctx, b.container.Name); err != nil {
			return err
		}
		b.container = nil
		if err := b.settle(ctx, false); err != nil {
			return err
		}
	}
	b.gatewayFiles().Stop()
	err := b.removeOwned(ctx)
	switch {
	case err != nil:
	case b.record.Stage != nil:
		err = b.removeTree(ctx, b.layer().Dir, b.record.Image)
	case b.record.Import != nil:
		err = b.removeImport(ctx)
	default:
		err = b.removeGit(ctx)
	}
	if err != nil {
		return ui.Fail("cannot remove box %s: %w", b.record.Name, err).Hint("remove what is in the way, and run `agentbox rm --force %s`", b.argument())
	}
	return b.folder.Remove()
}

func (b *box) removeGit(ctx context.Context) error {
	lost := b.lostRepository(ctx)
	if lost {
		if err := b.rescue(ctx); err != nil {
			return err
		}
	}
	release, err := b.lockRepository(ctx, b.record.Repository)
	if err != nil {
		return err
	}
	defer release()
	var repo *git.Repo
	if b.record.Kind == state.Worktree && !lost && disk.IsDir(b.record.Repository) {
		var err error
		if repo, err = git.Discover(ctx, b.Runner, b.record.Repository); err != nil {
			return err
		}
	}
	branch, doomed := b.record.Name, ""
	if repo != nil && b.ownsWorktree() && b.git.BranchIsSpare(ctx, branch, b.rivals()) {
		if elsewhere, err := repo.CheckedOutAt(ctx, branch); err == nil && (elsewhere == "" || elsewhere == b.record.Workspace) {
			doomed = branch
		}
	}
	notes, err := b.git.Release(ctx, doomed, b.ownsWorktree())
	b.tell(notes, nil)
	if err = errors.Join(err, b.git.Save()); err != nil || b.record.Kind != state.Worktree {
		return err
	}
	if !b.ownsWorktree() {
		b.Streams.Say("the worktree %s stays: agentbox did not make it", b.record.Workspace)
		return nil
	}
	// In one step: after a kill, half a worktree would look like uncommitted deletions.
	leaving := filepath.Join(b.record.Project, worktree.Folder, ".removing-"+b.record.ID)
	if disk.RemoveAll(leaving) == nil {
		_ = os.Rename(b.record.Workspace, leaving)
	}
	if err := errors.Join(disk.RemoveAll(leaving), disk.RemoveAll(b.record.Workspace)); err != nil || repo == nil {
		return err
	}
	if tip, _ := repo.Commit(ctx, git.Heads+branch); tip == "" {
		doomed = ""
	} else if doomed == "" {
		b.Streams.Say("branch %s stays", branch)
	}
	b.rivals().Leave(branch, doomed != "")
	return worktree.Remove(ctx, repo, worktree.Plan{Branch: branch, Path: b.record.Workspace}, doomed != "")
}
