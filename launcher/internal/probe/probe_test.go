package probe_test

import (
	"errors"
	"io"
	"net"
	"testing"

	"agentbox/internal/backend/backendtest"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/probe"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestOnlyAContainerThatReadsTheWordSharesLoopback(t *testing.T) {
	w := boxtest.New(t)
	w.Must(w.Backend.Pull(t.Context(), "base", nil))
	prober := probe.Prober{Helper: box.Helper{Backend: w.Backend, Image: "base"}}
	if shared := prober.SharesLoopback(t.Context()); shared == nil || *shared {
		t.Errorf("a container that reads nothing gives %v", shared)
	}
	w.Backend.Program = func(p backendtest.Process) int {
		connection, err := net.Dial("tcp", "127.0.0.1:"+p.Command[len(p.Command)-1])
		if err != nil {
			return 1
		}
		defer connection.Close()
		_, _ = io.Copy(p.Stdout, connection)
		return 0
	}
	if shared := prober.SharesLoopback(t.Context()); shared == nil || !*shared {
		t.Errorf("a container on this machine's network gives %v", shared)
	}
	w.Backend.Fail = func(string) error { return errors.New("no answer") }
	if shared := prober.SharesLoopback(t.Context()); shared != nil {
		t.Errorf("a probe that did not run gives %v", *shared)
	}
}
