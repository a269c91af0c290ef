package cli

import (
	"slices"
	"strings"
	"testing"

	"agentbox/configs"
	"agentbox/internal/config"
	"agentbox/internal/lists"
)

func startFlags() flagSet { return flagsOf(child(newParser(&grammar{}, nil).Model.Node, "start")) }

func TestDefaultFlagsLines(t *testing.T) {
	flags := startFlags()
	for line, want := range map[string][]string{
		"--agent codex":                         {"--agent=codex"},
		"--agent=codex\t-sv":                    {"--agent=codex", "--use-stash=true", "--verbose=true"},
		"-acodex --autostart":                   {"--agent=codex", "--no-autostart=false"},
		"--mount My Notes - old:/n --ssh":       {"--mount=My Notes - old:/n", "--ssh=true"},
		`--image "a --ssh" --no-ssh`:            {"--image=a --ssh", "--ssh=false"},
		`-e A='$(b) c'`:                         {"--env=A=$(b) c"},
		"--ssh --no-ssh --ssh":                  {"--ssh=true"},
		"--no-devcontainer --devcontainer auto": {"--devcontainer=auto"},
	} {
		result, err := flags.scan(flags.splitLine(line), "")
		var got []string
		for _, assignment := range effective(result.assignments) {
			got = append(got, assignment.token())
		}
		if err != nil || len(result.rest) > 0 || !slices.Equal(got, want) {
			t.Errorf("%s: got %q and %q, %v", line, got, result.rest, err)
		}
	}
}

func TestMemorySizes(t *testing.T) {
	const refused = -2
	for text, want := range map[string]memory{
		"512": 512 << 20, "4g": 4 << 30, "4GiB": 4 << 30, "1.5G": 3 << 29, "64mb": 64 << 20, "0": noLimit,
		"": refused, "g": refused, "1": refused, "-4g": refused, "4gg": refused, "NaN": refused, "1e30": refused, "100b": refused,
	} {
		got := memory(refused)
		if err := got.UnmarshalText([]byte(text)); got != want || (err != nil) != (want == refused) {
			t.Errorf("%q: got %d, %v", text, got, err)
		}
	}
}

func TestEverySessionFlagIsInTheTemplateAndEverySwitchHasAnOpposite(t *testing.T) {
	template, err := configs.Templates.ReadFile(config.FlagsFile)
	if err != nil {
		t.Fatal(err)
	}
	for _, flag := range startFlags().layered() {
		if flag.Name != "dry-run" && !strings.Contains(string(template), "\n#--"+flag.Name) {
			t.Errorf("--%s is not in the template configs/default-flags", flag.Name)
		}
		if flag.IsBool() && opposite(flag) == "" && overrules[flag.Name] == nil {
			t.Errorf("--%s has no opposite", flag.Name)
		}
	}
}

func TestEveryCommandIsAReservedWord(t *testing.T) {
	root := newParser(&grammar{}, nil).Model.Node
	for _, word := range firstWords {
		if child(root, word) == nil {
			t.Errorf("%s is no command", word)
		}
	}
	for _, command := range root.Children {
		if !isReserved(command.Name) && !slices.Contains(laterVerbs, command.Name) {
			t.Errorf("%s would take a branch name away", command.Name)
		}
	}
}

func FuzzDefaultFlagsLine(f *testing.F) {
	for _, seed := range []string{"--agent=codex\t-sv", `--mount My Notes - old:/n --image "a --ssh"`, "-e A='b' --memory 4g --history all"} {
		f.Add(seed)
	}
	flags := startFlags()
	f.Fuzz(func(t *testing.T, line string) {
		first, err := flags.scan(flags.splitLine(strings.TrimSpace(line)), "")
		if err != nil || checkValues(first.assignments) != nil {
			return
		}
		// What the parser is handed has to mean the same.
		again, err := flags.scan(lists.Map(first.assignments, assignment.token), "")
		if err != nil || !slices.Equal(again.assignments, first.assignments) {
			t.Errorf("%q reads as %v, and that as %v, %v", line, first.assignments, again.assignments, err)
		}
	})
}
