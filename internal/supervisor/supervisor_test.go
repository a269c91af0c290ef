package supervisor

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/link"
	"agentbox/internal/state"
)

// fakeBackend records the calls that pause, resume and stop a container.
type fakeBackend struct {
	backend.Backend
	pauseErr error
	calls    []string
}

func (b *fakeBackend) record(call string) error {
	b.calls = append(b.calls, call)
	return nil
}

func (b *fakeBackend) Pause(context.Context, string) error {
	return errors.Join(b.record("pause"), b.pauseErr)
}
func (b *fakeBackend) Unpause(context.Context, string) error  { return b.record("unpause") }
func (b *fakeBackend) Do(context.Context, backend.Call) error { return b.record("signal") }
func (b *fakeBackend) Stop(_ context.Context, _ string, grace time.Duration) error {
	return b.record("stop " + grace.String())
}

func newSupervisor(t *testing.T, engine *fakeBackend) *supervisor {
	t.Helper()
	s := &supervisor{files: Files{state.Box{Dir: t.TempDir()}}, backend: engine, serverLog: io.Discard}
	s.Dirs.State, s.BoxID, s.links.perMinute = s.files.Dir, "box", maxLinksPerMinute
	s.ports = s.newPublisher(t.Context())
	t.Cleanup(func() {
		s.ports.mu.Lock()
		defer s.ports.mu.Unlock()
		s.ports.remove(func(publication) bool { return true })
	})
	return s
}

// attachGuest gives the supervisor a session, and returns the guest's end of it.
func attachGuest(t *testing.T, s *supervisor) *yamux.Session {
	t.Helper()
	hostIn, guestOut, inErr := os.Pipe()
	guestIn, hostOut, outErr := os.Pipe()
	host, hostErr := link.New(hostIn, hostOut, true)
	guest, guestErr := link.New(guestIn, guestOut, false)
	if err := errors.Join(inErr, outErr, hostErr, guestErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(host.Close(), guest.Close()) })
	s.session.Store(host)
	return guest
}

func TestTheStoredConfigHasNoSecretValues(t *testing.T) {
	files := newSupervisor(t, nil).files
	secret := gateway.NewSecret("KEY", "hunter2hunter2")
	if err := files.Save(Config{Secrets: []gateway.Secret{secret}, Guest: []string{"guest"}, Loopback: []int{5432}}); err != nil {
		t.Fatal(err)
	}
	config, err := files.Load()
	if err != nil || len(config.Secrets) != 1 || config.Secrets[0].Value != "" || config.Secrets[0].Placeholder != secret.Placeholder {
		t.Fatalf("got %+v, %v", config, err)
	}
	if got := config.GuestCommand("attach", "watch"); !slices.Equal(got, []string{"guest", "attach", "watch", "5432"}) {
		t.Errorf("the guest's command is %q", got)
	}
}

func TestPause(t *testing.T) {
	for name, test := range map[string]struct {
		pauseErr            error
		noGuest, execStarts bool
		want                []string
	}{
		"with a freezer":        {want: []string{"pause", "unpause"}},
		"without a freezer":     {pauseErr: errors.ErrUnsupported, want: []string{"pause", "signal", "signal"}},
		"before the guest runs": {noGuest: true},
		"while an exec starts":  {execStarts: true},
	} {
		t.Run(name, func(t *testing.T) {
			engine := &fakeBackend{pauseErr: test.pauseErr}
			s := newSupervisor(t, engine)
			if !test.noGuest {
				attachGuest(t, s)
			}
			if test.execStarts {
				defer s.files.BlockPause(t.Context())()
			}
			resume := s.Pause(t.Context())
			marked := disk.Exists(s.files.pausedFile())
			resume()
			if !slices.Equal(engine.calls, test.want) || marked != (test.want != nil) || disk.Exists(s.files.pausedFile()) {
				t.Errorf("got the calls %q, marked as paused: %v", engine.calls, marked)
			}
		})
	}
}

func TestAHaltIsImmediateAndIsReportedOnce(t *testing.T) {
	engine := &fakeBackend{}
	s := newSupervisor(t, engine)
	s.Halt(t.Context(), errors.New("too many files"))
	first := s.files.TakeHaltReason()
	second := s.files.TakeHaltReason()
	if first != "too many files" || second != "" || !slices.Equal(engine.calls, []string{"stop 0s"}) {
		t.Errorf("got the reasons %q and %q, and the calls %q", first, second, engine.calls)
	}
}

func TestABusyPortIsPublishedOnALaterOne(t *testing.T) {
	busy, err := listen(0)
	if err != nil {
		t.Fatal(err)
	}
	defer busy.Close()
	s := newSupervisor(t, nil)
	guest := attachGuest(t, s)
	s.Ports = []Port{{Host: busy.Addr().(*net.TCPAddr).Port, Box: 3000}}
	ports, err := s.ports.publishNamed(s.Ports)
	if err != nil || len(ports) != 1 || ports[0].Host <= s.Ports[0].Host {
		t.Fatalf("got %v, %v", ports, err)
	}
	client, err := net.DialTCP("tcp4", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: ports[0].Host})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	_, _ = io.WriteString(client, "hello")
	_ = client.CloseWrite()
	stream, err := guest.AcceptStream()
	if err != nil {
		t.Fatal(err)
	}
	// The header is the kind 'l' and the port 3000.
	if got, err := io.ReadAll(stream); err != nil || string(got) != "l\x0b\xb8hello" {
		t.Errorf("the guest got %q, %v", got, err)
	}
}
