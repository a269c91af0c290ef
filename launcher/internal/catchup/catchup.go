// Package catchup is `agentbox sync`.
package catchup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/checkpoint"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/errand"
	"agentbox/launcher/internal/spec"
)

// Handler brings boxes up to date with their base branches.
type Handler struct{ errand.Runner }

// Options shape a sync.
type Options struct {
	// Merge says whether to merge instead of rebasing. If it is nil, a branch that has been pushed or has merge commits is merged.
	Merge *bool
	// Onto is the name of another base branch, or "".
	Onto string
	// Resolve has the box's agent finish a conflict. Abort goes back to before one.
	Resolve, Abort bool
}

// Sync serves the named boxes or, without any, all of this project's that have a base. It goes on after one that fails.
func (h Handler) Sync(ctx context.Context, names []string, options Options) (failed bool, err error) {
	records, err := h.choose(ctx, names, options)
	if err != nil {
		return false, err
	}
	if len(records) == 0 {
		h.Streams.Say("there is no box to sync here")
	}
	for _, record := range records {
		err := h.One(ctx, record, options)
		if ctx.Err() != nil {
			return true, context.Cause(ctx)
		}
		if err != nil {
			failed = true
			h.Streams.Report(err)
		}
	}
	return failed, nil
}

func (h Handler) choose(ctx context.Context, names []string, options Options) ([]*state.Record, error) {
	if len(names) > 0 {
		return h.FindEach(ctx, names)
	}
	scope, err := h.Scope(ctx)
	if err == nil && !scope.InProject {
		err = ui.Usage("this folder is not in a project").Hint("run it in a project, or name the boxes")
	}
	return lists.Filter(scope.Project, func(record *state.Record) bool {
		g, err := h.ReadGit(record)
		if options.Abort {
			return err == nil && g.Sync != nil
		}
		return record.Kind == state.Worktree && (err != nil || g.Parent != "" || options.Onto != "")
	}), err
}

// syncer serves one box.
type syncer struct {
	Handler
	Options
	record *state.Record
	// box is locked, except while an errand runs.
	box *box.Box
}

// One serves a box that is not locked. A conflict that remains is an error.
func (h Handler) One(ctx context.Context, record *state.Record, options Options) error {
	if record.Kind != state.Worktree {
		return ui.Fail("box %s is %s, so it has no branch of its own to bring up to date", record.Name, record.Kind).Hint("use git in its folder")
	}
	if err := h.AwaitErrand(ctx, record); err != nil {
		return err
	}
	if err := h.AwaitTurn(ctx, record); err != nil {
		return err
	}
	s := &syncer{Handler: h, Options: options, record: record}
	if err := s.open(ctx); err != nil {
		return err
	}
	defer func() { s.box.Unlock() }()
	if err := s.prepare(ctx); err != nil {
		return err
	}
	s.box.Git.SettleSync(ctx)
	if options.Abort {
		return s.abort(ctx)
	}
	err := s.catchUp(ctx)
	if stopped, ok := errors.AsType[*conflict](err); ok && options.Resolve {
		return s.resolve(ctx, stopped)
	}
	return err
}

// open leaves the last box in place if it fails.
func (s *syncer) open(ctx context.Context) error {
	b, err := s.OpenWork(ctx, s.record)
	if err == nil {
		s.box, b.WillSummarize = b, true
	}
	return err
}

// prepare makes sure that the box has a git of its own.
func (s *syncer) prepare(ctx context.Context) error {
	if err := cmp.Or(s.box.NeedSharedFiles(), s.box.NeedGit(ctx), s.box.CollectErr); err != nil {
		return err
	}
	if err := s.box.Git.CheckBranch(ctx); err != nil {
		return err
	}
	isReady := func() bool {
		g := s.box.Git
		return g.Main().Private != nil && !g.Main().Private.Broken && g.Workdir != "" && s.box.CheckWorkspaceExists() == nil
	}
	if !isReady() && !s.box.Live() && !s.DryRun {
		if err := s.run(ctx, []string{"true"}); err != nil {
			return err
		}
	}
	switch {
	case isReady():
		return nil
	case s.box.Live():
		return ui.Fail("the running session of box %s cannot take new commits", s.record.Name).Hint("end it with `agentbox stop %s`", s.box.Argument())
	}
	rebase := ui.Quote("git", "-C", s.record.Workspace, "rebase", "--autostash", s.box.Git.BaseName())
	return ui.Fail("box %s has no git of its own", s.record.Name).Hint("check its files, and rebase with your own git: `%s`", rebase)
}

// run runs a command in the box, once its git has taken what it was given.
func (s *syncer) run(ctx context.Context, command []string) error {
	b := s.box
	if b.Live() {
		if _, err := b.Git.Offer(ctx, false); err != nil {
			return err
		}
		return b.RunGit(ctx, command)
	}
	b.Unlock()
	_, err := s.Launch(ctx, b.Record, command, s.Streams.Err, func(request *spec.Request) { request.NoSetUp = true })
	if err := cmp.Or(err, s.open(ctx)); err != nil {
		return err
	}
	return s.box.CollectErr
}

func (s *syncer) catchUp(ctx context.Context) error {
	g := s.box.Git
	if operation := g.OperationInBox(g.Main()); operation != "" {
		return s.stoppedAt(boxgit.EarlierConflict, nil)
	}
	if err := g.CheckFollowed(ctx, s.box.Live()); err != nil {
		return ui.Fail("box %s cannot be brought up to date: %w", s.record.Name, err).
			Hint("see `%s`, and `agentbox diff %s`", ui.Quote("git", "-C", s.record.Workspace, "status"), s.box.Argument())
	}
	plan, err := s.plan(ctx)
	if err != nil {
		return err
	}
	switch {
	case plan.IsCurrent && g.Sync == nil:
		s.Streams.Say("box %s is up to date with %s", s.record.Name, g.BaseName())
		return nil
	case s.DryRun:
		s.Streams.Say("would update box %s with %s from its base branch", s.record.Name, ui.Count(plan.Behind, "new commit"))
		return nil
	}
	return s.carryOut(ctx, plan)
}

func (s *syncer) merges(plan boxgit.CatchUp) bool {
	switch {
	case plan.NeedsRebase():
		return false
	case s.Merge != nil:
		return *s.Merge
	}
	return plan.Pushed || plan.HasMerges
}

func (s *syncer) carryOut(ctx context.Context, plan boxgit.CatchUp) error {
	g, merge := s.box.Git, s.merges(plan)
	before, err := s.box.SaveCheckpoint(ctx, checkpoint.BeforeSync, "")
	if before == nil {
		return cmp.Or(err, error(ui.Fail("the folder of box %s is no longer a git worktree", s.record.Name)))
	}
	if err := g.CheckFilesSurvive(ctx, plan, s.box.Surveyed[0].Changed); err != nil {
		return fmt.Errorf("box %s cannot be brought up to date: %w", s.record.Name, err)
	}
	if plan.HasMerges && !merge {
		s.Streams.Warn("the rebase drops any changes that box %s made within its merge commits; checkpoint %d still has them", s.record.Name, before.Number)
	}
	earlier := g.Sync
	g.BeginSync(before.Number)
	command, err := g.GiveBase(ctx, plan, merge)
	if err == nil {
		err = s.run(ctx, command)
	}
	if err != nil {
		return err
	}
	g = s.box.Git
	if g.Sync == nil {
		return ui.Fail("another command has changed box %s meanwhile", s.record.Name).Hint("run the same command again")
	}
	switch outcome, lines := g.CatchUpResult(); outcome {
	case boxgit.Clean:
		g.EndSync()
		s.sayDone(plan, merge)
		return g.Save()
	case boxgit.Conflict, boxgit.UncommittedConflict:
		g.StopSync()
		_, err := s.box.SaveCheckpoint(ctx, checkpoint.FilesChanged, "")
		return cmp.Or(err, g.Save(), s.stoppedAt(outcome, lines))
	default:
		g.TakeBackBase()
		g.Sync = earlier
		return cmp.Or(g.Save(), s.box.Deliver(ctx), s.explainFailure(outcome, lines))
	}
}

func (s *syncer) plan(ctx context.Context) (boxgit.CatchUp, error) {
	g, name := s.box.Git, s.box.Argument()
	plan, err := g.PlanCatchUp(ctx, s.Onto)
	switch {
	case errors.Is(err, boxgit.ErrNoBase) && s.Onto != "":
		err = ui.Usage("--onto %s is not another branch of this repository", s.Onto).Hint("`git branch --all` lists them")
	case errors.Is(err, boxgit.ErrNoBase) && g.Parent != "":
		err = ui.Fail("the base of box %s, %s, no longer exists or is not a branch", s.record.Name, g.BaseName()).Hint("name a branch with --onto")
	case errors.Is(err, boxgit.ErrNoBase):
		err = ui.Fail("box %s %w", s.record.Name, err).Hint("name one with --onto")
	case errors.Is(err, boxgit.ErrBaseRewritten):
		err = ui.Fail("%s %w, and no longer has the commit on which box %s builds", g.BaseName(), err, s.record.Name).
			Hint("move only the box's own commits with `agentbox sync %s --onto %s`", name, ui.Quote(g.BaseName()))
	}
	return plan, err
}

func (s *syncer) sayDone(plan boxgit.CatchUp, merged bool) {
	format := "rebased box %s onto %s, which had %s"
	if merged {
		format = "merged %[2]s into box %[1]s, bringing %[3]s"
	}
	s.Streams.Say(format, s.record.Name, s.box.Git.BaseName(), ui.Count(plan.Behind, "new commit"))
	if plan.Submodules {
		s.Streams.Say("submodules have changed: run `%s`", ui.Quote("git", "-C", s.record.Workspace, "submodule", "update", "--recursive"))
	}
}

func (s *syncer) explainFailure(outcome boxgit.Outcome, lines []string) error {
	if outcome == boxgit.EarlierConflict {
		return s.stoppedAt(outcome, lines)
	}
	return ui.Fail("git in box %s has refused:\n%s", s.record.Name, strings.Join(ui.Shorten(lines, 10), "\n")).
		Hint("nothing is changed; fix the cause in `agentbox shell %s`", s.box.Argument())
}
