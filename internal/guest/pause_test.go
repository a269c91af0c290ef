package guest

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"agentbox/internal/disk"
)

func TestASessionIsAllBelowTheFirstProcess(t *testing.T) {
	dir := t.TempDir()
	for pid, parent := range map[int]int{1: 0, 9000050: 1, 9000007: 9000050, 9000060: 0, 9000061: 9000060} {
		stat := fmt.Appendf(nil, "%d (a) S 1 (b) S %d 0", pid, parent)
		if err := disk.Write(filepath.Join(dir, fmt.Sprint(pid), "stat"), stat, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got := sessionProcesses(dir); !slices.Equal(got, []int{9000050, 9000007}) {
		t.Errorf("got %v", got)
	}
}
