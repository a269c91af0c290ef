package tripwire

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"agentbox/internal/disk"
)

type countingBox struct{ pauses, halts atomic.Int32 }

func (b *countingBox) Pause(context.Context) func() { return func() { b.pauses.Add(1) } }
func (b *countingBox) Halt(context.Context, error)  { b.halts.Add(1) }

func newWire(t *testing.T) Wire {
	w := Wire{Dir: disk.Real(t.TempDir())}
	for _, name := range []string{"workspace/.git/config", "workspace/src/main.js", "outside/.envrc"} {
		if err := disk.Write(filepath.Join(w.Dir, name), nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return w
}

func (w Wire) shell(t *testing.T, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = w.Workspace()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func (w Wire) caught(t *testing.T) string {
	t.Helper()
	if err := w.Check(t.Context()); err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, held := range w.NewCatches() {
		names = append(names, held.Path)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// Each step is checked before the next, with a watcher and without.
func TestCatches(t *testing.T) {
	for _, steps := range [][]string{
		{"mkdir -p a/.VSCode; : >a/.VSCode/tasks.json; : >a/agents.MD; : >a/x.code-workspace", "a/.VSCode/tasks.json a/agents.MD a/x.code-workspace"},
		{"mkdir .vſcode; : >.vſcode/x", ".vſcode/x"},
		{"mkdir -p .github/hooks .github/workflows; : >.github/hooks/a; : >.github/workflows/b", ".github/hooks/a"},
		{"mkdir -p a/b/c", "", "mv a z", "", ": >z/b/c/.envrc", "z/b/c/.envrc"},
		{"mkdir a; : >a/tasks.json", "", "mv a .vscode", ".vscode/tasks.json"},
		{"mkdir a; ln -s a .claude", ".claude"},
		{"mkdir -p a/hooks; : >a/hooks/b; ln -s a .github; ln -s ../a src/.Config", ".github src/.Config"},
		{"ln -s ../src src/a; ln -s src/main.js b; ln -s $PWD/src c; ln -s . d", ""},
		{"ln -s .. a; ln -s /etc b; ln -s .git/config c; ln -s .. src/up; ln -s src/up/.. d; ln -s $PWD/../outside e", "a b c d e"},
		{"mkdir -p a/b; ln -s ../../src a/b/link", "", "mv a/b b", "b/link"},
		{"mkdir -p a/.git; echo gitdir: x >src/.GIT", "a/.git src/.GIT"},
		{"mkfifo src/.gitignore .gitattributes queue", ".gitattributes src/.gitignore"},
		{"mkdir a; : >a/HEAD", "", "mkdir a/objects", "a/HEAD"},
		{"mkdir -p ../t/a; : >../t/a/.envrc; chmod 100 ../t/a; mv ../t t", "t/a/.envrc"},
		{"mkdir -p ../t/a; : >../t/a/.envrc; chmod 500 ../t/a; mv ../t t", "t/a/.envrc"},
		{"mkdir a", "", "rmdir a; ln -s ../outside a", "a"},
	} {
		for _, watched := range []bool{true, false} {
			w, box, finish := newWire(t), &countingBox{}, func() {}
			if watched {
				var err error
				if finish, err = w.Watch(t.Context(), box); err != nil {
					t.Fatal(err)
				}
			}
			for step := range slices.Chunk(steps, 2) {
				w.shell(t, step[0])
				if got := w.caught(t); got != step[1] {
					t.Errorf("watched=%v, after %s: caught %q, want %q", watched, step[0], got, step[1])
				}
			}
			finish()
			if paused := box.pauses.Load() > 0; paused != (watched && len(w.List()) > 0) {
				t.Errorf("%s: paused is %v", steps[0], paused)
			}
			if !disk.Exists(w.Dir+"/outside/.envrc") || !disk.Exists(w.Workspace()+"/.git/config") {
				t.Errorf("%s: it has moved what is not the box's", steps[0])
			}
		}
	}
}

func TestDeepFolderIsHeldWhole(t *testing.T) {
	w := newWire(t)
	w.shell(t, "mkdir -p "+strings.Repeat("directory/", 100)+"; : >"+strings.Repeat("directory/", 100)+".envrc")
	w.caught(t)
	if held := w.List(); len(held) != 1 || held[0].Kind != tooDeep {
		t.Errorf("held: %+v", held)
	}
}

func TestTrustEndsWithTheContent(t *testing.T) {
	w := newWire(t)
	finish, err := w.Watch(t.Context(), &countingBox{})
	if err != nil {
		t.Fatal(err)
	}
	defer finish()
	w.shell(t, "echo mine >draft; ln draft .envrc")
	w.caught(t)
	if err := w.Release(w.List()[0]); err != nil {
		t.Fatal(err)
	}
	w.shell(t, "echo through the old link >>draft; touch .envrc")
	if got := w.caught(t); got != "" {
		t.Errorf("caught %q although it is unchanged", got)
	}
	w.shell(t, "echo more >>.envrc")
	w.caught(t)
	if text, _ := os.ReadFile(w.List()[0].Stored); string(text) != "mine\nmore\n" {
		t.Errorf("the quarantine has %q", text)
	}
}

func TestCheckDeniesWhenOutOfTime(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	if newWire(t).Check(ctx) == nil {
		t.Error("it passed")
	}
}
