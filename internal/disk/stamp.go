package disk

import (
	"fmt"
	"io/fs"
	"syscall"
	"time"
)

// Changed returns when the file's inode last changed, which a writer cannot set back.
func Changed(info fs.FileInfo) time.Time {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return time.Unix(0, changeTime(stat))
	}
	return info.ModTime()
}

// Stamp changes whenever the file does.
func Stamp(info fs.FileInfo) string {
	return fmt.Sprint(info.Size(), Changed(info).UnixNano(), uint32(info.Mode()))
}

// Owner returns the file's UID.
func Owner(info fs.FileInfo) int {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return int(stat.Uid)
	}
	return -1
}

// Device identifies the file system that holds the file.
func Device(info fs.FileInfo) string {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return fmt.Sprint(stat.Dev)
	}
	return ""
}
