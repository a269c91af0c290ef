package boxgit

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"agentbox/internal/disk"
	"agentbox/internal/git/gittest"
	"agentbox/internal/link"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
	"agentbox/internal/state"
)

const testRun = "run"

func TestMain(m *testing.M) { gittest.Main(m) }

// fixture is a repository with two commits on main, and a box that works on the branch "work" in a worktree.
type fixture struct {
	*Box
	t     *testing.T
	setup Setup
}

func newFixture(t *testing.T, hidden ...string) *fixture {
	t.Helper()
	t.Parallel()
	dir := disk.Real(t.TempDir())
	box, err := Open(proc.Runner{}, state.Store{Dir: dir + "/state"}.Box("id"), dir+"/work")
	check(t, err)
	f := &fixture{Box: box, t: t}
	f.shell(dir, `git init -q --template= -b main project; cd project
		printf '[user]\nname=Ann\nemail=ann@example.com\n[maintenance]\nauto=false\n[remote "origin"]\nurl=https://token@example.com/r\n' >>.git/config
		echo old >file; echo private >secret; git add .; git commit -qm first
		echo new >file; git commit -qam second; git worktree add -q -b work ../work`)
	place := Place{Path: ".", GitDir: dir + "/project/.git/worktrees/work", CommonDir: dir + "/project/.git"}
	f.setup = Setup{Name: "work", Places: []Place{place}, Workdir: f.workspace, Hidden: hidden, Fresh: true, Pushes: true}
	f.Parent = "refs/heads/main"
	f.MadeBranch = true
	check(t, os.MkdirAll(f.folder.Outbox(), 0o700))
	f.prepare()
	return f
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (f *fixture) shell(dir, script string, env ...string) string {
	f.t.Helper()
	var stderr strings.Builder
	command := exec.Command("bash", "-ec", script)
	command.Dir = dir
	command.Env = append(os.Environ(), env...)
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		f.t.Fatalf("%v: %s", err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (f *fixture) onHost(script string) string {
	f.t.Helper()
	return f.shell(f.workspace, script)
}

// inBox runs a script in the workspace, with the private git dir in place of the host's.
func (f *fixture) inBox(script string) string {
	f.t.Helper()
	return f.shell(f.workspace, script, "GIT_DIR="+PrivateDir(f.folder, f.Main().Place))
}

// withHostPaths stands in for a container's mounts.
func (f *fixture) withHostPaths(text []byte) string {
	return strings.NewReplacer(BoxDirs, f.folder.Path("git"), boxStores, f.folder.Inbox()+"/git").Replace(string(text))
}

// callScript calls a function of git.sh, as the entry script does.
func (f *fixture) callScript(call string) {
	f.t.Helper()
	if err := exec.Command("bash", "-c", "shopt -s globstar").Run(); err != nil {
		f.t.Skip("git.sh needs bash 4")
	}
	f.shell(f.workspace, "set +e\n"+f.withHostPaths(Script)+call+"; true",
		"agentbox_in="+f.folder.Inbox(), "agentbox_out="+f.folder.Outbox(), "agentbox_run="+testRun)
}

func (f *fixture) prepare() Prepared {
	f.t.Helper()
	prepared, err := f.Prepare(f.t.Context(), f.setup)
	check(f.t, err)
	for _, name := range []string{"config", "objects/info/alternates"} {
		file := filepath.Join(PrivateDir(f.folder, f.Main().Place), name)
		text, err := os.ReadFile(file)
		check(f.t, err)
		check(f.t, os.WriteFile(file, []byte(f.withHostPaths(text)), 0o600))
	}
	f.callScript("agentbox_git_begin main")
	return prepared
}

// collect has the box report, and returns what has arrived.
func (f *fixture) collect() Arrival {
	f.t.Helper()
	f.callScript("agentbox_git_report")
	arrivals, err := f.Collect(f.t.Context(), testRun)
	check(f.t, err)
	f.DropReport(testRun)
	if len(arrivals) == 0 {
		return Arrival{}
	}
	return arrivals[0]
}

func kinds(kept []Kept) string {
	names := lists.Map(kept, func(k Kept) string { return string(k.Kind) })
	slices.Sort(names)
	return strings.Join(names, " ")
}

const commitFile = "echo box >file; git commit -qam third"

func TestPrivateDirHasOnlyTheTipUntilMoreIsAskedFor(t *testing.T) {
	f := newFixture(t)
	equal(t, "history and status", f.inBox("git log --format=%s; git status --porcelain"), "second")
	equal(t, "older commit", f.inBox("git cat-file -e "+f.onHost("git rev-parse HEAD^")+" || echo missing"), "missing")
	equal(t, "identity", f.inBox("git config user.name"), "Ann")
	equal(t, "remote's token", strings.Contains(f.inBox("git config --list"), "token@"), false)

	f.setup.History = AllHistory
	equal(t, "replaced", f.prepare().Replaced, false)
	equal(t, "deepened history", f.inBox("git log --format=%s"), "second\nfirst")
}

func TestHiddenFileIsUnreadableAndSurvivesACommit(t *testing.T) {
	f := newFixture(t, "secret")
	equal(t, "content", f.inBox("git cat-file blob HEAD:secret || echo missing"), "missing")
	f.inBox("rm secret; " + commitFile)
	equal(t, "moved", f.collect().Moved, true)
	equal(t, "content on the host", f.onHost("git show work:secret"), "private")
}

func TestCollectMovesTheBranchAndTheIndexOnce(t *testing.T) {
	f := newFixture(t)
	f.inBox(commitFile)
	equal(t, "moved", f.collect().Moved, true)
	equal(t, "history and status", f.onHost("git log --format=%s; git status --porcelain"), "third\nsecond\nfirst")
	equal(t, "moved again", f.collect().Moved, false)
	equal(t, "ahead", Ahead(t.Context(), []*Box{f.Box})[f.Box], 1)
}

func TestHostCommitReachesTheBox(t *testing.T) {
	f := newFixture(t)
	f.onHost("echo host >file; git commit -qam host")
	f.prepare()
	equal(t, "history and status", f.inBox("git log --format=%s; git status --porcelain"), "host\nsecond")
}

func TestCollectKeepsWhatTheBranchCannotTake(t *testing.T) {
	for name, test := range map[string]struct{ host, box, kept, tip string }{
		"both commit":        {"git commit -q --allow-empty -m host", commitFile, "diverged", "host"},
		"host's tip amended": {"", "git commit -q --amend -m other", "rewritten", "second"},
		"host is merging":    {`git rev-parse HEAD >"$(git rev-parse --git-dir)/MERGE_HEAD"`, commitFile, "busy", "second"},
		"own commit amended": {"", commitFile + "; git commit -q --amend -m other", "dropped", "other"},
		"other references":   {"", "git checkout -qb side; " + commitFile + "; git tag v1; echo x >file; git stash -q", "branch stash tag", "second"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.onHost(test.host)
			f.inBox(test.box)
			arrival := f.collect()
			equal(t, "kept", kinds(arrival.Kept), test.kept)
			equal(t, "tip and tags", f.onHost("git log -1 --format=%s work; git tag"), test.tip)
			for _, kept := range arrival.Kept {
				equal(t, kept.Ref, f.onHost("git rev-parse "+kept.Ref), kept.ID)
			}
		})
	}
}

func TestCollectRefusesABadReportAndTakesTheNextOne(t *testing.T) {
	f := newFixture(t)
	f.inBox(commitFile)
	f.callScript("agentbox_git_report")
	f.shell(f.folder.Outbox(), "cp run.main.refs refs; cp run.main.pack pack")
	for damage, want := range map[string]string{
		"head -1 refs >run.main.refs":                     ErrNoReport.Error(),
		"rm run.main.refs; echo full >run.main.error":     "git failed in the box: full",
		`printf 'main HEAD\nend\n' >run.main.refs`:        "which is no object id",
		"rm run.main.pack":                                "is missing from what the box sent",
		"head -c 40 pack >run.main.pack":                  "git refuses them",
		"rm run.main.pack; mkfifo run.main.pack":          "not a regular file",
		"mv run.main.pack ../p; ln -s ../p run.main.pack": "escapes",
	} {
		f.shell(f.folder.Outbox(), "rm -f run.*; cp refs run.main.refs; cp pack run.main.pack; "+damage)
		arrivals, err := f.Collect(t.Context(), testRun)
		if len(arrivals) > 0 || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("after `%s`: got %v and %v, want %q", damage, arrivals, err, want)
		}
	}
	equal(t, "tip", f.onHost("git log -1 --format=%s"), "second")
	equal(t, "packs and temporary folders", f.shell(f.Main().CommonDir, "find objects -name '*.pack' -o -name 'tmp_*'"), "")
	f.DropReport(testRun)
	equal(t, "moved by a sound report", f.collect().Moved, true)
}

func TestCollectRefusesAMalformedCommit(t *testing.T) {
	f := newFixture(t)
	f.inBox(`git cat-file commit HEAD | sed '/^parent/d; s/^author .*/author nobody/' |
		git hash-object -t commit -w --literally --stdin >"$GIT_DIR/refs/heads/bad"`)
	f.callScript("agentbox_git_report")
	if _, err := f.Collect(t.Context(), testRun); err == nil || !strings.Contains(err.Error(), "git refuses them") {
		t.Errorf("got %v", err)
	}
}

func TestDestroyedPrivateDirIsReplaced(t *testing.T) {
	f := newFixture(t)
	f.inBox(`rm "$GIT_DIR/HEAD"`)
	equal(t, "destroyed", f.collect().Destroyed, true)
	prepared := f.prepare()
	equal(t, "replaced", prepared.Replaced, true)
	equal(t, "warnings that the old one was moved aside", len(prepared.Warnings), 1)
	equal(t, "history", f.inBox("git log --format=%s"), "second")
}

func TestUncommittedWorkIsListedAndCommitted(t *testing.T) {
	f := newFixture(t)
	f.Mountpoints = []string{"mounted"}
	f.inBox("echo edit >file; rm secret; touch 'a b' mounted")
	paths, err := f.Uncommitted(t.Context())
	check(t, err)
	equal(t, "paths", strings.Join(paths, ","), "a b,file,secret")
	check(t, f.CheckCommittable(t.Context()))
	check(t, f.CommitAll(t.Context(), "rest"))
	equal(t, "commit and status", f.onHost("git show --format= --name-status; git status --porcelain"), "A\ta b\nM\tfile\nD\tsecret\n?? mounted")
}

func TestUnmergedCommitOutlivesItsBox(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	f.inBox(commitFile)
	f.collect()
	f.onHost("git branch other; git update-ref refs/remotes/a/b/other HEAD")
	equal(t, "spare if the user's branch has the commit", f.CanDeleteBranch(ctx, "work", NewBoxBranches(nil)), true)
	lines, err := f.Unmerged(ctx, "work", NewBoxBranches([]string{"other"}))
	if err != nil || len(lines) != 1 || !strings.HasSuffix(lines[0], " third") {
		t.Errorf("if only another box's branch has the commit: got %q, %v", lines, err)
	}

	f.onHost("git branch -D other; git update-ref -d refs/remotes/a/b/other")
	_, err = f.Release(ctx, "work", true)
	check(t, err)
	equal(t, "commits that stay", f.onHost("git for-each-ref --format='%(subject)' "+f.Prefix), "third")
}

func TestBoxMayPushOnlyItsOwnBranch(t *testing.T) {
	f := newFixture(t)
	tip := f.Main().Agreed
	check(t, f.MayPush(t.Context(), link.Push{Remote: "origin", Ref: "refs/heads/work", Commit: tip}))
	for _, request := range []link.Push{
		{Remote: "origin", Ref: "refs/heads/main", Commit: tip},
		{Remote: "unknown", Ref: "refs/heads/work", Commit: tip},
		{Remote: "origin", Ref: "refs/heads/work"},
	} {
		if _, forbidden := errors.AsType[Forbidden](f.MayPush(t.Context(), request)); !forbidden {
			t.Errorf("%+v is not forbidden", request)
		}
	}
}

func TestANamedPipeInTheWorkspaceIsAnErrorAndNoHang(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for git to time out")
	}
	f := newFixture(t)
	f.inBox("mkdir d; touch d/file; mkfifo d/.gitignore")
	if _, err := f.Uncommitted(t.Context()); err == nil || !strings.Contains(err.Error(), "d/.gitignore, which is a named pipe") {
		t.Errorf("got %v", err)
	}
}
