package agent

import (
	"embed"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

const (
	// FilesDir is in the settings folder, and holds the user's files for agents.
	FilesDir      = "agents"
	fileExtension = ".toml"
)

//go:embed builtin/*.toml
var builtInFiles embed.FS

// builtIn has the order in which the agents are shown.
var builtIn = []string{Default, "codex", "qwen-code", "gemini", "opencode-ai", "cursor", "pi", "copilot"}

// BuiltInNames lists the agents that need no file of the user's.
func BuiltInNames() []string { return append(slices.Clone(builtIn), None) }

// Names lists all agents. It reads none of their files.
func Names(dirs config.Dirs) []string {
	names := slices.Clone(builtIn)
	for _, file := range disk.List(dirs.Setting(FilesDir)) {
		name, isAgentFile := strings.CutSuffix(filepath.Base(file), fileExtension)
		if isAgentFile && isAgentName(name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return append(names, None)
}

// isAgentName reports whether a name suits folders and volumes. A safe box's agent folder lies beside one that is named home.
func isAgentName(name string) bool {
	const letters, others = "abcdefghijklmnopqrstuvwxyz", "0123456789-_"
	return name != "" && strings.Contains(letters, name[:1]) && strings.Trim(name, letters+others) == "" && name != None && name != "home"
}

func usersFile(dirs config.Dirs, name string) string {
	return filepath.Join(dirs.Setting(FilesDir), name+fileExtension)
}

// CheckName fails if there is no agent of that name. It does not read the agent's file.
func CheckName(dirs config.Dirs, name string) error {
	if slices.Contains(BuiltInNames(), name) || isAgentName(name) && disk.Exists(usersFile(dirs, name)) {
		return nil
	}
	unknown, names := ui.Usage("unknown agent %q", name), strings.Join(Names(dirs), ", ")
	if !isAgentName(name) {
		return unknown.Hint("choose one of %s", names)
	}
	return unknown.Hint("choose one of %s, or describe it in %s", names, usersFile(dirs, name))
}

// Lookup reads one agent: its built-in file, and then the user's file of the same name.
func Lookup(dirs config.Dirs, name string) (Agent, error) {
	if err := CheckName(dirs, name); err != nil {
		return Agent{}, err
	}
	found := Agent{Name: name}
	if name == None {
		return found, nil
	}
	if text, err := builtInFiles.ReadFile("builtin/" + name + fileExtension); err == nil {
		if err := toml.Unmarshal(text, &found); err != nil {
			return Agent{}, err
		}
	}
	if file := usersFile(dirs, name); disk.Exists(file) {
		if err := found.applyFile(file); err != nil {
			return Agent{}, err
		}
	}
	found.listKeys()
	return found, nil
}
