package changes

import (
	"bytes"
	"fmt"
	"io/fs"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// maxTextSize is the largest file that is compared line by line.
const maxTextSize = 1 << 20

// Octal writes a mode as chmod takes it.
func Octal(mode fs.FileMode) string {
	bits := mode.Perm()
	for flag, bit := range map[fs.FileMode]fs.FileMode{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return fmt.Sprintf("%04o", uint32(bits))
}

func (e *Entry) String() string {
	switch {
	case e.Link != "":
		return "link to " + e.Link
	case e.IsFile():
		return "file " + Octal(e.Mode) + ", " + ui.Size(e.Size)
	}
	return e.Type() + " " + Octal(e.Mode)
}

// Summary gives the types, modes, sizes and link targets in one line.
func (c Change) Summary() string {
	switch {
	case c.Old == nil:
		return c.New.String()
	case c.New == nil || c.Old.String() == c.New.String():
		return c.Old.String()
	}
	return c.Old.String() + " -> " + c.New.String()
}

// Contents returns both sides of a file's change. A side that is no file is empty.
func (l Layer) Contents(c Change) (before, after []byte, err error) {
	if c.Old.IsFile() {
		before, err = disk.ReadUntrusted(l.Project, c.Path, maxTextSize)
	}
	if c.New.IsFile() && err == nil {
		after, err = disk.ReadUntrusted(l.Files(), c.Path, maxTextSize)
	}
	return before, after, err
}

// Diff returns the hunks of a change, or else why there are none to show.
func (l Layer) Diff(c Change) (hunks, instead string) {
	if c.Old.IsFile() && c.Old.Size > maxTextSize || c.New.IsFile() && c.New.Size > maxTextSize {
		return "", "no diff is shown above 1 MiB"
	}
	before, after, err := l.Contents(c)
	switch {
	case err != nil:
		return "", err.Error()
	case bytes.IndexByte(before, 0) >= 0 || bytes.IndexByte(after, 0) >= 0:
		return "", "binary content"
	}
	hunks = udiff.Unified("a", "b", string(before), string(after))
	return strings.TrimPrefix(hunks, "--- a\n+++ b\n"), ""
}
