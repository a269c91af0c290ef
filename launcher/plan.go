package launcher

import (
	"fmt"
	"path/filepath"
	"strings"

	"agentbox/devcontainer"
	"agentbox/internal/agent"
	"agentbox/internal/boxgit"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/image"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/internal/worktree"
	"agentbox/runtime"
)

// Plan is everything that a launch will do, as plain data. It encodes no secret.
type Plan struct {
	Box    state.Identity `json:"box"`
	Engine string         `json:"engine"`
	Agent  string         `json:"agent"`
	runtime.Spec
	ImageSource image.Source      `json:"image_source"`
	Worktree    *worktree.Plan    `json:"worktree,omitempty"`
	History     boxgit.History    `json:"history"`
	Command     []string          `json:"command"`
	Env         []config.Variable `json:"env"`
	// Net is the network mode. Gateway is nil for the host's.
	Net     string             `json:"net"`
	Gateway *supervisor.Config `json:"gateway,omitempty"`
	// Services run beside the box.
	Services []Service `json:"services,omitempty"`
	// Masked are the paths in a staged project at which the box finds nothing.
	Masked []string `json:"masked,omitempty"`
	// Steps say in words what has to be done.
	Steps []string `json:"steps"`
	// Notes and Warnings are told to the user before the start.
	Notes    []string `json:"notes"`
	Warnings []string `json:"warnings"`
	// EngineCommand makes the container.
	EngineCommand []string `json:"engine_command"`

	interpreter string
	// setUp is a script that runs before the command. Downloads is a staged box's cache.
	setUp, downloads string
	// hidden are the blocked paths within the project.
	hidden []string
	// remote is nil on this machine.
	remote *state.Remote
	// volumes are those that belong to the box.
	volumes []string
	// holder is the container that holds the network of a box with services behind the gateway, where they have serviceNames.
	holder       string
	serviceNames []string
	npmrc        string
	// sshConfig is the box's copy of the user's, if it needs one.
	sshConfig string
	// direct are the paths in the workspace that a devcontainer's mounts use.
	direct []string
	// devScript holds a devcontainer's settings, and refers to devSecrets.
	devScript  string
	devSecrets []string
}

// serviceContainers lists what starts before the box, in that order.
func (p Plan) serviceContainers() (names []string) {
	if p.holder != "" {
		names = append(names, p.holder)
	}
	for _, service := range p.Services {
		names = append(names, service.Container)
	}
	return names
}

// targets lists the mount points in the box's home and project, which is where they depend on the project's files.
func (p Plan) targets() []string {
	var targets []string
	for _, mount := range p.Mounts {
		if p.sshConfig != "" && filepath.Base(mount.Source) == sshConfigFile {
			continue // a kept container is of use with or without it
		}
		_, inProject := disk.Within(p.Workdir, mount.Target)
		if _, inHome := disk.Within(config.BoxHome, mount.Target); (inHome || inProject) && mount.Type == "" {
			targets = append(targets, mount.Target)
		}
	}
	return targets
}

// planner holds what a plan is made from.
type planner struct {
	*inputs
	dirs       config.Dirs
	folder     state.Box
	stateLabel string
	boxID      string
	engine     *runtime.Engine
	user       runtime.User
	image      image.Image
	install    agent.Install
	terminal   bool
	overlay    bool
	found      findings
	// tree is the folder to look in for the workspace's files: the workspace, once that exists.
	tree string

	plan Plan
}

func (p *planner) note(format string, args ...any) {
	p.plan.Notes = append(p.plan.Notes, fmt.Sprintf(format, args...))
}

func (p *planner) warn(format string, args ...any) {
	p.plan.Warnings = append(p.plan.Warnings, fmt.Sprintf(format, args...))
}

// makePlan is the one function that turns settings into a plan. It changes nothing.
func makePlan(p planner) (Plan, error) {
	p.plan = Plan{
		Box: p.identity, Engine: p.engine.Reference(), Agent: p.agent.Name, ImageSource: p.source, Worktree: p.worktree, History: p.History,
		Env: append([]config.Variable{}, p.env...), Notes: append([]string{}, p.notes...), Warnings: append([]string{}, p.warnings...), Net: gateway.ModeHost,
		Spec: runtime.Spec{
			Name: containerName(p.identity), Image: p.image.Tag, User: p.user, Network: "host", Workdir: p.devFacts().ProjectPath,
			Labels:     []string{runtime.LabelBox + "=" + p.identity.ID, runtime.LabelState + "=" + p.stateLabel},
			Privileged: p.Privileged, OCIRuntime: p.OCIRuntime, Keep: p.Keep, Terminal: p.terminal,
			Entry: run{main: true}.entry(),
		},
	}
	p.plan.Spec.Env = p.containerEnv()
	if p.planCommand(); p.Job != nil {
		p.planJob()
	}
	if p.Staging != nil {
		p.planStaged()
	} else if p.Safe {
		p.planSafe()
	}
	if p.Visit != nil {
		p.planVisit()
	}
	if err := p.checkArchitecture(); err != nil {
		return Plan{}, err
	}
	p.planLimits()
	p.planPolling()
	p.warnOfLoopback()
	var lateEnv []devcontainer.Variable
	if p.dev != nil {
		lateEnv = p.planDevcontainer()
	}
	if p.net != nil {
		if err := p.planNetwork(); err != nil {
			return Plan{}, err
		}
	}
	if err := p.planSocket(); err != nil {
		return Plan{}, err
	}
	if err := p.planMounts(); err != nil {
		return Plan{}, err
	}
	p.planSSHConfig()
	if p.dev != nil {
		p.planScript(lateEnv)
	}
	if p.Job != nil && p.engine.Info.Elsewhere != "" {
		if err := p.planRemote(); err != nil {
			return Plan{}, err
		}
	}
	p.plan.EngineCommand = append([]string{p.engine.Name}, p.engine.RunArgs(p.plan.Spec, p.Detach)...)
	return p.plan, nil
}

// containerName is the name that the box gets unless another box holds it.
func containerName(id state.Identity) string {
	const maxLength = 100
	project := id.Project
	if id.Kind == state.InPlace || id.Kind == state.Staged {
		project = id.Workspace
	}
	base := filepath.Base(project)
	if id.Kind == state.Imported {
		base, id.Name = "import", id.Name[1:]
	}
	name := strings.Map(func(r rune) rune {
		if r == '_' || r == '.' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '-'
	}, "agentbox-"+base+"-"+id.Name)
	return name[:min(len(name), maxLength)]
}

// containerEnv is the environment that is no secret, so that the engine's own exec has it too.
func (p *planner) containerEnv() []string {
	env := []string{"HOME=" + p.devFacts().Home}
	if p.Visit == nil {
		env = append(env, "TZ="+p.host.TimeZone)
	}
	for _, entry := range p.agent.Env {
		name, value, _ := strings.Cut(entry, "=")
		env = append(env, name+"="+p.place(value))
	}
	if p.Safe && p.dev == nil { // the usual one is the agent's, and read-only
		env = append(env, "NPM_CONFIG_PREFIX="+config.BoxHome+"/.local")
	}
	if p.user.UID == 0 {
		env = append(env, p.agent.RootEnv...)
	}
	if p.host.NPMRegistry != "" {
		// As npm's lowest layer, so that a project's .npmrc still wins.
		env = append(env, "NPM_CONFIG_GLOBALCONFIG="+boxInbox+"/"+npmrcFile)
	}
	return env
}

func (p *planner) planCommand() {
	switch {
	case p.agent.Name != agent.None && !p.NoAutostart:
		program := p.install.Program
		if program == "" {
			program = p.agent.Binary // not installed yet
		}
		p.plan.Command = append([]string{program}, p.agent.Arguments(p.SkipPermissions, p.Args)...)
		if p.agent.NeedsNode {
			p.plan.interpreter = image.Node
		}
	case len(p.Args) > 0:
		p.plan.Command = p.Args
	default:
		p.plan.Command = []string{"bash"}
	}
}
