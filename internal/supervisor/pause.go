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

// pausedFile exists from before a pause until after it. If a supervisor is killed in between, the next supervisor finds the file
// and resumes the container.
func (f Files) pausedFile() string { return f.Path("paused") }

func (f Files) haltFile() string { return f.Path("halted") }

func (f Files) pauseLock() *flock.Flock { return flock.New(f.Path("pause.lock")) }

// BlockPause waits for a pause to end, and prevents the next pause until release is called. Call it around the start of an exec.
func (f Files) BlockPause(ctx context.Context) (release func()) {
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

// signalAll sends a signal to every process in the container. It replaces the cgroup freezer, which a rootless engine lacks on
// cgroup v1.
func (s *supervisor) signalAll(ctx context.Context, signal string) {
	_ = s.backend.Do(ctx, backend.Exec{Container: s.Container, Command: image.Script("kill -s " + signal + " -1")})
}

// guestAnswers pings the guest. An answer proves that the exec which runs the guest has finished starting. The timeout is short,
// because the tripwire is waiting.
func (s *supervisor) guestAnswers() bool {
	session := s.session.Load()
	answered := make(chan bool, 1)
	if session == nil {
		return false
	}
	go func() {
		_, err := session.Ping()
		answered <- err == nil
	}()
	select {
	case ok := <-answered:
		return ok
	case <-time.After(300 * time.Millisecond):
		return false
	}
}

// Pause freezes the container for the tripwire until resume is called. It does nothing while an exec may be starting.
func (s *supervisor) Pause(ctx context.Context) (resume func()) {
	// Docker can never thaw a container that it froze while an exec was starting.
	lock := s.files.pauseLock()
	bounded, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	if locked, _ := lock.TryLockContext(bounded, 5*time.Millisecond); !locked || !s.guestAnswers() {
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

// Halt stops the container for the tripwire, with no grace period in which the box could write more.
func (s *supervisor) Halt(ctx context.Context, reason error) {
	_ = disk.Write(s.files.haltFile(), []byte(reason.Error()), 0o600)
	if err := s.backend.Stop(ctx, s.Container, 0); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}
