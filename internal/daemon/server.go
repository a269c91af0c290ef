package daemon

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"time"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/link"
	"agentbox/internal/proc"
)

// Service is one of the daemon's jobs. It runs until ctx ends, and looks for work at each wake.
type Service func(ctx context.Context, dirs config.Dirs, wake <-chan struct{})

type server struct {
	Status
	installed time.Time
	wakes     []chan struct{}
	listener  net.Listener
	leave     func()
}

// Main is the daemon's process, and returns its exit status.
func Main(args []string, services ...Service) int {
	ctx, _ := proc.WatchSignals()
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	c := Client{Dirs: config.DirsFromArgs(args)}
	s := &server{Status: Status{PID: os.Getpid(), Started: time.Now()}, installed: installed(), leave: leave}
	release, rival := c.takeLock(ctx, s.installed)
	if rival {
		return 0
	}
	defer release()
	var err error
	if s.listener, err = link.ListenAt(c.Path("socket")); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	context.AfterFunc(ctx, func() { _ = s.listener.Close() })
	for _, service := range services {
		wake := make(chan struct{}, 1)
		s.wakes = append(s.wakes, wake)
		go service(ctx, c.Dirs, wake)
	}
	for {
		conn, err := s.listener.Accept()
		if ctx.Err() != nil {
			return 0
		} else if err != nil {
			time.Sleep(50 * time.Millisecond) // out of files, for now
			continue
		}
		go s.answer(conn)
	}
}

// takeLock waits for a daemon that is leaving, and hands the work to one that is not.
func (c Client) takeLock(ctx context.Context, installed time.Time) (release func(), rival bool) {
	for range 200 {
		impatient, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		release, err := disk.Lock(impatient, c.Path("lock"), func() {})
		if cancel(); err == nil && !c.Held() {
			return release, false
		}
		if _, askErr := c.brief(request{Op: opWake, Installed: installed}); err == nil || askErr == nil {
			break
		}
	}
	return nil, true
}

func (s *server) answer(conn net.Conn) {
	defer conn.Close()
	var r request
	_ = conn.SetReadDeadline(time.Now().Add(10 * time.Second))
	if json.NewDecoder(conn).Decode(&r) != nil {
		return
	}
	answer := reply{Status: s.Status}
	switch {
	case r.Op == opStop || r.Op == opWake && r.Installed.After(s.installed):
		answer.Leaving = true
		defer s.leave()
	case r.Op == opWake:
		for _, wake := range s.wakes {
			select {
			case wake <- struct{}{}:
			default:
			}
		}
	case r.Op != opStatus:
		answer.Error = "the daemon does not know " + r.Op + "; it may be older than this agentbox"
	}
	_ = json.NewEncoder(conn).Encode(answer)
}
