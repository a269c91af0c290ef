// Package spec resolves a request into a Spec: the settings of a launch, with all that they refer to read and checked.
//
// Resolving needs no backend and changes no box. It is the only code that knows of --safe, tasks and logins.
// Everything after it goes by the values of a Policy.
package spec

import (
	"slices"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/boxgit"
	"agentbox/internal/config"
	"agentbox/internal/gateway"
	"agentbox/internal/git"
	"agentbox/internal/image"
	"agentbox/internal/notify"
	"agentbox/internal/preset"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/devsetup"
	"agentbox/launcher/internal/network"
	"agentbox/launcher/internal/services"
	"agentbox/launcher/internal/setup"
)

// Spec is a launch as the user wants it. It does not change once Resolve has returned it.
type Spec struct {
	// Box has no Workspace yet if that is a worktree, whose place only git can tell.
	Box state.Identity
	// EngineID stands for the box in the names of its volumes and services.
	EngineID string
	// Repo is nil outside a repository.
	Repo    *git.Repo
	History boxgit.History
	// Hooks has the box's git run the project's commit hooks.
	Hooks bool
	// Host and Dirs describe the user's machine.
	Host config.Host
	Dirs config.Dirs

	Agent     Agent
	Command   Command
	Image     Image
	Container Container
	Policy    Policy
	// Network is nil on the host's network.
	Network *Network
	Bridges Bridges
	// Notify says where the user is told that the agent needs them.
	Notify notify.Settings
	// Shared is nil for a box that gets neither the project's caches nor its set-up.
	Shared *Shared

	Remembered Remembered
	Messages   ui.Messages
}

// Shared is what the boxes of one project share.
type Shared struct {
	Cache setup.Cache
	// SetUp is the text of the set-up script, or "".
	SetUp string
}

// Agent is the agent of a launch, which may be agent.None.
type Agent struct {
	agent.Agent
	// Refresh installs the agent anew.
	Refresh bool
	// HasKey is true if the box gets a key for the agent, or a placeholder for one.
	HasKey bool
	// KeyStaysOutside is true if that is a placeholder.
	KeyStaysOutside bool
	// TakesNote is true if the agent can be given a note in this session.
	TakesNote bool
	// HistoryDir holds its conversations.
	HistoryDir string
	// Setup is what the box gets of the user's files beyond the agent's folders. Needs are those of the user's hooks and MCP servers.
	Setup agents.UsersSetup
	Needs []agents.Need
	// UsersServers are the MCP servers that the user has configured, for a box that shares the user's agent folders.
	UsersServers []agent.MCPServer
	// AddedServers are MCP servers of agentbox's own. Each replaces the user's server of the same name.
	// They need an agent whose MCP.TakesServers is true.
	AddedServers []agent.MCPServer
}

// Command is what the session runs.
type Command struct {
	// StartsAgent is true if Args go to the agent. Otherwise they are the command, and without any the command is a shell.
	StartsAgent     bool
	Args            []string
	SkipPermissions bool
	// Prompt is typed into the agent once it has started.
	Prompt string
	// Resume has the agent continue its last conversation.
	Resume bool
	// Env may hold secrets. A later variable wins.
	Env []config.Variable
	// PreStart is a script that makes the session's environment. SetUp is a script to run just before the command.
	PreStart, SetUp string
	Detach          bool
	// ListsWrites is true if the files that the command writes outside the project are to be listed.
	ListsWrites bool
	// WatchesFiles is true for a command that is expected to notice the user's edits.
	WatchesFiles bool
	// Purpose is recorded with the session.
	Purpose string
	// Task is set if the guest is to take the agent through a task, unattended.
	Task *state.Job
}

// Image says where the container's image comes from.
type Image struct {
	BuiltIn, Source image.Source
	// Devcontainer is nil unless a devcontainer is to be looked for. If there is one, it replaces Source.
	Devcontainer *devsetup.Options
	// Toolchain is empty without a preset. Fallback replaces Source if the toolchain's version cannot be pulled.
	Toolchain preset.Choice
	Fallback  image.Source
	Rebuild   bool
	// Additions are Dockerfile lines to put on whichever image that is.
	Additions string
	// These are passed on to the image.Builder.
	HomeFolders     []string
	LFS, OpenSystem bool
}

// Container is what the user wants of the container itself.
type Container struct {
	// Backend is the reference of the one to use, or "" for the first that works.
	Backend, OCIRuntime string
	// Workdir is the project's path in the box, unless a devcontainer has another.
	Workdir string
	// Env is NAME=VALUE, and holds no secret.
	Env []string
	// Memory and CPUs are 0 for the policy's default, and negative for no limit.
	Memory                               int64
	CPUs                                 float64
	Keep, Privileged, DockerSocket, Sudo bool
	Mounts                               []config.Mount
	// Groups are the user's secondary groups that the box needs for Mounts.
	Groups []int
	// Blocked are the values of --block-folder.
	Blocked []string
}

// Policy says how far a box is trusted. The zero value is that of a plain session.
type Policy struct {
	// NoUserSettings leaves out the user's default mounts, variables, skills and pre_start.sh.
	NoUserSettings bool
	// NoHostDetails also leaves out the host's proxy, time zone and terminal settings.
	NoHostDetails bool
	// NoHostAccess refuses all that a devcontainer asks of the host, and gives its commands no root.
	NoHostAccess bool
	// NoBridges leaves the box only the ports that the user names.
	NoBridges bool

	// Hardened takes away all capabilities and, unless WritableRoot is set, the writing of the root file system.
	Hardened, WritableRoot bool
	// Limited gives the box limits on memory, CPUs and processes by default.
	Limited bool
	// Folders is nil if the agent uses the user's own folders. Otherwise the agent's installation is read-only too.
	Folders *agents.Folders

	// Exclusive refuses a box whose session is running, where other launches would join it.
	Exclusive bool
	// MayRunElsewhere allows a backend on another machine.
	MayRunElsewhere bool
	// FixedPorts refuses a port that is taken, where other launches would take a free one.
	FixedPorts bool
}

// Network is what a launch asks of the gateway.
type Network struct {
	supervisor.Config
	Sidecars []services.Sidecar
	// NPMConfig has the user's registry logins, with placeholders.
	NPMConfig string
	// ListChange is nil unless the project's allowlist needs a review. TrustList gives consent for it.
	ListChange *network.ListChange
	TrustList  bool
}

// HideSecrets replaces a secret's value that is on its way into the box under another name.
func (n *Network) HideSecrets(value string) string {
	for _, secret := range n.Secrets {
		if config.IsVariableName(secret.Name) {
			value = secret.Hide(value)
		}
	}
	return value
}

func (n *Network) hasSecret(name string) bool {
	return n != nil && slices.ContainsFunc(n.Secrets, func(secret gateway.Secret) bool { return secret.Name == name })
}

// valueOf returns what the box would get for a variable.
func (c Command) valueOf(name string) (value string) {
	for _, variable := range c.Env {
		if variable.Name == name {
			value = variable.Value
		}
	}
	return value
}

// hasPrefix reports whether any of texts starts with prefix.
func hasPrefix(texts []string, prefix string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.HasPrefix(text, prefix) })
}
