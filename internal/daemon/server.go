package daemon

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/link"
	"agentbox/internal/proc"
)

// Service sets one of the daemon's jobs up, and returns. The job lasts until ctx ends.
type Service func(ctx context.Context, s *Server)

// Server is the daemon, as a service sees it.
type Server struct {
	Dirs config.Dirs

	status    Status
	installed time.Time
	wakes     []chan struct{}
	handlers  map[string]handler
	shutDown  func()
}

// Wakes returns a channel that tells a service when to look for work.
func (s *Server) Wakes() <-chan struct{} {
	wake := make(chan struct{}, 1)
	s.wakes = append(s.wakes, wake)
	return wake
}

// Main is the daemon's process, and returns its exit status.
func Main(args []string, services ...Service) int {
	ctx, _ := proc.WatchSignals()
	ctx, shutDown := context.WithCancel(ctx)
	defer shutDown()
	c := Client{Dirs: config.DirsFromArgs(args)}
	s := &Server{
		Dirs: c.Dirs, status: Status{PID: os.Getpid(), Started: time.Now()}, installed: installed(),
		handlers: map[string]handler{}, shutDown: shutDown,
	}
	release, redundant := c.takeLock(ctx, s.installed)
	if redundant {
		return 0
	}
	defer release()
	listener, err := link.ListenAt(c.Path("socket"))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for _, service := range services {
		service(ctx, s)
	}
	var answering sync.WaitGroup
	defer answering.Wait()
	for {
		conn, err := listener.Accept()
		if ctx.Err() != nil {
			return 0
		}
		if err != nil {
			time.Sleep(50 * time.Millisecond) // out of files, for now
			continue
		}
		answering.Go(func() { s.answer(ctx, conn) })
	}
}

// takeLock takes the daemon's lock, waiting for a daemon that is exiting. It returns true if this process is not needed, as when another
// daemon is running, which it then wakes.
func (c Client) takeLock(ctx context.Context, installed time.Time) (release func(), redundant bool) {
	for range 200 {
		limited, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		release, err := disk.Lock(limited, c.Path("lock"), func() {})
		cancel()
		if err == nil && !c.StoppedByUser() {
			return release, false
		}
		if _, askErr := c.brief(request{Op: opWake, Installed: installed}); err == nil || askErr == nil {
			break
		}
	}
	return nil, true
}

func (s *Server) answer(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	var r request
	_ = conn.SetReadDeadline(time.Now().Add(10 * time.Second))
	// When the daemon exits, a waiting client has a second to receive its answer, and cannot delay the exit for longer.
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now().Add(time.Second)) })()
	if json.NewDecoder(conn).Decode(&r) != nil {
		return
	}
	answer := reply{Status: s.status}
	switch {
	case r.Op == opStop || r.Op == opWake && r.Installed.After(s.installed):
		answer.Leaving = true
		defer s.shutDown()
	case r.Op == opWake:
		for _, wake := range s.wakes {
			select {
			case wake <- struct{}{}:
			default:
			}
		}
	case s.handlers[r.Op] != nil:
		wanted, cancel := context.WithCancel(ctx)
		defer cancel()
		_ = conn.SetReadDeadline(time.Time{})
		go func() {
			_, _ = io.Copy(io.Discard, conn)
			cancel()
		}()
		var err error
		if answer.Body, err = s.handlers[r.Op](wanted, r.Body); err != nil {
			answer.Error = err.Error()
		}
	case r.Op != opStatus:
		answer.Error = "the daemon does not know " + r.Op + "; it may be older than this agentbox"
	}
	_ = json.NewEncoder(conn).Encode(answer)
}
