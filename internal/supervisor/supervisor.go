package supervisor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"agentbox/internal/backend"
	"agentbox/internal/backends"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/link"
	"agentbox/internal/logins"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/trust"
	"agentbox/runtime"
)

// Approver is the gate of one box.
type Approver interface {
	gateway.Gate
	// FilterMCP passes a server's messages on, apart from the calls that are denied. It returns when the server's output has ended.
	FilterMCP(ctx context.Context, connection MCPConnection) error
}

type supervisor struct {
	StartRequest
	Config
	files   Files
	backend backend.Backend
	// gateway is nil on the host's network.
	gateway *gateway.Gateway
	// gate is nil unless the user can be asked.
	gate Approver
	// serverLog takes what the box's MCP servers say on standard error.
	serverLog      io.Writer
	ports          *publisher
	followingPorts sync.Mutex
	links          rateLimit
	// activity is nil without a keeper.
	activity *activityWatch
	work     *workWatch
	// containerEnded is true once the engine has said so.
	containerEnded bool
	// runningMCP counts the MCP servers that run for the box.
	runningMCP atomic.Int32
	// session is the latest session with the guest. It may have ended.
	session atomic.Pointer[yamux.Session]
}

// NewGate makes a box's gate, which calls asking around each question to the user.
type NewGate func(start StartRequest, settings Config, asking func(question string) (answered func())) Approver

// Services are the supervisor's work that needs the layers above it.
type Services struct {
	NewGate NewGate
	// Refresh does what is due. It returns false if it has found the box in use.
	Refresh func(ctx context.Context, start StartRequest, due Due) bool
}

// Main is the supervisor's process, and returns its exit status.
func Main(services Services) int {
	ctx, _ := proc.WatchSignals()
	s := &supervisor{serverLog: &cappedWriter{out: os.Stderr, room: 1 << 20}, links: rateLimit{perMinute: maxLinksPerMinute}, work: newWorkWatch()}
	release, err := s.setUp(ctx)
	reply := startReply{}
	if err == nil {
		defer release()
		reply.Ports, err = s.ports.publishNamed(s.Ports)
	}
	if err == nil && s.gateway != nil {
		defer s.gateway.Log.Close()
		if s.Gate != nil {
			s.gate = services.NewGate(s.StartRequest, s.Config, s.asking)
			s.gateway.Gate = s.gate
		}
	}
	if err == nil && s.Work != nil {
		defer s.work.start(ctx, *s.Work, func(ctx context.Context, due Due) bool { return services.Refresh(ctx, s.StartRequest, due) })()
	}
	if err == nil && s.Keeper != nil {
		var finish func()
		finish, err = s.startFollowing(ctx)
		defer finish()
	}
	if err == nil && s.Mirror != nil {
		err = s.Mirror.Follow(ctx, func(err error) { fmt.Fprintln(os.Stderr, err) })
	}
	if err == nil && s.Tripwire != nil {
		var finish func()
		if finish, err = s.Tripwire.Watch(ctx, s); err == nil {
			defer finish()
		}
		if disk.Exists(s.files.pausedFile()) {
			s.resume(ctx, true)
		}
	}
	if err != nil {
		reply.Error = err.Error()
	}
	if err = errors.Join(err, json.NewEncoder(os.Stdout).Encode(reply)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	if s.awaitStart(ctx) {
		go logins.KeepCurrent(ctx, s.Dirs, s.BoxID)
		s.keepAttached(ctx)
	}
	return 0
}

func (s *supervisor) setUp(ctx context.Context) (release func(), err error) {
	if err := json.NewDecoder(os.Stdin).Decode(&s.StartRequest); err != nil {
		return nil, err
	}
	s.files = Files{state.Store{Dir: s.Dirs.State}.Box(s.BoxID)}
	if s.Config, err = s.files.Load(); err != nil {
		return nil, err
	}
	if s.backend, _, err = (backends.All{CacheDir: s.Dirs.Cache}).Choose(ctx, s.Engine); err != nil {
		return nil, err
	}
	s.ports = s.newPublisher(ctx)
	if err := s.setUpGateway(); err != nil {
		return nil, err
	}
	lock := s.files.lock()
	// The lock is tried for a while, because Running takes it for a moment to test it.
	bounded, cancel := context.WithTimeoutCause(ctx, 2*time.Second, errors.New("the box has one already"))
	defer cancel()
	if _, err := lock.TryLockContext(bounded, time.Millisecond); err != nil {
		return nil, context.Cause(bounded)
	}
	_ = os.Remove(s.files.Outage())
	return func() { _ = lock.Unlock() }, os.WriteFile(lock.Path(), []byte(strconv.Itoa(os.Getpid())), 0o600)
}

func (s *supervisor) setUpGateway() (err error) {
	if !s.HasGateway() {
		return nil
	}
	for i, secret := range s.Secrets {
		s.Secrets[i].Value = s.Values[secret.Name]
	}
	s.gateway = &gateway.Gateway{
		Policy: s.Policy, Secrets: s.Secrets, ExtraCAs: s.ExtraCAs, Outside: gateway.RealOutside(),
		Lists:  trust.WatchLists(s.Dirs.State, s.UserList, s.ProjectList),
		Limits: &gateway.LimitFile{Path: s.files.Limit()},
		Log:    &gateway.Log{Path: s.files.Log(), Notices: filepath.Join(s.files.Inbox(), NoticesFile)},
	}
	if len(s.Secrets) > 0 {
		s.gateway.Authority, err = gateway.OpenAuthority(s.files.Authority())
	}
	return err
}

// awaitStart waits for the container's first command to begin. It returns false if that never happens.
func (s *supervisor) awaitStart(ctx context.Context) bool {
	if s.Begun == "" {
		return true
	}
	for deadline := time.Now().Add(10 * time.Minute); !disk.Exists(s.Begun); {
		if !proc.Sleep(ctx, 10*time.Millisecond) || time.Now().After(deadline) || !disk.IsDir(s.files.Dir) {
			return false
		}
	}
	// An exec would only hold up a container whose command is over at once. Connections wait meanwhile.
	return proc.Sleep(ctx, 50*time.Millisecond) && (!disk.Exists(s.Ended) || proc.Sleep(ctx, time.Second))
}

// keepAttached starts the guest again whenever it ends, for as long as the container runs.
func (s *supervisor) keepAttached(ctx context.Context) {
	const maxFailures = 20
	for failures, wait := 0, 50*time.Millisecond; failures < maxFailures && disk.IsDir(s.files.Dir); wait = min(2*wait, 5*time.Second) {
		began := time.Now()
		if err := s.attach(ctx); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
		if s.findsEndInVolumes(ctx) {
			s.containerEnded = true
			return
		}
		if time.Since(began) > 10*time.Second {
			wait = 50 * time.Millisecond
		}
		if !proc.Sleep(ctx, wait) {
			return
		}
		found, err := s.backend.FindContainer(ctx, s.Container)
		if errors.Is(err, runtime.ErrNotWorking) && ctx.Err() == nil {
			_ = disk.Write(s.files.Outage(), nil, 0o600)
		}
		switch {
		case errors.Is(err, backend.ErrGone):
			return
		case err != nil && s.Tripwire == nil && !s.Remote: // an imported or remote box must stay watched while it may be running
			failures++
		case err != nil:
		case found == nil || !found.Running || found.Box != s.BoxID:
			s.containerEnded = true
			return
		default:
			failures = 0
			_ = os.Remove(s.files.Outage())
		}
	}
}

// findsEndInVolumes looks for the session's exit status where the backend holds the volumes. A cluster reports a container's end a
// second late, and not at all while a node is evicting it.
func (s *supervisor) findsEndInVolumes(ctx context.Context) bool {
	holder, holds := s.backend.(backend.Holder)
	if !holds || s.Keeper == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var status strings.Builder
	command := []string{"cat", path.Join(config.BoxOutbox, s.Keeper.StatusFile)}
	_ = holder.RunOnVolumes(ctx, s.Container, command, nil, &cappedWriter{out: &status, room: 16})
	return status.Len() > 0 && disk.Write(s.files.EndedElsewhere(), nil, 0o600) == nil
}

func (s *supervisor) attach(ctx context.Context) error {
	command := s.GuestCommand("attach", s.guestOptions())
	in, guestOut, inErr := os.Pipe()
	guestIn, out, outErr := os.Pipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	var stderr bytes.Buffer
	streams := proc.Command{Stdin: guestIn, Stdout: guestOut, Stderr: &cappedWriter{out: &stderr, room: 500}}
	client, err := s.backend.Connect(ctx, backend.Exec{Container: s.Container, Command: command}, streams)
	_ = guestIn.Close()
	_ = guestOut.Close()
	session, linkErr := link.New(in, out, true)
	if err = errors.Join(err, linkErr); err != nil {
		return errors.Join(err, in.Close(), out.Close())
	}
	s.session.Store(session)
	defer context.AfterFunc(ctx, func() { _ = session.Close() })()
	if s.Keeper != nil {
		go s.followActivity(ctx, session)
	}
	if s.Remote {
		go link.CloseWhenSilent(session)
		go s.followTranscript(session)
		defer s.markWhileLinked(session)()
	}
	link.Serve(ctx, session, s.serve)
	_ = session.Close()
	client.Kill()
	_, _ = client.Wait()
	if stderr.Len() > 0 {
		return fmt.Errorf("the guest said: %q", stderr.Bytes())
	}
	return nil
}

// markWhileLinked makes Files.IsLinked true from the guest's first answer until unmark is called, after the session's end.
func (s *supervisor) markWhileLinked(session *yamux.Session) (unmark func()) {
	_ = os.Remove(s.files.linkedMark())
	var marking sync.WaitGroup
	marking.Go(func() {
		if _, err := session.Ping(); err == nil {
			_ = disk.Write(s.files.linkedMark(), nil, 0o600)
		}
	})
	return func() {
		marking.Wait()
		_ = os.Remove(s.files.linkedMark())
	}
}

// serve is the link's handler. The box can open a stream of any kind, so each bridge checks for itself that it is turned on.
func (s *supervisor) serve(ctx context.Context, stream net.Conn, kind link.Kind, port int) {
	switch {
	case kind == link.Listening:
		s.followPorts(ctx, stream)
	case kind == link.Changes:
		s.work.follow(ctx, stream)
	case kind == link.Browser:
		s.serveBrowser(ctx, stream)
	case kind == link.SSHAgent:
		s.serveSSHAgent(ctx, stream)
	case kind == link.MCP:
		s.serveMCP(ctx, stream)
	case s.gateway != nil:
		s.gateway.Serve(ctx, stream, kind, port)
	case kind == link.Loopback:
		s.serveHostPort(ctx, stream, port)
	}
}

// cappedWriter drops all that comes after its room is used up, for output of which a box can cause any amount.
type cappedWriter struct {
	mu   sync.Mutex
	out  io.Writer
	room int
}

func (w *cappedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	kept := p[:min(len(p), w.room)]
	w.room -= len(kept)
	_, _ = w.out.Write(kept)
	return len(p), nil
}
