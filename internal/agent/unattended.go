package agent

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// Turn is how an agent is started for a task.
type Turn struct {
	// Screen is true for its interactive screen. Otherwise the prompt is its standard input.
	Screen, Resume bool
	Model          string
	Args           []string
	// Signals is a file to which its hooks add a line of JSON each.
	Signals string
}

// Unattended answers the agent's first-run questions, and returns its arguments. It is called in the box.
func (a Agent) Unattended(turn Turn) (args []string, err error) {
	if !turn.Screen {
		args = a.PromptArgs
	}
	if turn.Resume {
		args = slices.Concat(args, a.ResumeArgs)
	}
	if !turn.Screen {
		args = slices.Concat(args, a.StreamArgs)
	}
	var own []string
	if a.settle != nil {
		own, err = a.settle(turn)
	}
	if turn.Model != "" {
		own = append(own, "--model="+turn.Model)
	}
	args = slices.Concat(args, own, a.Arguments(true, turn.Args))
	if !turn.Screen && a.StdinArg != "" {
		args = append(args, a.StdinArg)
	}
	return args, err
}

// setJSON sets a value deep in a settings file, and leaves the rest.
func setJSON(file, value string, keys ...string) error {
	var set func(text []byte, keys []string) json.RawMessage
	set = func(text []byte, keys []string) json.RawMessage {
		if len(keys) == 0 {
			return json.RawMessage(value)
		}
		var object map[string]json.RawMessage
		_ = json.Unmarshal(text, &object)
		if object == nil {
			object = map[string]json.RawMessage{}
		}
		object[keys[0]] = set(object[keys[0]], keys[1:])
		changed, _ := json.Marshal(object)
		return changed
	}
	text, _ := os.ReadFile(file)
	return disk.Write(file, set(text, keys), 0o600)
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

// signalHook is a hook's entry in the settings of Claude Code or Qwen Code.
func signalHook(turn Turn) string {
	return `[{"hooks": [{"type": "command", "command": ` + quoted(`{ cat; echo; } >>`+ui.Quote(turn.Signals)) + `}]}]`
}

// foldersUp lists the current folder and those above it, of which one is the repository's root.
func foldersUp() (dirs []string) {
	for dir, _ := os.Getwd(); len(dir) > 1; dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
	}
	return dirs
}

func settleClaude(turn Turn) ([]string, error) {
	settings := `{"skipDangerousModePermissionPrompt": true, "permissions": {"deny": ["AskUserQuestion", "EnterPlanMode"]}`
	if !turn.Screen {
		return []string{"--settings", settings + "}"}, nil
	}
	file, key := filepath.Join(os.Getenv("CLAUDE_CONFIG_DIR"), ".claude.json"), os.Getenv("ANTHROPIC_API_KEY")
	err := cmp.Or(setJSON(file, "true", "hasCompletedOnboarding"), setJSON(file, "["+quoted(key[max(0, len(key)-20):])+"]", "customApiKeyResponses", "approved"))
	for _, dir := range foldersUp() {
		err = cmp.Or(err, setJSON(file, "true", "projects", dir, "hasTrustDialogAccepted"))
	}
	hook := signalHook(turn)
	settings += `, "enableAllProjectMcpServers": true, "disableAllHooks": false,
		"hooks": {"SessionStart": ` + hook + `, "UserPromptSubmit": ` + hook + `, "Stop": ` + hook + `, "StopFailure": ` + hook + `}}`
	return []string{"--settings", settings}, err
}

// settleCodex names a provider, since Codex itself ignores OPENAI_API_KEY and tries a WebSocket first.
func settleCodex(turn Turn) (args []string, err error) {
	set := func(setting string) { args = append(args, "-c", setting) }
	set("check_for_update_on_startup=false")
	if at := slices.IndexFunc([]string{"CODEX_API_KEY", "OPENAI_API_KEY"}, func(name string) bool { return os.Getenv(name) != "" }); at >= 0 {
		set("model_provider=agentbox")
		set(`model_providers.agentbox={name="OpenAI", env_key="` + []string{"CODEX", "OPENAI"}[at] + `_API_KEY", base_url=` +
			strconv.Quote(cmp.Or(os.Getenv("OPENAI_BASE_URL"), "https://api.openai.com/v1")) + "}")
	}
	if turn.Screen {
		trusted := ""
		for _, dir := range foldersUp() {
			trusted += "," + strconv.Quote(dir) + `={trust_level="trusted"}`
		}
		set("projects={" + trusted[min(1, len(trusted)):] + "}")
		set(`notify=["sh", "-c", ` + strconv.Quote(`printf '%s\n' "$0" >>`+ui.Quote(turn.Signals)) + "]")
	}
	return args, nil
}

func settleGemini(Turn) (args []string, err error) {
	file := filepath.Join(os.Getenv("HOME"), ".gemini", "settings.json")
	if os.Getenv("GEMINI_API_KEY") != "" {
		err = setJSON(file, `"gemini-api-key"`, "security", "auth", "selectedType")
	}
	return nil, err
}

func settleQwen(turn Turn) (args []string, err error) {
	if os.Getenv("OPENAI_API_KEY") != "" && !slices.ContainsFunc(turn.Args, func(arg string) bool { return strings.HasPrefix(arg, "--auth-type") }) {
		args = []string{"--auth-type=openai"}
	}
	return args, setHooks(filepath.Join(os.Getenv("HOME"), ".qwen", "settings.json"), turn, "UserPromptSubmit", "Stop", "StopFailure")
}

func setHooks(file string, turn Turn, events ...string) (err error) {
	for _, event := range events {
		if turn.Screen {
			err = cmp.Or(err, setJSON(file, signalHook(turn), "hooks", event))
		}
	}
	return err
}
