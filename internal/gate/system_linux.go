package gate

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

func processName(pid int) string {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	return strings.TrimSpace(string(name))
}

// peekPipe gives the writer a moment to finish, and then copies what is in the pipe.
func peekPipe(fd int) (content []byte, known bool) {
	const patienceMillis = 500
	hangUp := []unix.PollFd{{Fd: int32(fd)}}
	for range 3 { // a signal cuts the wait short
		if _, err := unix.Poll(hangUp, patienceMillis); err == nil {
			break
		}
	}
	size, err := unix.IoctlGetInt(fd, unix.TIOCINQ)
	var copied [2]int
	if hangUp[0].Revents&unix.POLLHUP == 0 || err != nil || unix.Pipe2(copied[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil, false
	}
	defer unix.Close(copied[0])
	defer unix.Close(copied[1])
	_, _ = unix.Tee(fd, copied[1], size, unix.SPLICE_F_NONBLOCK)
	content = make([]byte, size)
	read, _ := unix.Read(copied[0], content)
	return content, size == 0 || read == size
}
