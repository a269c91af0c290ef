package boxgit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/ui"
)

// Arrival is what Collect has taken from one private git dir.
type Arrival struct {
	Repo *Repo
	// Moved is true if the branch now has the box's tip.
	Moved bool
	// Kept is what was newly put under the box's references.
	Kept []Kept
	// Gitlinks are the paths at which the branch has gained a submodule.
	Gitlinks []string
	// Destroyed is true if the box has just been found to have deleted its private git dir.
	Destroyed bool
}

// Collect brings the commits in a run's report into the host's repositories. It can be repeated, so a kill at any point loses nothing.
func (b *Box) Collect(ctx context.Context, run string) (arrivals []Arrival, err error) {
	// Submodules first, so that the project's commits never point to one that is missing.
	for _, repo := range slices.Backward(b.Repos) {
		if repo.Private == nil {
			continue
		}
		reported := repo.Private.Reported
		arrival, repoErr := b.collect(ctx, repo, run)
		if errors.Is(repoErr, ErrNeedsUser) { // the user's command may come with an older report
			repo.Private.Reported = reported
		}
		arrival.Kept = b.takeUnsaid(repo, arrival.Kept)
		if repoErr != nil && !errors.Is(repoErr, ErrNoReport) && !errors.Is(repoErr, ErrNeedsUser) {
			repo.Private.Known = nil // the host may have lost a known object, so the next report sends everything
			repoErr = errors.Join(repoErr, b.writeKnown(repo))
		}
		err = errors.Join(err, repoErr)
		if arrival.Moved || len(arrival.Kept) > 0 || arrival.Destroyed {
			arrivals = append(arrivals, arrival)
		}
	}
	if err == nil && b.Sync != nil && b.Sync.StoppedAt != "" {
		b.SettleSync(ctx)
	}
	return arrivals, err
}

func (b *Box) collect(ctx context.Context, repo *Repo, run string) (arrival Arrival, err error) {
	arrival.Repo = repo
	private := repo.Private
	r, err := b.readReport(repo, run)
	if err != nil {
		return arrival, err
	}
	// When two runs end together, the older report would move the branch back.
	if r.written.Before(private.Reported) && private.Reported.Before(time.Now()) {
		return arrival, nil
	}
	// A git dir that `git init` has made again is whole, but has lost the link to its history.
	_, err = os.Lstat(filepath.Join(PrivateDir(b.folder, repo.Place), "objects", "info", "alternates"))
	broken := r.broken || errors.Is(err, fs.ErrNotExist)
	arrival.Destroyed = broken && !private.Broken
	private.Reported = r.written
	private.Broken = broken
	private.Head = reported(r.entries, "HEAD")
	r.entries = b.withoutGiven(repo, r.entries)
	if r.broken || b.unchanged(repo, r.entries) {
		return arrival, nil
	}
	if !disk.IsDir(repo.CommonDir) {
		if repo.Mirror == "" {
			return arrival, fmt.Errorf("the repository %s is gone", repo.CommonDir)
		}
		repo.Place = Place{Path: repo.Path, GitDir: repo.Mirror + "/removed-worktree", CommonDir: repo.Mirror}
	}
	if err := errors.Join(b.takePack(ctx, repo, run), b.takeLFS(repo)); err != nil {
		return arrival, err
	}
	entries, err := b.resolve(ctx, repo, r.entries)
	if err != nil {
		return arrival, err
	}
	if err := b.updateRefs(ctx, repo, entries, &arrival); err != nil {
		return arrival, err
	}
	for _, e := range entries {
		private.Known = append(private.Known, e.id)
	}
	private.Known = union(private.Known)
	return arrival, errors.Join(b.mirror(ctx, repo, "+"+b.Prefix+"*:"+b.Prefix+"*"), b.writeKnown(repo))
}

// mirror copies a submodule's commits to the same submodule in the main checkout, where a merge will need them.
func (b *Box) mirror(ctx context.Context, repo *Repo, refspec string) error {
	if !disk.IsDir(repo.Mirror) {
		return nil
	}
	return b.objectsAt(repo.Mirror).With("-c", "protocol.file.allow=always", "-c", "gc.auto=0", "-c", "maintenance.auto=false").
		Run(ctx, "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", repo.CommonDir, refspec)
}

// unchanged reports whether a report holds nothing new. A session that made no commit then needs no call of git.
func (b *Box) unchanged(repo *Repo, entries []entry) bool {
	known := set(repo.Private.Known)
	for _, kept := range repo.Kept {
		if kept.gone(entries) {
			return false
		}
	}
	return reported(entries, repo.Ref) == repo.Private.Tip && !slices.ContainsFunc(entries, func(e entry) bool {
		return !known[e.id] || strings.HasPrefix(e.name, "refs/tags/") && !repo.keeps(Tag, e.id)
	})
}

// reported returns the object that has a name in the box, or "".
func reported(entries []entry, name string) string {
	if i := slices.IndexFunc(entries, func(e entry) bool { return e.name == name }); i >= 0 {
		return entries[i].id
	}
	return ""
}

// updateRefs moves the host's branch to the box's tip if that loses no commit, and gives every other reported commit a reference.
func (b *Box) updateRefs(ctx context.Context, repo *Repo, entries []entry, arrival *Arrival) error {
	tip := reported(entries, repo.Ref)
	hostTip, err := b.tip(ctx, repo)
	if err != nil {
		return err
	}
	head := ""
	if b.hasCheckout(repo) {
		if head, err = b.head(ctx, repo); err != nil {
			return err
		}
	}
	t := b.newTransaction(repo)
	agreed := repo.Agreed
	var obstacle Kind
	hasOnlyFollowed := tip == hostTip && hostTip == repo.Agreed // the box has taken the host's commits, and made none
	if tip != "" && tip != repo.Private.Tip && !hasOnlyFollowed {
		arrival.Moved, obstacle = b.mayMove(ctx, repo, head, hostTip, tip)
		if arrival.Moved {
			agreed = tip
		}
	}
	if b.Unattended && (obstacle != "" || arrival.Moved && b.addsGitlink(ctx, repo, hostTip, tip)) {
		arrival.Moved = false
		return ErrNeedsUser
	}
	if arrival.Moved {
		t.moveBranch(hostTip, tip)
	} else if obstacle != "" {
		t.keep(obstacle, repo.Branch(), tip, tip)
	}
	if err := t.keepOthers(ctx, entries, agreed); err != nil {
		return err
	}
	// The index goes first. If the user were to commit between the two steps in the other order, that would take the box's work back.
	var indexErr error
	if arrival.Moved && head == repo.Ref {
		from := hostTip
		if hostTip == tip {
			from = repo.Agreed // an earlier call has moved the branch, and could not update the index
		}
		arrival.Gitlinks, indexErr = b.advanceIndex(ctx, repo, from, tip)
	}
	if err := t.commit(ctx, agreed); err != nil {
		return err
	}
	arrival.Kept = b.worthSaying(repo, t.added)
	if arrival.Moved && b.objects(repo).IsAncestor(ctx, repo.Private.Onto, tip) {
		repo.Private.Floor, repo.Private.Onto = repo.Private.Onto, ""
	}
	if indexErr != nil {
		return fmt.Errorf("branch %s has the commits, but the worktree's index cannot be updated: %w", repo.Branch(), indexErr)
	}
	repo.Agreed = agreed
	repo.Private.Tip = tip
	return nil
}

// takeUnsaid returns the kept references of which to tell the user now. Without a user they are only marked, since the box may have
// replaced them by the time that there is one.
func (b *Box) takeUnsaid(repo *Repo, added []Kept) (unsaid []Kept) {
	for i, kept := range repo.Kept {
		isUnsaid := kept.Unsaid || slices.Contains(added, kept)
		repo.Kept[i].Unsaid = isUnsaid && b.Unattended
		if isUnsaid && !b.Unattended {
			unsaid = append(unsaid, repo.Kept[i])
		}
	}
	return unsaid
}

// worthSaying leaves out of the newly kept references those that the user has no reason to know of.
func (b *Box) worthSaying(repo *Repo, added []Kept) []Kept {
	// A rebase detaches HEAD only until it is finished, and one by sync is expected to leave the old commits behind.
	isRebasing, isSyncing := b.OperationInBox(repo) == "rebase", repo.Private.Onto != ""
	return slices.DeleteFunc(added, func(kept Kept) bool {
		return kept.Kind == Staged || kept.Kind == Detached && isRebasing || kept.Kind == Dropped && isSyncing
	})
}

// ErrNeedsUser means that commits have stayed in the box, for a command of the user's to collect.
var ErrNeedsUser = errors.New("the commits would be set aside, or add a gitlink")

// addsGitlink is also true if it cannot tell. With a gitlink in the index, the git of the user's editor would obey a repository
// that the box puts there.
func (b *Box) addsGitlink(ctx context.Context, repo *Repo, from, to string) bool {
	objects := b.objects(repo)
	from, err := treeish(ctx, objects, from)
	if err != nil {
		return true
	}
	changes, err := objects.Lines(ctx, nil, "diff-tree", "-r", "--no-renames", "--ignore-submodules=none", from, to)
	return err != nil || slices.ContainsFunc(changes, func(change string) bool {
		oldMode, rest, _ := strings.Cut(change, " ")
		return oldMode != ":"+gitlinkMode && strings.HasPrefix(rest, gitlinkMode)
	})
}

// mayMove decides whether the host's branch takes the box's tip. If not, obstacle says why; it is
// empty if the host has those commits anyway.
func (b *Box) mayMove(ctx context.Context, repo *Repo, head, hostTip, tip string) (move bool, obstacle Kind) {
	objects := b.objects(repo)
	floor := repo.Private.Floor
	keepsHostCommits := floor == "" || objects.IsAncestor(ctx, floor, tip) || objects.IsAncestor(ctx, repo.Private.Onto, tip)
	switch {
	case hostTip == tip:
		return true, ""
	case hostTip == repo.Agreed && keepsHostCommits:
	case objects.IsAncestor(ctx, tip, hostTip):
		return false, ""
	case hostTip == repo.Agreed && repo.Private.Tip != hostTip && objects.IsAncestor(ctx, repo.Private.Tip, hostTip):
		return false, Diverged // the box has committed just before the host's commit reached it
	case hostTip == repo.Agreed:
		return false, Rewritten
	case !objects.IsAncestor(ctx, repo.Agreed, hostTip) || !objects.IsAncestor(ctx, hostTip, tip):
		return false, Diverged
	}
	if b.Operation(ctx, repo.Place) != "" { // the user's next commit would record that operation with the wrong parent
		return false, Busy
	}
	if head != repo.Ref {
		// Moving a branch under another checkout would show there as changes.
		elsewhere, err := objects.CheckedOutAt(ctx, repo.Branch())
		if repo.Ref == detached || err != nil || elsewhere != "" && elsewhere != b.dir(repo) {
			return false, Busy
		}
	}
	return true, ""
}

// Operation returns the merge, rebase or pick that the user's git has left unfinished in a checkout, or "".
func (b *Box) Operation(ctx context.Context, place Place) git.Operation {
	return git.InCheckout(b.runner, place.GitDir, place.GitDir).Operation(ctx)
}

// treeish returns commit, or the empty tree if there is none.
func treeish(ctx context.Context, g git.Git, commit string) (string, error) {
	if commit != "" {
		return commit, nil
	}
	return g.Output(ctx, "hash-object", "-t", "tree", "/dev/null")
}

// Explain wraps an error of Collect for the user.
func (b *Box) Explain(err error) error {
	advice := ", and the next command tries again; " +
		"if git refuses a commit, undo that commit in the box and run `git reflog expire --expire=now --all` there"
	switch main := b.Main(); {
	case main != nil && !disk.IsDir(main.CommonDir):
		advice = "; if you have moved the repository, any agentbox command in its new place copies them"
	case ui.DiskFull(err):
		advice = "; make room on the disk, and `agentbox diff` or any other command on the box copies them"
	}
	return ui.Fail("cannot copy the box's commits to your repository: %w", err).Hint("they are safe in %s%s", b.folder.Path("git"), advice)
}
