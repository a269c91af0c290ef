package worktree

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/git/gittest"
	"agentbox/internal/proc"
)

func TestMain(m *testing.M) { gittest.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect runs a script in dir, and compares its output.
func expect(t *testing.T, dir, script, want string) {
	t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = dir
	out, err := command.CombinedOutput()
	if got := strings.TrimSuffix(string(out), "\n"); err != nil || got != want {
		t.Fatalf("%s: got %q and %v, want %q", script, got, err, want)
	}
}

// newRepo makes a repository with one commit on main, and runs a script in it.
func newRepo(t *testing.T, script string) *git.Repo {
	t.Helper()
	t.Parallel()
	dir := t.TempDir()
	expect(t, dir, `git init -q --template= -b main project; cd project
		printf '[user]\nname=Ann\nemail=ann@example.com\n[maintenance]\nauto=false\n' >>.git/config
		echo one >file; git add .; git commit -qm first; `+script, "")
	repo, err := git.Discover(t.Context(), proc.Runner{}, filepath.Join(dir, "project"))
	check(t, err)
	check(t, Hide(repo))
	return repo
}

func create(t *testing.T, repo *git.Repo, branch string) (plan Plan, undo func() error) {
	t.Helper()
	plan, err := Resolve(t.Context(), repo, branch, "")
	check(t, err)
	held, err := os.Open(os.DevNull)
	check(t, err)
	defer held.Close()
	undo, err = Create(t.Context(), repo, plan, held)
	check(t, err)
	return plan, undo
}

func TestCreateIsReusedAndUndoLeavesNothing(t *testing.T) {
	repo := newRepo(t, "")
	plan, undo := create(t, repo, "team/work")
	expect(t, plan.Path, "git branch --show-current; cat file", "team/work\none")
	if again, err := Resolve(t.Context(), repo, "team/work", ""); err != nil || !again.Exists || !IsComplete(repo, plan.Path) {
		t.Errorf("got %+v, %v", again, err)
	}
	check(t, undo())
	expect(t, repo.Root, "ls; git branch; git worktree list | grep -c .", "file\n* main\n1")
}

func TestDeletedWorktreeIsMadeAgainAndUndoKeepsItsBranch(t *testing.T) {
	repo := newRepo(t, "")
	plan, _ := create(t, repo, "work")
	check(t, os.RemoveAll(plan.Path))
	_, undo := create(t, repo, "work")
	expect(t, plan.Path, "cat file", "one")
	check(t, undo())
	expect(t, repo.Root, "git branch", "* main\n  work")
}

func TestResolveRefuses(t *testing.T) {
	repo := newRepo(t, `mkdir -p `+Folder+`/taken/x; git update-ref refs/remotes/a/twice HEAD; git update-ref refs/remotes/b/twice HEAD`)
	for branch, want := range map[string]string{
		"../up":  "not a valid branch name",
		"main":   "is checked out at",
		"main/x": "cannot exist beside branch main",
		"taken":  "is not a worktree of this repository",
		"twice":  "several remotes",
	} {
		if _, err := Resolve(t.Context(), repo, branch, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", branch, err, want)
		}
	}
}

func TestCarryAndUndoKeepWhatIsStaged(t *testing.T) {
	const status, changes = "git status --porcelain", "M  file\n?? new"
	repo := newRepo(t, "echo two >file; git add file; touch new")
	plan, _ := create(t, repo, "work")
	if _, err := Carry(t.Context(), repo, plan, []string{filepath.Join(repo.Root, "new")}); err == nil {
		t.Fatal("a file that the launch needs was carried away")
	}
	carried, err := Carry(t.Context(), repo, plan, nil)
	check(t, err)
	expect(t, repo.Root, status, "")
	expect(t, plan.Path, status, changes)
	check(t, carried.Undo(t.Context()))
	expect(t, repo.Root, status+"; git stash list", changes)
	expect(t, plan.Path, status, "")

	expect(t, plan.Path, "echo own >new", "")
	if _, err := Carry(t.Context(), repo, plan, nil); err == nil || !strings.Contains(err.Error(), "both here and in") {
		t.Errorf("with the same path changed in the worktree: got %v", err)
	}
}

func TestCopyIncludedTakesOnlyIgnoredFilesAndOverwritesNone(t *testing.T) {
	repo := newRepo(t, `echo '*.env' >.gitignore; printf 'a.env\nb.env\nplain\n' >`+IncludeFile+`
		for name in a.env b.env c.env plain; do echo host >$name; done`)
	plan, _ := create(t, repo, "work")
	expect(t, plan.Path, "echo own >b.env", "")
	_, err := CopyIncluded(t.Context(), repo, repo.Root, plan.Path)
	check(t, err)
	expect(t, plan.Path, "grep . *", "a.env:host\nb.env:own\nfile:one")
}

func TestSubmoduleIsClonedFromTheCheckoutAndKeepsItsOrigin(t *testing.T) {
	repo := newRepo(t, `git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add "$PWD/../lib" lib; git commit -qm lib
		git -C lib remote set-url origin /gone; rm -rf ../lib`)
	plan, _ := create(t, repo, "work")
	if problems, err := AddSubmodules(t.Context(), repo, repo.Root, plan); err != nil || len(problems) > 0 {
		t.Fatal(problems, err)
	}
	expect(t, plan.Path, "cat lib/file; git -C lib config --get-all remote.origin.url; git status --porcelain", "one\n/gone")
}

func TestRelinkLeavesTheOriginalOfACopyAlone(t *testing.T) {
	repo := newRepo(t, "")
	plan, _ := create(t, repo, "work")
	expect(t, repo.Root, "cp -R . ../copy", "")
	copied, err := git.Discover(t.Context(), proc.Runner{}, disk.Real(repo.Root+"/../copy"))
	check(t, err)
	path := Path(copied, "work")
	admin := StrayAdminDir(copied, "work")
	if admin == "" {
		t.Fatal("the copy's worktree was not found")
	}
	check(t, Relink(t.Context(), copied, path, admin, nil))
	if !PointsTo(path, copied.AdminDir(path)) || !PointsTo(plan.Path, repo.AdminDir(plan.Path)) {
		t.Error("a worktree is not linked to its own repository")
	}
}
