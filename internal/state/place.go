package state

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"agentbox/internal/disk"
)

// WorktreeID is the usual id of a branch's box.
func WorktreeID(commonDir, branch string) string { return disk.HashName(Worktree, commonDir, branch) }

// InPlaceID is the usual id of a box that works in a folder of the user's.
func InPlaceID(dir, name string) string { return disk.HashName(InPlace, dir, name) }

// StagedID is the usual id of a staged box.
func StagedID(dir, purpose, name string) string { return disk.HashName(Staged, dir, purpose, name) }

// ImportID is the id of an imported box. The name may have its @.
func ImportID(name string) string { return disk.HashName(Imported, strings.TrimPrefix(name, "@")) }

// ContainerName is the name that the box's container gets, unless another box holds that name.
func (id Identity) ContainerName() string {
	const maxLength = 100
	project := filepath.Base(id.Project)
	name := id.Name
	switch id.Kind {
	case InPlace, Staged:
		project = filepath.Base(id.Workspace)
	case Imported:
		project = "import"
		name = strings.TrimPrefix(name, "@")
	}
	full := strings.Map(func(r rune) rune {
		if r == '_' || r == '.' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '-'
	}, "agentbox-"+project+"-"+name)
	return full[:min(len(full), maxLength)]
}

// usualID is the id that the box would get if it were made now, where it is.
func (r *Record) usualID() string {
	switch {
	case r.Kind == Worktree:
		return WorktreeID(r.Repository, r.Name)
	case r.Kind == InPlace:
		return InPlaceID(r.Workspace, r.Name)
	case r.Stage != nil:
		return StagedID(r.Workspace, r.Stage.Purpose, r.Name)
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
	born, known := disk.BirthTime(path)
	if err != nil || !known {
		return ""
	}
	stat, _ := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(stat.Ino, "-", born.UnixNano())
}
