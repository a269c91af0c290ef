package spec

import (
	"agentbox/internal/boxgit"
	"agentbox/internal/forge"
	"agentbox/internal/state"
)

// Request is what the user asked of a session. Tasks store it as JSON, so a field can be added but never renamed or removed.
type Request struct {
	// Name is the branch or, in place, just the box's name. It may be empty.
	Name string
	// Args go to the agent, or are the command if no agent is started.
	Args []string

	Agent                        string
	SkipPermissions, NoAutostart bool
	RefreshCache                 bool

	InPlace, UseStash bool
	From              string
	History           boxgit.History
	// WorktreeDir is where a new worktree goes instead of the checkout.
	WorktreeDir string
	// Hooks has the box's git run the project's commit hooks.
	Hooks bool

	Image, Devcontainer     string
	NoDevcontainer, Rebuild bool
	// Preset is "auto", or toolchains as NAME[:VERSION] with commas between.
	Preset string
	// Apt names Debian packages to add to the image. Sudo lets the box's user become root.
	Apt  []string
	Sudo bool
	// NoSetUp skips the project's set-up script.
	NoSetUp bool
	// TrustDevcontainer answers yes to all that the devcontainer asks. NoLifecycle skips its commands.
	TrustDevcontainer, NoLifecycle bool

	// Engine is "podman", "docker" or empty for the first that works.
	Engine, OCIRuntime string
	// Memory and CPUs are 0 for the default, and negative for no limit even in a safe box.
	Memory                        int64
	CPUs                          float64
	Privileged, DockerSocket, SSH bool
	Mounts, Blocked, Env          []string

	// Net is "host", "none", "allowlist", "open", or empty for what the other fields imply.
	Net                             string
	Safe                            bool
	Allow, AllowLocal               []string
	Strict, Learn, TrustAllowlist   bool
	Secrets                         []string
	ComposerAuth, NPMAuth, RealKeys bool
	Ports, With                     []string
	// Gate says whether the box can ask for approvals. If it is nil, a safe box can.
	Gate *bool

	// AutoPorts says whether the ports on which the box listens are published. If it is nil, those of a safe box are not.
	AutoPorts                    *bool
	NoBrowser, NoPaste, SSHAgent bool
	// MCP names servers of the host's for the box to use. TrustMCP allows them even where a box may have written their commands.
	MCP      []string
	TrustMCP bool

	// Prompt is the first thing that the agent is given, on its own screen.
	Prompt string
	// Notify lists the places that are told when the agent needs the user, and NotifyCommand is a line for the shell that is told too.
	Notify, NotifyCommand string

	Keep, Detach bool
	// NoUserSettings leaves out the user's default mounts, variables, skills and pre_start.sh, as a task does.
	NoUserSettings bool
	// StartIn is the command's folder, from the workspace's root or by a whole path.
	StartIn string

	// LastLaunch is for the box to remember. Returning is true if the request comes from that memory; the agent then continues
	// its conversation.
	LastLaunch *state.LastLaunch
	Returning  bool

	// Staging, Visit, Job and Errand are for agentbox's own commands.

	// Staging puts the current project under a throwaway layer.
	Staging *state.Staging
	// Visit launches the imported box that has that Name. The box's settings replace most of the fields above.
	Visit *state.ImportedLaunch
	// Job makes the session one attempt at a task.
	Job *state.Job

	// Errand makes Args a command of agentbox's own, of which the user is told as little as possible.
	Errand bool
	// FromBoxWork is true if a box wrote the commit From, even if no record shows that any more.
	FromBoxWork bool `json:"-"`
	// PullRequest is set if From is the commit of a pull request.
	PullRequest *forge.Start `json:"-"`

	// loggingIn is true for the box of `auth login`.
	loggingIn bool
}

// ForLogin turns a request into one for the box of `auth login`.
func ForLogin(request Request) Request {
	request.loggingIn = true
	return request
}
