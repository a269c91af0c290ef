package testscripts

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// engine is a real engine, reached through a wrapper that logs each call to $WORK/calls and gives
// it back the real home, where its images are.
type engine struct {
	name, path string
	// programs has the paths of the engine's clients. If docker is a script that runs podman, podman is one of them.
	programs []string

	mu    sync.Mutex
	built []string
}

// engineVariables lead an engine's client to its settings and images.
var engineVariables = []string{
	"HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS",
	"CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF", "PODMAN_IGNORE_CGROUPSV1_WARNING",
}

func findEngine(t *testing.T, name string) *engine {
	if testing.Short() {
		t.Skip("needs an engine")
	}
	path, err := exec.LookPath(name)
	var info []byte
	if err == nil {
		info, err = exec.Command(path, "info").CombinedOutput()
	}
	if err != nil && everythingRequired() {
		t.Fatalf("%s does not work: %v", name, err)
	} else if err != nil {
		t.Skipf("%s does not work (./dev.sh test sets it up): %v", name, err)
	}
	e := &engine{name: name, path: path, programs: []string{path}}
	if podman, err := exec.LookPath("podman"); err == nil && strings.Contains(string(info), "Emulate Docker CLI") {
		e.programs = append(e.programs, podman)
	}
	e.buildBuiltInImage(t)
	t.Cleanup(func() {
		for _, tag := range slices.Backward(e.built) {
			_ = exec.Command(path, "rmi", tag).Run()
		}
	})
	return e
}

// buildBuiltInImage does once what every script would otherwise race to do.
func (e *engine) buildBuiltInImage(t *testing.T) {
	cmd := exec.Command(filepath.Join(shared, "bin", "agentbox"), "--"+e.name, "--no-git-worktree", "--agent=none", "--", "true")
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "AGENTBOX_HOME="+t.TempDir())
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("the first launch failed: %v\n%s", err, out)
	}
}

func (e *engine) setUp(env *testscript.Env) error {
	calls := filepath.Join(env.WorkDir, "calls")
	wrapper := fmt.Sprintf("#!/bin/sh\nprintf '%%s\\n' \"$*\" | head -n 1 >>%s\nunset TMPDIR\n", ui.Quote(calls))
	for _, name := range engineVariables {
		if value, set := os.LookupEnv(name); set {
			wrapper += "export " + name + "=" + ui.Quote(value) + "\n"
		} else {
			wrapper += "unset " + name + "\n"
		}
	}
	for _, program := range e.programs {
		script := wrapper + "exec " + ui.Quote(program) + ` "$@"` + "\n"
		if err := disk.Write(filepath.Join(env.WorkDir, "bin", filepath.Base(program)), []byte(script), 0o755); err != nil {
			return err
		}
	}
	env.Vars = append(env.Vars, "ENGINE="+e.name, "AGENTBOX_"+strings.ToUpper(e.name)+"=1", "AGENTBOX_AGENT=none")
	inherited := append([]string{"NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "DOCKER_HOST", "CONTAINER_HOST"}, config.ProxyVariables...)
	for _, variable := range config.Forward("", inherited...) {
		env.Setenv(variable.Name, variable.Value)
	}
	if registry := config.ReadHost(os.Getenv("HOME")).NPMRegistry; registry != "" {
		env.Setenv("NPM_CONFIG_REGISTRY", registry)
	}
	if depth() != all {
		env.Setenv("AGENTBOX_AGENT_VERSIONS", pinnedAgents)
	}
	label := runtime.LabelState + "=" + disk.HashName(env.Getenv("STATE"))
	env.Setenv("OURS", "label="+label)
	env.Defer(func() {
		e.removeContainers(label)
		e.removeOwned(env.Getenv("STATE"))
		log, _ := os.ReadFile(calls)
		e.mu.Lock()
		defer e.mu.Unlock()
		for _, match := range regexp.MustCompile(`(?m)^build .*--tag (\S+)`).FindAllSubmatch(log, -1) {
			e.built = append(e.built, string(match[1]))
		}
	})
	return nil
}

func (e *engine) removeContainers(label string) {
	for range 3 { // podman keeps a container whose network another uses
		out, _ := exec.Command(e.path, "ps", "-aq", "--filter", "label="+label).Output()
		if len(out) == 0 {
			return
		}
		_ = exec.Command(e.path, append([]string{"rm", "-f", "-v"}, strings.Fields(string(out))...)...).Run()
	}
}

func (e *engine) removeOwned(stateDir string) {
	records, _ := state.Store{Dir: stateDir}.Records()
	for _, record := range records {
		for _, owned := range record.Owned {
			_ = exec.Command(e.path, append([]string{"network", "rm"}, owned.Networks...)...).Run()
			_ = exec.Command(e.path, append([]string{"volume", "rm", "-f"}, owned.Volumes...)...).Run()
		}
	}
}
