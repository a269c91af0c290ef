package launcher

import (
	"slices"
	"strings"
	"testing"

	"agentbox/devcontainer"
	"agentbox/internal/config"
	"agentbox/internal/state"
	"agentbox/runtime"
)

func plannerOn(info runtime.Info, in inputs, found findings) *planner {
	return &planner{inputs: &in, engine: &runtime.Engine{Name: runtime.Docker, Info: info}, found: found}
}

func TestLimitsFitTheEngine(t *testing.T) {
	small := runtime.Info{CPUs: 2, Memory: 2 << 30}
	for name, c := range map[string]struct {
		info    runtime.Info
		request Request
		memory  int64
		cpus    float64
	}{
		"safe in a small VM":          {small, Request{Safe: true}, 1536 << 20, 2},
		"safe on a large host":        {runtime.Info{CPUs: 64, Memory: 1 << 40}, Request{Safe: true}, 4 << 30, 4},
		"too many CPUs":               {small, Request{CPUs: 8}, 0, 2},
		"safe without limits":         {small, Request{Safe: true, Memory: -1, CPUs: -1}, 0, 0},
		"an engine that does not say": {runtime.Info{}, Request{Safe: true}, 4 << 30, 4},
	} {
		if got := plannerOn(c.info, inputs{Request: c.request}, findings{}).wantedLimits(); got.Memory != c.memory || got.CPUs != c.cpus {
			t.Errorf("%s: got %d bytes and %g CPUs", name, got.Memory, got.CPUs)
		}
	}
}

func TestLoopbackPort(t *testing.T) {
	for text, want := range map[string]string{
		"http://127.0.0.1:4000/v1":              "4000",
		"http://user:secret@LOCALHOST:3128":     "3128",
		"https://localhost/v1":                  "443",
		"http://127.0.1.1":                      "80",
		"postgres://u@[::1]:5432/app":           "5432",
		"curl -s localhost:3000":                "3000",
		"0.0.0.0:11434":                         "11434",
		"localhost":                             "",
		"https://localhost.example.com:8443":    "",
		"http://notlocalhost:80 10.127.0.0.1:1": "",
	} {
		if got := loopbackPort(text); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestLoopbackWarningNamesSettingsButNoValue(t *testing.T) {
	in := inputs{env: []config.Variable{
		{Name: "HTTPS_PROXY", Value: "http://user:secret@127.0.0.1:3128"}, {Name: "NO_PROXY", Value: "localhost:1"}, {Name: "ANTHROPIC_BASE_URL", Value: "http://localhost:4000"},
	}, dev: &dev{Setup: devcontainer.Setup{Ports: []int{3000}}}}
	p := plannerOn(runtime.Info{}, in, findings{SharesLoopback: new(false)})
	p.warnOfLoopback()
	said := strings.Join(p.plan.Warnings, "\n")
	for _, want := range []string{"HTTPS_PROXY, ANTHROPIC_BASE_URL: ", "add --allow-local localhost:3128 --allow-local localhost:4000\n", "forwardPorts: "} {
		if !strings.Contains(said, want) || strings.Contains(said, "secret") {
			t.Errorf("want %q in %q", want, said)
		}
	}

	behindGateway := in
	behindGateway.net = &network{}
	for _, p := range []*planner{plannerOn(runtime.Info{}, in, findings{SharesLoopback: new(true)}), plannerOn(runtime.Info{}, behindGateway, findings{SharesLoopback: new(false)})} {
		p.warnOfLoopback()
		if len(p.plan.Warnings) > 0 {
			t.Errorf("needless warnings: %q", p.plan.Warnings)
		}
	}
}

func TestSocketOfAVMIsMountedWithItsGroup(t *testing.T) {
	found := findings{Socket: &engineSocket{Path: "/run/in-vm.sock", Groups: []int{991}}}
	mounts := []devcontainer.Mount{{Kind: devcontainer.MountHost, Source: usualSocket, Target: "/var/run/docker-host.sock"}}
	p := plannerOn(runtime.Info{Socket: "/Users/u/.colima/default/docker.sock"}, inputs{Request: Request{DockerSocket: true}, dev: &dev{Setup: devcontainer.Setup{Mounts: mounts}}}, found)
	p.plan.Workdir = "/workspaces/p"
	if err := p.planSocket(); err != nil {
		t.Fatal(err)
	}
	p.mountDevcontainer()
	var got []string
	for _, mount := range p.plan.Mounts {
		got = append(got, mount.Source+":"+mount.Target)
	}
	if !slices.Equal(got, []string{"/run/in-vm.sock:/var/run/docker.sock", "/run/in-vm.sock:/var/run/docker-host.sock"}) || !slices.Equal(p.plan.Groups, []int{991}) {
		t.Errorf("got %q and the groups %v", got, p.plan.Groups)
	}
}

func TestServePollsOnlyWithoutFileEvents(t *testing.T) {
	for _, events := range []*bool{nil, new(true), new(false)} {
		p := plannerOn(runtime.Info{}, inputs{Request: Request{Staging: &state.Staging{Purpose: state.Serve}}}, findings{FileEvents: events})
		p.planPolling()
		if polls := slices.Contains(p.plan.Spec.Env, "CHOKIDAR_USEPOLLING=1"); polls != (events != nil && !*events) {
			t.Errorf("polling is %v", polls)
		}
	}
}

func TestWhichSSHConfigsNeedACopy(t *testing.T) {
	for original, want := range map[string]bool{
		"Host *\n\tUseKeychain yes\n": true, "usekeychain=yes": true, "Include ~/.orbstack/ssh/config\n": true,
		"# UseKeychain yes\nHost usekeychain\n": false, "": false,
	} {
		if _, needed := tolerantSSHConfig(original); needed != want {
			t.Errorf("%q: got %v", original, needed)
		}
	}
}
