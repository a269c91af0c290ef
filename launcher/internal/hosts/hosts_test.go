package hosts_test

import (
	"testing"

	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/hosts"
)

func TestMain(m *testing.M) { boxtest.Main(m) }

func TestAllowTakesTheListThatTheBoxesUse(t *testing.T) {
	w, request := boxtest.New(t), boxtest.Command("true")
	request.Safe = true
	w.CallsOf(request)
	w.Must(hosts.Allow(t.Context(), w.Host, []string{"a.example.com,b.example.com"}, ""))
	w.Must(hosts.Allow(t.Context(), w.Host, []string{"c.example.com"}, hosts.ListAgent))
	project := box.Project{Dir: w.Host.Dir}
	for file, want := range map[string]string{project.Allowlist(false): "a.example.com\nb.example.com\n", project.Allowlist(true): "c.example.com\n"} {
		if got := w.Shell(ui.Quote("grep", "example.com$", file)); got != want {
			t.Errorf("%s has %q", file, got)
		}
	}
	if hosts.Allow(t.Context(), w.Host, []string{"localhost"}, hosts.ListUser) == nil {
		t.Error("a list has taken a local address")
	}
}
