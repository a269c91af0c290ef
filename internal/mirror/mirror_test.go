package mirror

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestMovedFoldersAreFollowed(t *testing.T) {
	m := Mirror{From: t.TempDir(), Dir: t.TempDir()}
	if err := errors.Join(m.Fill(t.Context()), m.Follow(t.Context(), func(error) {})); err != nil {
		t.Fatal(err)
	}
	box := os.DirFS(filepath.Join(m.Dir, Files))
	for _, step := range [][2]string{
		{"mkdir -p src/deep new; printf 1 >src/deep/a; printf 1 >new/b", "new/b=1 src/deep/a=1"},
		{"mv src lib", "lib/deep/a=1 new/b=1"},
		{"printf 2 >lib/deep/a", "lib/deep/a=2 new/b=1"},
		{"mv lib old; mv new lib", "lib/b=1 old/deep/a=2"},
		{"printf 3 >lib/b; printf 3 >old/deep/a", "lib/b=3 old/deep/a=3"},
	} {
		shell := exec.CommandContext(t.Context(), "sh", "-ec", step[0])
		shell.Dir = m.From
		if err := shell.Run(); err != nil {
			t.Fatal(err)
		}
		var got []string
		for end := time.Now().Add(5 * time.Second); strings.Join(got, " ") != step[1]; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(end) {
				t.Fatalf("after %s, the box has %q", step[0], got)
			}
			got = nil
			_ = fs.WalkDir(box, ".", func(name string, _ fs.DirEntry, _ error) error {
				if content, err := fs.ReadFile(box, name); err == nil {
					got = append(got, name+"="+string(content))
				}
				return nil
			})
		}
	}
}
