package disk

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"agentbox/internal/ui"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReadStored(t *testing.T) {
	type stored struct {
		Version int
		Name    string
	}
	damaged := errors.New("damaged")
	for name, c := range map[string]struct {
		content string
		want    stored
		err     error
	}{
		"missing":             {},
		"current":             {content: `{"version": 2, "name": "a"}`, want: stored{2, "a"}},
		"older":               {content: `{"version": 1, "name": "a"}`, want: stored{1, "a"}},
		"newer, in new shape": {content: `{"version": 3, "name": []}`, err: ui.ErrNewerFormat},
		"wrong type":          {content: `{"version": 2, "name": []}`, err: damaged},
		"cut short":           {content: `{"version": 2, "na`, err: damaged},
		"null":                {content: "null\n", err: damaged},
	} {
		path := filepath.Join(t.TempDir(), "stored.json")
		if c.content != "" {
			must(t, Write(path, []byte(c.content), 0o600))
		}
		if got, err := ReadStored[stored](path, 2, UnlessMissing(damaged)); got != c.want || !errors.Is(err, c.err) {
			t.Errorf("%s: got %v, %v; want %v, %v", name, got, err, c.want, c.err)
		}
		if _, err := ReadStored[stored](path, 2, Ignore); (err != nil) != errors.Is(c.err, ui.ErrNewerFormat) {
			t.Errorf("%s: Ignore must pass on only a newer format, and gave %v", name, err)
		}
	}
}

func TestFailedCreateKeepsTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "export")
	must(t, Write(path, []byte("old"), 0o600))
	err := Create(path, func(w io.Writer) error {
		_, _ = io.WriteString(w, "half")
		return io.ErrUnexpectedEOF
	})
	if got, _ := os.ReadFile(path); !errors.Is(err, io.ErrUnexpectedEOF) || string(got) != "old" || len(List(dir)) != 1 {
		t.Errorf("got %v, the content %q and the files %v", err, got, List(dir))
	}
}

func TestReadUntrusted(t *testing.T) {
	top := t.TempDir()
	dir := filepath.Join(top, "box")
	must(t, Write(filepath.Join(top, "outside"), []byte("no"), 0o600))
	must(t, Write(filepath.Join(dir, "fits"), []byte("1234"), 0o600))
	must(t, Write(filepath.Join(dir, "large"), []byte("12345"), 0o600))
	must(t, os.Symlink("../outside", filepath.Join(dir, "link")))
	must(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	if got, err := ReadUntrusted(dir, "fits", 4); err != nil || string(got) != "1234" {
		t.Errorf("got %q, %v", got, err)
	}
	for _, name := range []string{"large", "link", "pipe", "../outside", "."} {
		if got, err := ReadUntrusted(dir, name, 4); err == nil {
			t.Errorf("%s was read as %q", name, got)
		}
	}
}

func TestPackAndUnpackCarryOnlyTheNamedFolders(t *testing.T) {
	from := t.TempDir()
	to := t.TempDir()
	must(t, Write(filepath.Join(from, "a/sub/file"), []byte("text"), 0o600))
	must(t, Write(filepath.Join(from, "b/other"), nil, 0o600))
	must(t, os.Symlink("sub/file", filepath.Join(from, "a/link")))
	var archive bytes.Buffer
	must(t, Pack(&archive, map[string]string{"/out": from + "/a", "/outer": from + "/b", "/none": from + "/missing"}))
	must(t, Unpack(&archive, map[string]string{"/out": to}))
	if got, _ := os.ReadFile(filepath.Join(to, "sub/file")); string(got) != "text" || len(List(to)) != 1 {
		t.Errorf("got the content %q and the files %v", got, List(to))
	}
}

func TestLockIsHeldUntilReleased(t *testing.T) {
	path := filepath.Join(t.TempDir(), "locks", "one")
	release, err := Lock(t.Context(), path, func() {})
	must(t, err)
	if !Held(path) {
		t.Error("the lock is not held")
	}
	release()
	release()
	if Held(path) {
		t.Error("the lock is still held")
	}
}

func TestMoveAsideTriesTheNextFolder(t *testing.T) {
	dir := t.TempDir()
	must(t, Write(dir+"/file", nil, 0o600))
	must(t, Write(dir+"/blocked", nil, 0o600))
	place, err := MoveAside(dir+"/file", []string{dir + "/blocked", dir + "/trash", dir + "/unused"}, "label")
	if err != nil || filepath.Dir(place) != dir+"/trash" || !Exists(place) || Exists(dir+"/file") {
		t.Errorf("got %s, %v", place, err)
	}
}

func TestPaths(t *testing.T) {
	for path, want := range map[string]bool{"/a/b": true, "/a/b/..c": true, "/a/bc": false, "/a/b/../c": false, "/a": false, "b": false} {
		if IsWithin("/a/b", path) != want {
			t.Errorf("IsWithin(/a/b, %s) is not %v", path, want)
		}
	}
	dir := Real(t.TempDir())
	must(t, os.Mkdir(dir+"/real", 0o700))
	must(t, Link("real", dir+"/link"))
	if got := Real(dir + "/link/not/yet"); got != dir+"/real/not/yet" {
		t.Errorf("Real gave %s", got)
	}
	if !HasLink(dir, "link/not/yet") || HasLink(dir, "real/not/yet") {
		t.Error("HasLink must find a link above the last name, and only a link")
	}
	if Digest("ab", "c") == Digest("a", "bc") {
		t.Error("Digest ignores where one part ends")
	}
}

func TestRemoveLargeTreeFollowsNoLink(t *testing.T) {
	dir := t.TempDir()
	tree, outside := filepath.Join(dir, "tree"), filepath.Join(dir, "outside")
	err := errors.Join(
		Write(filepath.Join(outside, "folder", "file"), nil, 0o600),
		Write(filepath.Join(tree, "a", "read-only", "file"), nil, 0o600),
		os.Chmod(filepath.Join(tree, "a", "read-only"), 0o500),
		os.Symlink(outside, filepath.Join(tree, "link")),
		os.Symlink("../../outside", filepath.Join(tree, "a", "link")),
		os.Symlink(outside, filepath.Join(dir, "link")),
		RemoveLargeTree(filepath.Join(dir, "link")),
		RemoveLargeTree(tree))
	if left := List(dir); err != nil || len(left) != 1 || !Exists(filepath.Join(outside, "folder", "file")) {
		t.Errorf("got %v, and %q are left", err, left)
	}
}
