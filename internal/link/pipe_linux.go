package link

import (
	"os"

	"golang.org/x/sys/unix"
)

// widen lets a pipe hold more, so that the programs at its ends take fewer turns.
func widen(pipe *os.File) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 1<<20) })
	}
}
