package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/git/gittest"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
)

func TestMain(m *testing.M) { gittest.Main(m) }

// fixture is a repository with one commit, in which "secret" is blocked and git ignores "ignored".
type fixture struct {
	Workspace
	t   *testing.T
	dir string
}

func newFixture(t *testing.T, initOptions ...string) *fixture {
	t.Helper()
	t.Parallel()
	root := disk.Real(t.TempDir())
	boxes := state.Store{Dir: root + "/state"}
	f := &fixture{t: t, dir: root + "/work"}
	check(t, os.Mkdir(f.dir, 0o755))
	f.shell("git init -q --template= " + strings.Join(initOptions, " ") + `
		printf '[user]\nname=Ann\nemail=ann@example.com\n[maintenance]\nauto=false\n' >>.git/config
		echo ignored >.gitignore; echo '*.crlf text eol=crlf' >.gitattributes; printf 'a\r\n' >a.crlf
		echo one >file; echo private >secret; git add . 2>/dev/null; git commit -qm first`)
	g, err := boxgit.Open(proc.Runner{}, boxes.Box("id"), f.dir)
	check(t, err)
	place := boxgit.Place{Path: ".", GitDir: f.dir + "/.git", CommonDir: f.dir + "/.git"}
	_, err = g.Prepare(t.Context(), boxgit.Setup{Places: []boxgit.Place{place}, History: boxgit.NoGit, Workdir: "/w", Hidden: []string{"secret"}})
	check(t, err)
	f.Workspace = Workspace{Store: StoreOf(boxes, "id"), Git: g}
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
		t.Errorf("%s: got\n%v\nwant\n%v", what, got, want)
	}
}

func (f *fixture) shell(script string) string {
	f.t.Helper()
	command := exec.Command("bash", "-ec", script)
	command.Dir = f.dir
	out, err := command.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v: %s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (f *fixture) save() *Checkpoint {
	f.t.Helper()
	saved, err := f.Save(f.t.Context(), f.Git.Survey, func(c *Checkpoint) { c.Reason = FilesChanged })
	check(f.t, err)
	loaded, err := f.Load(saved.Number)
	check(f.t, err)
	return loaded
}

// restore takes the steps of an undo. It returns the state from before, and what it has not restored.
func (f *fixture) restore(target *Checkpoint) (before *Checkpoint, problems string) {
	f.t.Helper()
	ctx, planner := f.t.Context(), Planner{Workspace: f.Workspace}
	found, err := f.Git.Survey(ctx)
	check(f.t, err)
	var plan Plan
	for range 2 {
		planner.Now, err = f.Capture(ctx, plan.WithOverwritten(found))
		check(f.t, err)
		plan, err = planner.Plan(ctx, target)
		check(f.t, err)
	}
	failures, err := f.Restore(ctx, plan, found, f.Store)
	check(f.t, errors.Join(err, f.Git.MoveBranch(ctx, f.Git.Main(), target.Main().Head, "")))
	return planner.Now, strings.Join(append(plan.Skipped, failures...), "\n")
}

// contents describes every file and link, and the commit.
func (f *fixture) contents() string {
	f.t.Helper()
	lines := []string{f.shell("git rev-parse HEAD")}
	check(f.t, filepath.WalkDir(f.dir, func(path string, entry fs.DirEntry, err error) error {
		if entry.Name() == ".git" {
			return fs.SkipDir
		}
		info, _ := entry.Info()
		if target, err := os.Readlink(path); err == nil {
			lines = append(lines, fmt.Sprintf("%q -> %q", path, target))
		} else if text, err := os.ReadFile(path); err == nil {
			lines = append(lines, fmt.Sprintf("%q %v %q", path, info.Mode()&0o100, text))
		}
		return err
	}))
	return strings.Join(lines, "\n")
}

func TestEveryCheckpointRestoresByteForByte(t *testing.T) {
	names := []string{"file", "a", "a/b", "a/b/c", "-x", `'q "\ ?*'`, `$'line\nbreak'`, ":/colon"}
	steps := []string{
		`make %[1]s; printf '%[2]d\r\n\0' >./%[1]s`, `make %[1]s; echo %[2]d >./%[1]s; chmod +x ./%[1]s`, `make %[1]s; ln -s /%[2]d ./%[1]s`,
		`rm -rf ./%[1]s || :; : %[2]d`, `git add -A; git commit -qm %[2]d --allow-empty; : %[1]s`, `git reset -q --hard; git clean -qfd; : %[1]s %[2]d`,
	}
	const makeRoom = `make() { for p in "$(dirname "$(dirname "./$1")")" "$(dirname "./$1")"; do [ -d "$p" ] || rm -f "$p"; mkdir -p "$p"; done
		rm -rf "./$1"; }; `
	checkpoints := 10
	if testing.Short() {
		checkpoints = 3
	}
	for seed, format := range []string{"sha1", "sha256"} {
		t.Run(format, func(t *testing.T) {
			f, random := newFixture(t, "--object-format="+format), rand.New(rand.NewPCG(uint64(seed), 0))
			var saved []*Checkpoint
			var wanted []string
			for range checkpoints {
				script := makeRoom
				for range 4 {
					script += fmt.Sprintf(steps[random.IntN(len(steps))]+"\n", names[random.IntN(len(names))], random.IntN(1000))
				}
				f.shell(script)
				saved, wanted = append(saved, f.save()), append(wanted, f.contents())
			}
			_, err := f.Changes(t.Context(), saved)
			check(t, err)
			for _, i := range random.Perm(len(saved)) {
				_, problems := f.restore(saved[i])
				equal(t, "problems", problems, "")
				equal(t, fmt.Sprint("checkpoint ", i), f.contents(), wanted[i])
			}
		})
	}
}

func TestLineEndsComeBackAsTheyWere(t *testing.T) {
	f := newFixture(t)
	f.shell(`printf 'lf\n' >new.crlf`)
	wanted, saved := f.contents(), f.save()
	f.shell("rm ./*.crlf")
	f.restore(saved)
	equal(t, "contents", f.contents(), wanted)
}

func TestACheckpointSavedDuringAResetDoesNotDiffer(t *testing.T) {
	f := newFixture(t)
	f.shell("echo two >file; echo new >untracked")
	surveyThenReset := func(ctx context.Context) ([]boxgit.Checkout, error) {
		defer f.shell("git reset -q --hard; git clean -qfd")
		return f.Git.Survey(ctx)
	}
	duringReset, err := f.Save(t.Context(), surveyThenReset, func(c *Checkpoint) { c.Reason = FilesChanged })
	check(t, err)
	f.shell("chmod +x file")
	executable := f.save()
	f.shell("chmod -x file")
	planner := Planner{Workspace: f.Workspace, Now: f.save()}
	for target, want := range map[*Checkpoint]bool{duringReset: false, executable: true} {
		plan, err := planner.Plan(t.Context(), target)
		check(t, err)
		equal(t, fmt.Sprint("checkpoint ", target.Number, " differs"), plan.Differs(), want)
	}
}

func TestATurnThatBeginsWithoutAChangeNamesItsOwnPrompt(t *testing.T) {
	f := newFixture(t)
	_, err := f.Save(t.Context(), f.Git.Survey, func(c *Checkpoint) { c.Reason, c.Prompt = FilesChanged, "first" })
	check(t, err)
	began, err := f.Save(t.Context(), f.Git.Survey, func(c *Checkpoint) { c.Reason, c.Prompt = TurnBegan, "second" })
	check(t, err)
	equal(t, "the checkpoint", fmt.Sprint(began.Number, " ", began.Prompt), "1 second")
}

func TestANameNeedNotBeUTF8(t *testing.T) {
	text, _ := Name("a\xff\n\"").MarshalText()
	var name Name
	check(t, name.UnmarshalText([]byte(strings.ToValidUTF8(string(text), "?"))))
	equal(t, "name", name, "a\xff\n\"")
}

func TestWhatACheckpointLacksIsNeverTouched(t *testing.T) {
	f := newFixture(t)
	f.shell("echo key >ignored; dd if=/dev/null of=huge bs=1 seek=60000000 2>/dev/null; git init -q nested; echo edited >secret")
	saved := f.save()
	equal(t, "left out", strings.Join(saved.LeftOut(), "; "), "huge (larger than 50 MiB); nested/ (git does not look into it)")
	f.shell("rm .gitignore; echo small >huge; rm -rf nested/.git; echo kept >nested/file; echo again >secret")
	_, problems := f.restore(saved)
	equal(t, "problems", strings.Count(problems, "\n")+1, 3)
	equal(t, "contents", f.shell("cat .gitignore ignored huge nested/file secret"), "ignored\nkey\nsmall\nkept\nagain")
}

func TestAnIgnoredFileIsSavedBeforeItIsOverwritten(t *testing.T) {
	f := newFixture(t)
	f.shell("echo old >notes")
	saved := f.save()
	f.shell("echo notes >>.gitignore; echo new >notes")
	before, _ := f.restore(saved)
	equal(t, "restored", f.shell("cat notes"), "old")
	f.restore(before)
	equal(t, "taken back", f.shell("cat notes"), "new")
}

func TestNoLinkIsFollowed(t *testing.T) {
	f := newFixture(t)
	f.shell("mkdir d ../outside; echo mine >d/key; echo theirs >../outside/key")
	saved := f.save()
	found, err := f.Git.Survey(t.Context())
	check(t, err)
	f.shell("rm -r d; ln -s ../outside d") // as a running box can, just after git has looked
	captured, err := f.Capture(t.Context(), found)
	check(t, err)
	equal(t, "read through the link", captured.Main().Files[0].ID, "")
	file := saved.Main().Files[0]
	r := restorer{checkoutPlan: checkoutPlan{target: &Checkout{}, saved: []File{file}}, from: f.Store, dir: folder(f.dir)}
	r.write(func(string) bool { return true })
	r.remove([]string{"d/key"})
	equal(t, "failures", len(r.failures), 1)
	equal(t, "the file outside", f.shell("cat ../outside/key"), "theirs")
}

func TestChangesAndDiffsAreBetweenCheckpoints(t *testing.T) {
	f := newFixture(t)
	first := f.save()
	f.shell("printf 'two\nthree\n' >file; echo new >new")
	second := f.save()
	equal(t, "number without a change", f.save().Number, second.Number)
	f.shell("git add -A; git commit -qm second")
	third := f.save()
	f.shell("rm new")
	changes, err := f.Changes(t.Context(), []*Checkpoint{first, second, third, f.save()})
	check(t, err)
	equal(t, "changes", fmt.Sprint(changes), "[{0 0 0} {2 3 1} {0 0 0} {1 0 1}]")
	var out strings.Builder
	check(t, f.Diff(t.Context(), first, second, &out, "--name-status"))
	equal(t, "diff", out.String(), "M\tfile\nA\tnew\n")
}

func TestABurstPushesOutItsOwnCheckpoints(t *testing.T) {
	f := newFixture(t)
	now := time.Now()
	var newest *Checkpoint
	for i := range 60 {
		c := capturer{objects: objectWriter{dir: f.objects()}}
		c.objects.useFormatOf("")
		id, err := c.objects.write(strings.NewReader(fmt.Sprintf("%02d", i)), 2)
		check(t, err)
		newest = &Checkpoint{Version: 1, Number: i + 1, Reason: FilesChanged, Time: now.Add(time.Duration(i) * time.Second)}
		newest.Checkouts = []Checkout{{Path: ".", Files: []File{{Name: "file", Content: Content{ID: id}}}}}
		if i < 6 { // the first is too old, and five were saved an hour apart
			newest.Time = now.Add(time.Duration(i-6) * time.Hour)
		}
		check(t, f.write(newest))
	}
	check(t, f.thinOut(newest, limits{count: 20, bytes: 1 << 20, age: 5*time.Hour + 30*time.Minute}))
	numbers := f.Numbers()
	if len(numbers) != 15 || numbers[0] != 2 || numbers[14] != 60 || slices.Index(numbers, 6) != 4 {
		t.Errorf("these are left: %v", numbers)
	}
	contents, _ := filepath.Glob(f.objects() + "/*/*")
	equal(t, "contents that are left", len(contents), 15)
	check(t, f.thinOut(newest, limits{count: 20, bytes: newest.StoreBytes / 2, age: 24 * time.Hour}))
	if left := len(f.Numbers()); left > 7 {
		t.Errorf("%d are left at half the size", left)
	}
}

func TestOnlyTheLastCheckpointOutlastsItsBoxAndOnlyForAWeek(t *testing.T) {
	f := newFixture(t)
	f.shell("echo two >file")
	last := f.save()
	last.Number, last.Removed = 2, &Removed{Time: time.Now()}
	check(t, errors.Join(f.write(last), f.Retire(t.Context())))
	equal(t, "numbers and expiry", fmt.Sprint(f.Numbers(), f.IsExpired()), "[2] false")
	last.Removed.Time = last.Time.Add(-8 * 24 * time.Hour)
	check(t, f.write(last))
	equal(t, "expired", f.IsExpired(), true)
	check(t, f.Retire(t.Context()))
	equal(t, "the folder exists", disk.Exists(f.Dir), false)
}

func TestADamagedCheckpointIsPassedOverAndANewerOneRefused(t *testing.T) {
	f := newFixture(t)
	f.save()
	check(t, os.WriteFile(f.file(2), nil, 0o600))
	f.shell("echo two >file")
	equal(t, "next number", f.save().Number, 3)
	check(t, os.WriteFile(f.file(4), []byte(`{"version": 2}`), 0o600))
	_, err := f.Save(t.Context(), f.Git.Survey, func(*Checkpoint) {})
	equal(t, "refused", errors.Is(err, ui.ErrNewerFormat), true)
}
