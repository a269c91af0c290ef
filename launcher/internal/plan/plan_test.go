package plan

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"agentbox/devcontainer"
	"agentbox/internal/agent"
	"agentbox/internal/backend"
	"agentbox/internal/config"
	"agentbox/internal/state"
	"agentbox/launcher/internal/devsetup"
	"agentbox/launcher/internal/layout"
	"agentbox/launcher/internal/spec"
	"agentbox/launcher/internal/workspace"
	"agentbox/runtime"
)

// These tests are for hosts and findings that the golden plans of the package launch do not have.

// inPlace returns a plain launch in a folder.
func inPlace(home, dir string) (*spec.Spec, Observed) {
	s := &spec.Spec{Dirs: config.Dirs{Home: home}, Box: state.Identity{Kind: state.InPlace, Workspace: dir}}
	s.Agent.Name, s.Container.Workdir = agent.None, config.BoxWorkdir
	return s, Observed{
		Files: layout.Disk{}, Folder: state.Store{Dir: filepath.Join(home, "state")}.Box("id"), Decision: Decision{Action: Create},
		Workspace: workspace.For(spec.Request{InPlace: true}), Snapshot: workspace.Snapshot{Path: dir, Tree: dir}, BackendName: "docker",
	}
}

func mustMake(t *testing.T, s *spec.Spec, o Observed) Plan {
	t.Helper()
	plan, err := Make(s, o)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func mountOf(t *testing.T, plan Plan, source string) runtime.Mount {
	t.Helper()
	at := slices.IndexFunc(plan.Mounts, func(mount runtime.Mount) bool { return mount.Source == source })
	if at < 0 {
		t.Fatalf("%s is not among %+v", source, plan.Mounts)
	}
	return plan.Mounts[at]
}

func withDevcontainer(o Observed, setup devcontainer.Setup) Observed {
	setup.ProjectPath = "/workspaces/project"
	o.Devcontainer = &devsetup.Devcontainer{Setup: setup, File: &devcontainer.File{}}
	return o
}

func TestSELinuxLabels(t *testing.T) {
	home := t.TempDir()
	project, ssh := filepath.Join(home, "project"), filepath.Join(home, ".ssh")
	if err := os.Mkdir(ssh, 0o700); err != nil {
		t.Fatal(err)
	}
	s, o := inPlace(home, project)
	s.Host.SELinux = true
	if plan := mustMake(t, s, o); mountOf(t, plan, project).Label != "z" || plan.Unconfined {
		t.Errorf("an ordinary box has %+v", plan.Spec)
	}

	s, o = inPlace(home, home)
	s.Host.SELinux = true
	s.Container.Mounts = []config.Mount{{Source: ssh, Target: "/ssh", Label: "Z"}, {Source: "/etc", Target: "/host-etc"}}
	plan := mustMake(t, s, o)
	for _, source := range []string{home, ssh, "/etc"} {
		if mountOf(t, plan, source).Label != "" {
			t.Errorf("%s is relabelled", source)
		}
	}
	if !plan.Unconfined || len(plan.Warnings) != 1 {
		t.Errorf("want an unconfined box and one warning, got %+v and %q", plan.Spec, plan.Warnings)
	}
}

func TestTheEnginesSocketTurnsSELinuxOffWithAWarning(t *testing.T) {
	home := t.TempDir()
	s, o := inPlace(home, filepath.Join(home, "project"))
	s.Host.SELinux, s.Container.DockerSocket = true, true
	plan := mustMake(t, s, o)
	want := "SELinux does not confine this box, because it mounts " + backend.UsualSocket + ", which must not be relabelled"
	if !plan.Unconfined || !slices.Contains(plan.Warnings, want) {
		t.Errorf("got %+v and the warnings %q", plan.Spec, plan.Warnings)
	}
}

func TestLimitsFitTheBackend(t *testing.T) {
	small := backend.Capabilities{CPUs: 2, Memory: 2 << 30}
	for name, c := range map[string]struct {
		has     backend.Capabilities
		limited bool
		asked   spec.Container
		want    limits
	}{
		"safe in a small VM":          {small, true, spec.Container{}, limits{1536 << 20, 2, 2048}},
		"safe on a large host":        {backend.Capabilities{CPUs: 64, Memory: 1 << 40}, true, spec.Container{}, limits{4 << 30, 4, 2048}},
		"too many CPUs":               {small, false, spec.Container{CPUs: 8}, limits{0, 2, 0}},
		"safe without limits":         {small, true, spec.Container{Memory: -1, CPUs: -1}, limits{0, 0, 2048}},
		"a backend that does not say": {backend.Capabilities{}, true, spec.Container{}, limits{4 << 30, 4, 2048}},
	} {
		s := &spec.Spec{Container: c.asked, Policy: spec.Policy{Limited: c.limited}}
		if got := newPlanner(s, Observed{Capabilities: c.has}).wantedLimits(); got != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestLoopbackPort(t *testing.T) {
	for text, want := range map[string]int{
		"http://127.0.0.1:4000/v1":              4000,
		"http://user:secret@LOCALHOST:3128":     3128,
		"https://localhost/v1":                  443,
		"http://127.0.1.1":                      80,
		"postgres://u@[::1]:5432/app":           5432,
		"curl -s localhost:3000":                3000,
		"0.0.0.0:11434":                         11434,
		"localhost":                             0,
		"https://localhost.example.com:8443":    0,
		"http://notlocalhost:80 10.127.0.0.1:1": 0,
	} {
		if got := loopbackPort(text); got != want {
			t.Errorf("%s: got %d, want %d", text, got, want)
		}
	}
}

func TestSocketOfAVMIsMountedWithItsGroup(t *testing.T) {
	s, o := inPlace(t.TempDir(), t.TempDir())
	s.Container.DockerSocket, o.Findings.Socket = true, &backend.Socket{Path: "/run/in-vm.sock", Groups: []int{991}}
	mount := devcontainer.Mount{Kind: devcontainer.MountHost, Source: backend.UsualSocket, Target: "/var/run/docker-host.sock"}
	plan := mustMake(t, s, withDevcontainer(o, devcontainer.Setup{Mounts: []devcontainer.Mount{mount}}))
	var targets []string
	for _, mount := range plan.Mounts {
		if mount.Source == "/run/in-vm.sock" {
			targets = append(targets, mount.Target)
		}
	}
	if !slices.Equal(targets, []string{backend.UsualSocket, mount.Target}) || !slices.Equal(plan.Groups, []int{991}) {
		t.Errorf("got %q and the groups %v", targets, plan.Groups)
	}
}

func TestServePollsOnlyWithoutFileEvents(t *testing.T) {
	for _, events := range []*bool{nil, new(true), new(false)} {
		s, o := inPlace(t.TempDir(), t.TempDir())
		s.Command.WatchesFiles, o.Findings.FileEvents = true, events
		if polls := slices.Contains(mustMake(t, s, o).Spec.Env, "CHOKIDAR_USEPOLLING=1"); polls != (events != nil && !*events) {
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
