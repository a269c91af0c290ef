package launch_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"agentbox/internal/agent"
	"agentbox/internal/backend/backendtest"
	"agentbox/launcher/internal/boxtest"
	"agentbox/launcher/internal/launch"
	"agentbox/launcher/internal/spec"
)

func TestACommandThatLaunchesTwiceWarnsOnceOfAMissingToolchain(t *testing.T) {
	t.Parallel()
	w := boxtest.New(t)
	w.Shell("echo 20 >.nvmrc")
	w.Backend.Fail = func(method string) error {
		if method == "Pull" {
			return errors.New("no registry answers")
		}
		return nil
	}
	launcher := launch.Launcher{Host: w.Host, WarnedOfToolchain: new(false)}
	request := boxtest.Command("true")
	request.Preset = "node"
	for range 2 {
		_, err := launcher.Launch(t.Context(), request)
		w.Must(err)
	}
	if count := strings.Count(w.Said(), "another version of node"); count != 1 {
		t.Errorf("got %d warnings", count)
	}
}

func TestASilentInstallerFailsWithItsStatus(t *testing.T) {
	t.Parallel()
	w := boxtest.New(t)
	usual := w.Backend.Program
	w.Backend.Program = func(p backendtest.Process) int {
		if slices.Contains(p.Command, agent.InstallScript) {
			return 42
		}
		return usual(p)
	}
	_, err := w.Launch(spec.Request{Name: "fix", Agent: "codex"})
	if err == nil || !strings.HasPrefix(err.Error(), "cannot install codex:\n") || !strings.Contains(err.Error(), "42") {
		t.Errorf("got %v", err)
	}
}
