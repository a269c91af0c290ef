package guest

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestOnlyTheBoxsOwnServersAreReported(t *testing.T) {
	server := listenOnAnyPort(t)
	port := server.Addr().(*net.TCPAddr).Port
	// This stands for a box on a shared network, which sees the sockets of others but not their processes.
	othersProc := t.TempDir()
	if err := os.Symlink("/proc/net", filepath.Join(othersProc, "net")); err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		change func(*portWatcher)
		want   bool
	}{
		"on its own network":       {func(w *portWatcher) { w.proc = othersProc }, true},
		"on a shared network":      {func(w *portWatcher) { w.SharedNetwork = true }, true},
		"another box's":            {func(w *portWatcher) { w.SharedNetwork, w.proc = true, othersProc }, false},
		"a service's":              {func(w *portWatcher) { w.User++ }, false},
		"the guest's own listener": {func(w *portWatcher) { w.hostPorts = []int{port} }, false},
	} {
		watcher := portWatcher{proc: "/proc"}
		watcher.User = os.Getuid()
		test.change(&watcher)
		if got := slices.Contains(watcher.ports(), port); got != test.want {
			t.Errorf("%s: reported is %v", name, got)
		}
	}
}
