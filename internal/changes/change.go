// Package changes finds what a box did to a throwaway layer over a project, and applies it to the project.
package changes

import (
	"io/fs"
	"path"
	"strings"

	"agentbox/internal/disk"
)

// Entry describes a file, folder or link.
type Entry struct {
	Mode fs.FileMode
	Size int64
	Link string
	// Stamp changes whenever the file does.
	Stamp string
}

// Change is what happened at one path. A folder's change comes before those in it.
type Change struct {
	Path string
	// Old is nil for what was added, and New for what was deleted.
	Old, New *Entry
	// Stale is true if the project's file changed while the box ran, so the box may not have seen it.
	Stale bool
	// Digest is a hash of the old content. It is empty if the file is large, unreadable or in node_modules.
	Digest string
	// Refused says why the change is never applied.
	Refused string
}

// The verbs.
const (
	Added    = "added"
	Modified = "modified"
	Deleted  = "deleted"
)

// Verb says what happened.
func (c Change) Verb() string {
	switch {
	case c.Old == nil && c.New != nil:
		return Added
	case c.New == nil:
		return Deleted
	}
	return Modified
}

// IsDir is false for nil.
func (e *Entry) IsDir() bool { return e != nil && e.Mode.IsDir() }

// IsFile is false for nil.
func (e *Entry) IsFile() bool { return e != nil && e.Mode.IsRegular() }

// Type is "file", "folder", "link" or "special".
func (e *Entry) Type() string {
	switch e.Mode.Type() {
	case 0:
		return "file"
	case fs.ModeDir:
		return "folder"
	case fs.ModeSymlink:
		return "link"
	}
	return "special"
}

// PathSet holds paths, each standing also for all below it.
type PathSet map[string]bool

// NewPathSet cleans the paths.
func NewPathSet(paths []string) PathSet {
	set := PathSet{}
	for _, name := range paths {
		set[path.Clean(name)] = true
	}
	return set
}

// Covering returns the outermost member of the set that is name or a folder above name. It returns "" if there is none.
func (s PathSet) Covering(name string) string {
	if len(s) == 0 {
		return ""
	}
	for end := range len(name) + 1 {
		if (end == len(name) || name[end] == '/') && s[name[:end]] {
			return name[:end]
		}
	}
	return ""
}

// gitDirIn returns the part of a path up to the first name that some file system takes for ".git", or "".
func gitDirIn(name string) string {
	end := 0
	for part := range strings.SplitSeq(name, "/") {
		end += len(part)
		plain := strings.Map(func(r rune) rune {
			if 0x200c <= r && r <= 0x200f || 0x202a <= r && r <= 0x202e || 0x206a <= r && r <= 0x206f || r == 0xfeff { // HFS+ ignores these
				return -1
			}
			return r
		}, strings.TrimRight(part, ". "))
		if strings.EqualFold(plain, ".git") || strings.EqualFold(plain, "git~1") {
			return name[:end]
		}
		end++
	}
	return ""
}

// stampOf returns a value that changes whenever a file does. For a folder it leaves out the times, which move with the contents.
func stampOf(info fs.FileInfo) string {
	if info.IsDir() {
		return info.Mode().String()
	}
	return disk.Stamp(info)
}
