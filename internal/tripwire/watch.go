package tripwire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"time"
)

// Box is what a watcher does to the container.
type Box interface {
	// Pause freezes the container, and returns a function that resumes it.
	Pause(ctx context.Context) (resume func())
	// Halt ends the container, and leaves the reason for the user.
	Halt(ctx context.Context, reason error)
}

// A box that trips the wire this often is doing so on purpose or is stuck in a loop, and is halted.
const (
	maxTrips   = 20
	tripWindow = 30 * time.Second
)

// watcher deals with one batch of events, or one check, at a time.
type watcher struct {
	Wire
	box Box
	mu  sync.Mutex
	// events is nil if file events are not available. Every pass then reads all folders.
	events *events
	trips  []time.Time
	// hasTrustedFiles makes the watcher poll. A trusted file can change without an event, through a hard link or a memory mapping.
	hasTrustedFiles bool
	wakeup          chan struct{}
	failure         error
}

// Watch checks the whole workspace, and returns once it is watching. finish makes a last check and stops watching.
func (w Wire) Watch(ctx context.Context, box Box) (finish func(), err error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	watch := &watcher{Wire: w, box: box, wakeup: make(chan struct{}, 1)}
	if watch.events, err = openEvents(ctx, watch.wakeup); err != nil {
		fmt.Fprintln(os.Stderr, "the tripwire gets no file events, so it checks the workspace at intervals:", err)
	}
	if _, err := watch.pass(ctx, "."); err != nil {
		cancel()
		return nil, fmt.Errorf("the tripwire cannot check %s: %w", w.Workspace(), err)
	}
	listener, err := w.listen()
	if err == nil {
		go watch.answer(ctx, listener)
	}
	go watch.follow(ctx)
	return func() {
		watch.mu.Lock()
		defer watch.mu.Unlock()
		_, _ = watch.pass(ctx)
		if listener != nil {
			_ = listener.Close()
		}
		cancel()
	}, nil
}

func (w *watcher) follow(ctx context.Context) {
	for {
		var poll <-chan time.Time
		w.mu.Lock()
		if w.events == nil || w.hasTrustedFiles {
			poll = time.After(500 * time.Millisecond)
		}
		w.mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-w.wakeup:
		case <-poll:
		}
		_ = w.check(ctx)
	}
}

func (w *watcher) answer(ctx context.Context, listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			_ = listener.Close() // A client that finds no watcher does the check itself.
			return
		}
		reply := allClear
		if err := w.check(ctx); err != nil {
			reply = err.Error()
		}
		_, _ = io.WriteString(client, reply)
		_ = client.Close()
	}
}

// check runs a pass, and halts the box if that fails or the box trips the wire too often. It moves files before it pauses the
// box, because a file is dangerous as long as it is in the workspace, and pausing takes longer than moving.
func (w *watcher) check(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() != nil || w.failure != nil {
		return errors.Join(ctx.Err(), w.failure)
	}
	caught, err := w.pass(ctx)
	if caught && err == nil {
		resume := w.box.Pause(ctx)
		_, err = w.pass(ctx)
		resume()
		w.trips = append(slices.DeleteFunc(w.trips, func(trip time.Time) bool { return time.Since(trip) > tripWindow }), time.Now())
	}
	if err != nil {
		w.failure = err
		w.box.Halt(ctx, fmt.Errorf("the tripwire could not check the workspace: %w", err))
	} else if len(w.trips) >= maxTrips {
		w.trips = nil
		w.box.Halt(ctx, fmt.Errorf("the tripwire had to quarantine its files %d times in %s", maxTrips, tripWindow))
	}
	return err
}

// pass checks these paths, those of the waiting events, and the trusted files.
func (w *watcher) pass(ctx context.Context, paths ...string) (caught bool, err error) {
	ctx, cancel := withBudget(ctx)
	defer cancel()
	s, err := w.newSweep()
	if err != nil {
		return false, err
	}
	if w.events == nil {
		paths = []string{"."}
	} else {
		s.watch = w.events.add
		paths = append(paths, w.events.drain()...)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(paths, maps.Keys(s.trusted.Files))))) {
		s.path(ctx, name)
	}
	wasIdle := w.events != nil && !w.hasTrustedFiles
	w.hasTrustedFiles = len(s.trusted.Files) > 0
	if w.events != nil && w.events.err != nil {
		fmt.Fprintln(os.Stderr, "the tripwire gets no file events, so it checks the workspace at intervals:", w.events.err)
		w.events.close()
		w.events = nil
	}
	if wasIdle && (w.events == nil || w.hasTrustedFiles) {
		wake(w.wakeup)
	}
	return len(s.found) > 0, errors.Join(w.moveToQuarantine(s.found, ""), s.err)
}

func wake(wakeup chan<- struct{}) {
	select {
	case wakeup <- struct{}{}:
	default:
	}
}
