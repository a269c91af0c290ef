package agent

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"agentbox/internal/config"
)

func noteOf(t *testing.T, name string) Note {
	t.Helper()
	found, err := Lookup(config.Dirs{Settings: t.TempDir()}, name)
	if err != nil {
		t.Fatal(err)
	}
	return found.Note
}

func TestWhichSessionsGetANote(t *testing.T) {
	for line, want := range map[string]bool{
		"claude-code": true, "claude-code -p hello": true, "claude-code mcp list": false, "claude-code --append-system-prompt-file mine": false,
		"codex exec hello": true, "codex resume": true, "codex login": false, "codex -c developer_instructions=mine": false,
		"codex -c model=mine": true, "opencode-ai run hello": true, "pi install thing": false, "gemini": false, "none": false,
	} {
		words := strings.Fields(line)
		if got := noteOf(t, words[0]).Suits(words[1:], nil); got != want {
			t.Errorf("%s: got %v", line, got)
		}
	}
	if noteOf(t, "copilot").Suits(nil, []config.Variable{{Name: "COPILOT_CUSTOM_INSTRUCTIONS_DIRS", Value: "mine"}}) {
		t.Error("the note would replace the user's variable")
	}
}

func TestANoteJoinsTheUsersAppendedPrompt(t *testing.T) {
	const flag = "--append-system-prompt"
	for line, want := range map[string][]string{
		flag + " mine -p hi":         {flag, "mine\n\nnote", "-p", "hi"},
		flag + " a " + flag + "=b c": {flag, "a", flag + "=b\n\nnote", "c"},
		"-- " + flag + "=a":          {flag + "=note", "--", flag + "=a"},
	} {
		if got := noteOf(t, "qwen-code").Give("note", strings.Fields(line), "/in").Args; !slices.Equal(got, want) {
			t.Errorf("%s: got %q", line, got)
		}
	}
}

func TestANotesFileIsWhereItsArgumentSays(t *testing.T) {
	given := noteOf(t, "pi").Give(`a "{file}"`, []string{"-p"}, "/in")
	if !slices.Equal(given.Args, []string{"--extension", "/in/" + given.File, "-p"}) || !strings.Contains(string(given.Content), `"a \"{file}\""`) {
		t.Errorf("got %q, and in %s: %s", given.Args, given.File, given.Content)
	}
}

func TestANoteLeavesTheUsersSettingAlone(t *testing.T) {
	const setting = "model = 'a'\ndeveloper_instructions = 'mine'\n"
	for _, test := range []struct {
		file, text string
		want       bool
	}{
		{"folder/config.toml", setting, true},
		{"folder/review.config.toml", setting, true},
		{"project/.codex/config.toml", setting, true},
		{"folder/other.toml", setting, false},
		{"folder/config.toml", "# developer_instructions = 'mine'\n", false},
	} {
		dir := t.TempDir()
		write(t, filepath.Join(dir, test.file), test.text)
		if got := noteOf(t, "codex").ReplacesSetting(dir+"/folder", dir+"/project"); got != test.want {
			t.Errorf("%s with %q: got %v", test.file, test.text, got)
		}
	}
}
