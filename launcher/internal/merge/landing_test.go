package merge_test

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/internal/agent"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/errand"
	"agentbox/launcher/internal/merge"
	"agentbox/launcher/internal/recall"
	"agentbox/launcher/internal/spec"
)

// commandLine calls beforeCheck when a throwaway box is about to start. Every check passes, as the fake backend runs no shell.
type commandLine struct{ beforeCheck func() error }

func (c commandLine) Request(_ context.Context, memory *recall.Memory) (spec.Request, error) {
	return spec.Request{Name: memory.Name, Agent: agent.None}, c.beforeCheck()
}

func (commandLine) Send(context.Context, string, string) error { return errors.New("no agent") }

func mergeBoxes(t *testing.T, w *boxtest.World, options merge.Options, names ...string) error {
	return mergeWith(t, w, func() error { return nil }, options, names...)
}

func mergeWith(t *testing.T, w *boxtest.World, beforeCheck func() error, options merge.Options, names ...string) error {
	return merge.Handler{Runner: errand.Runner{Boxes: w.Boxes(), CommandLine: commandLine{beforeCheck}}}.Merge(t.Context(), names, options)
}

// put defines a shell function that commits a file with some text, which is also the commit's message.
const put = `put() { echo "$2" >"$1"; git add "$1"; git commit -qm "$2"; }; `

// makeBox makes a box, and runs a script in its worktree.
func makeBox(w *boxtest.World, name, script string) {
	w.CallsOf(spec.Request{Name: name, Agent: agent.None, Args: []string{"true"}})
	inBox(w, name, script)
}

func inBox(w *boxtest.World, name, script string) {
	w.Shell(put + "cd agentbox-worktrees/" + name + "; " + script)
}

func expect(t *testing.T, w *boxtest.World, script, want string) {
	t.Helper()
	if got := w.Shell(script); got != want {
		t.Errorf("%s:\n got %q\nwant %q", script, got, want)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

const history = "git log --first-parent --format=%s"

func TestWhatLands(t *testing.T) {
	if testing.Short() {
		t.Skip("makes a repository and a box for each of many cases")
	}
	const moveOn = "put main main"
	for name, c := range map[string]struct {
		inCheckout string
		options    merge.Options
		want       string
	}{
		"a fast-forward":         {":", merge.Options{}, "two\none\nfirst\n"},
		"a merge":                {moveOn, merge.Options{}, "Merge branch 'fix'\nmain\nfirst\n"},
		"merge.ff is off":        {"git config merge.ff false", merge.Options{}, "Merge branch 'fix'\nfirst\n"},
		"a message":              {":", merge.Options{Message: "#1 done"}, "#1 done\nfirst\n"},
		"a squash":               {moveOn, merge.Options{Squash: true}, "Squash branch 'fix'\nmain\nfirst\n"},
		"a rebase":               {moveOn, merge.Options{Rebase: true}, "two\none\nmain\nfirst\n"},
		"a rebase of half of it": {"echo one >one; git add one; put main both", merge.Options{Rebase: true}, "two\nboth\nfirst\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := boxtest.New(t)
			makeBox(w, "fix", "put one one; put two two")
			w.Shell(put + c.inCheckout)
			c.options.Verify, c.options.Remove = "make test", true
			var verified string
			w.Must(mergeWith(t, w, func() error {
				verified = w.Shell("git for-each-ref --format='%(tree)' 'refs/agentbox/*/candidate-*'")
				return nil
			}, c.options, "fix"))
			expect(t, w, history+"; cat one two; git status --porcelain", c.want+"one\ntwo\n")
			expect(t, w, "git rev-parse 'HEAD^{tree}'", verified)
			w.Shell("git for-each-ref --format='delete %(refname)' 'refs/agentbox/fix-*/dropped-*' | git update-ref --stdin")
			w.ExpectNothingLeft("")
		})
	}
}

func TestARefusalLeavesTheCheckoutAsItWas(t *testing.T) {
	if testing.Short() {
		t.Skip("makes a repository and a box for each of many cases")
	}
	const evilMerge = "put main main; cd agentbox-worktrees/fix; git merge -q --no-commit main; put more evil"
	const resolved = "put one other; cd agentbox-worktrees/fix; git merge -q main || put one both"
	for name, c := range map[string]struct {
		before, duringCheck string
		rebase              bool
		want                string
	}{
		"a conflict":                {"put one other", ":", false, "fix conflicts with main in:\none"},
		"a conflict in a rebase":    {"put one other", ":", true, "fix conflicts with main in:\none"},
		"a conflict that is merged": {resolved, ":", true, "fix conflicts with main in:\none"},
		"work in a merge commit":    {evilMerge, ":", true, "would lose changes"},
		"only fast-forwards":        {"put main main; git config merge.ff only", ":", false, "allow only fast-forwards"},
		"an untracked file":         {"echo mine >one", ":", false, "overwrite your uncommitted changes to:\none"},
		"a new untracked file":      {":", "echo mine >one", false, "git cannot merge fix"},
		"a new ignored file":        {"echo one >>.git/info/exclude", "echo mine >one", false, "which git ignores here"},
		"the branch moves on":       {":", "put main main", false, "main has moved meanwhile"},
		"the branch moves back":     {"put main main", "git reset -q --hard HEAD^", false, "main has moved meanwhile"},
		"another branch":            {":", "git switch -qc other", false, "the checkout has left main"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const state = "git rev-parse HEAD main; git status --porcelain --ignored; cat one 2>&1 || :"
			w := boxtest.New(t)
			makeBox(w, "fix", "put one one")
			w.Shell(put + c.before)
			want := w.Shell(state)
			err := mergeWith(t, w, func() error {
				want = w.Shell(put + c.duringCheck + "; " + state)
				return nil
			}, merge.Options{Verify: "make test", Rebase: c.rebase}, "fix")
			expectError(t, err, c.want)
			expect(t, w, state, want)
			expect(t, w, "git for-each-ref | grep -e verify -e candidate || :", "")
		})
	}
}

func TestOneOfSeveralBoxesDoesNotStopTheOthers(t *testing.T) {
	if testing.Short() {
		t.Skip("makes and lands several boxes")
	}
	t.Parallel()
	w := boxtest.New(t)
	makeBox(w, "a", "put shared a")
	makeBox(w, "b", "put shared b")
	makeBox(w, "c", "put c c")
	w.Host.DryRun = true
	w.Must(mergeBoxes(t, w, merge.Options{Remove: true, Verify: "make test"}, "a", "b", "c"))
	expect(t, w, history, "first\n")
	w.Host.DryRun = false
	expectError(t, mergeBoxes(t, w, merge.Options{Remove: true}, "a", "b", "c"), "1 of 3 boxes failed: b")
	expect(t, w, history+"; git status --porcelain; ls agentbox-worktrees", "Merge branch 'c'\na\nfirst\nb\n")
}

func TestTheSummarySetsApartABoxThatWasMergedBefore(t *testing.T) {
	t.Parallel()
	w := boxtest.New(t)
	makeBox(w, "a", "put a a")
	makeBox(w, "b", "put b b")
	w.Shell("git merge -q a")
	w.Must(mergeBoxes(t, w, merge.Options{}, "a", "b"))
	if said := w.Said(); !strings.HasSuffix(said, "agentbox: merged: b\nagentbox: had nothing new to merge: a\n") {
		t.Error("the summary is wrong")
	}
}

func TestOnlyABoxWithAnAgentIsToldToResolve(t *testing.T) {
	for _, name := range []string{agent.None, "codex"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := boxtest.New(t)
			w.CallsOf(spec.Request{Name: "fix", Agent: name, Args: []string{"true"}})
			inBox(w, "fix", "put one one")
			w.Shell(put + "git branch other; put one main")
			for _, script := range []string{":", "git switch -q other; put one other"} {
				w.Shell(put + script)
				problem, _ := errors.AsType[*ui.Problem](mergeBoxes(t, w, merge.Options{Rebase: true}, "fix"))
				if !strings.Contains(problem.Fix, "agentbox sync fix") || strings.Contains(problem.Fix, "--resolve") != (name != agent.None) {
					t.Errorf("the hint is %q", problem.Fix)
				}
			}
		})
	}
}

func TestOnlyNewCommitsLandASecondTime(t *testing.T) {
	for want, options := range map[string]merge.Options{
		"three\nmain\ntwo\none\nmain\nfirst\n":                          {Rebase: true},
		"Squash branch 'fix'\nmain\nSquash branch 'fix'\nmain\nfirst\n": {Squash: true, Verify: "make test"},
	} {
		w := boxtest.New(t)
		makeBox(w, "fix", "put file one; put file two")
		w.Shell(put + "put a main")
		w.Must(mergeBoxes(t, w, options, "fix"))
		w.Must(mergeBoxes(t, w, options, "fix"))
		inBox(w, "fix", "put file three")
		w.Shell(put + "put b main")
		w.Must(mergeBoxes(t, w, options, "fix"))
		expect(t, w, history+"; cat file", want+"three\n")
	}
}

func TestTheUsersFiltersDoNotRunOnACandidate(t *testing.T) {
	t.Parallel()
	w := boxtest.New(t)
	makeBox(w, "fix", "put .gitattributes '* filter=note'")
	ran := filepath.Join(w.Root, "ran")
	w.Shell("git config filter.note.smudge 'touch " + ran + "; cat'")
	w.Must(mergeBoxes(t, w, merge.Options{Squash: true, Verify: "make test"}, "fix"))
	if disk.Exists(ran) {
		t.Error("the filter has run")
	}
}

// signing makes a world whose user has an SSH key for signing, and the box fix with two commits of another author.
func signing(t *testing.T) *boxtest.World {
	if _, err := exec.LookPath("ssh-keygen"); err != nil {
		t.Skip(err)
	}
	w := boxtest.New(t)
	makeBox(w, "fix", `export GIT_AUTHOR_NAME=Zoë GIT_AUTHOR_DATE='1700000000 +0530'; put one one; put two "$(printf 'two\n\n# Why\ngpgsig no')"`)
	w.Shell(`ssh-keygen -q -t ed25519 -N '' -f ../key; echo "test@example.com $(cat ../key.pub)" >../signers; git config gpg.format ssh
		git config user.signingkey "$PWD/../key"; git config gpg.ssh.allowedSignersFile "$PWD/../signers"`)
	return w
}

func TestSignaturesVerify(t *testing.T) {
	if testing.Short() {
		t.Skip("makes a repository and a box for each of many cases")
	}
	const signs = "git config commit.gpgsign true; put main main"
	for name, c := range map[string]struct {
		inCheckout string
		options    merge.Options
		want       string
		warns      bool
	}{
		"--sign":                       {":", merge.Options{Sign: true}, "G two\nG one\n", false},
		"--sign with a merge":          {signs, merge.Options{Sign: true}, "G Merge branch 'fix'\nG two\nG one\n", false},
		"--sign with a squash":         {":", merge.Options{Sign: true, Squash: true}, "G Squash branch 'fix'\n", false},
		"a rebase signs as git's does": {signs, merge.Options{Rebase: true}, "G two\nG one\n", false},
		"a verified merge":             {signs, merge.Options{Verify: "make test"}, "G Merge branch 'fix'\nN two\nN one\n", true},
		"a plain merge":                {signs, merge.Options{}, "G Merge branch 'fix'\nN two\nN one\n", true},
		"nobody signs":                 {":", merge.Options{}, "N two\nN one\n", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const authored = "git log --no-merges --format='%an %ad %B' before.."
			w := signing(t)
			w.Shell(put + c.inCheckout + "; git branch before")
			want := w.Shell(authored + "fix")
			c.options.Remove = true
			w.Must(mergeBoxes(t, w, c.options, "fix"))
			expect(t, w, "git log --format='%G? %s' before..; git branch --list fix", c.want)
			if !c.options.Squash {
				expect(t, w, authored, want)
			}
			if strings.Contains(w.Said(), "2 unsigned commits") != c.warns {
				t.Errorf("want a warning: %v", c.warns)
			}
		})
	}
}

func TestSigningThatCannotBeDoneMergesNothing(t *testing.T) {
	for setting, want := range map[string]string{
		"gpg.ssh.program ./one":        "may be inside the project",
		"user.signingkey /no/such/key": "cannot sign the commits of fix",
	} {
		w := signing(t)
		w.Shell("git config " + setting)
		expectError(t, mergeBoxes(t, w, merge.Options{Sign: true}, "fix"), want)
		expect(t, w, history, "first\n")
	}
}
