package gate

import "golang.org/x/sys/unix"

func processName(pid int) string {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return ""
	}
	return unix.ByteSliceToString(info.Proc.P_comm[:])
}

// peekPipe always fails, because macOS cannot read a pipe without emptying it.
func peekPipe(int) (content []byte, known bool) { return nil, false }
