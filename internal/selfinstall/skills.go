package selfinstall

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
)

// Skills returns the changes that are still needed to copy skills into an agent's folder. An existing file that differs is kept
// beside the new one, because the user may have edited it.
func Skills(skills fs.FS, dir string) (changes []Change, err error) {
	err = fs.WalkDir(skills, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(skills, name)
		target := filepath.Join(dir, name)
		existing, _ := os.ReadFile(target)
		if err != nil || bytes.Equal(existing, content) {
			return err
		}
		if len(existing) > 0 {
			changes = append(changes, write("keep the existing file as "+target+".earlier", target+".earlier", existing, 0o644))
		}
		changes = append(changes, write("write "+target, target, content, 0o644))
		return nil
	})
	return changes, err
}
