package cli

import (
	"path/filepath"
	"strings"
	"testing"

	"agentbox/internal/config"
	"agentbox/internal/disk"
)

func TestWhereMergeGetsItsCommand(t *testing.T) {
	for _, c := range []struct{ user, project, variable, line, want string }{
		{want: ""},
		{user: "--memory lots\n--verify make test", want: "make test"},
		{user: "--verify a", project: "--verify=go test -v ./... --verbose", want: "go test -v ./... --verbose"},
		{project: `--verify "make # all"  # quoted`, want: "make # all"},
		{project: `--verify "./my check" && echo "ok"`, want: `"./my check" && echo "ok"`},
		{user: "--verify a", project: "--no-verify", want: ""},
		{project: "--verify a", variable: "AGENTBOX_VERIFY=b", want: "b"},
		{project: "--verify a", variable: "AGENTBOX_NO_VERIFY=1", want: ""},
		{variable: "AGENTBOX_VERIFY=b", line: "--verify c --no-verify", want: ""},
		{project: "--no-verify", line: "--no-verify --verify c", want: "c"},
		{project: "--verify", want: "default-flags:1: --verify needs a command"},
		{project: "--no-verify --safe", want: "default-flags:1: --no-verify must be alone on its line"},
		{line: "--verify=", want: "the command line: --verify needs a command"},
	} {
		t.Setenv("AGENTBOX_VERIFY", "")
		t.Setenv("AGENTBOX_NO_VERIFY", "")
		if name, value, isSet := strings.Cut(c.variable, "="); isSet {
			t.Setenv(name, value)
		}
		a, checkout := &app{dirs: config.Dirs{Settings: t.TempDir()}}, t.TempDir()
		for file, text := range map[string]string{a.dirs.Setting(config.FlagsFile): c.user, filepath.Join(checkout, config.ProjectFlagsFile): c.project} {
			if err := disk.Write(file, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		a.model = newParser(&a.grammar, []string{"merge"}).Model.Node
		if _, err := a.withDefaults(t.Context(), child(a.model, "merge"), strings.Fields(c.line)); err != nil {
			t.Fatal(err)
		}
		got, err := a.verifySetting(checkout)
		if err == nil && got.Value != c.want || err != nil && (c.want == "" || !strings.HasSuffix(err.Error(), c.want)) {
			t.Errorf("%+v: got %q and %v", c, got, err)
		}
	}
}

func TestCommandsPassOverTheDefaultsOfOthers(t *testing.T) {
	const file = "--verify go test -v --docker\n--no-verify\n--namespace=agents\n--no-accept-open-network\n--preset go\n"
	t.Chdir(t.TempDir())
	if err := disk.Write(config.ProjectFlagsFile, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]string{
		"start": "--preset=go", "task run": "--namespace=agents --accept-open-network=false --preset=go", "try": "",
	} {
		if got, err := mergeDefaults(t, file, nil, line); err != nil || got != want {
			t.Errorf("%s: got %q and %v", line, got, err)
		}
	}
}
