package disk

import (
	"fmt"
	"io/fs"
	"syscall"
)

// Stamp changes whenever the file does. It uses the inode's change time, which a writer cannot set back.
func Stamp(info fs.FileInfo) string {
	changed := info.ModTime().UnixNano()
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		changed = changeTime(stat)
	}
	return fmt.Sprint(info.Size(), changed, uint32(info.Mode()))
}
