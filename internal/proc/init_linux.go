package proc

import (
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// SeesContainers is true where an InitFinder can succeed.
const SeesContainers = true

// InitFinder looks for the first process of a container that is starting. When that process has ended, the kernel has killed
// all of the container's other processes.
type InitFinder struct {
	source, target string
	client         int
	seen           map[int]bool
	// unmounted are first processes that have yet to get their mounts.
	unmounted []int
	found     atomic.Pointer[os.File]
}

// NewInitFinder is for the container that client starts, and that has a folder whose path ends in source mounted at target.
func NewInitFinder(client *Process, source, target string) *InitFinder {
	return &InitFinder{client: client.cmd.Process.Pid, seen: map[int]bool{}, source: "/" + source, target: " " + target + " "}
}

// Search searches once. It finds nothing if the engine runs in a VM or another namespace.
func (f *InitFinder) Search() {
	if self, _ := os.Readlink("/proc/self"); f.found.Load() != nil || self != strconv.Itoa(os.Getpid()) {
		return
	}
	for _, pid := range processesAfter(f.client) {
		// Exactly one level down: a box can make deeper namespaces of its own.
		if !f.seen[pid] && strings.Contains(readProcFile(strconv.Itoa(pid)+"/status"), "\nNSpid:\t"+strconv.Itoa(pid)+"\t1\n") {
			f.unmounted = append(f.unmounted, pid)
		}
		f.seen[pid] = true
	}
	f.unmounted = slices.DeleteFunc(f.unmounted, func(pid int) bool {
		mounts := readProcFile(strconv.Itoa(pid) + "/mountinfo")
		if strings.Contains(mounts, f.source+f.target) && f.found.Load() == nil {
			if fd, err := unix.PidfdOpen(pid, 0); err == nil {
				f.found.Store(os.NewFile(uintptr(fd), "pidfd"))
			}
		}
		return mounts == "" || strings.Contains(mounts, f.target)
	})
}

// processesAfter lists the processes that started after the process first. Process ids wrap around when they run out.
func processesAfter(first int) (pids []int) {
	load := readProcFile("loadavg")
	newest, _ := strconv.Atoi(strings.TrimSpace(load[strings.LastIndex(load, " ")+1:]))
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	wrapped := newest < first
	if !wrapped {
		_, _ = dir.Seek(int64(first), io.SeekStart) // an entry's offset in /proc is slightly above its process id
	}
	names, _ := dir.Readdirnames(-1)
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil && (pid > first && pid <= newest || wrapped && (pid > first || pid <= newest)) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// describe reads a file of /proc. os.ReadFile would add system calls that are of no use there.
func readProcFile(name string) string {
	fd, err := unix.Open("/proc/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	var text strings.Builder
	var buffer [8 << 10]byte
	for {
		n, _ := unix.Read(fd, buffer[:])
		if n <= 0 {
			return text.String()
		}
		text.Write(buffer[:n])
	}
}

// EndsWithin waits up to timeout for the container's first process to end, and reports whether it did. It returns false if that
// process was never found.
func (f *InitFinder) EndsWithin(timeout time.Duration) bool {
	file := f.found.Load()
	if file == nil {
		return false
	}
	defer file.Close()
	for {
		watched := []unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLIN}}
		if _, err := unix.Poll(watched, int(timeout.Milliseconds())); !errors.Is(err, unix.EINTR) {
			return watched[0].Revents&unix.POLLIN != 0
		}
	}
}
