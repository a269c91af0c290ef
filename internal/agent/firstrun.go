package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// firstRunAnswers answer the questions that an agent asks when it first runs, since nobody watches a task.
// Each returns the arguments that go with its answers.
var firstRunAnswers = map[string]func(Turn) ([]string, error){
	"claude-code": answerClaude, "codex": answerCodex, "gemini": answerGemini, "qwen-code": answerQwen,
}

func answerClaude(turn Turn) ([]string, error) {
	settings := `{"skipDangerousModePermissionPrompt": true, "permissions": {"deny": ["AskUserQuestion", "EnterPlanMode"]}`
	if !turn.Screen {
		return []string{"--settings", settings + "}"}, nil
	}
	file := filepath.Join(os.Getenv("CLAUDE_CONFIG_DIR"), ".claude.json")
	// Claude Code remembers an approved key by its last 20 characters.
	key := os.Getenv("ANTHROPIC_API_KEY")
	keyEnd := key[max(0, len(key)-20):]
	err := errors.Join(
		setJSON(file, "true", "hasCompletedOnboarding"),
		setJSON(file, "["+jsonString(keyEnd)+"]", "customApiKeyResponses", "approved"),
	)
	for _, dir := range currentFolderAndParents() {
		err = errors.Join(err, setJSON(file, "true", "projects", dir, "hasTrustDialogAccepted"))
	}
	hook := signalHook(turn)
	settings += `, "enableAllProjectMcpServers": true, "disableAllHooks": false,
		"hooks": {"SessionStart": ` + hook + `, "UserPromptSubmit": ` + hook + `, "Stop": ` + hook + `, "StopFailure": ` + hook + `}}`
	return []string{"--settings", settings}, err
}

// answerCodex also names a provider, since Codex itself ignores OPENAI_API_KEY and tries a WebSocket first.
func answerCodex(turn Turn) ([]string, error) {
	args := []string{"-c", "check_for_update_on_startup=false"}
	for _, key := range []string{"CODEX_API_KEY", "OPENAI_API_KEY"} {
		if os.Getenv(key) == "" {
			continue
		}
		address := cmp.Or(os.Getenv("OPENAI_BASE_URL"), "https://api.openai.com/v1")
		provider := fmt.Sprintf(`model_providers.agentbox={name="OpenAI", env_key=%q, base_url=%q}`, key, address)
		args = append(args, "-c", "model_provider=agentbox", "-c", provider)
		break
	}
	if !turn.Screen {
		return args, nil
	}
	var trusted []string
	for _, dir := range currentFolderAndParents() {
		trusted = append(trusted, strconv.Quote(dir)+`={trust_level="trusted"}`)
	}
	notify := fmt.Sprintf(`notify=["sh", "-c", %q]`, `printf '%s\n' "$0" >>`+ui.Quote(turn.Signals))
	return append(args, "-c", "projects={"+strings.Join(trusted, ",")+"}", "-c", notify), nil
}

func answerGemini(Turn) ([]string, error) {
	if os.Getenv("GEMINI_API_KEY") == "" {
		return nil, nil
	}
	file := filepath.Join(os.Getenv("HOME"), ".gemini", "settings.json")
	return nil, setJSON(file, `"gemini-api-key"`, "security", "auth", "selectedType")
}

func answerQwen(turn Turn) (args []string, err error) {
	choseLogin := slices.ContainsFunc(turn.Args, func(arg string) bool { return strings.HasPrefix(arg, "--auth-type") })
	if os.Getenv("OPENAI_API_KEY") != "" && !choseLogin {
		args = []string{"--auth-type=openai"}
	}
	if !turn.Screen {
		return args, nil
	}
	file := filepath.Join(os.Getenv("HOME"), ".qwen", "settings.json")
	for _, event := range []string{"UserPromptSubmit", "Stop", "StopFailure"} {
		err = errors.Join(err, setJSON(file, signalHook(turn), "hooks", event))
	}
	return args, err
}

// signalHook returns the entry for Claude Code's or Qwen Code's settings that adds a hook's input to the file of signals.
func signalHook(turn Turn) string {
	return `[{"hooks": [{"type": "command", "command": ` + jsonString(`{ cat; echo; } >>`+ui.Quote(turn.Signals)) + `}]}]`
}

// currentFolderAndParents includes the repository's root, which is the folder that an agent asks about.
func currentFolderAndParents() (dirs []string) {
	for dir, _ := os.Getwd(); len(dir) > 1; dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
	}
	return dirs
}

// setJSON sets one value deep in a settings file, and leaves the rest. A missing file counts as empty.
func setJSON(file, value string, keys ...string) error {
	document, _ := os.ReadFile(file)
	return disk.Write(file, withValue(document, json.RawMessage(value), keys), 0o600)
}

// withValue returns the document with the value at the path of keys. Anything on that path that is not an object is replaced by one.
func withValue(document, value json.RawMessage, keys []string) json.RawMessage {
	if len(keys) == 0 {
		return value
	}
	var object map[string]json.RawMessage
	_ = json.Unmarshal(document, &object)
	if object == nil {
		object = map[string]json.RawMessage{}
	}
	object[keys[0]] = withValue(object[keys[0]], value, keys[1:])
	changed, _ := json.Marshal(object)
	return changed
}

func jsonString(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}
