package state

import (
	"fmt"
	"os"
	"syscall"

	"agentbox/internal/disk"
)

// WorktreeID is the usual id of a branch's box.
func WorktreeID(commonDir, branch string) string { return disk.HashName(Worktree, commonDir, branch) }

// usualID is the id that the box would get if it were made now, where it is.
func (r *Record) usualID() string {
	switch {
	case r.Kind == Worktree:
		return WorktreeID(r.Repository, r.Name)
	case r.Kind == InPlace:
		return disk.HashName(InPlace, r.Workspace, r.Name)
	case r.Stage != nil:
		return disk.HashName(Staged, r.Workspace, r.Stage.Purpose, r.Name)
	}
	return r.ID
}

// Has reports whether a box with this usual id exists, and has never moved.
func (s Store) Has(usualID string) bool {
	record, _ := s.Box(usualID).Load()
	return record != nil && record.usualID() == usualID
}

// Locate turns a usual id, which is a hash of a box's place and name, into the id to use. The two differ because a
// box keeps its id when its repository moves.
func (s Store) Locate(usualID string) string {
	if s.Has(usualID) {
		return usualID
	}
	records, _ := s.Records()
	taken := map[string]bool{}
	for _, record := range records {
		if record.usualID() == usualID {
			return record.ID
		}
		taken[record.ID] = true
	}
	id := usualID
	for taken[id] {
		id = disk.HashName(id)
	}
	return id
}

// FolderStamp stands for a folder itself: it stays the same when the folder is renamed, and differs for a copy or a
// new folder of the same name. It is empty where the file system does not record when a folder was made.
func FolderStamp(path string) string {
	info, err := os.Stat(path)
	born, known := disk.Born(path)
	if err != nil || !known {
		return ""
	}
	stat, _ := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(stat.Ino, "-", born.UnixNano())
}
