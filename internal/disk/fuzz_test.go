package disk

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// FuzzUnpack unpacks two entries from a box on another machine, into a folder that has a link to a file of the user's.
func FuzzUnpack(f *testing.F) {
	f.Add("out/a", byte(tar.TypeReg), "", "out/b/c")
	f.Add("out/new", byte(tar.TypeSymlink), "..", "out/new/mine")
	f.Add("out/hard", byte(tar.TypeLink), "../mine", "out/../mine")
	f.Add("/out/link", byte(tar.TypeReg), "", "out/up/mine")
	f.Fuzz(func(t *testing.T, first string, kind byte, target, second string) {
		// The folder lies deep in the test's own, so that a few steps up stay within that.
		root := t.TempDir()
		home := filepath.Join(root, "a", "b", "c")
		outbox, mine := filepath.Join(home, "outbox"), filepath.Join(home, "mine")
		for _, err := range []error{
			os.MkdirAll(outbox, 0o700), os.WriteFile(mine, []byte("mine"), 0o600),
			os.Symlink("../mine", filepath.Join(outbox, "link")), os.Symlink("..", filepath.Join(outbox, "up")),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		var packed bytes.Buffer
		archive := tar.NewWriter(&packed)
		_ = archive.WriteHeader(&tar.Header{Name: first, Typeflag: kind, Linkname: target, Mode: 0o4777})
		_ = archive.WriteHeader(&tar.Header{Name: second, Typeflag: tar.TypeReg, Mode: 0o4777})
		_ = archive.Close()
		_ = Unpack(&packed, map[string]string{"/out": outbox})

		if text, _ := os.ReadFile(mine); string(text) != "mine" {
			t.Errorf("the user's file has %q", text)
		}
		_ = filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
			wasThere := IsWithin(path, outbox) || path == mine || path == filepath.Join(outbox, "link") || path == filepath.Join(outbox, "up")
			if err == nil && !wasThere && (!IsWithin(outbox, path) || !info.IsDir() && info.Mode() != 0o600) {
				t.Errorf("%s was made, with the mode %v", path, info.Mode())
			}
			return nil
		})
	})
}
