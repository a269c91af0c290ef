package daemon

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"agentbox/internal/config"
)

const opDouble Op[int, int] = "double"

// start runs a daemon within the test's process. The channel is closed when the daemon has exited.
func start(t *testing.T) (Client, <-chan struct{}) {
	c := Client{Dirs: config.Dirs{Home: t.TempDir(), State: t.TempDir()}}
	t.Setenv("HOME", c.Dirs.Home)
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		Main(c.Dirs.Args(), func(_ context.Context, s *Server) {
			opDouble.Serve(s, func(_ context.Context, n int) (int, error) {
				if n < 0 {
					return 0, errors.New("negative")
				}
				return 2 * n, nil
			})
		})
	}()
	t.Cleanup(func() {
		_ = c.Stop(context.WithoutCancel(t.Context()))
		<-exited
	})
	if _, err := c.await(t.Context()); err != nil {
		t.Fatal(err)
	}
	return c, exited
}

func TestOperations(t *testing.T) {
	c, _ := start(t)
	if got, err := opDouble.Brief(c, 21); got != 42 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
	if _, err := opDouble.Brief(c, -1); err == nil || err.Error() != "negative" {
		t.Errorf("the handler's error became %v", err)
	}
	if _, err := Op[int, int]("new").Brief(c, 0); err == nil || !strings.Contains(err.Error(), "does not know new") {
		t.Errorf("an unknown operation gave %v", err)
	}
}

func TestAStoppedDaemonStaysStopped(t *testing.T) {
	c, exited := start(t)
	if err := c.Stop(t.Context()); err != nil {
		t.Fatal(err)
	}
	<-exited
	if !c.StoppedByUser() {
		t.Fatal("the stop is not remembered")
	}
	if err := c.Ensure(t.Context()); !errors.Is(err, ErrDown) {
		t.Errorf("Ensure gave %v", err)
	}
}

func TestOnlyANewerClientReplacesTheDaemon(t *testing.T) {
	c, exited := start(t)
	if _, redundant := c.takeLock(t.Context(), installed()); !redundant {
		t.Fatal("a second daemon got the lock")
	}
	if _, err := c.Status(); err != nil {
		t.Fatalf("the daemon left for one of the same age: %v", err)
	}
	if _, err := c.brief(request{Op: opWake, Installed: installed().Add(time.Hour)}); !errors.Is(err, ErrDown) {
		t.Fatalf("a newer client got %v", err)
	}
	<-exited
}
