package job

import (
	"path/filepath"
	"testing"
	"time"
)

func TestTheStopwatchLeavesOutPausesAndSleep(t *testing.T) {
	file, now := filepath.Join(t.TempDir(), "stopwatch"), time.Now()
	s := openStopwatch(file, "run")
	for _, step := range []struct {
		after    time.Duration
		isPaused bool
	}{{0, false}, {3 * time.Second, false}, {time.Second, true}, {8 * time.Hour, false}, {3 * time.Second, false}} {
		now = now.Add(step.after)
		s.tick(now, step.isPaused)
	}
	if again, other := openStopwatch(file, "run"), openStopwatch(file, "other"); again.Elapsed != 6*time.Second || other.Elapsed != 0 {
		t.Errorf("the run has worked for %v, and another for %v", again.Elapsed, other.Elapsed)
	}
}
