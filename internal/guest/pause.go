package guest

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"agentbox/internal/disk"
)

// pauseSession stops the session's processes while the box has no link, so that the agent does not run into errors and give up.
// Parents go first, so that none sees a child stop.
func pauseSession() {
	for range 3 { // a process may have started another meanwhile
		for _, pid := range sessionProcesses("/proc") {
			_ = syscall.Kill(pid, syscall.SIGSTOP)
		}
	}
}

func resumeSession() {
	for _, pid := range slices.Backward(sessionProcesses("/proc")) {
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
}

// sessionProcesses lists all that descend from the container's first process, each after its parent. An exec is not among them.
func sessionProcesses(procDir string) []int {
	parents := map[int]int{}
	for _, dir := range disk.List(procDir) {
		pid, err := strconv.Atoi(filepath.Base(dir))
		stat, _ := os.ReadFile(filepath.Join(dir, "stat"))
		// The state and the parent follow the program's name, which is in brackets and may hold any text.
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if err == nil && len(fields) > 1 && pid != os.Getpid() {
			parents[pid], _ = strconv.Atoi(fields[1])
		}
	}
	found, pids := []int{1}, slices.Sorted(maps.Keys(parents))
	for i := 0; i < len(found); i++ {
		for _, pid := range pids {
			if parents[pid] == found[i] && pid != 1 {
				found = append(found, pid)
			}
		}
	}
	return found[1:]
}
