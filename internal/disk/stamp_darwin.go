package disk

import (
	"syscall"
	"time"
)

func changeTime(stat *syscall.Stat_t) int64 { return stat.Ctimespec.Nano() }

// BirthTime returns when a file was made, if its file system knows.
func BirthTime(path string) (when time.Time, known bool) {
	var stat syscall.Stat_t
	err := syscall.Lstat(path, &stat)
	return time.Unix(stat.Birthtimespec.Unix()), err == nil && stat.Birthtimespec.Sec > 0
}
