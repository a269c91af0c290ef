package agent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"agentbox/internal/config"
	"agentbox/internal/disk"
)

func lookup(t *testing.T, name string) Agent {
	t.Helper()
	found, err := Lookup(config.Dirs{Settings: t.TempDir()}, name)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := disk.Write(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
}

func TestArguments(t *testing.T) {
	for _, test := range []struct {
		agent      string
		skip       bool
		user, want string
	}{
		{"claude-code", true, "--model x", "--dangerously-skip-permissions --model x"},
		{"claude-code", false, "--model x", "--model x"},
		{"codex", false, "", "--sandbox danger-full-access"},
		{"codex", true, "--sandbox=read-only", "--sandbox=read-only"},
		{"opencode-ai", true, "run hello", "run --auto hello"},
	} {
		got := lookup(t, test.agent).Arguments(test.skip, strings.Fields(test.user))
		if strings.Join(got, " ") != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestAPromptIsNeverTakenForAFlag(t *testing.T) {
	for name, want := range map[string][]string{
		"claude-code": {"--print", "--", "--help"}, "gemini": {"--prompt=--help"}, "pi": {"--print", " --help"},
	} {
		if got := lookup(t, name).Prompted(nil, "--help"); !slices.Equal(got, want) {
			t.Errorf("%s gets %q", name, got)
		}
	}
}

func TestWantedVersion(t *testing.T) {
	t.Setenv("AGENTBOX_AGENT_VERSIONS", "codex=1 claude-code=2  codex=3")
	for name, want := range map[string]string{"codex": "3", "claude-code": "2", "gemini": ""} {
		if got := lookup(t, name).WantedVersion(); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestAnInstallationInUseOutlastsAnUpdate(t *testing.T) {
	cache := lookup(t, "codex").Cache(t.TempDir())
	var installs []string
	for range 2 {
		dir, err := cache.Stage()
		if err != nil {
			t.Fatal(err)
		}
		write(t, filepath.Join(dir, "npm-global/bin/codex"), "")
		if err := cache.Publish(dir); err != nil {
			t.Fatal(err)
		}
		installs = append(installs, dir)
	}
	if current, _ := cache.Current(); current.Dir != installs[1] {
		t.Errorf("the current installation is %q", current.Dir)
	}
	if unused := cache.Unused(installs[:1]); len(unused) > 0 {
		t.Errorf("unused while a box has it: %q", unused)
	}
	if unused := cache.Unused(nil); !slices.Equal(unused, installs[:1]) {
		t.Errorf("unused: %q", unused)
	}
}

func TestWatcherNamesNewHooksAndHidesSecrets(t *testing.T) {
	t.Setenv("CLAUDE_CONFIG_DIR", "")
	watcher := Watcher{Agent: lookup(t, "claude-code"), Home: t.TempDir(), Dir: t.TempDir()}
	settings := filepath.Join(watcher.Home, ".claude/settings.json")
	write(t, settings, `{"theme": "dark"}`)
	before, err := watcher.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	write(t, settings, "\ufeff"+`{"theme": "light", "hooks": {"Stop": "run.sh"}, "env": {"A": "secret"}}`)
	changes, err := watcher.Changes(before, t.TempDir())
	if err != nil || len(changes) != 1 {
		t.Fatalf("got %+v, %v", changes, err)
	}
	if want := []string{"+ env.A = (hidden)", `+ hooks.Stop = "run.sh"`}; !slices.Equal(changes[0].Lines, want) {
		t.Errorf("got %q", changes[0].Lines)
	}
	if earlier, _ := os.ReadFile(changes[0].Earlier); string(earlier) != `{"theme": "dark"}` {
		t.Errorf("the earlier copy holds %q", earlier)
	}
}
