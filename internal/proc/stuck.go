package proc

import (
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

// A signal cancels the context, and a command then cleans up and returns. A command that is blocked, or busy
// with work that does not look at the context, is ended after these times.
const (
	idleGrace    = 3 * time.Second
	programGrace = 30 * time.Second
)

// activity counts the work that a forced end has to wait for.
type activity struct{ protected, programs atomic.Int64 }

var inProgress activity

// Protect keeps signals from ending agentbox until release is called. It is for work that must not be cut short,
// and for the time in which signals are meant for another program.
func Protect() (release func()) {
	inProgress.protected.Add(1)
	return func() { inProgress.protected.Add(-1) }
}

func (a *activity) program() (ended func()) {
	a.programs.Add(1)
	return func() { a.programs.Add(-1) }
}

// EndIfStuck sees to it that a signal ends this process even if the command does not return. It calls announce first.
func EndIfStuck(announce func()) {
	received := endingSignals()
	go func() {
		number := inProgress.firstUnprotected(received)
		const step = 100 * time.Millisecond
		var timer graceTimer
		for {
			if expired := timer.advance(&inProgress, step); expired {
				break
			}
			time.Sleep(step)
		}
		exit := func() { os.Exit(Interrupted{Signal: number}.Status()) }
		time.AfterFunc(time.Second, exit) // standard error may be the very thing that is blocked
		announce()
		exit()
	}()
}

// firstUnprotected passes over the signals that come during protected work. A box's command may take such a signal and go on.
func (a *activity) firstUnprotected(received <-chan os.Signal) syscall.Signal {
	for {
		number, _ := (<-received).(syscall.Signal)
		if a.protected.Load() == 0 {
			return number
		}
	}
}

// patience adds up the time since protected work was last seen, and since any work was.
type graceTimer struct{ unprotected, idle time.Duration }

// advance adds step to the timer, and reports whether the grace period is over.
func (p *graceTimer) advance(a *activity, step time.Duration) bool {
	p.unprotected += step
	p.idle += step
	if a.protected.Load() > 0 {
		*p = graceTimer{}
	} else if a.programs.Load() > 0 {
		p.idle = 0
	}
	return p.idle > idleGrace || p.unprotected > programGrace
}
