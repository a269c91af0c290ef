// Package state keeps one folder and one record per box.
package state

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// Store is the state folder.
type Store struct {
	Dir string
}

// Box is one box's folder, which need not exist yet.
type Box struct {
	ID  string
	Dir string
	// lock lies outside Dir, so that it can be held while Dir is removed.
	lock string
}

// Box returns the folder of the box with that ID.
func (s Store) Box(id string) Box {
	return Box{ID: id, Dir: filepath.Join(s.Dir, "boxes", id), lock: filepath.Join(s.Dir, "locks", id)}
}

// Records returns every record that can be read, and an error for each that cannot.
func (s Store) Records() (records []*Record, unreadable []error) {
	entries, err := os.ReadDir(filepath.Join(s.Dir, "boxes"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, []error{err}
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		if record, err := s.Box(entry.Name()).Load(); err != nil {
			unreadable = append(unreadable, err)
		} else if record != nil {
			records = append(records, record)
		}
	}
	return records, unreadable
}

// Path returns a path in the box's folder.
func (b Box) Path(names ...string) string {
	return filepath.Join(append([]string{b.Dir}, names...)...)
}

// Inbox is mounted read-only in the box.
func (b Box) Inbox() string { return b.Path("in") }

// Outbox is writable in the box, so nothing in it is trusted.
func (b Box) Outbox() string { return b.Path("out") }

// Load returns the box's record, or nil if it has none.
func (b Box) Load() (*Record, error) {
	path := b.Path("box.json")
	damaged := ui.Fail("the box record %s is damaged", path).
		Hint("delete that file and launch the box again; its worktree and branch are not affected")
	record, err := disk.ReadStored[*Record](path, recordVersion, disk.UnlessMissing(damaged))
	if record != nil && record.ID != b.ID {
		return nil, damaged
	}
	return record, err
}

// Save replaces the box's record.
func (b Box) Save(record *Record) error {
	record.Version = recordVersion
	return disk.WriteJSON(b.Path("box.json"), record)
}

// Remove removes the box's folder, and its record last, so that a kill leaves a box that can be removed again.
func (b Box) Remove() error {
	for _, path := range disk.List(b.Dir) {
		if filepath.Base(path) != "box.json" {
			if err := disk.RemoveAll(path); err != nil {
				return err
			}
		}
	}
	return disk.RemoveAll(b.Dir)
}

// Lock keeps other agentbox processes from changing the box.
func (b Box) Lock(ctx context.Context, waiting func()) (release func(), err error) {
	return disk.Lock(ctx, b.lock, waiting)
}

// MarkAttached shows, until release is called or this process dies, that someone is following the session.
func (b Box) MarkAttached() (release func(), err error) {
	lock := flock.New(b.Path("attached"))
	return func() { _ = lock.Unlock() }, lock.RLock()
}

// Attached reports whether any process holds MarkAttached.
func (b Box) Attached() bool {
	lock := flock.New(b.Path("attached"), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryLock()
	_ = lock.Unlock()
	return err == nil && !free
}
