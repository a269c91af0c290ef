package job

import (
	"time"

	"agentbox/internal/disk"
)

// stopwatch counts how long a session on another machine has been able to work. That leaves out the wait for its start, and any
// time in which this machine has slept or has not reached it. The count is stored, so that the next runner goes on from there.
type stopwatch struct {
	Run     string        `json:"run"`
	Elapsed time.Duration `json:"elapsed"`

	file     string
	lastTick time.Time
	saved    time.Duration
}

func openStopwatch(file, run string) *stopwatch {
	s, err := disk.ReadJSON[stopwatch](file)
	if err != nil || s.Run != run {
		s = stopwatch{Run: run}
	}
	s.file = file
	return &s
}

// tick is to be called several times a second. A long gap means that this process has not been running.
func (s *stopwatch) tick(now time.Time, isPaused bool) {
	const longGap, saveEvery = 5 * time.Second, 5 * time.Second
	if gap := now.Sub(s.lastTick); !isPaused && gap > 0 && gap < longGap {
		s.Elapsed += gap
	}
	s.lastTick = now
	if s.Elapsed-s.saved > saveEvery {
		s.saved = s.Elapsed
		_ = disk.WriteJSON(s.file, s)
	}
}
