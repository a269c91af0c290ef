package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/internal/config"
)

// mergeDefaults returns the words that kong gets for a command line, with this default-flags file and these variables.
func mergeDefaults(t *testing.T, file string, variables map[string]string, line string) (string, error) {
	t.Helper()
	merged, _, err := mergeDefaultsAndWarn(t, file, variables, line)
	return merged, err
}

// mergeDefaultsAndWarn is mergeDefaults that also returns what agentbox has said meanwhile.
func mergeDefaultsAndWarn(t *testing.T, file string, variables map[string]string, line string) (merged, said string, err error) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AGENTBOX_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range variables {
		t.Setenv(name, value)
	}
	a := &app{dirs: config.Dirs{Settings: t.TempDir(), State: t.TempDir()}}
	if a.Err, err = os.Create(filepath.Join(t.TempDir(), "said")); err != nil {
		t.Fatal(err)
	}
	defer a.Err.Close()
	if err := os.WriteFile(a.dirs.Setting(config.FlagsFile), []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	words := strings.Fields(line)
	a.model = newParser(&a.grammar, words).Model.Node
	command, args := descend(a.model, words)
	words, err = a.withDefaults(t.Context(), command, args)
	text, _ := os.ReadFile(a.Err.Name())
	return strings.Join(words, " "), string(text), err
}

func TestAProtectiveDefaultIsNotLeftOutSilently(t *testing.T) {
	const file = "--mount /a:/b\n--net none\n--block-folder secrets\n"
	for line, want := range map[string]string{
		"start":                      "",
		"start --staged":             "",
		"ls":                         "",
		"@name":                      "",
		"try":                        "your default --block-folder=secrets;",
		"try --block-folder secrets": "",
		"task run":                   "your default --net=none --block-folder=secrets;",
		"task run --net open":        "your default --block-folder=secrets;",
	} {
		if _, said, err := mergeDefaultsAndWarn(t, file, nil, line); err != nil || !strings.Contains(said, want) || want == "" && said != "" {
			t.Errorf("%s: said %q and gave %v, want %q", line, said, err, want)
		}
	}
}

func TestWhichDefaultsEachCommandTakes(t *testing.T) {
	const file = "--docker\n--agent codex\n--mount /a:/b\n--net none\n--memory 1g\n--block-folder secrets\n"
	variables := map[string]string{"AGENTBOX_ENV": "TOKEN", "AGENTBOX_VERBOSE": "1"}
	const all = "--docker=true --agent=codex --mount=/a:/b --net=none --memory=1g --block-folder=secrets --verbose=true --env=TOKEN"
	for line, want := range map[string]string{
		"start":          all,
		"doctor":         all,
		"config show":    all,
		"start --staged": "--docker=true --agent=codex --net=none --memory=1g --block-folder=secrets --verbose=true --staged=true",
		"task run":       "--docker=true --agent=codex --verbose=true",
		"try":            "--docker=true --verbose=true",
		"serve":          "--docker=true --verbose=true",
		"import":         "--docker=true --verbose=true",
		"@name":          "--docker=true --agent=codex --verbose=true",
		"auth login":     "--docker=true --agent=codex --verbose=true",
		"auth status":    "--verbose=true",
		"exec":           "--verbose=true",
		"ls":             "--verbose=true",
	} {
		if got, err := mergeDefaults(t, file, variables, line); err != nil || got != want {
			t.Errorf("%s:\n got %s, %v\nwant %s", line, got, err, want)
		}
	}
}

func TestHowDefaultsCombine(t *testing.T) {
	for _, c := range []struct {
		name, file, line, want string
		variables              map[string]string
	}{
		{name: "a variable overrides the file", file: "--ssh", variables: map[string]string{"AGENTBOX_NO_SSH": "1"}, line: "start", want: "--ssh=false"},
		{name: "a flag overrides a variable", variables: map[string]string{"AGENTBOX_DOCKER": "1"}, line: "start --podman", want: "--podman=true"},
		{name: "repeatable flags add up", file: "-e A", line: "start -e B fix", want: "--env=A --env=B fix"},
		{name: "the command line is never filtered", file: "-e A", line: "try -e B", want: "--env=B"},
		{name: "a staged agent gets no open network", file: "--net open", line: "start --staged", want: "--staged=true"},
		{
			name: "a staged agent keeps the defaults that restrict it", line: "start --staged",
			file: "--history none\n--no-setup\n--no-auto-ports\n--strict",
			want: "--history=none --no-setup=true --auto-ports=false --strict=true --staged=true",
		},
		{name: "a staged agent gets no more history or ports", file: "--history all\n--auto-ports", line: "start --staged", want: "--staged=true"},
		{name: "--staged in the file filters too", file: "--staged\n--ssh", line: "start", want: "--staged=true"},
		{name: "--no-staged ends the filter", file: "--staged\n--ssh", line: "start --no-staged", want: "--ssh=true --staged=false"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got, err := mergeDefaults(t, c.file, c.variables, c.line); err != nil || got != c.want {
				t.Errorf("got %q, %v, want %q", got, err, c.want)
			}
		})
	}
}

func TestAMistakeInDefaultFlagsStopsOnlyTheCommandsThatReadIt(t *testing.T) {
	const file = "--docker\n--memory lots\n"
	for _, line := range []string{"start", "try", "task run"} {
		if _, err := mergeDefaults(t, file, nil, line); err == nil || !strings.Contains(err.Error(), config.FlagsFile+":2") {
			t.Errorf("%s: got %v, want an error that names the line", line, err)
		}
	}
	if _, err := mergeDefaults(t, file, nil, "config edit"); err != nil {
		t.Errorf("the file cannot be repaired: %v", err)
	}
}
