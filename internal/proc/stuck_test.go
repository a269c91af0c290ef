package proc

import (
	"testing"
	"time"
)

func TestGracePeriodAfterASignal(t *testing.T) {
	for name, c := range map[string]struct{ protectedFor, programFor, want int }{
		"blocked":                        {0, 0, 4},
		"a program that cleans up":       {0, 10, 14},
		"a program that hangs":           {0, 1000, 31},
		"commits being collected":        {500, 0, 504},
		"work, and a program that hangs": {500, 1000, 531},
	} {
		var work activity
		var wait graceTimer
		work.protected.Add(1)
		ended, seconds := work.program(), 0
		for over := false; !over; seconds++ {
			if seconds == c.protectedFor {
				work.protected.Add(-1)
			}
			if seconds == c.programFor {
				ended()
			}
			over = wait.advance(&work, time.Second)
		}
		if seconds != c.want {
			t.Errorf("%s: ended after %d s, want %d", name, seconds, c.want)
		}
	}
}
