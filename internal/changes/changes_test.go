package changes

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"agentbox/internal/disk"
)

type failer interface {
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// build reads "name=content", "name/" and "name->target".
func build(t failer, dir string, specs ...string) {
	for _, spec := range specs {
		if name, target, isLink := strings.Cut(spec, "->"); isLink {
			must(t, errors.Join(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755), os.Symlink(target, filepath.Join(dir, name))))
		} else if name, content, isFile := strings.Cut(spec, "="); isFile {
			must(t, disk.Write(filepath.Join(dir, name), []byte(content), 0o644))
		} else {
			must(t, os.MkdirAll(filepath.Join(dir, name), 0o755))
		}
	}
}

func treeOf(t failer, dir string) map[string]string {
	tree := map[string]string{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if name, _ := disk.Within(dir, path); name != "." && err == nil {
			content, _ := os.Readlink(path)
			if info.Mode().IsRegular() {
				data, _ := os.ReadFile(path)
				content = string(data)
			}
			tree[name] = fmt.Sprint(info.Mode(), " ", content)
		}
		return err
	}))
	return tree
}

// tick lets the file system's clock move on.
func tick(t failer, dir string) {
	stamp := func() time.Time {
		must(t, os.WriteFile(filepath.Join(dir, "clock"), []byte("x"), 0o600))
		info, err := os.Stat(filepath.Join(dir, "clock"))
		must(t, err)
		return disk.Changed(info)
	}
	for now := time.Now(); !stamp().After(now); {
		time.Sleep(time.Millisecond)
	}
}

func newLayer(t *testing.T, fill func(project string), masked ...string) Layer {
	dir := t.TempDir()
	t.Cleanup(func() { _ = disk.RemoveAll(dir) })
	l := Layer{Project: filepath.Join(dir, "project"), Dir: filepath.Join(dir, "layer"), Masked: masked}
	must(t, os.Mkdir(l.Project, 0o755))
	fill(l.Project)
	l.Began = time.Now()
	must(t, l.Make(t.Context()))
	tick(t, dir)
	return l
}

func layerWith(t *testing.T, specs ...string) Layer {
	return newLayer(t, func(project string) { build(t, project, specs...) }, ".git", "sub/hidden")
}

func scan(t *testing.T, l Layer) []Change {
	list, err := l.Changes(t.Context())
	must(t, err)
	return list
}

// edit ignores the operations that fail, as many do among so few names.
func edit(t *rapid.T, dir string) {
	root, err := os.OpenRoot(dir)
	must(t, err)
	defer root.Close()
	segments := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "\xff -"}), 1, 3)
	name := rapid.Map(segments, func(parts []string) string { return strings.Join(parts, "/") })
	for range rapid.IntRange(0, 25).Draw(t, "edits") {
		switch at := name.Draw(t, "at"); rapid.IntRange(0, 7).Draw(t, "edit") {
		case 0, 1:
			_ = root.MkdirAll(filepath.Dir(at), 0o755)
			_ = root.WriteFile(at, []byte(rapid.SampledFrom([]string{"", "one", "two"}).Draw(t, "text")), 0o644)
		case 2:
			_ = root.MkdirAll(at, 0o755)
		case 3:
			_ = root.RemoveAll(at)
		case 4:
			_ = root.Rename(at, name.Draw(t, "to"))
		case 5:
			_, _ = root.RemoveAll(at), root.Symlink(rapid.SampledFrom([]string{"a", "..", "/", "../b"}).Draw(t, "target"), at)
		case 6:
			_ = root.Chmod(at, rapid.SampledFrom([]fs.FileMode{0o700, 0o755, 0o555, 0o777}).Draw(t, "mode"))
		case 7:
			_ = root.Link(at, name.Draw(t, "to"))
		}
	}
}

// An apply that is cut short after any step is one in which only that many were taken.
func TestApplyGivesTheBoxsTreeWhereverItIsCutShort(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		l := newLayer(t, func(project string) { edit(r, project) })
		edit(r, l.Files())
		want, list := treeOf(r, l.Files()), scan(t, l)
		share := rapid.Bool().Draw(r, "share")
		if rapid.Bool().Draw(r, "whole") {
			_, err := l.Apply(t.Context(), list, Options{Share: share})
			must(r, err)
		} else {
			c := l.planApply(list, false)
			j := journal{Scratch: scratchPrefix + "x", Ready: true, Steps: c.steps()}
			must(r, errors.Join(l.prepare(t.Context(), filepath.Join(l.Project, j.Scratch), c.entries, share), save(l.journalFile(), j)))
			root, err := os.OpenRoot(l.Project)
			must(r, err)
			defer root.Close()
			for _, s := range j.Steps[:rapid.IntRange(0, len(j.Steps)).Draw(r, "steps")] {
				_, err := l.runStep(root, j.Scratch, s)
				must(r, err)
			}
		}
		if finished, err := l.Resume(); !finished || err != nil {
			r.Fatalf("resumed: %v, %v", finished, err)
		}
		if got := treeOf(r, l.Project); !maps.Equal(got, want) {
			r.Fatalf("got  %q\nwant %q", got, want)
		}
	})
}

func TestApplyCutShortWhilePreparingIsUndone(t *testing.T) {
	l := layerWith(t, "file=old")
	want := treeOf(t, l.Project)
	build(t, l.Project, scratchPrefix+"x/0=half")
	must(t, save(l.journalFile(), journal{Scratch: scratchPrefix + "x"}))
	if finished, err := l.Resume(); finished || err != nil || !maps.Equal(treeOf(t, l.Project), want) {
		t.Errorf("%v, %v, %q", finished, err, treeOf(t, l.Project))
	}
}

func TestEditsOnTheHostAreNotOverwrittenUnasked(t *testing.T) {
	for name, c := range map[string]struct {
		host   func(project string)
		during bool
		want   string
	}{
		"edited during the run":  {func(p string) { build(t, p, "dir/file=mine") }, true, "dir/file"},
		"edited after it":        {func(p string) { build(t, p, "dir/file=mine") }, false, "dir/file"},
		"saved again unchanged":  {func(p string) { build(t, p, "dir/file=old") }, false, ""},
		"made the same edit":     {func(p string) { build(t, p, "dir/file=new") }, false, ""},
		"removed":                {func(p string) { must(t, os.Remove(p+"/dir/file")) }, false, "dir/file"},
		"made the new file":      {func(p string) { build(t, p, "added=mine") }, false, "added"},
		"edited a deleted file":  {func(p string) { build(t, p, "gone/file=mine") }, false, "gone/file"},
		"added to a deleted one": {func(p string) { build(t, p, "gone/mine=mine") }, true, "gone/mine"},
		"added to a replaced":    {func(p string) { build(t, p, "replaced/mine=mine") }, false, "replaced!"},
		"swapped in a link": {func(p string) {
			must(t, errors.Join(os.Rename(p+"/dir", p+"/moved"), os.Symlink("moved", p+"/dir")))
		}, false, "dir/file dir!"},
	} {
		l := layerWith(t, "dir/file=old", "gone/file=old", "replaced/file=old")
		must(t, errors.Join(os.RemoveAll(l.Files()+"/gone"), os.RemoveAll(l.Files()+"/replaced")))
		build(t, l.Files(), "dir/file=new", "added=new", "replaced=new")
		if !c.during {
			scan(t, l)
		}
		c.host(l.Project)
		before := treeOf(t, l.Project)
		_, err := l.Apply(t.Context(), scan(t, l), Options{})
		var got []string
		if clashed, ok := errors.AsType[*ClashError](err); ok {
			for _, clash := range clashed.Clashes {
				got = append(got, clash.Path+map[bool]string{true: "!"}[clash.Firm])
			}
		}
		if strings.Join(got, " ") != c.want || (err != nil) != (c.want != "") || err != nil && !maps.Equal(before, treeOf(t, l.Project)) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
		_, err = l.Apply(t.Context(), scan(t, l), Options{Overwrite: true})
		if firm := strings.HasSuffix(c.want, "!"); firm != (err != nil) || !firm && !maps.Equal(treeOf(t, l.Files()), treeOf(t, l.Project)) {
			t.Errorf("%s, overwritten: %v, %q", name, err, treeOf(t, l.Project))
		}
	}
}

func TestGitAndMaskedPathsStayAsTheyAre(t *testing.T) {
	l := layerWith(t, ".git/config=real", "sub/hidden=secret", "sub/file=old", "vendor/.git/HEAD=real")
	if disk.Exists(l.Files()+"/.git") || disk.Exists(l.Files()+"/sub/hidden") {
		t.Fatal("the copy has a masked path")
	}
	want := treeOf(t, l.Project)
	delete(want, "sub/file")
	must(t, errors.Join(os.RemoveAll(l.Files()+"/sub"), os.RemoveAll(l.Files()+"/vendor")))
	build(t, l.Files(), ".git/hooks/pre-commit=x", "new/.GiT/config=x", ".g\u200cit/x=x", "git~1=x")
	_, err := l.Apply(t.Context(), Select(scan(t, l), nil), Options{})
	if got := treeOf(t, l.Project); err != nil || !maps.Equal(got, want) {
		t.Errorf("%v: %q", err, got)
	}
}

func TestLeavingOut(t *testing.T) {
	l := layerWith(t, "gone/kept=old", "gone/file=old")
	must(t, os.RemoveAll(l.Files()+"/gone"))
	build(t, l.Files(), "new/deep/unwanted=x", "wanted=x")
	_, err := l.Apply(t.Context(), Select(scan(t, l), NewPathSet([]string{"gone/kept", "./new/deep/unwanted"})), Options{})
	if got := slices.Sorted(maps.Keys(treeOf(t, l.Project))); err != nil || strings.Join(got, " ") != "gone gone/kept wanted" {
		t.Errorf("%v: %q", err, got)
	}
}

func TestWhatIsExpected(t *testing.T) {
	l := layerWith(t, `package.json={"scripts": {}}`, `web/package.json={"scripts": {}}`, "composer.json={}", "node_modules/up->..")
	build(t, l.Files(),
		`package.json={"scripts": {}, "dependencies": {"a": "1"}}`, `web/package.json={"scripts": {"prepare": "x"}}`, "package-lock.json={}",
		"node_modules/a/index.js=x", "node_modules/.bin/a->../a/index.js", "node_modules/keys->/etc",
		"node_modules/sly->up/..", "node_modules/hooks->../.git/hooks",
		"vendor/a.php=x", "web/vendor/a.js=x", "web/node_modules=x", ".vscode/tasks.json={}", "empty/",
		".venv/pyvenv.cfg=x", ".venv/bin/python->python3", ".venv/bin/python3->/usr/bin/python0", ".venv/bin/python4->/etc")
	groups, findings := l.Sort(scan(t, l))
	var got []string
	for _, group := range groups {
		got = append(got, group.Path)
	}
	got = append(got, "|")
	for _, finding := range findings {
		got = append(got, finding.Path+map[bool]string{true: "!"}[finding.Note != ""])
	}
	const want = ".venv node_modules package-lock.json package.json vendor | .venv/bin/python3! .venv/bin/python4! .vscode/tasks.json! empty " +
		"node_modules/hooks! node_modules/keys! node_modules/sly! web/node_modules web/package.json web/vendor/a.js"
	if strings.Join(got, " ") != want {
		t.Errorf("got %s", got)
	}
}
