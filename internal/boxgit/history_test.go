package boxgit

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"agentbox/internal/lists"
	"agentbox/internal/ui"
)

// onMain runs a script in the user's own checkout.
func (f *fixture) onMain(script string) {
	f.t.Helper()
	f.shell(f.Main().CommonDir+"/..", script)
}

// deliver does for a live box what its supervisor does.
func (f *fixture) deliver() (offered bool) {
	f.t.Helper()
	offered, err := f.Offer(f.t.Context(), false)
	check(f.t, err)
	f.callScript("agentbox_git_begin beside")
	f.EndOffer()
	return offered
}

func (f *fixture) catchUp(onto string, merge bool) Outcome {
	f.t.Helper()
	plan, err := f.PlanCatchUp(f.t.Context(), onto)
	check(f.t, err)
	command, err := f.GiveBase(f.t.Context(), plan, merge)
	check(f.t, err)
	f.deliver()
	command[4] = f.folder.Outbox() + "/" + catchUpResultFile
	f.inBox(ui.QuotePOSIX(command...))
	equal(f.t, "announced", kinds(f.collect().Kept), "")
	outcome, _ := f.CatchUpResult()
	return outcome
}

func TestTheBaseAndItsTagsHaveNamesAndAreNotTheBoxsWork(t *testing.T) {
	f := newFixture(t)
	f.onMain("git tag -a -m old v1 HEAD^; git tag light HEAD^; git checkout -qb other; git commit -qm other --allow-empty; git tag -a -m new v2")
	f.inBox(commitFile)
	equal(t, "log and diff", f.inBox("git log --format=%s main..; git diff --name-only main; git tag"), "third\nfile")
	f.collect()
	f.setup.History = AllHistory
	f.prepare()
	equal(t, "tags", f.inBox("git tag; git describe --abbrev=0; git fsck --no-dangling"), "light\nv1\nv1")
	equal(t, "kept", kinds(f.collect().Kept), "")

	check(t, f.DropPrivateDirs(new([]string)))
	f.prepare()
	equal(t, "names in a new git dir", f.inBox("git tag; git log --format=%s main.."), "light\nv1\nthird")
	equal(t, "kept from that", kinds(f.collect().Kept), "")
}

func TestABaseThatTheBoxLacksHasNoName(t *testing.T) {
	f := newFixture(t)
	f.onHost(commitFile)
	check(t, f.DropPrivateDirs(new([]string)))
	f.prepare()
	equal(t, "branches", f.inBox("git branch"), "* work")
}

func TestTheUsersCommitsReachALiveBox(t *testing.T) {
	f := newFixture(t)
	equal(t, "offered without a commit", f.deliver(), false)
	f.inBox(commitFile)
	f.collect()
	f.inBox("echo staged >other; git add other")
	f.onHost("echo host >file; git commit -qam host")
	f.deliver()
	equal(t, "moved by following", f.collect().Moved, false)
	f.onHost("git commit -q --amend -m amended")
	f.deliver()
	f.collect()
	f.inBox("git commit -qm fourth")
	equal(t, "kept", kinds(f.collect().Kept), "")
	equal(t, "in the box", f.inBox("git log --format=%s main..; git status --porcelain"), "fourth\namended\nthird")
	equal(t, "on the host", f.onHost("git log --format=%s main..; git status --porcelain"), "fourth\namended\nthird")
}

func TestALiveBoxThatHasJustCommittedIsNotMoved(t *testing.T) {
	f := newFixture(t)
	f.onHost("git commit -q --allow-empty -m host")
	f.inBox(commitFile)
	f.deliver()
	equal(t, "the box's tip", f.inBox("git log -1 --format=%s"), "third")
	equal(t, "kept", kinds(f.collect().Kept), "diverged")
}

func TestCatchingUpKeepsCommitsAndUncommittedWork(t *testing.T) {
	if testing.Short() {
		t.Skip("runs git several hundred times")
	}
	for merge, want := range map[bool]string{false: "host\nthird", true: "Merge branch 'main' into work\nhost\nthird"} {
		t.Run(fmt.Sprint("merge ", merge), func(t *testing.T) {
			f := newFixture(t)
			f.inBox(commitFile)
			f.collect()
			f.onHost("git commit -q --allow-empty -m host")
			f.inBox("echo edit >>file; echo new >untracked")
			// A branch that began before the box's base has been merged since.
			f.onMain("git checkout -qb old HEAD^; echo old >old; git add old; git commit -qm old; git merge -q --no-edit main; git branch -f main")
			equal(t, "outcome", f.catchUp("", merge), Clean)
			for _, run := range []func(string) string{f.inBox, f.onHost} {
				equal(t, "work", run("git log --format=%s main..; git status --porcelain; cat old"), want+"\n M file\n?? untracked\nold")
			}
			plan, err := f.PlanCatchUp(t.Context(), "")
			check(t, err)
			equal(t, "current", plan.IsCurrent, true)
		})
	}
}

func TestAConflictStaysInTheBoxUntilTheBranchIsPutBack(t *testing.T) {
	f := newFixture(t)
	f.inBox(commitFile)
	f.collect()
	before := f.Unchanged(t.Context())[0]
	f.onMain("echo main >file; git commit -qam main")
	equal(t, "outcome", f.catchUp("", false), Conflict)
	equal(t, "operation and the host's tip", string(f.OperationInBox(f.Main()))+" "+f.onHost("git rev-parse work"), "rebase "+before.Head)

	f.onHost("echo box >file")
	check(t, f.MoveBranch(t.Context(), f.Main(), before.Head, before.Base))
	equal(t, "operation before the box has run", f.OperationInBox(f.Main()), "")
	f.prepare()
	equal(t, "state", f.inBox("git status --porcelain --branch; git log --format=%s main"), "## work\nsecond")
	f.inBox("git commit -q --amend -m amended")
	equal(t, "the box may amend its own commit", f.collect().Moved, true)
	f.prepare()
	equal(t, "a reset is made once", f.inBox("git log -1 --format=%s"), "amended")
}

func TestARewrittenBaseIsRefusedUnlessItIsNamed(t *testing.T) {
	f := newFixture(t)
	f.inBox("echo box >own; git add own; git commit -qm third")
	f.collect()
	f.onMain("echo other >file; git commit -qa --amend -m rewritten")
	_, err := f.PlanCatchUp(t.Context(), "")
	equal(t, "refused", errors.Is(err, ErrBaseRewritten), true)
	equal(t, "outcome", f.catchUp("main", false), Clean)
	equal(t, "history", f.onHost("git log --format=%s"), "third\nrewritten\nfirst")
}

func TestABaseThatChangesABlockedFileIsRefused(t *testing.T) {
	f := newFixture(t, "secret")
	f.onMain("echo newer >secret; git commit -qam secret")
	if _, err := f.PlanCatchUp(t.Context(), ""); err == nil || !strings.Contains(err.Error(), "changed secret") {
		t.Errorf("got %v", err)
	}
}

func TestStandingsNameWhatConflictsWithWhat(t *testing.T) {
	f := newFixture(t)
	ctx, cache := t.Context(), t.TempDir()
	f.onMain(`change() { git checkout -q $1; echo $3 >$2; git add .; git commit -qm $3; git checkout -q main; }
		change '-b a' file a; change '-b b' other b; change main file main; change '-b c' other c`)
	var boxes []*Box
	for _, name := range []string{"a", "b", "c", "work"} {
		repo := &Repo{Place: f.Main().Place, Ref: "refs/heads/" + name, Base: f.Main().Base}
		boxes = append(boxes, &Box{State: State{Parent: f.Parent, Repos: []*Repo{repo}}})
	}
	for range 2 { // the second time from the cache
		standings := Standings(ctx, boxes, Ahead(ctx, boxes), cache)
		got := ""
		for _, b := range boxes {
			s := standings[b]
			others := lists.Map(s.ConflictsWith, func(other *Box) string { return other.Main().Branch() })
			got += fmt.Sprintln(b.Main().Branch(), s.Behind, s.Checked, s.ConflictsWithBase, others)
		}
		equal(t, "standings", got, "a 1 true true []\nb 1 true false [c]\nc 0 true false [b]\nwork 1 true false []\n")
	}
}

func TestTheUserHearsOnlyOfWhatIsStillKept(t *testing.T) {
	f := newFixture(t)
	f.Unattended = true
	for _, step := range []string{"git checkout -qb side; " + commitFile, "echo x >file; git stash -q", "git stash pop -q; git commit -qam more"} {
		f.inBox(step)
		equal(t, "said to nobody", kinds(f.collect().Kept), "")
	}
	f.Unattended = false
	said := f.collect().Kept
	equal(t, "said to the user", kinds(said), "branch")
	equal(t, "its commit", f.onHost("git log -1 --format=%s "+said[0].Ref), "more")
	equal(t, "said again", kinds(f.collect().Kept), "")
}
