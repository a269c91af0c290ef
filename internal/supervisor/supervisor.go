package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"agentbox/internal/backend"
	"agentbox/internal/backends"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/link"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/trust"
	"agentbox/runtime"
)

type supervisor struct {
	StartRequest
	Config
	files   Files
	backend backend.Backend
	gateway *gateway.Gateway
	// session is the latest session with the guest. It may have ended.
	session atomic.Pointer[yamux.Session]
	relays  atomic.Int32
}

// Main is the supervisor's process, and returns its exit status.
func Main(newGate func(StartRequest, Config) gateway.Gate) int {
	ctx, _ := proc.WatchSignals()
	s := &supervisor{}
	release, err := s.setUp(ctx)
	reply := startReply{}
	if err == nil {
		defer release()
		defer s.gateway.Log.Close()
		if s.Gate != nil {
			s.gateway.Gate = newGate(s.StartRequest, s.Config)
		}
		reply.Ports, err = s.publishAll(ctx)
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
		if s.gateway.Authority, err = gateway.OpenAuthority(s.files.Authority()); err != nil {
			return nil, err
		}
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
		case err != nil && s.Tripwire == nil: // a container that may be running must stay watched
			failures++
		case err != nil:
		case found == nil || !found.Running || found.Box != s.BoxID:
			return
		default:
			failures = 0
			_ = os.Remove(s.files.Outage())
		}
	}
}

func (s *supervisor) attach(ctx context.Context) error {
	command := s.GuestCommand("attach")
	if s.Relay {
		command = s.GuestCommand("attach", "watch")
	}
	in, guestOut, inErr := os.Pipe()
	guestIn, out, outErr := os.Pipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	var stderr cappedBuffer
	streams := proc.Command{Stdin: guestIn, Stdout: guestOut, Stderr: &stderr}
	client, err := s.backend.Connect(ctx, backend.Exec{Container: s.Container, Command: command}, streams)
	_ = guestIn.Close()
	_ = guestOut.Close()
	session, linkErr := link.New(in, out, true)
	if err = errors.Join(err, linkErr); err != nil {
		return errors.Join(err, in.Close(), out.Close())
	}
	s.session.Store(session)
	defer context.AfterFunc(ctx, func() { _ = session.Close() })()
	s.gateway.Serve(ctx, session, func(port int) { s.relay(ctx, port) })
	_ = session.Close()
	client.Kill()
	_, _ = client.Wait()
	if len(stderr) > 0 {
		return fmt.Errorf("the guest said: %q", stderr)
	}
	return nil
}

// cappedBuffer keeps only the first 500 bytes, because the box can write any amount to the guest's standard error.
type cappedBuffer []byte

func (w *cappedBuffer) Write(p []byte) (int, error) {
	*w = append(*w, p[:min(len(p), max(0, 500-len(*w)))]...)
	return len(p), nil
}
