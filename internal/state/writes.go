package state

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"agentbox/internal/disk"
)

// The folder "writes" tells when boxes could write the user's folders. It has a folder for each of those, which holds an empty file
// for each box that can write there now. So that folder's own time is when the last box lost its access.

func (s Store) writesDir(folder string) string {
	// A file system may ignore case. Where it does not, two folders at worst share their times.
	return filepath.Join(s.Dir, "writes", disk.HashName(strings.ToLower(folder)))
}

// BeginWrites notes that a box can write the folders with these real paths. It must come before the box's container starts.
func (s Store) BeginWrites(boxID string, folders []string) error {
	var errs []error
	for _, folder := range folders {
		dir := s.writesDir(folder)
		errs = append(errs, os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, boxID), nil, 0o600))
	}
	return errors.Join(errs...)
}

// EndWrites notes that nothing runs in a box any more.
func (s Store) EndWrites(boxID string) {
	for _, dir := range disk.List(filepath.Join(s.Dir, "writes")) {
		_ = os.Remove(filepath.Join(dir, boxID))
	}
}

// writesAbove returns the entries of "writes" for the folders that hold a real path.
func (s Store) writesAbove(path string) (dirs []string) {
	for path != filepath.Dir(path) {
		path = filepath.Dir(path)
		if dir := s.writesDir(path); disk.Exists(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// EverWritable reports whether any box has been able to replace what is at a real path.
func (s Store) EverWritable(path string) bool { return len(s.writesAbove(path)) > 0 }

// WritableSince reports whether any box has been able to replace what is at a real path at some time, or later.
func (s Store) WritableSince(path string, since time.Time) bool {
	for _, dir := range s.writesAbove(path) {
		// The boxes are listed first. If one ends in between, the time shows it.
		if boxes, err := os.ReadDir(dir); err != nil || len(boxes) > 0 {
			return true
		}
		if info, err := os.Stat(dir); err != nil || !since.After(info.ModTime()) {
			return true
		}
	}
	return false
}
