package layout

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"agentbox/internal/disk"
)

// Files is all that planning may know of the host's disk. It cannot change anything.
type Files interface {
	// Real resolves the links in as much of a path as exists.
	Real(path string) string
	// Exists is also true for a link that leads nowhere, and Missing is true for such a link too.
	Exists(path string) bool
	Missing(path string) bool
	IsDir(path string) bool
	// IsVacant reports whether a mount at path would hide nothing.
	IsVacant(path string) bool
	// HasLink reports whether a symbolic link lies anywhere on a relative path below dir.
	HasLink(dir, relative string) bool
	// List returns the paths in a folder, which may be absent.
	List(dir string) []string
	// Read returns a regular file of at most a mebibyte.
	Read(path string) ([]byte, error)
}

// Disk is the Files of this machine.
type Disk struct{}

func (Disk) Real(path string) string           { return disk.Real(path) }
func (Disk) Exists(path string) bool           { return disk.Exists(path) }
func (Disk) IsDir(path string) bool            { return disk.IsDir(path) }
func (Disk) HasLink(dir, relative string) bool { return disk.HasLink(dir, relative) }
func (Disk) List(dir string) []string          { return disk.List(dir) }

func (Disk) Missing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (Disk) IsVacant(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.IsDir() {
		return err != nil
	}
	entries, err := os.ReadDir(path)
	return err == nil && len(entries) == 0
}

func (Disk) Read(path string) ([]byte, error) {
	return disk.ReadUntrusted(filepath.Dir(path), filepath.Base(path), 1<<20)
}
