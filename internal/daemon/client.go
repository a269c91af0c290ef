// Package daemon is the one background process of a user: how it is found, started and replaced. It holds nothing that has to outlast it.
package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/link"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
)

// Name is the program name under which agentbox is the daemon.
const Name = "agentbox-daemon"

// ErrDown means that no daemon answers.
var ErrDown = errors.New("the daemon is not running")

// request is a connection's first line.
type request struct {
	Op string
	// Installed is when the client's program was installed. A client that is newer than the daemon replaces the daemon.
	Installed time.Time
	Body      json.RawMessage
}

type reply struct {
	Status
	Leaving bool
	Error   string
	Body    json.RawMessage
}

// Status describes the running daemon, or returns ErrDown if there is none.
type Status struct {
	PID     int       `json:"pid,omitempty"`
	Started time.Time `json:"started,omitzero"`
}

// These are the daemon's own operations. An opWake is passed on to every service.
const (
	opStatus = "status"
	opStop   = "stop"
	opWake   = "wake"
)

// Client reaches the daemon of one state folder.
type Client struct {
	Dirs config.Dirs
}

// Path returns the path of a file in the daemon's folder.
func (c Client) Path(name string) string { return filepath.Join(c.Dirs.State, "daemon", name) }

func installed() (when time.Time) {
	program, _ := os.Executable()
	if info, err := os.Stat(program); err == nil {
		when = disk.Changed(info)
	}
	return when
}

func (c Client) send(ctx context.Context, r request) (answer reply, err error) {
	conn, err := link.DialAt(c.Path("socket"))
	if err != nil {
		return answer, ErrDown
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	sendErr := json.NewEncoder(conn).Encode(r)
	receiveErr := json.NewDecoder(conn).Decode(&answer)
	switch {
	case ctx.Err() != nil:
		return answer, context.Cause(ctx)
	case sendErr != nil || receiveErr != nil || answer.Leaving:
		return answer, ErrDown
	case answer.Error != "":
		return answer, errors.New(answer.Error)
	}
	return answer, nil
}

func briefContext() (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(context.Background(), 5*time.Second, errors.New("the daemon does not answer"))
}

// brief sends a request that the daemon answers at once, and waits five seconds at most.
func (c Client) brief(r request) (reply, error) {
	ctx, cancel := briefContext()
	defer cancel()
	return c.send(ctx, r)
}

// Status returns ErrDown if there is none.
func (c Client) Status() (Status, error) {
	answer, err := c.brief(request{Op: opStatus})
	return answer.Status, err
}

// StoppedByUser reports whether the user has stopped the daemon, and nothing has needed it since.
func (c Client) StoppedByUser() bool { return disk.Exists(c.Path("stopped")) }

// Wake has the daemon look for work. If no daemon runs, or an older one, Wake starts a daemon without waiting for it.
func (c Client) Wake() error {
	_ = os.Remove(c.Path("stopped"))
	return c.WakeUnlessStopped()
}

// WakeUnlessStopped is Wake, unless the user has stopped the daemon.
func (c Client) WakeUnlessStopped() error {
	if _, err := c.brief(request{Op: opWake, Installed: installed()}); !errors.Is(err, ErrDown) {
		return err
	}
	if c.StoppedByUser() {
		return nil
	}
	program, err := os.Executable()
	if err = errors.Join(err, os.MkdirAll(c.Path(""), 0o700)); err != nil {
		return err
	}
	log, err := os.OpenFile(c.Path("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	// The daemon lives long, so it gets no secrets from the environment. Each task brings its own environment.
	env := proc.Environ(func(name string) bool {
		return !slices.Contains(slices.Concat(config.ProxyVariables, strings.Fields("HOME PATH TZ SSL_CERT_FILE SSL_CERT_DIR")), name)
	})
	command := proc.Command{Name: program, As: Name, Args: c.Dirs.Args(), Dir: "/", Env: env, Stderr: log, OwnSession: true}
	process, err := proc.Runner{}.Start(context.Background(), command)
	if err == nil {
		go func() { _, _ = process.Wait() }()
	}
	return err
}

// Start is Wake, and waits for the daemon.
func (c Client) Start(ctx context.Context) (Status, error) {
	if err := c.Wake(); err != nil {
		return Status{}, err
	}
	return c.await(ctx)
}

// Ensure starts a daemon if none runs, and waits for it. It returns ErrDown if the user has stopped the daemon.
func (c Client) Ensure(ctx context.Context) error {
	_, err := c.Status()
	if errors.Is(err, ErrDown) && !c.StoppedByUser() {
		if err = c.WakeUnlessStopped(); err == nil {
			_, err = c.await(ctx)
		}
	}
	return err
}

func (c Client) await(ctx context.Context) (Status, error) {
	var status Status
	answers := func() bool {
		var err error
		status, err = c.Status()
		return err == nil
	}
	if proc.Poll(ctx, 5*time.Millisecond, 10*time.Second, answers) {
		return status, nil
	}
	if err := cmp.Or(context.Cause(ctx), c.Dirs.Probe()); err != nil {
		return Status{}, err
	}
	return Status{}, ui.Fail("the daemon did not start").Hint("see %s", c.Path("log"))
}

// Stop waits for the daemon to exit, or returns ErrDown if none was running. Processes that the daemon has started keep running.
func (c Client) Stop(ctx context.Context) error {
	if err := disk.Write(c.Path("stopped"), nil, 0o600); err != nil {
		return err
	}
	if answer, err := c.brief(request{Op: opStop}); !answer.Leaving {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if release, err := disk.Lock(limited, c.Path("lock"), func() {}); err == nil {
		release()
	}
	return nil
}
