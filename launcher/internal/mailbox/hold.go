package mailbox

import (
	"os"
	"path/filepath"

	"agentbox/internal/disk"
	"agentbox/internal/state"
)

// Hold puts a mark in SavingFolder or RestoringFolder, at which the box waits until release is called.
// The caller must hold the box's lock. The mark stays locked, so a mark without a lock is that of an agentbox that was killed.
func Hold(folder state.Box, holdFolder string) (release func(), err error) {
	dir := filepath.Join(folder.Inbox(), holdFolder)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	mark, err := disk.CreateLocked(filepath.Join(dir, disk.RandomName()))
	if err != nil {
		return nil, err
	}
	return func() { _, _ = os.Remove(mark.Name()), mark.Close() }, nil
}

// ReleaseAbandonedHolds lets a box go on that waits for an agentbox which was killed. The caller must hold the box's lock.
func ReleaseAbandonedHolds(folder state.Box) {
	for _, holdFolder := range []string{SavingFolder, RestoringFolder} {
		for _, mark := range disk.List(filepath.Join(folder.Inbox(), holdFolder)) {
			if !disk.Held(mark) {
				_ = os.Remove(mark)
			}
		}
	}
}
