// Package agent knows the coding agents: how each is installed and started, and where it keeps its settings.
package agent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"agentbox/internal/activity"
	"agentbox/internal/config"
	"agentbox/internal/disk"
)

const (
	// Default is the agent of a launch that names none.
	Default = "claude-code"
	// None is the agent that is just a shell.
	None = "none"
	// History is a folder in the box for agents that can be told where to keep conversations.
	History = "/.agentbox/history"

	home = config.BoxHome
)

// Agent is what an agent's file says. docs/agent-files.md describes that format for users.
type Agent struct {
	// Name is that of the file.
	Name    string `toml:"-"`
	Version int    `toml:"version"`
	Binary  string `toml:"binary"`
	// Package is its npm package. Script is its vendor's installer, used if there is no package or that fails.
	Package string `toml:"package"`
	Script  string `toml:"script"`
	// NeedsNode is true if Binary is a Node program.
	NeedsNode bool     `toml:"needs_node"`
	Folders   []Folder `toml:"folders"`
	APIs      []API    `toml:"apis"`
	// Keys are those of the APIs that are on.
	Keys []string `toml:"-"`
	// Forward names the other variables that are passed on from the host.
	Forward []string `toml:"forward"`
	// Hosts are allowlist rules for what it needs beyond its APIs, such as logging in.
	Hosts []string `toml:"hosts"`
	// Env is set in every box, RootEnv only when the user is root.
	Env     []string `toml:"env"`
	RootEnv []string `toml:"root_env"`
	// Skills is where it looks for skills outside the folders that it shares with the host.
	Skills string `toml:"skills"`
	// Reads are further paths below the home folder that it reads. A box gets them read-only.
	Reads []string `toml:"reads"`
	// LocalGuards are settings in a project that protect the user, in files that git usually ignores.
	LocalGuards Selection `toml:"local_guards"`
	MCP         MCP       `toml:"mcp"`
	// Note is how it is told what its git can do.
	Note Note `toml:"note"`
	// Screen tells its activity where its hooks do not.
	Screen activity.Rules `toml:"screen"`

	// LoginArgs make it log in. Without any, it does so when it starts.
	LoginArgs []string `toml:"login_args"`
	// SkipFlags turn its prompts off; AskFlags are passed otherwise. Neither is passed if the user gives one of Replaces.
	SkipFlags []string `toml:"skip_flags"`
	AskFlags  []string `toml:"ask_flags"`
	Replaces  []string `toml:"replaces"`
	// AutoFlags take the place of AskFlags where edits are reviewed afterwards.
	AutoFlags []string `toml:"auto_flags"`
	// FlagsAfter are subcommands that must come before SkipFlags and AskFlags.
	FlagsAfter []string `toml:"flags_after"`
	// PromptArgs make it answer a prompt and end. The prompt follows --, unless PromptFlag takes it.
	PromptArgs []string `toml:"prompt_args"`
	PromptFlag string   `toml:"prompt_flag"`
	// PlainArguments is true if it knows neither -- nor --flag=value.
	PlainArguments bool `toml:"plain_arguments"`
	// StreamArgs make it print its events as JSON, and ResumeArgs go on with its last conversation.
	StreamArgs []string `toml:"stream_args"`
	ResumeArgs []string `toml:"resume_args"`
	// StdinArg is a last argument that it needs to read its prompt from standard input.
	StdinArg string `toml:"stdin_arg"`
	// Conversation is a regular expression for the path of a conversation's file in a box's history folder.
	Conversation string `toml:"conversation"`
	// FirstRun is a key of firstRunAnswers, or "".
	FirstRun string `toml:"first_run"`
	// Hooks is a key of hookStyles, or "".
	Hooks string `toml:"hooks"`
	// SignalsTurns is true if a task can run on the agent's screen, since its hooks tell a finished turn from a failed one.
	SignalsTurns bool `toml:"signals_turns"`
}

// Folder holds settings or credentials, and is shared with the host.
type Folder struct {
	// Path is below the home folder, in the box and by default on the host.
	Path string `toml:"path"`
	// Override is a variable that moves it on the host, to that path plus OverrideSuffix.
	Override       string `toml:"override"`
	OverrideSuffix string `toml:"override_suffix"`
	// Optional folders are shared only where the host has them.
	Optional bool `toml:"optional"`
	// Logins are the files in which the agent keeps a login.
	Logins []string `toml:"logins"`
	// LoginChoice is a file that says which kind of login to use.
	LoginChoice string `toml:"login_choice"`
	// LoginVariable makes the agent keep its Logins in another folder, from which it reads no settings.
	LoginVariable string `toml:"login_variable"`
	// Private are subfolders of which each box has its own.
	Private []string `toml:"private"`
	// Watched is what can make the host's copy of the agent run a program.
	Watched          []Selection `toml:"watched"`
	SeedWhenLoggedIn Seed        `toml:"seed"`

	// Searched are the subfolders in which links are looked for. If there are none, all are.
	Searched []string `toml:"searched"`
	// Memory is the path of its notes on a project. See MemoryOf.
	Memory string `toml:"memory"`
	// Commands are the settings that hold a line for a shell.
	Commands Selection `toml:"commands"`
	// Instructions are patterns for the names that a box with folders of its own gets a copy of.
	Instructions []string  `toml:"instructions"`
	Deny         DenyRules `toml:"deny"`
	// Guards are the settings that protect the user, and that such a box does not get.
	Guards Selection `toml:"guards"`
}

// DenyRules says where the user's deny rules are, and where the agent also takes them from.
type DenyRules struct {
	// Path is a settings file, and Keys are dotted.
	Path string   `toml:"path"`
	Keys []string `toml:"keys"`
	// CopyTo is the path in the box of a JSON file that gets only those keys.
	CopyTo string `toml:"copy_to"`
}

// Selection names files or folders in one of the agent's folders.
type Selection struct {
	Paths []string `toml:"paths"`
	// Keys limit a JSON or TOML file to these dotted paths, in which * is any key.
	Keys []string `toml:"keys"`
}

// Seed is a file to write where there is none.
type Seed struct {
	Path    string `toml:"path"`
	Content string `toml:"content"`
}

// Arguments returns what follows the agent's program name.
func (a Agent) Arguments(skipPrompts bool, userArgs []string) []string {
	flags := a.AskFlags
	if skipPrompts {
		flags = a.SkipFlags
	}
	for _, arg := range userArgs {
		if name, _, _ := strings.Cut(arg, "="); slices.Contains(a.Replaces, name) {
			return userArgs
		}
	}
	at := 0
	if len(userArgs) > 0 && slices.Contains(a.FlagsAfter, userArgs[0]) {
		at = 1
	}
	return slices.Concat(userArgs[:at], flags, userArgs[at:])
}

// Automatic returns the agent as it is in its auto-permission mode, if it has one and the user has chosen no other.
func (a Agent) Automatic(userArgs []string) Agent {
	choosesMode := func(arg string) bool {
		return strings.HasPrefix(arg, a.AutoFlags[0]) || slices.Contains(a.SkipFlags, arg)
	}
	if len(a.AutoFlags) > 0 && !slices.ContainsFunc(userArgs, choosesMode) {
		a.AskFlags = a.AutoFlags
	}
	return a
}

// Prompted adds a prompt to the user's arguments, in a way that no prompt is taken for a flag.
func (a Agent) Prompted(userArgs []string, prompt string) []string {
	if a.PromptFlag != "" {
		return slices.Concat(userArgs, []string{a.PromptFlag + "=" + prompt})
	}
	if a.PlainArguments {
		return slices.Concat(a.PromptArgs, userArgs, []string{" " + prompt})
	}
	return slices.Concat(a.PromptArgs, userArgs, []string{"--", prompt})
}

// Login returns the variable or the file by which the agent would authenticate, or "" if it has neither.
func (a Agent) Login(hostHome string) string {
	for _, key := range a.Keys {
		if os.Getenv(key) != "" {
			return key
		}
	}
	return a.LoginFile(func(folder Folder) string { return folder.OnHost(hostHome) })
}

// LoginFile returns a file with a login, or "". Place says where each of the agent's folders is.
func (a Agent) LoginFile(place func(Folder) string) string {
	for _, folder := range a.Folders {
		for _, login := range folder.Logins {
			if path := filepath.Join(place(folder), login); disk.Exists(path) {
				return path
			}
		}
	}
	return ""
}

// OnHost returns the folder's place on the host.
func (f Folder) OnHost(hostHome string) string {
	if dir := os.Getenv(f.Override); filepath.IsAbs(dir) {
		return filepath.Join(dir, f.OverrideSuffix)
	}
	return filepath.Join(hostHome, f.Path)
}

// In returns where the folder is among the agent folders that agentbox keeps in dir, in place of the user's.
func (f Folder) In(dir string) string {
	return filepath.Join(dir, strings.ReplaceAll(f.Path, "/", "_"))
}

// MemoryOf returns the path in the folder of the notes on a project. In Memory, {project} stands for the project's path,
// with a dash for anything but a letter or a digit.
func (f Folder) MemoryOf(project string) string {
	const maxName = 200
	name := strings.Map(func(r rune) rune {
		if r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			return r
		}
		return '-'
	}, project)
	if len(name) > maxName {
		name = name[:maxName] + "-" + disk.HashName(project)
	}
	return strings.ReplaceAll(f.Memory, "{project}", name)
}

// PrepareFolders makes the agent's folders on the host, and their seeds.
func (a Agent) PrepareFolders(hostHome string, hasKey bool) error {
	for _, folder := range a.Folders {
		if folder.Optional {
			continue
		}
		dir := folder.OnHost(hostHome)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		seed := filepath.Join(dir, folder.SeedWhenLoggedIn.Path)
		if !disk.Exists(seed) && (hasKey || a.Login(hostHome) != "") {
			if err := disk.Write(seed, []byte(folder.SeedWhenLoggedIn.Content+"\n"), 0o600); err != nil {
				return err
			}
		}
	}
	return nil
}
