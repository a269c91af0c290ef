package agent

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"agentbox/internal/disk"
)

// hookStyles are the ways to give an agent hooks for one run. Each adds to the user's own hooks, and writes only to Watching.Dir.
var hookStyles = map[string]func(Watching, *additions) error{
	"claude-code": claudeHooks, "codex": codexHooks, "qwen-code": qwenHooks, "opencode": openCodeHooks, "pi": piHooks, "copilot": copilotHooks,
}

func (a Agent) addHooks(w Watching, added *additions) error {
	if add := hookStyles[a.Hooks]; add != nil {
		return add(w, added)
	}
	return nil
}

// The plugins turn an agent's own events into the input that Claude Code gives a hook. They find the hook in hookVariable.
var (
	//go:embed plugins/opencode.js
	openCodePlugin []byte
	//go:embed plugins/pi.js
	piPlugin []byte
)

const hookVariable = "AGENTBOX_HOOK"

var (
	claudeEvents  = []string{"SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "Stop", "StopFailure"}
	codexEvents   = []string{"UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "Stop", "Interrupt"}
	copilotEvents = []string{"UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"}
	qwenEvents    = []string{"UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "Stop", "StopFailure"}
)

// withHooks adds the program to a settings file's hooks for each event, in the form that Claude Code and Qwen Code share.
func withHooks(settings json.RawMessage, program string, events []string) json.RawMessage {
	hook := `{"hooks": [{"type": "command", "command": ` + jsonString(program) + `}]}`
	for _, event := range events {
		settings = withItem(settings, json.RawMessage(hook), "hooks", event)
	}
	return settings
}

// claudeHooks uses a plugin only if the user has given --settings, since an organisation can forbid such plugins.
func claudeHooks(w Watching, added *additions) error {
	if startsWithSubcommand(w.Args) {
		return nil
	}
	if !hasFlag(w.Args, "--settings") {
		added.settings = withHooks(added.settings, w.Hook, claudeEvents)
		return nil
	}
	return addPlugin(w, claudeEvents, added)
}

// addPlugin gives the hooks as a plugin in Claude Code's format.
func addPlugin(w Watching, events []string, added *additions) error {
	plugin := filepath.Join(w.Dir, "agentbox")
	if err := errors.Join(
		disk.Write(filepath.Join(plugin, ".claude-plugin", "plugin.json"), []byte(`{"name": "agentbox"}`), 0o600),
		disk.Write(filepath.Join(plugin, "hooks", "hooks.json"), withHooks(nil, w.Hook, events), 0o600),
	); err != nil {
		return err
	}
	added.args = append(added.args, "--plugin-dir="+plugin)
	return nil
}

// codexHooks also marks its hooks, and no others, as trusted. Codex knows a hook by its place and by a hash of its definition.
// A user's own -c for hooks would replace a part of this, so none is added then.
func codexHooks(w Watching, added *additions) error {
	if slices.ContainsFunc(w.Args, regexp.MustCompile(`^(-c=?|--config=)?hooks\s*[.=]`).MatchString) {
		return nil
	}
	const timeout = 3
	var hooks, trusted []string
	for _, event := range codexEvents {
		name := strings.ToLower(regexp.MustCompile(`\B[A-Z]`).ReplaceAllString(event, "_$0"))
		definition := fmt.Sprintf(`{"event_name":%q,"hooks":[{"async":false,"command":%q,"timeout":%d,"type":"command"}]}`, name, w.Hook, timeout)
		hooks = append(hooks, fmt.Sprintf(`%s=[{hooks=[{type="command", command=%q, timeout=%d}]}]`, event, w.Hook, timeout))
		trusted = append(trusted, fmt.Sprintf(`"/<session-flags>/config.toml:%s:0:0"={trusted_hash="sha256:%x"}`, name, sha256.Sum256([]byte(definition))))
	}
	added.args = append(added.args, "-c", "hooks={"+strings.Join(hooks, ", ")+", state={"+strings.Join(trusted, ", ")+"}}")
	return nil
}

// qwenHooks gives Qwen Code a copy of the system's default settings, with the hooks added.
func qwenHooks(w Watching, added *additions) error {
	const variable = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
	systemSettings := cmp.Or(os.Getenv("QWEN_CODE_SYSTEM_SETTINGS_PATH"), "/etc/qwen-code/settings.json")
	original := cmp.Or(os.Getenv(variable), filepath.Join(filepath.Dir(systemSettings), "system-defaults.json"))
	var defaults json.RawMessage
	if err := readSettings(original, &defaults); err != nil {
		return fmt.Errorf("cannot read %s: %w", original, err)
	}
	file := filepath.Join(w.Dir, "qwen-defaults.json")
	if err := disk.Write(file, withHooks(defaults, w.Hook, qwenEvents), 0o600); err != nil {
		return err
	}
	added.env = append(added.env, variable+"="+file)
	return nil
}

func openCodeHooks(w Watching, added *additions) error {
	const variable = "OPENCODE_CONFIG_CONTENT"
	var settings json.RawMessage
	file := filepath.Join(w.Dir, "agentbox.js")
	if err := errors.Join(decodeSettings(variable, []byte(os.Getenv(variable)), &settings), disk.Write(file, openCodePlugin, 0o600)); err != nil {
		return fmt.Errorf("cannot add a plugin to %s: %w", variable, err)
	}
	// With any plugin, OpenCode waits at its start for a package from npm. Without a network, npm's retries would take over a minute.
	added.env = append(added.env, "NPM_CONFIG_FETCH_RETRIES=0", "AGENTBOX_NPM_RETRIES="+os.Getenv("NPM_CONFIG_FETCH_RETRIES"))
	settings = withItem(settings, json.RawMessage(jsonString("file://"+file)), "plugin")
	added.env = append(added.env, variable+"="+string(settings), hookVariable+"="+w.Hook)
	return nil
}

func piHooks(w Watching, added *additions) error {
	if startsWithSubcommand(w.Args) {
		return nil
	}
	file := filepath.Join(w.Dir, "agentbox.js")
	if err := disk.Write(file, piPlugin, 0o600); err != nil {
		return err
	}
	added.args = append(added.args, "--extension", file)
	added.env = append(added.env, hookVariable+"="+w.Hook)
	return nil
}

// copilotHooks names the events as Claude Code does, which makes Copilot give them the same input.
func copilotHooks(w Watching, added *additions) error {
	if startsWithSubcommand(w.Args) {
		return nil
	}
	return addPlugin(w, copilotEvents, added)
}
