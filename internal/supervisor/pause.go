package supervisor

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/gofrs/flock"

	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/image"
)

// pausedFile exists from before a pause until after it, so that the next supervisor ends one that a kill has left.
func (f Files) pausedFile() string { return f.Path("paused") }

func (f Files) haltFile() string { return f.Path("halted") }

func (f Files) pauseLock() *flock.Flock { return flock.New(f.Path("pause.lock")) }

// PutOffPause waits for a pause to end, and keeps the next one away until release. It is for the start of an exec.
func (f Files) PutOffPause(ctx context.Context) (release func()) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	lock := f.pauseLock()
	_, _ = lock.TryRLockContext(ctx, 5*time.Millisecond)
	return func() { _ = lock.Unlock() }
}

// TakeHaltReason returns, once, why the tripwire has stopped the box.
func (f Files) TakeHaltReason() string {
	reason, _ := os.ReadFile(f.haltFile())
	if len(reason) == 0 || os.Remove(f.haltFile()) != nil {
		return ""
	}
	return string(reason)
}

// signalAll stands in for the freezer, which a rootless engine lacks on cgroup v1.
func (s *supervisor) signalAll(ctx context.Context, signal string) {
	_ = s.backend.Do(ctx, backend.Exec{Container: s.Container, Command: image.Script("kill -s " + signal + " -1")})
}

// guestAnswers tells that the exec which attaches to the guest is past its start. It waits little, since the tripwire waits for it.
func (s *supervisor) guestAnswers() bool {
	session, answered := s.session.Load(), make(chan bool, 1)
	if session == nil {
		return false
	}
	go func() { _, err := session.Ping(); answered <- err == nil }()
	select {
	case ok := <-answered:
		return ok
	case <-time.After(300 * time.Millisecond):
		return false
	}
}

// Pause is for the tripwire.
func (s *supervisor) Pause(ctx context.Context) (resume func()) {
	// Docker can never thaw a container that it froze while an exec was starting.
	lock := s.files.pauseLock()
	impatient, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	if locked, _ := lock.TryLockContext(impatient, 5*time.Millisecond); !locked || !s.guestAnswers() {
		return func() { _ = lock.Unlock() }
	}
	_ = disk.Write(s.files.pausedFile(), nil, 0o600)
	frozen := s.backend.Pause(ctx, s.Container) == nil
	if !frozen {
		s.signalAll(ctx, "STOP")
	}
	return func() {
		s.resume(ctx, frozen)
		_ = lock.Unlock()
	}
}

func (s *supervisor) resume(ctx context.Context, mayBeFrozen bool) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second) // the tripwire must get back to its watch
	defer cancel()
	if !mayBeFrozen || s.backend.Unpause(ctx, s.Container) != nil {
		s.signalAll(ctx, "CONT")
	}
	_ = os.Remove(s.files.pausedFile())
}

// Halt is for the tripwire. It leaves the box no time to write more.
func (s *supervisor) Halt(ctx context.Context, reason error) {
	_ = disk.Write(s.files.haltFile(), []byte(reason.Error()), 0o600)
	if err := s.backend.Stop(ctx, s.Container, 0); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}
