package plan

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"agentbox/devcontainer"
	"agentbox/internal/config"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/launcher/internal/probe"
	"agentbox/launcher/internal/spec"
)

// inVM returns a plain launch on an engine that has another loopback than the user.
func inVM(t *testing.T) (*spec.Spec, Observed) {
	t.Helper()
	s, o := inPlace(t.TempDir(), t.TempDir())
	s.Bridges.AutoPorts = true
	o.Findings = probe.Findings{SharesLoopback: new(false), OwnNetworks: new(true)}
	return s, o
}

func TestInAVMTheUsersServersAreForwardedAndOtherPortsAreNamed(t *testing.T) {
	s, o := inVM(t)
	o = withDevcontainer(o, devcontainer.Setup{Ports: []int{3000}})
	s.Agent.Forward, s.Bridges.HostPorts = []string{"ANTHROPIC_BASE_URL"}, []int{5432}
	s.Command.Env = []config.Variable{
		{Name: "HTTPS_PROXY", Value: "http://user:secret@127.0.0.1:3128"},
		{Name: "NO_PROXY", Value: "localhost:1"},
		{Name: "ANTHROPIC_BASE_URL", Value: "http://localhost:4000"},
		{Name: "DATABASE_URL", Value: "postgres://localhost:5432"},
		{Name: "PUBLIC_URL", Value: "http://secret@localhost:8080"},
	}
	plan := mustMake(t, s, o)
	if !slices.Equal(plan.link.Loopback, []int{5432, 3128, 4000}) || !slices.Equal(plan.link.Ports, []supervisor.Port{{Host: 3000, Box: 3000}}) {
		t.Errorf("the link has %+v", plan.link)
	}
	said := strings.Join(plan.Warnings, "\n")
	const fix = "add --net host --allow-local localhost:8080"
	if !strings.HasPrefix(said, "PUBLIC_URL: ") || !strings.HasSuffix(said, fix) || strings.Contains(said, "secret") {
		t.Errorf("the warning is %q", said)
	}

	o.Findings.SharesLoopback = new(true)
	if plan := mustMake(t, s, o); plan.link.NeedsLink(false) || len(plan.Warnings) > 0 || plan.Network != "host" {
		t.Errorf("with the user's loopback, the plan has %+v and %q", plan.link, plan.Warnings)
	}
}

func TestWhichBoxesLeaveTheNetworkOfAVM(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*spec.Spec, *Observed)
		want   string
	}{
		"the usual box":       {func(*spec.Spec, *Observed) {}, probe.OwnNetwork},
		"no other network":    {func(_ *spec.Spec, o *Observed) { o.Findings.OwnNetworks = new(false) }, "host"},
		"the engine's socket": {func(s *spec.Spec, _ *Observed) { s.Container.DockerSocket = true }, "host"},
	} {
		s, o := inVM(t)
		test.change(s, &o)
		plan := mustMake(t, s, o)
		if plan.Network != test.want || plan.Bridges.SharedNetwork != (test.want == "host") || !plan.Bridges.AutoPorts {
			t.Errorf("%s: the network is %s, with %+v", name, plan.Network, plan.Bridges)
		}
	}
}

func TestASessionRunsWithoutAGuestAndSaysWhatIsMissing(t *testing.T) {
	s, o := inVM(t)
	o.GuestErr = errors.New("there is no Linux build")
	plan := mustMake(t, s, o)
	if plan.link.NeedsLink(true) || len(plan.Warnings) != 1 || !strings.Contains(plan.Warnings[0], "automatic ports, as there is no Linux build") {
		t.Errorf("the plan has %+v and %q", plan.link, plan.Warnings)
	}

	o.GuestErr, o.Decision.Action = nil, Restart
	o.Record = &state.Record{Container: &state.Container{Targets: plan.targets()}}
	plan = mustMake(t, s, o)
	if plan.link.NeedsLink(true) || !strings.Contains(strings.Join(plan.Notes, ""), "kept container was made without automatic ports") {
		t.Errorf("in an older container, the plan has %+v and %q", plan.link, plan.Notes)
	}
}

func TestAServerThatTheBoxCanRewriteIsRefused(t *testing.T) {
	home, project := t.TempDir(), t.TempDir()
	for name, test := range map[string]struct {
		command supervisor.MCPCommand
		refused bool
	}{
		"elsewhere":    {supervisor.MCPCommand{Program: "node", Args: []string{"server.js"}, Dir: home}, false},
		"its script":   {supervisor.MCPCommand{Program: "sh", Args: []string{"-c", "node " + project + "/server.js"}, Dir: home}, true},
		"its folder":   {supervisor.MCPCommand{Program: "npx", Dir: project}, true},
		"its variable": {supervisor.MCPCommand{Program: "python", Env: []string{"PYTHONPATH=/lib:" + project}, Dir: home}, true},
	} {
		s, o := inPlace(home, project)
		s.Bridges.MCP = []supervisor.MCPServer{{Name: "tools", Command: test.command}}
		if _, err := Make(s, o); (err != nil) != test.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
