package link

import (
	"os"

	"golang.org/x/sys/unix"
)

// enlargePipe raises a pipe's capacity, so that the programs at its ends need fewer context switches.
func enlargePipe(pipe *os.File) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 1<<20) })
	}
}
