package box

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/mailbox"
	"agentbox/runtime"
)

// Collection says which commits CollectCommits is to take.
type Collection struct {
	// RunID names the run whose report has them. Without such a report, the box is asked for one.
	RunID string
	// Final is true if nothing can commit in the box any more.
	Final bool
	// Quiet leaves it to the caller to tell the user what has arrived.
	Quiet bool
}

// CollectCommits brings the box's commits into the host's repository.
// A failure is reported and left in CollectErr: the commits stay in the box, and the next command tries again.
func (b *Box) CollectCommits(ctx context.Context, c Collection) {
	defer proc.Protect()()
	ctx = context.WithoutCancel(ctx)
	g, err := b.OpenGit()
	if err != nil {
		b.Streams.Report(err)
		return
	}
	if b.StaysStopped() && disk.Exists(mailbox.IdleMark(b.Folder)) {
		g.MayHaveCommits = g.MayHaveCommits || slices.ContainsFunc(g.Repos, func(repo *boxgit.Repo) bool { return repo.Private != nil })
	}
	if !g.MayHaveCommits || b.IsRemote() && b.Live() && c.RunID == "" {
		return
	}
	err = boxgit.ErrNoReport
	if c.RunID != "" {
		err = b.takeReport(ctx, c)
	}
	if errors.Is(err, boxgit.ErrNoReport) && !b.IsRemote() {
		var run mailbox.Run
		if run, err = b.askForReport(ctx); err == nil {
			c.RunID = run.ID
			err = b.takeReport(ctx, c)
		}
		run.Discard()
	}
	if errors.Is(err, boxgit.ErrNoReport) && disk.IsFull(b.Folder.Dir) {
		err = fmt.Errorf("%w: %w", err, syscall.ENOSPC)
	}
	g.MayHaveCommits, b.CollectErr = err != nil || !c.Final, err
	if err = errors.Join(err, g.Save()); err != nil {
		b.Streams.Report(g.Explain(err))
	}
}

func (b *Box) takeReport(ctx context.Context, c Collection) error {
	arrivals, err := b.Git.Collect(ctx, c.RunID)
	b.Git.MayHaveCommits = err != nil || !c.Final
	// The state is saved before the report is removed, so that a kill in between costs nothing.
	if err = errors.Join(err, b.Git.Save()); err == nil || errors.Is(err, boxgit.ErrNeedsUser) {
		b.Git.DropReport(c.RunID)
	}
	for _, arrival := range arrivals {
		if !c.Quiet {
			b.sayArrival(arrival)
		}
	}
	return err
}

func (b *Box) sayArrival(arrival boxgit.Arrival) {
	const maxDropped = 3
	where, dropped := "", 0
	if arrival.Repo.Path != "." {
		where = " in submodule " + arrival.Repo.Path
	}
	if arrival.Destroyed {
		b.Streams.Warn("the box has deleted its own git dir%s, and with it any commit that had not reached your repository yet", where)
		b.Streams.Detail("its files are still in %s, and the next launch makes a new git dir", b.Record.Workspace)
	}
	if arrival.Moved && where != "" {
		b.Streams.Say("the box's commits%s have reached your repository", where)
	} else if arrival.Moved && !b.WillSummarize {
		b.Streams.Say("the box's commits are now on %s", arrival.Repo.Branch())
	}
	checkout := filepath.Join(b.Record.Workspace, arrival.Repo.Path)
	for _, kept := range arrival.Kept {
		if kept.Kind == boxgit.Dropped {
			dropped++
			if dropped > maxDropped {
				continue
			}
		}
		what, command := kept.Describe(checkout)
		b.Streams.Say("kept outside the branch%s: %s", where, what)
		b.Streams.Detail("get it:  %s", command)
	}
	if dropped > maxDropped {
		b.Streams.Detail("and %d more like it:  git for-each-ref %s", dropped-maxDropped, ui.Quote(b.Git.Prefix))
	}
	for _, link := range arrival.Gitlinks {
		b.Streams.Warn("%s is a new gitlink (a submodule entry): your git would use the config of any repository that is put there",
			ui.EscapeLine(path.Join(arrival.Repo.Path, link)))
	}
}

// askForReport has the entry script report on git and do nothing else. That happens in the box's container if that
// runs, and otherwise in a helper that sees only the private git dirs.
func (b *Box) askForReport(ctx context.Context) (run mailbox.Run, err error) {
	if b.Host.Background || b.Container != nil && b.Container.Running {
		run = mailbox.NewRun(b.Folder)
		if err = run.Send(mailbox.Request{}); err == nil {
			err = b.runBeside(ctx, run)
		}
		if err == nil || b.Host.Background {
			return run, err
		}
		// The container may have ended during that run. The entry script would not take the same request again.
		run.Discard()
		b.Git.DropReport(run.ID)
	}
	run = mailbox.NewRun(b.Folder)
	return run, b.runInHelper(ctx, run)
}

func (b *Box) runInHelper(ctx context.Context, run mailbox.Run) error {
	if err := run.Send(mailbox.Request{}); err != nil {
		return err
	}
	helper, err := b.Helper(ctx, b.Record.Image)
	if err != nil {
		return err
	}
	mounts := []runtime.Mount{
		{Source: b.Folder.Inbox(), Target: mailbox.Inbox, ReadOnly: true},
		{Source: b.Folder.Outbox(), Target: mailbox.Outbox},
	}
	for _, repo := range b.Git.Repos {
		if repo.Private != nil {
			mounts = append(mounts, runtime.Mount{Source: boxgit.PrivateDir(b.Folder, repo.Place), Target: path.Join(boxgit.BoxDirs, repo.Key())})
		}
	}
	if output, err := helper.Output(ctx, runtime.Spec{Entry: run.Entry(), Mounts: mounts}); err != nil {
		return ui.Fail("%s", output)
	}
	return nil
}

// runBeside runs a request that has been sent, in the box's running container.
func (b *Box) runBeside(ctx context.Context, run mailbox.Run) error {
	if b.Host.Background { // a box that never answers must not keep the user's commands waiting for its lock
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, 20*time.Second)
		defer cancel()
	}
	return b.Executor(b.Container.Name)(ctx, run.Entry())
}

// Deliver brings the git of a running container up to date with the host's, if it is not. Collect the box's commits first.
func (b *Box) Deliver(ctx context.Context) error {
	if b.Container == nil || !b.Container.Running || b.IsRemote() {
		return nil
	}
	offered, err := b.Git.Offer(ctx, b.Record.Kind == state.InPlace)
	if err != nil || !offered {
		return err
	}
	return b.RunGit(ctx, nil)
}

// RunGit has a running container take what it has been offered. It then runs a command of agentbox's own there, if one is given,
// and collects the commits.
func (b *Box) RunGit(ctx context.Context, command []string) error {
	run := mailbox.NewRun(b.Folder)
	defer run.Discard()
	defer b.Git.EndOffer()
	if err := run.Send(mailbox.Request{Command: command, SyncGit: true}); err != nil {
		return err
	}
	if err := b.runBeside(ctx, run); err != nil {
		return err
	}
	b.CollectCommits(ctx, Collection{RunID: run.ID})
	return b.CollectErr
}

// NeedGit fails if the box has no repository to read its work from. The git state must be open.
func (b *Box) NeedGit(ctx context.Context) error {
	if b.LostRepository(ctx) {
		return ui.Fail("the repository that box %s was made from is no longer at %s", b.Record.Name, b.Record.Project).
			Hint("if you have moved it, run agentbox there; if not, `agentbox rm --force %s` saves the box's commits and says where", b.Argument())
	}
	if main := b.Git.Main(); main == nil || !disk.IsDir(main.CommonDir) {
		return ui.Fail("box %s has no git repository", b.Record.Name).
			Hint("its files are in %s; `agentbox export %s --zip` packs them", b.Record.Workspace, b.Argument())
	}
	return nil
}
