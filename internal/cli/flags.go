package cli

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/state"
	"agentbox/launcher"
	"agentbox/runtime"
)

// sessionFlags are the flags of start, which can also come from default-flags and AGENTBOX_* variables. The `group` tag is a key
// of flagGroups, and the `main` tag puts a flag's help on the first help page. `config show` lists the flags in this order.
type sessionFlags struct {
	Agent                      string `group:"agent" main:"" short:"a" placeholder:"NAME" complete:"agents" help:"the agent to run: ${agents}"`
	DangerouslySkipPermissions bool   `group:"agent" main:"" negatable:"" help:"let the agent act without asking for your permission"`
	NoAutostart                bool   `group:"agent" negatable:"autostart" help:"run a shell, or the command after --, instead of the agent"`
	RefreshCache               bool   `group:"agent" negatable:"" help:"update the agent to its latest release before it starts"`
	Prompt                     string `group:"agent" main:"" placeholder:"TEXT" help:"give the agent its first prompt; - reads standard input"`
	PromptFile                 string `group:"agent" placeholder:"FILE" complete:"paths" help:"read the first prompt from a file"`
	Notify                     string `group:"session" placeholder:"PLACES" help:"where to notify you when the agent needs you: desktop, terminal, phone or none, with commas between (default desktop,terminal)"`
	NotifyCommand              string `group:"session" placeholder:"COMMAND" help:"run this shell command instead of showing a desktop notification"`
	Fresh                      bool   `group:"session" negatable:"" help:"start a new conversation, without the flags that the box remembers from its last launch"`

	From          string         `group:"branch" placeholder:"REF" complete:"branches" help:"start a new branch at REF instead of HEAD"`
	UseStash      bool           `group:"branch" main:"" short:"s" negatable:"" help:"move your uncommitted changes into the box's worktree"`
	History       boxgit.History `group:"branch" placeholder:"N|all|none" help:"how many commits of the branch's history the box sees (default 1); with none, the box has no git"`
	Hooks         bool           `group:"branch" negatable:"" help:"run the project's own commit hooks in the box"`
	NoGitWorktree bool           `group:"branch" main:"" negatable:"git-worktree" help:"work in the current folder; BRANCH then only names the box"`
	WorktreeDir   string         `group:"branch" placeholder:"DIR" complete:"paths" help:"put a new worktree in DIR/PROJECT/BRANCH instead of inside your checkout"`
	NoSetup       bool           `group:"project" negatable:"setup" help:"do not run the project's set-up script, .agentbox/setup.sh"`
	TrustProject  bool           `group:"project" negatable:"" help:"accept every flag in the project's .agentbox/default-flags without being asked"`

	Staged        bool       `group:"staged" negatable:"" help:"let the agent work on a temporary copy of your checkout, and apply its edits to your files when it ends; with --prompt, the agent answers once and exits"`
	MinReleaseAge releaseAge `group:"staged" default:"7" placeholder:"DAYS" help:"with --staged, make npm and composer skip package releases that are newer than this (default 7)"`
	NoOverlay     bool       `group:"staged" negatable:"overlay" help:"with --staged, make a full copy of the project instead of using an overlay mount"`

	Preset            string   `group:"image" placeholder:"NAME[:VERSION]" complete:"presets" help:"give the box these toolchains, with commas between: ${presets}; auto chooses from the project's files"`
	Apt               []string `group:"image" sep:"none" placeholder:"PACKAGE" help:"add a Debian package to the image"`
	Image             string   `group:"image" placeholder:"REF|PATH" complete:"paths" help:"use this image, or build this Dockerfile"`
	Devcontainer      string   `group:"devcontainer" placeholder:"NAME|PATH" complete:"paths" help:"choose one of several devcontainer.json files; auto undoes --no-devcontainer"`
	NoDevcontainer    bool     `group:"devcontainer" help:"ignore the project's devcontainer.json"`
	TrustDevcontainer bool     `group:"devcontainer" negatable:"" help:"grant all the access to your machine that devcontainer.json requests, without being asked"`
	NoLifecycle       bool     `group:"devcontainer" negatable:"lifecycle" help:"do not run the commands in devcontainer.json, such as postCreateCommand"`
	Rebuild           bool     `group:"image" negatable:"" help:"build the image again without the cache, and replace the box's container if it was kept"`

	Env         []string `group:"host" short:"e" sep:"none" placeholder:"NAME[=VALUE]" help:"set an environment variable in the box; NAME alone passes your own value"`
	Mount       []string `group:"host" sep:"none" placeholder:"HOST:BOX[:ro]" complete:"paths" help:"make the path HOST on your machine visible in the box as the path BOX; add :ro for read-only"`
	BlockFolder []string `group:"host" sep:"none" placeholder:"PATH" complete:"paths" help:"hide a folder or file from the box"`
	SSH         bool     `group:"host" negatable:"" help:"mount ~/.ssh read-only, so that the agent can push with your keys"`

	SSHAgent  bool     `group:"host" name:"ssh-agent" negatable:"" help:"let the box use the keys in your ssh-agent, without being able to read them"`
	MCP       []string `group:"host" name:"mcp" sep:"none" placeholder:"NAME" help:"run one of your MCP servers on your machine, and connect the agent to it"`
	TrustMCP  bool     `group:"host" name:"trust-mcp" negatable:"" help:"run the servers of --mcp without being asked, even if a box could have changed their commands"`
	AutoPorts *bool    `group:"ports" negatable:"" help:"publish every port on which the box listens; this is the default, except with --safe"`
	NoBrowser bool     `group:"host" negatable:"browser" help:"do not let the box open links in your browser"`
	NoPaste   bool     `group:"host" negatable:"paste" help:"do not pass pasted images or dragged files to the box"`

	Safe bool   `group:"safety" main:"" negatable:"" help:"limit the box's network, privileges and access to your files"`
	Gate *bool  `group:"safety" negatable:"" help:"ask for your approval when the box pushes, or contacts a host that is not on the allowlist; --safe turns this on"`
	Net  string `group:"network" placeholder:"MODE" help:"what the box can reach: host (all that your machine can; the default), open (any public address), allowlist or none"`
	allowlistFlags
	secretFlags
	RealKeys bool `group:"secrets" negatable:"" help:"give the agent its real API key instead of a placeholder"`
	serviceFlags

	Sudo              bool       `group:"container" negatable:"" help:"let the box's user become root in the container"`
	Privileged        bool       `group:"container" negatable:"" help:"give the box full access to your machine's devices"`
	MountDockerSocket bool       `group:"container" negatable:"" help:"let the box control podman or docker, and through that your machine"`
	Limits            limitFlags `embed:""`

	KeepContainer bool `group:"container" negatable:"" help:"keep the container after the session, with all that was installed in it, for the next launch"`
	Detach        bool `group:"session" main:"" negatable:"" help:"start in the background, and return at once"`
}

// allowlistFlags say which hosts a box may reach.
type allowlistFlags struct {
	Allow          []string `group:"network" sep:"none" placeholder:"HOST" help:"add a host to the box's allowlist"`
	AllowLocal     []string `group:"network" sep:"none" placeholder:"HOST:PORT" help:"let the box reach one port on your machine or on a private network"`
	Strict         bool     `group:"network" negatable:"" help:"ignore the hosts in your allowlist file and in the project's"`
	Learn          bool     `group:"network" negatable:"" help:"run with an open network, and then offer to add the contacted hosts to the allowlist"`
	TrustAllowlist bool     `group:"network" negatable:"" help:"accept new hosts in the project's allowlist without being asked"`
}

// secretFlags let a box use the user's credentials through placeholders.
type secretFlags struct {
	Secret       []string `group:"secrets" sep:"none" placeholder:"NAME@HOST" help:"let the box use your environment variable NAME, but only in requests to HOST"`
	ComposerAuth bool     `group:"secrets" negatable:"" help:"let the box use the logins in composer's auth.json as secrets"`
	NPMAuth      bool     `group:"secrets" name:"npm-auth" negatable:"" help:"let the box use the logins in ~/.npmrc as secrets"`
}

// serviceFlags publish a box's ports, and start services beside it.
type serviceFlags struct {
	Port []string `group:"ports" short:"p" sep:"none" placeholder:"[HOST:]BOX" help:"publish a port of the box on your 127.0.0.1; 8080:80 publishes the box's port 80 as 8080"`
	With []string `group:"ports" sep:"none" placeholder:"postgres|redis" help:"start that service beside the box, and set DATABASE_URL or REDIS_URL"`
}

// limitFlags choose the container engine, and limit the container's resources.
type limitFlags struct {
	Memory      memory `group:"container" placeholder:"SIZE" help:"limit memory to a size such as 4g or 512m; a bare number counts MiB, and 0 is no limit"`
	CPUs        cpus   `group:"container" name:"cpus" placeholder:"N" help:"limit CPU time to N cores; 0 is no limit"`
	OCIRuntime  string `group:"container" placeholder:"NAME" help:"use this OCI runtime, such as runsc for gVisor"`
	engineFlags `group:"container"`
}

type engineFlags struct {
	Podman bool `negatable:"" help:"use podman, and never docker"`
	Docker bool `negatable:"" help:"use docker even if podman works"`
}

func (f engineFlags) engine() string {
	switch {
	case f.Docker:
		return runtime.Docker
	case f.Podman:
		return runtime.Podman
	}
	return ""
}

// overrules lists the other flags that a flag cancels when it comes after them.
var overrules = map[string][]string{
	"kubernetes":      {"no-kubernetes"},
	"no-kubernetes":   {"kubernetes"},
	"docker":          {"podman"},
	"podman":          {"docker"},
	"image":           {"devcontainer", "preset"},
	"preset":          {"devcontainer", "image"},
	"devcontainer":    {"image", "preset", "no-devcontainer"},
	"no-devcontainer": {"devcontainer"},
}

// autoDevcontainer is the value that undoes --no-devcontainer.
const autoDevcontainer = "auto"

func (f sessionFlags) request() launcher.Request {
	request := launcher.Request{
		Agent: f.Agent, SkipPermissions: f.DangerouslySkipPermissions, NoAutostart: f.NoAutostart, RefreshCache: f.RefreshCache,
		InPlace: f.NoGitWorktree, UseStash: f.UseStash, From: f.From, History: f.History, Hooks: f.Hooks,
		Image: f.Image, NoDevcontainer: f.NoDevcontainer, Rebuild: f.Rebuild, TrustDevcontainer: f.TrustDevcontainer, NoLifecycle: f.NoLifecycle,
		Preset: f.Preset, Engine: f.Limits.engine(), OCIRuntime: f.Limits.OCIRuntime, Memory: int64(f.Limits.Memory), CPUs: float64(f.Limits.CPUs),
		Privileged: f.Privileged, DockerSocket: f.MountDockerSocket, SSH: f.SSH,
		Safe: f.Safe, Gate: f.Gate, Net: f.Net, Allow: f.Allow, AllowLocal: f.AllowLocal,
		Strict: f.Strict, Learn: f.Learn, TrustAllowlist: f.TrustAllowlist,
		Secrets: f.Secret, ComposerAuth: f.ComposerAuth, NPMAuth: f.NPMAuth, RealKeys: f.RealKeys, Ports: f.Port, With: f.With,
		Mounts: f.Mount, Blocked: f.BlockFolder, Env: f.Env, Keep: f.KeepContainer, Detach: f.Detach,
		Notify: f.Notify, NotifyCommand: f.NotifyCommand,
		SSHAgent: f.SSHAgent, MCP: f.MCP, TrustMCP: f.TrustMCP, AutoPorts: f.AutoPorts, NoBrowser: f.NoBrowser, NoPaste: f.NoPaste,
		Apt: f.Apt, Sudo: f.Sudo, NoSetUp: f.NoSetup, WorktreeDir: f.WorktreeDir,
	}
	if f.Devcontainer != autoDevcontainer {
		request.Devcontainer = f.Devcontainer
	}
	if f.Staged {
		request.Staging = &state.Staging{Purpose: state.StagedSession, Prompt: f.Prompt, Copy: f.NoOverlay, MinReleaseAge: f.MinReleaseAge.Duration}
	}
	return request
}

// size is a number of bytes.
type size int64

func (s *size) UnmarshalText(text []byte) error {
	const most = 1 << 50
	lower := strings.ToLower(string(text))
	digits := strings.TrimRight(lower, "kmgtib ")
	suffix := cmp.Or(strings.TrimSpace(lower[len(digits):]), "m")
	power := slices.Index([]byte("kmgt"), suffix[0]) + 1
	known := power > 0 && slices.Contains([]string{"", "b", "ib"}, suffix[1:])
	number, err := strconv.ParseFloat(digits, 64)
	bytes := number * math.Pow(1024, float64(power))
	if inRange := 0 <= bytes && bytes <= most; err != nil || !known || !inRange {
		return errors.New(strconv.Quote(string(text)) + " is not a size, such as 4g or 512m")
	}
	*s = size(math.Ceil(bytes))
	return nil
}

// noLimit is what a limit of 0 is stored as, to tell it from a flag that was not given.
const noLimit = -1

// memory is a size; 0 is no limit.
type memory size

func (m *memory) UnmarshalText(text []byte) error {
	const least = 6 << 20 // the engines refuse less
	var bytes size
	if err := bytes.UnmarshalText(text); err != nil || 0 < bytes && bytes < least {
		return errors.New(strconv.Quote(string(text)) + " is not a size of 6m or more, such as 4g or 512")
	}
	*m = memory(cmp.Or(bytes, noLimit))
	return nil
}

// cpus is a number of cores; 0 is no limit.
type cpus float64

func (c *cpus) UnmarshalText(text []byte) error {
	number, err := strconv.ParseFloat(string(text), 64)
	if inRange := number == 0 || 0.01 <= number && number <= math.MaxInt16; err != nil || !inRange {
		return errors.New(strconv.Quote(string(text)) + " is not a number of cores, such as 2 or 0.5")
	}
	*c = cpus(cmp.Or(number, noLimit))
	return nil
}
