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

// sessionFlags can also come from default-flags and AGENTBOX_* variables.
type sessionFlags struct {
	Agent                      string `main:"" short:"a" placeholder:"NAME" complete:"agents" help:"${agents}"`
	DangerouslySkipPermissions bool   `main:"" negatable:"" help:"turn the agent's own prompts off"`
	NoAutostart                bool   `negatable:"autostart" help:"run a shell or the command after --, not the agent"`
	RefreshCache               bool   `negatable:"" help:"install the agent's latest release first"`
	Prompt                     string `main:"" placeholder:"TEXT" help:"start the agent on this; - reads standard input. With --staged it answers and ends"`
	PromptFile                 string `placeholder:"FILE" complete:"paths" help:"read that prompt from a file"`
	Notify                     string `placeholder:"PLACES" help:"where to say that the agent needs you: desktop,terminal (the default), phone or none"`
	NotifyCommand              string `placeholder:"COMMAND" help:"have the shell run this then, in place of the desktop's notice"`
	Fresh                      bool   `negatable:"" help:"use neither the box's last settings nor its conversation"`

	From          string         `placeholder:"REF" complete:"branches" help:"start a new branch at REF instead of HEAD"`
	UseStash      bool           `main:"" short:"s" negatable:"" help:"move uncommitted changes into the worktree"`
	History       boxgit.History `placeholder:"N|all|none" help:"how many commits the box sees (default 1); none is no git"`
	Hooks         bool           `negatable:"" help:"run the project's own commit hooks in the box"`
	NoGitWorktree bool           `main:"" negatable:"git-worktree" help:"work in the current folder; BRANCH only names the box"`
	WorktreeDir   string         `placeholder:"DIR" complete:"paths" help:"put a new worktree in DIR/PROJECT/BRANCH, outside the checkout"`
	NoSetup       bool           `negatable:"setup" help:"skip the project's .agentbox/setup.sh"`
	TrustProject  bool           `negatable:"" help:"allow all that the project's .agentbox/default-flags asks for"`

	Staged        bool       `negatable:"" help:"work on a throwaway layer, and copy the edits out at the end"`
	MinReleaseAge releaseAge `default:"7" placeholder:"DAYS" help:"with --staged: make npm and composer pass over younger releases (default 7)"`
	NoOverlay     bool       `negatable:"overlay" help:"with --staged: copy the project instead of mounting an overlay"`

	Preset            string   `placeholder:"NAME[:VERSION]" complete:"presets" help:"use toolchains, with commas between: auto, ${presets}"`
	Apt               []string `sep:"none" placeholder:"PACKAGE" help:"add a Debian package to the image"`
	Image             string   `placeholder:"REF|PATH" complete:"paths" help:"use this image or Dockerfile"`
	Devcontainer      string   `placeholder:"NAME|PATH" complete:"paths" help:"use this devcontainer.json, or \"auto\""`
	NoDevcontainer    bool     `rival:"no-devcontainer" help:"ignore devcontainer.json"`
	TrustDevcontainer bool     `negatable:"" help:"allow all that devcontainer.json asks of this machine"`
	NoLifecycle       bool     `negatable:"lifecycle" help:"run none of devcontainer.json's commands"`
	Rebuild           bool     `negatable:"" help:"build the image afresh; replace a kept container"`

	Env         []string `short:"e" sep:"none" placeholder:"NAME[=VALUE]" help:"set or forward a variable"`
	Mount       []string `sep:"none" placeholder:"HOST:BOX[:ro]" complete:"paths" help:"mount a host path"`
	BlockFolder []string `sep:"none" placeholder:"PATH" complete:"paths" help:"hide a folder or file from the box"`
	SSH         bool     `negatable:"" help:"mount ~/.ssh read-only, so that the agent can push"`

	SSHAgent  bool     `name:"ssh-agent" negatable:"" help:"let the box sign with your ssh-agent's keys, without reading them"`
	MCP       []string `name:"mcp" sep:"none" placeholder:"NAME" help:"run this MCP server of yours on this machine, for the box"`
	TrustMCP  bool     `name:"trust-mcp" negatable:"" help:"run it even if a box may have written its command"`
	AutoPorts *bool    `negatable:"" help:"publish each port on which the box listens; the default, except with --safe"`
	NoBrowser bool     `negatable:"browser" help:"keep the box from opening links in your browser"`
	NoPaste   bool     `negatable:"paste" help:"keep pasted images and dragged files from the box"`

	Safe           bool     `main:"" negatable:"" help:"an allowlist, no privileges, limits, and none of your agent's files"`
	Gate           *bool    `negatable:"" help:"ask you about unlisted hosts and pushes; part of --safe"`
	Net            string   `placeholder:"MODE" help:"host (the default), none, allowlist or open"`
	Allow          []string `sep:"none" placeholder:"HOST" help:"add a host to the allowlist"`
	AllowLocal     []string `sep:"none" placeholder:"HOST:PORT" help:"open one port of a private or loopback address"`
	Strict         bool     `negatable:"" help:"use neither your allowlist nor the project's"`
	Learn          bool     `negatable:"" help:"run open, and then offer the hosts seen"`
	TrustAllowlist bool     `negatable:"" help:"allow what is new in the project's allowlist"`
	Secret         []string `sep:"none" placeholder:"NAME@HOST" help:"give the box a placeholder that works at HOST alone"`
	ComposerAuth   bool     `negatable:"" help:"do that for composer's auth.json"`
	NPMAuth        bool     `name:"npm-auth" negatable:"" help:"do that for the logins in ~/.npmrc"`
	RealKeys       bool     `negatable:"" help:"give the agent its key itself, not a placeholder"`
	Port           []string `short:"p" sep:"none" placeholder:"[HOST:]BOX" help:"publish a port on 127.0.0.1"`
	With           []string `sep:"none" placeholder:"postgres|redis" help:"start that service beside the box"`

	Sudo              bool       `negatable:"" help:"let the box's user become root in the container"`
	Privileged        bool       `negatable:"" help:"give the box full access to the host's devices"`
	MountDockerSocket bool       `negatable:"" help:"let the box control the container engine"`
	Limits            limitFlags `embed:""`

	KeepContainer bool `negatable:"" help:"keep the container and its files for the next launch"`
	Detach        bool `main:"" negatable:"" help:"start in the background and return"`
}

// limitFlags choose the engine, and what it gives a box.
type limitFlags struct {
	Memory     memory `placeholder:"SIZE" help:"limit memory: 4g, 512m, or a number of MiB; 0 for no limit"`
	CPUs       cpus   `name:"cpus" placeholder:"N" help:"limit CPU time to N cores; 0 for no limit"`
	OCIRuntime string `placeholder:"NAME" help:"use this OCI runtime, such as runsc"`
	engineFlags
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
