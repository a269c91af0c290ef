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
	// Installed is when the client's program was. A later one replaces the daemon.
	Installed time.Time
	Body      json.RawMessage
}

type reply struct {
	Status
	Leaving bool
	Error   string
	Body    json.RawMessage
}

// Status describes a running daemon.
type Status struct {
	PID     int       `json:"pid,omitempty"`
	Started time.Time `json:"started,omitzero"`
}

// The daemon's own operations. Every service hears of opWake.
const (
	opStatus = "status"
	opStop   = "stop"
	opWake   = "wake"
)

// Client reaches the daemon of one state folder.
type Client struct {
	Dirs config.Dirs
}

// Path returns one in the daemon's folder.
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
	switch err := errors.Join(json.NewEncoder(conn).Encode(r), json.NewDecoder(conn).Decode(&answer)); {
	case ctx.Err() != nil:
		return answer, context.Cause(ctx)
	case err != nil || answer.Leaving:
		return answer, ErrDown
	case answer.Error != "":
		return answer, errors.New(answer.Error)
	}
	return answer, nil
}

func briefly() (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(context.Background(), 5*time.Second, errors.New("the daemon does not answer"))
}

// brief is for what the daemon answers at once.
func (c Client) brief(r request) (reply, error) {
	ctx, cancel := briefly()
	defer cancel()
	return c.send(ctx, r)
}

// Status returns ErrDown if there is none.
func (c Client) Status() (Status, error) {
	answer, err := c.brief(request{Op: opStatus})
	return answer.Status, err
}

// Held reports whether the user has stopped the daemon, and nothing has needed it since.
func (c Client) Held() bool { return disk.Exists(c.Path("stopped")) }

// Wake has the daemon look for work. If there is none, or an older one, it starts one without waiting for it.
func (c Client) Wake() error {
	_ = os.Remove(c.Path("stopped"))
	return c.Nudge()
}

// Nudge is Wake, unless the user has stopped the daemon.
func (c Client) Nudge() error {
	if _, err := c.brief(request{Op: opWake, Installed: installed()}); !errors.Is(err, ErrDown) {
		return err
	} else if c.Held() {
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
	// It lives long, so it gets no key. Each task brings its own environment.
	env := proc.Environ(func(name string) bool {
		return !slices.Contains(slices.Concat(config.ProxyVariables, strings.Fields("HOME PATH TZ SSL_CERT_FILE SSL_CERT_DIR")), name)
	})
	process, err := proc.Runner{}.Start(context.Background(), proc.Command{Name: program, As: Name, Args: c.Dirs.Args(), Dir: "/", Env: env, Stderr: log, OwnSession: true})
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

// Ensure starts one if there is none, and waits for it. If the user has stopped it, that is ErrDown.
func (c Client) Ensure(ctx context.Context) error {
	_, err := c.Status()
	if errors.Is(err, ErrDown) && !c.Held() {
		if err = c.Nudge(); err == nil {
			_, err = c.await(ctx)
		}
	}
	return err
}

func (c Client) await(ctx context.Context) (Status, error) {
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		if status, err := c.Status(); err == nil {
			return status, nil
		}
	}
	if err := cmp.Or(context.Cause(ctx), c.Dirs.Probe()); err != nil {
		return Status{}, err
	}
	return Status{}, ui.Fail("the daemon did not start").Hint("see %s", c.Path("log"))
}

// Stop returns when it has gone, or ErrDown if there was none. What it has started goes on.
func (c Client) Stop(ctx context.Context) error {
	if err := disk.Write(c.Path("stopped"), nil, 0o600); err != nil {
		return err
	}
	if answer, err := c.brief(request{Op: opStop}); !answer.Leaving {
		return err
	}
	patient, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if release, err := disk.Lock(patient, c.Path("lock"), func() {}); err == nil {
		release()
	}
	return nil
}
