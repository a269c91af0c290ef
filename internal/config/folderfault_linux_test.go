package config

import (
	"errors"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"agentbox/internal/disk"
)

// refuseLocks has the kernel answer this goroutine's flock calls as a file system without locks does.
// The goroutine keeps its thread, which therefore ends with it.
func refuseLocks(t *testing.T) {
	t.Helper()
	runtime.LockOSThread()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_FLOCK, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOLCK)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	_, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program)))
	if err != nil || errno != 0 {
		t.Skip("the kernel takes no seccomp filter:", err, errno)
	}
}

func TestFileSystemWithoutLocks(t *testing.T) {
	dirs := Dirs{State: t.TempDir()}
	if err := dirs.Probe(); err != nil || len(disk.List(dirs.State)) > 0 {
		t.Fatalf("the probe of a good folder gave %v, and left %q", err, disk.List(dirs.State))
	}
	refuseLocks(t)
	_, err := disk.Lock(t.Context(), dirs.State+"/locks/a", func() {})
	for _, err := range []error{dirs.Explain(err), dirs.Probe()} {
		if !errors.Is(err, unix.ENOLCK) || !strings.HasPrefix(err.Error(), "the file system of the state folder "+dirs.State+" cannot lock files") {
			t.Errorf("got %v", err)
		}
	}
}
