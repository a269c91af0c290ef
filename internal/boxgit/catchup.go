package boxgit

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
)

// This file is the git side of `agentbox sync`. The rebase or merge runs in the box, so that a conflict is that git's own.

//go:embed catchup.sh
var catchUpScript string

// CatchUp is how a box is to get the new commits of its base.
type CatchUp struct {
	// Parent is the base branch, and Base its tip.
	Parent, Base string
	// Behind counts the commits of the base that the box's work lacks.
	Behind int
	// Pushed is true if a remote has the box's branch.
	Pushed bool
	// HasMerges is true if the box has merge commits, whose own changes a rebase would drop.
	HasMerges bool
	// Submodules is true if the base has moved one.
	Submodules bool
	// IsCurrent is true if there is nothing to do.
	IsCurrent bool

	tip string
	// floor is the oldest commit that the box needs, and upstream the last one that is not its own.
	floor, upstream string
}

// Errors of PlanCatchUp.
var (
	ErrNoBase        = errors.New("has no base branch")
	ErrBaseRewritten = errors.New("has been rewritten")
)

// PlanCatchUp changes nothing. If onto is not empty, that branch becomes the base, and only the box's own commits are moved onto it.
func (b *Box) PlanCatchUp(ctx context.Context, onto string) (plan CatchUp, err error) {
	repo := b.Main()
	objects := b.objects(repo)
	plan.Parent = b.Parent
	if onto != "" {
		plan.Parent, _ = objects.Output(ctx, "rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options", onto)
	}
	if git.IsBranch(plan.Parent) && plan.Parent != repo.Ref {
		plan.Base, err = b.commitOf(ctx, repo, plan.Parent)
	}
	if err != nil || plan.Base == "" {
		return plan, cmp.Or(err, ErrNoBase)
	}
	if plan.tip, err = b.workTip(ctx, repo); err != nil {
		return plan, err
	}
	if err := b.findForkPoint(ctx, &plan, onto != ""); err != nil {
		return plan, err
	}
	// The commits that a squash or rebase has landed must not be replayed on top of their own result.
	if s := b.Squash; s != nil && objects.IsAncestor(ctx, s.Result, plan.Base) && objects.IsAncestor(ctx, s.Tip, plan.tip) {
		plan.upstream = s.Tip
	}
	merges, _ := objects.Lines(ctx, nil, "rev-list", "--merges", "--max-count=1", plan.tip, "^"+plan.upstream)
	plan.HasMerges = len(merges) > 0
	count, err := objects.Output(ctx, "rev-list", "--count", plan.Base, "^"+plan.tip)
	if err != nil {
		return plan, err
	}
	plan.Behind, _ = strconv.Atoi(count)
	plan.IsCurrent = plan.Behind == 0 && plan.upstream == plan.Base && repo.namedBase() == Name{Ref: plan.Parent, ID: plan.Base}
	remote, err := objects.Refs(ctx, git.Remotes+"*/"+repo.Branch())
	plan.Pushed = len(remote) > 0
	return plan, cmp.Or(err, b.checkChangedPaths(ctx, &plan))
}

// findForkPoint sets the plan's floor and upstream.
func (b *Box) findForkPoint(ctx context.Context, plan *CatchUp, mayBeRewritten bool) error {
	repo := b.Main()
	objects := b.objects(repo)
	shared, _ := objects.Output(ctx, "merge-base", plan.Base, plan.tip)
	// Without a name for its base, the box may have begun on commits that the base never had.
	began := repo.namedBase().ID
	if began != "" && began != shared {
		began, _ = objects.Output(ctx, "merge-base", began, plan.tip)
	}
	switch {
	case began != "" && objects.IsAncestor(ctx, began, shared):
		plan.floor, plan.upstream = began, plan.Base
	case began != "" && mayBeRewritten:
		plan.floor, plan.upstream = cmp.Or(shared, plan.Base), began
	case began != "":
		return ErrBaseRewritten
	case shared == "":
		return ui.Fail("branch %s and its base have no commit in common", repo.Branch()).Hint("name another base with --onto")
	default:
		plan.floor, plan.upstream = shared, plan.Base
	}
	return nil
}

// checkChangedPaths refuses a base that changes a file which the box's git cannot write.
func (b *Box) checkChangedPaths(ctx context.Context, plan *CatchUp) error {
	repo := b.Main()
	if len(repo.Private.Hidden)+len(repo.Private.Filters) == 0 && len(b.Repos) == 1 {
		return nil
	}
	changed, err := b.objects(repo).Fields(ctx, "diff-tree", "-r", "-z", "--name-only", plan.floor, plan.Base)
	if err != nil {
		return err
	}
	checkout, err := b.checkout(ctx, repo)
	if err != nil {
		return err
	}
	plan.Submodules = len(lists.Filter(changed, func(name string) bool { return b.Repo(name) != nil })) > 0
	blocked := lists.Filter(changed, func(name string) bool { return under(repo.Private.Hidden, name) })
	if untouchable := slices.Concat(blocked, b.filtered(ctx, repo, checkout, changed)); len(untouchable) > 0 {
		return ui.Fail("the base branch has changed %s, which is blocked in the box or needs one of your git filters", untouchable[0]).
			Hint("check the box's files, and rebase with your own git: `%s`", ui.Quote("git", "-C", b.workspace, "rebase", "--autostash", plan.Parent))
	}
	return nil
}

// CheckFilesSurvive refuses a plan with which git would destroy files without a word. Changed are the uncommitted paths.
func (b *Box) CheckFilesSurvive(ctx context.Context, plan CatchUp, changed []string) error {
	repo := b.Main()
	for _, name := range changed {
		info, err := os.Lstat(filepath.Join(b.workspace, name))
		isNowFolder := err == nil && info.IsDir() && !strings.HasSuffix(name, "/") && b.Repo(name) == nil
		if isNowFolder || errors.Is(err, syscall.ENOTDIR) || disk.HasLink(b.workspace, path.Dir(name)) {
			return ui.Fail("the uncommitted changes replace a file with a folder, or the reverse, at %s, and git cannot stash that", name).
				Hint("commit that change in the box first")
		}
	}
	added, err := b.objects(repo).Fields(ctx, "log", "-z", "--format=", "--name-only", "--no-renames", "--diff-filter=A", plan.Base+"..."+plan.tip, "--")
	if err != nil {
		return err
	}
	var present []string
	for _, name := range added {
		info, err := os.Lstat(filepath.Join(b.workspace, name))
		for errors.Is(err, syscall.ENOTDIR) {
			name = path.Dir(name)
			info, err = os.Lstat(filepath.Join(b.workspace, name))
		}
		if info != nil {
			present = append(present, name)
		}
	}
	ignored := b.Ignored(ctx, repo, present)
	if len(ignored) == 0 {
		return nil
	}
	tracked, err := b.Tree(ctx, repo, plan.tip)
	for _, name := range ignored {
		if tracked[name] == "" && b.Repo(name) == nil {
			return ui.Fail("git would write over the ignored file %s, which no checkpoint has", name).
				Hint("move %s away first", filepath.Join(b.workspace, name))
		}
	}
	return err
}

// NeedsRebase is true if a merge would keep commits that the base has dropped, or has got in another form.
func (c CatchUp) NeedsRebase() bool { return c.upstream != c.Base }

// GiveBase gives the box the commits of a plan, and returns the command with which it catches up.
func (b *Box) GiveBase(ctx context.Context, plan CatchUp, merge bool) ([]string, error) {
	repo := b.Main()
	tip, err := b.tip(ctx, repo)
	if err != nil {
		return nil, err
	}
	if err := b.follow(ctx, repo, tip, repo.Private.History, false); err != nil {
		return nil, err
	}
	tips := []string{plan.Base, plan.tip}
	if plan.floor == plan.Base && plan.NeedsRebase() { // the old and the new base may share nothing
		tips = tips[:1]
	}
	g, err := b.above(ctx, repo, plan.floor, tips, false)
	if err == nil {
		err = b.copyToStore(ctx, repo, g, nil, plan.Base)
	}
	if err != nil {
		return nil, err
	}
	b.Parent = plan.Parent
	b.nameBase(repo, plan.Base)
	repo.Private.renewUpdate() // the list of shallow commits may have changed
	if merge {
		message := "Merge branch '" + b.BaseName() + "' into " + repo.Branch()
		return b.CatchUpCommand("at", plan.tip, "merge", "--autostash", "--ff", "--no-edit", "--message", message, plan.Base), b.Save()
	}
	repo.Private.Onto = plan.Base
	return b.CatchUpCommand("at", plan.tip, "rebase", "--autostash", "--no-autosquash", "--onto", plan.Base, plan.upstream), b.Save()
}

const catchUpResultFile = "catch-up"

// CatchUpCommand returns the box's command for the arguments that catchup.sh describes. It removes the last command's result.
func (b *Box) CatchUpCommand(args ...string) []string {
	_ = os.Remove(filepath.Join(b.folder.Outbox(), catchUpResultFile))
	return append([]string{"bash", "-c", catchUpScript, "sync", path.Join(config.BoxOutbox, catchUpResultFile), cmp.Or(b.Workdir, ".")}, args...)
}

// Outcome is how a CatchUpCommand has ended.
type Outcome string

// The outcomes.
const (
	Clean Outcome = "clean"
	// Conflict means that the rebase or merge has stopped. After "abort" it means that there was a conflict.
	Conflict Outcome = "conflict"
	// UncommittedConflict means that the commits are done, and the uncommitted changes conflict with the result.
	UncommittedConflict Outcome = "uncommitted"
	// EarlierConflict means that nothing was tried.
	EarlierConflict Outcome = "earlier"
	Failed          Outcome = "failed"
)

// CatchUpResult also returns the files that conflict or, after a failure, what git has said. Both come from the box, so they are not trusted.
func (b *Box) CatchUpResult() (Outcome, []string) {
	text, err := disk.ReadUntrusted(b.folder.Outbox(), catchUpResultFile, 1<<20)
	if err != nil {
		return Failed, []string{"the box did not report a result"}
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return Outcome(lines[0]), lines[1:]
}

// GivenBase returns the commit of the base that the box was last given.
func (b *Box) GivenBase() string { return b.Main().namedBase().ID }

// BuildsOn reports whether the box's work builds on a commit, and its git is not in the middle of anything.
func (b *Box) BuildsOn(ctx context.Context, commit string) bool {
	repo := b.Main()
	tip, _ := b.workTip(ctx, repo)
	return b.OperationInBox(repo) == "" && b.objects(repo).IsAncestor(ctx, commit, tip)
}

// BeginSync comes before GiveBase. From here on, the sync can be taken back even after a kill.
func (b *Box) BeginSync(checkpoint int) {
	b.Sync = &Sync{Checkpoint: checkpoint, Parent: b.Parent, Base: b.GivenBase()}
}

// StopSync notes that the sync has stopped at a conflict.
func (b *Box) StopSync() { b.Sync.StoppedAt = b.Main().Private.Head }

// SettleSync ends a sync that has been finished or given up in the box, so that --abort never takes back later work.
func (b *Box) SettleSync(ctx context.Context) {
	repo := b.Main()
	switch {
	case b.Sync == nil || repo.Private == nil || b.OperationInBox(repo) != "":
	case !b.BuildsOn(ctx, b.GivenBase()):
		b.TakeBackBase()
	case b.Sync.StoppedAt != "" && b.Sync.StoppedAt != repo.Private.Head:
		b.EndSync()
	}
}

// TakeBackBase ends a sync that has changed nothing, and gives the box the base that it had before.
func (b *Box) TakeBackBase() {
	repo := b.Main()
	b.forgetTakenUpdate(repo)
	b.Parent = b.Sync.Parent
	b.nameBase(repo, b.Sync.Base)
	b.EndSync()
}

// EndSync comes when a sync has been finished or taken back.
func (b *Box) EndSync() {
	b.Sync = nil
	if private := b.Main().Private; private != nil {
		private.Onto = ""
	}
}

// CheckFollowed says why the box's git cannot take the host's tip, if it cannot.
func (b *Box) CheckFollowed(ctx context.Context, live bool) error {
	repo := b.Main()
	tip, err := b.tip(ctx, repo)
	if err == nil && live && b.hasRaced(ctx, repo, tip) {
		return errors.New("its branch has also changed on the host, and the box gets those commits only when its next session starts")
	}
	return cmp.Or(err, b.CheckMovable(ctx, repo, ""))
}
