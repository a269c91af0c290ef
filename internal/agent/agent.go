// Package agent knows the coding agents: how each is installed and started, and where it keeps its settings.
package agent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

const (
	// None is the agent that is just a shell.
	None = "none"
	// History is a folder in the box for agents that can be told where to keep conversations.
	History = "/.agentbox/history"

	home = config.BoxHome
)

// Agent is one row of the table.
type Agent struct {
	Name, Binary string
	// Package is its npm package. Script is its vendor's installer, used if there is no package or that fails.
	Package, Script string
	// NeedsNode is true if Binary is a Node program.
	NeedsNode bool
	Folders   []Folder
	// Keys and Forward name the variables that are passed on from the host. Those in Keys hold credentials.
	Keys, Forward []string
	// Hosts are allowlist rules for what it needs beyond its keys' APIs, such as logging in.
	Hosts []string
	// LoginArgs make it log in. Without any, it does so when it starts.
	LoginArgs []string
	// Env is set in every box, RootEnv only when the user is root.
	Env, RootEnv []string
	// SkipFlags turn its prompts off; AskFlags are passed otherwise. Neither is passed if the
	// user gives one of Replaces.
	SkipFlags, AskFlags, Replaces []string
	// AutoFlags take the place of AskFlags where edits are reviewed afterwards.
	AutoFlags []string
	// PromptArgs make it answer a prompt and end. The prompt follows --, unless PromptFlag takes it.
	PromptArgs []string
	PromptFlag string
	// StreamArgs make it print its events as JSON, and ResumeArgs go on with its last conversation.
	StreamArgs, ResumeArgs []string
	// Conversation is a regular expression for the path of a conversation's file in a box's history folder.
	Conversation string
	// StdinArg is a last argument that it needs to read its prompt from standard input.
	StdinArg string
	// SignalsTurns is true if its hooks tell a finished turn from a failed one. Gemini CLI's hook cannot: it also reports success after an API error.
	SignalsTurns bool
	// answerFirstRun answers its first-run questions, and returns the arguments that go with the answers.
	answerFirstRun func(Turn) ([]string, error)
	// FlagsAfter are subcommands that must come before SkipFlags and AskFlags.
	FlagsAfter []string
	// Skills is where it looks for skills outside the folders that it shares with the host.
	Skills string
}

// Folder holds settings or credentials, and is shared with the host.
type Folder struct {
	// Path is below the home folder, in the box and by default on the host.
	Path string
	// Override is a variable that moves it on the host, to that path plus OverrideSuffix.
	Override, OverrideSuffix string
	// Optional folders are shared only where the host has them.
	Optional bool
	// Logins are the files in which the agent keeps a login.
	Logins []string
	// LoginChoice is a file that says which kind of login to use.
	LoginChoice string
	// Private are subfolders of which each box has its own.
	Private          []string
	Watched          []Watch
	SeedWhenLoggedIn Seed
}

// Watch is a file or folder that can make the host's copy of the agent run a program.
type Watch struct {
	Path string
	// Keys limit a JSON or TOML file to these dotted paths, in which * is any key.
	Keys []string
}

// Seed is a file to write where there is none.
type Seed struct {
	Path, Content string
}

// Names lists the agents, the default first.
func Names() []string {
	names := make([]string, len(table))
	for i, agent := range table {
		names[i] = agent.Name
	}
	return names
}

// Lookup finds an agent by name.
func Lookup(name string) (Agent, error) {
	for _, agent := range table {
		if agent.Name == name {
			return agent, nil
		}
	}
	return Agent{}, ui.Usage("unknown agent %q", name).Hint("choose one of %s", strings.Join(Names(), ", "))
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
