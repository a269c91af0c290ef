package agent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// inNewBox gives a test a home, a project and the agents' keys. It returns the home.
func inNewBox(t *testing.T) string {
	t.Helper()
	home := t.TempDir()
	t.Chdir(t.TempDir())
	t.Setenv("HOME", home)
	t.Setenv("CODEX_HOME", "")
	t.Setenv("CLAUDE_CONFIG_DIR", filepath.Join(home, ".claude"))
	for _, key := range []string{"ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"} {
		t.Setenv(key, "the-key")
	}
	return home
}

// watched returns the arguments and the variables as one text.
func watched(t *testing.T, name string, prompted bool, userArgs ...string) string {
	t.Helper()
	args, env, err := lookup(t, name).Watched(Watching{Hook: "/the-hook", Dir: t.TempDir(), Prompted: prompted, Args: userArgs})
	if err != nil || !slices.Equal(args[len(args)-len(userArgs):], userArgs) {
		t.Fatalf("%s got %q, %v", name, args, err)
	}
	return strings.Join(slices.Concat(args, env), " ")
}

func contentOf(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}

func TestHooksAloneWriteNothingToTheHome(t *testing.T) {
	home := inNewBox(t)
	for _, name := range []string{"claude-code", "codex", "gemini", "qwen-code", "opencode-ai", "pi", "copilot"} {
		watched(t, name, false)
	}
	if written, _ := os.ReadDir(home); len(written) > 0 {
		t.Errorf("the home has %v", written)
	}
}

func TestWhatAnAgentIsGiven(t *testing.T) {
	const skip = "--dangerously-skip-permissions"
	for _, test := range []struct {
		agent, args, file, content, has, lacks string
		prompted                               bool
	}{
		{agent: "claude-code", args: "mcp list", lacks: "--"},
		{agent: "claude-code", args: "--settings=mine", has: "--plugin-dir=", lacks: "--settings "},
		{agent: "claude-code", args: skip, has: "/the-hook", lacks: "skipDangerous"},
		{agent: "claude-code", prompted: true, has: "/the-hook", lacks: "skipDangerous"},
		{agent: "claude-code", args: skip, prompted: true, has: `"skipDangerousModePermissionPrompt": true,"hooks"`, lacks: "--plugin-dir"},
		{agent: "codex", args: "-c hooks.Stop=[]", lacks: "/the-hook"},
		{agent: "codex", prompted: true, has: "model_provider=agentbox", lacks: "notify"},
		{agent: "codex", prompted: true, file: ".codex/auth.json", content: "{}", has: "trust_level", lacks: "model_provider"},
		{agent: "codex", prompted: true, file: ".codex/config.toml", content: `model_provider = "mine"`, lacks: "model_provider"},
		{agent: "qwen-code", prompted: true, file: ".qwen/settings.json", content: `{"security":{"auth":{"selectedType":"x"}}}`, lacks: "--auth-type"},
	} {
		if home := inNewBox(t); test.file != "" {
			write(t, filepath.Join(home, test.file), test.content)
		}
		got := watched(t, test.agent, test.prompted, strings.Fields(test.args)...)
		if !strings.Contains(got, test.has) || strings.Contains(got, test.lacks) {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func TestHooksJoinTheSettingsThatAVariableGives(t *testing.T) {
	home := inNewBox(t)
	t.Setenv("OPENCODE_CONFIG_CONTENT", `{"plugin": ["mine"], "model": "m"}`)
	if got := watched(t, "opencode-ai", false); !strings.Contains(got, `["mine","file://`) || !strings.Contains(got, `"model": "m"`) {
		t.Errorf("OpenCode got %s", got)
	}
	write(t, filepath.Join(home, "defaults.json"), `{"hooks": {"Stop": [{"hooks": "theirs"}]}}`)
	t.Setenv("QWEN_CODE_SYSTEM_DEFAULTS_PATH", filepath.Join(home, "defaults.json"))
	_, file, _ := strings.Cut(watched(t, "qwen-code", false), "=")
	if got := contentOf(file); !strings.Contains(got, `"Stop": [{"hooks": "theirs"},{"hooks": [{"type": "command", "command": "/the-hook"`) {
		t.Errorf("Qwen Code got %s", got)
	}
}

func TestFirstRunAnswersLoseNothing(t *testing.T) {
	for _, test := range []struct{ agent, file, before, after string }{
		{
			"claude-code", ".claude/.claude.json",
			`{"z": 1, "customApiKeyResponses": {"approved": ["other"]}, "projects": {"DIR": {"mine": 1}}}`,
			`{"z": 1, "customApiKeyResponses": {"approved": ["other","the-key"]}, "projects": {"DIR": {"mine": 1,"hasTrustDialogAccepted":true}},` +
				`"hasCompletedOnboarding":true}`,
		},
		{
			"claude-code", ".claude/.claude.json",
			`{"hasCompletedOnboarding": false, "customApiKeyResponses": {"rejected": ["the-key"]}}`,
			`{"hasCompletedOnboarding": true, "customApiKeyResponses": {"rejected": ["the-key"]},"projects":{"DIR":{"hasTrustDialogAccepted":true}}}`,
		},
		{
			"gemini", ".gemini/settings.json",
			"{\n  // mine\n  \"security\": {}\n}\n", "{\n  // mine\n  \"security\": {\"auth\":{\"selectedType\":\"gemini-api-key\"}}\n}\n",
		},
		{"gemini", ".gemini/settings.json", `{"security":{"auth":{"selectedType":"oauth"}}}`, `{"security":{"auth":{"selectedType":"oauth"}}}`},
		{"copilot", ".copilot/config.json", "// theirs\n{\"trustedFolders\": [\"/a\"]}", "// theirs\n{\"trustedFolders\": [\"/a\",\"DIR\"]}"},
	} {
		home := inNewBox(t)
		dir, _ := os.Getwd()
		target, link := filepath.Join(home, "dotfiles.json"), filepath.Join(home, test.file)
		write(t, target, strings.ReplaceAll(test.before, "DIR", dir))
		_, _ = os.Mkdir(filepath.Dir(link), 0o700), os.Symlink(target, link)
		watched(t, test.agent, true)
		watched(t, test.agent, true)
		if got := strings.ReplaceAll(contentOf(target), dir, "DIR"); got != test.after {
			t.Errorf("%s became\n%s", test.before, got)
		}
	}
}

func TestABrokenSettingsFileIsLeftAlone(t *testing.T) {
	file := filepath.Join(inNewBox(t), ".claude/.claude.json")
	write(t, file, `{"half": `)
	args, _, err := lookup(t, "claude-code").Watched(Watching{Hook: "/the-hook", Prompted: true})
	if err == nil || len(args) == 0 || contentOf(file) != `{"half": ` {
		t.Errorf("got %q, %v and the file %s", args, err, contentOf(file))
	}
}
