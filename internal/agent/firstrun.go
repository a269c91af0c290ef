package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/disk"
)

// firstRun is a start of an agent that no first-run question may hold up.
type firstRun struct {
	// screen is true for the agent's interactive screen.
	screen bool
	// task is true if nobody watches. The agent's folders are then the box's own, and otherwise they may be the user's.
	task bool
	// args are the agent's other arguments.
	args []string
}

// firstRunAnswers answer the questions that an agent asks when it first runs. They prefer arguments and variables to the agent's files.
var firstRunAnswers = map[string]func(firstRun, *additions) error{
	"claude-code": answerClaude, "codex": answerCodex, "gemini": answerGemini, "qwen-code": answerQwen, "copilot": answerCopilot,
}

func (a Agent) answer(run firstRun, added *additions) error {
	if answer := firstRunAnswers[a.FirstRun]; answer != nil {
		return answer(run, added)
	}
	return nil
}

const claudeTaskSettings = `"skipDangerousModePermissionPrompt": true, "permissions": {"deny": ["AskUserQuestion", "EnterPlanMode"]}`

func answerClaude(run firstRun, added *additions) error {
	skipsPrompts := hasFlag(run.args, "--dangerously-skip-permissions")
	switch {
	case !run.screen:
		added.settings = json.RawMessage("{" + claudeTaskSettings + "}")
		return nil
	case run.task:
		added.settings = json.RawMessage("{" + claudeTaskSettings + `, "enableAllProjectMcpServers": true, "disableAllHooks": false}`)
	case skipsPrompts:
		added.settings = json.RawMessage(`{"skipDangerousModePermissionPrompt": true}`)
	}
	dir := os.Getenv("CLAUDE_CONFIG_DIR")
	if skipsPrompts && hasFlag(run.args, "--settings") { // the user's --settings replaces the one above
		if err := editSettings(filepath.Join(dir, "settings.json"), setTo("true", "skipDangerousModePermissionPrompt")); err != nil {
			return err
		}
	}
	edits := []edit{setTo("true", "hasCompletedOnboarding")}
	for _, folder := range projectFolders() {
		edits = append(edits, setTo("true", "projects", folder, "hasTrustDialogAccepted"))
	}
	if key := os.Getenv("ANTHROPIC_API_KEY"); key != "" {
		edits = append(edits, approveClaudeKey(key))
	}
	return editSettings(filepath.Join(dir, ".claude.json"), edits...)
}

// approveClaudeKey leaves a key alone that the user has rejected. Claude Code remembers a key by its last 20 characters.
func approveClaudeKey(key string) edit {
	end := key[max(0, len(key)-20):]
	return func(document json.RawMessage) json.RawMessage {
		if listHas(document, end, "customApiKeyResponses", "rejected") {
			return document
		}
		return addOnce(end, "customApiKeyResponses", "approved")(document)
	}
}

// answerCodex also names a provider, since Codex itself ignores OPENAI_API_KEY and tries a WebSocket first.
func answerCodex(run firstRun, added *additions) error {
	added.args = append(added.args, "-c", "check_for_update_on_startup=false")
	for _, key := range []string{"CODEX_API_KEY", "OPENAI_API_KEY"} {
		if os.Getenv(key) == "" || !run.task && codexHasProvider(run.args) {
			continue
		}
		address := cmp.Or(os.Getenv("OPENAI_BASE_URL"), "https://api.openai.com/v1")
		provider := fmt.Sprintf(`model_providers.agentbox={name="OpenAI", env_key=%q, base_url=%q}`, key, address)
		added.args = append(added.args, "-c", "model_provider=agentbox", "-c", provider)
		break
	}
	if !run.screen {
		return nil
	}
	var trusted []string
	for _, folder := range projectFolders() {
		trusted = append(trusted, strconv.Quote(folder)+`={trust_level="trusted"}`)
	}
	added.args = append(added.args, "-c", "projects={"+strings.Join(trusted, ",")+"}")
	return nil
}

// codexHasProvider reports whether the user has logged in or chosen a provider, which a key in a variable must not override.
func codexHasProvider(args []string) bool {
	dir := cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(os.Getenv("HOME"), ".codex"))
	var settings struct {
		Provider string `json:"model_provider"`
	}
	_ = readSettings(filepath.Join(dir, "config.toml"), &settings)
	choosesProvider := regexp.MustCompile(`^(--oss|-p|--profile(=.*)?)$`).MatchString
	return settings.Provider != "" || disk.Exists(filepath.Join(dir, "auth.json")) || slices.ContainsFunc(args, choosesProvider)
}

func answerGemini(run firstRun, added *additions) error {
	if run.screen {
		added.env = append(added.env, "GEMINI_CLI_TRUST_WORKSPACE=true")
	}
	file := filepath.Join(os.Getenv("HOME"), ".gemini", "settings.json")
	if os.Getenv("GEMINI_API_KEY") == "" || !run.task && hasChosenLogin(file) {
		return nil
	}
	return editSettings(file, setTo(`"gemini-api-key"`, "security", "auth", "selectedType"))
}

func answerQwen(run firstRun, added *additions) error {
	file := filepath.Join(os.Getenv("HOME"), ".qwen", "settings.json")
	if os.Getenv("OPENAI_API_KEY") == "" || hasFlag(run.args, "--auth-type") || !run.task && hasChosenLogin(file) {
		return nil
	}
	added.args = append(added.args, "--auth-type=openai")
	return nil
}

// hasChosenLogin reads the settings of Gemini CLI or Qwen Code.
func hasChosenLogin(file string) bool {
	var settings json.RawMessage
	_ = readSettings(file, &settings)
	return valueAt(settings, "security", "auth", "selectedType") != nil
}

func answerCopilot(run firstRun, _ *additions) error {
	if !run.screen {
		return nil
	}
	folder, _ := os.Getwd()
	return editSettings(filepath.Join(os.Getenv("HOME"), ".copilot", "config.json"), addOnce(folder, "trustedFolders"))
}

// projectFolders returns the current folder, and the repository's root if that is another. An agent asks about one of them.
func projectFolders() []string {
	current, _ := os.Getwd()
	for dir := current; len(dir) > 1; dir = filepath.Dir(dir) {
		if disk.Exists(filepath.Join(dir, ".git")) {
			return slices.Compact([]string{current, dir})
		}
	}
	return []string{current}
}
