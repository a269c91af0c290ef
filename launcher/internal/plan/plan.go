// Package plan turns a spec, and what has been observed, into the operations of a launch.
//
// Its functions are pure. They run no program, ask no backend and print nothing, and they see the disk only through
// Observed.Files. Some facts, such as an image's label or a new worktree's files, exist only after an operation has run.
// So a launch is planned in four parts, with a new observation before each: Provision, Arrange, Make and Start.
package plan

import (
	"cmp"

	"agentbox/internal/agent"
	"agentbox/internal/backend"
	"agentbox/internal/boxgit"
	"agentbox/internal/config"
	"agentbox/internal/gateway"
	"agentbox/internal/guestfiles"
	"agentbox/internal/image"
	"agentbox/internal/preset"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/devsetup"
	"agentbox/launcher/internal/layout"
	"agentbox/launcher/internal/probe"
	"agentbox/launcher/internal/services"
	"agentbox/launcher/internal/session"
	"agentbox/launcher/internal/setup"
	"agentbox/launcher/internal/spec"
	"agentbox/launcher/internal/workspace"
	"agentbox/runtime"
)

// Observed is all that a plan knows beyond the spec.
type Observed struct {
	Files layout.Files
	// Messages are the notes and warnings so far.
	Messages ui.Messages

	Folder     state.Box
	StateLabel string
	// Record is nil for a box that has never started. Container is nil if the box has none.
	Record    *state.Record
	Container *runtime.Container
	Decision  Decision

	Workspace workspace.Planner
	Snapshot  workspace.Snapshot
	// SetUpInputs are read only for a project that has a set-up script.
	SetUpInputs setup.Inputs

	// BackendName is for messages, and BackendReference for the record.
	BackendName, BackendReference string
	Capabilities                  backend.Capabilities
	Findings                      probe.Findings
	// LocalSocket is that of a native backend, if the spec asks for it. SocketErr is why there is none.
	LocalSocket backend.Socket
	SocketErr   error
	// User is the container's.
	User runtime.User

	// Devcontainer is nil without one. Outdated is true if a kept container goes on although its devcontainer has changed.
	Devcontainer *devsetup.Devcontainer
	Outdated     bool
	Source       image.Source
	Toolchain    preset.Choice
	// Image is the session's. WantedTag names the image that a new container would get.
	Image     image.Image
	WantedTag string
	Install   agent.Install
	// Programs is what is known of the image's programs.
	Programs agents.Programs
	// GuestErr is why there is no guest for the backend's machine.
	Guest    guestfiles.Files
	GuestErr error
}

// Summary is a launch as `--dry-run --json` prints it. It holds no secret.
type Summary struct {
	Box    state.Identity `json:"box"`
	Engine string         `json:"engine"`
	Agent  string         `json:"agent"`
	runtime.Spec
	ImageSource image.Source   `json:"image_source"`
	Worktree    *worktree.Plan `json:"worktree,omitempty"`
	History     boxgit.History `json:"history"`
	Command     []string       `json:"command"`
	// FullCommand is what really runs: Command, with the arguments that give the agent its note on git.
	FullCommand []string          `json:"full_command"`
	Env         []config.Variable `json:"env"`
	// Net is the network mode. Gateway is nil on the host's network.
	Net     string             `json:"net"`
	Gateway *supervisor.Config `json:"gateway,omitempty"`
	Bridges Bridges            `json:"bridges"`
	// Services run beside the box.
	Services []services.Service `json:"services,omitempty"`
	// Masked are the paths in a staged project at which the box finds nothing.
	Masked []string `json:"masked,omitempty"`
	// Steps describe the operations, in their order.
	Steps []string `json:"steps"`
	// Notes and Warnings are told to the user before the start.
	Notes    []string `json:"notes"`
	Warnings []string `json:"warnings"`
	// EngineCommand is the call that starts or joins the session.
	EngineCommand []string `json:"engine_command"`
}

// Plan is the container of a launch, and the operations that prepare the box for it.
type Plan struct {
	Summary
	Layout  *layout.Layout
	Prepare []apply.Operation
	// Missing are those of the warnings that name a part of the user's set-up for the agent.
	Missing []string

	// interpreter runs Command, if the image has it.
	interpreter string
	// link has the supervisor's settings. In a box with a gateway it is Gateway.
	link *supervisor.Config
	// keeperFile describes the session to its keeper, if it has one.
	keeperFile session.InboxFile
	// ownNetwork is true if the container has a network of its own in place of the host's.
	ownNetwork bool
	// remote is nil on this machine.
	remote *state.Remote
	// remoteLinks maps a path in a remote box's volumes to the folder of its image that takes the place of a mount.
	remoteLinks map[string]string
	// holder names the container that holds the network of a box with services, in which they have serviceNames.
	holder       string
	serviceNames []string
	// extras are the mounts that a kept container can do without.
	extras []state.Mount
	// serversFile has the MCP servers that the launch gives the agent. It has no name if there are none.
	serversFile session.InboxFile
	// sshConfig is the box's copy of the user's, if it needs one.
	sshConfig string
	// direct are the paths in the workspace that a devcontainer's mounts use, and on which no link may lie.
	direct []string
	// devScript has a devcontainer's settings for lifecycle.sh. It is nil without a devcontainer.
	devScript *devsetup.Script
	// setUpKey names the project's set-up script with all that it depends on. It is empty without a script.
	setUpKey string
	// setUpIsDue is true unless the box is known to have had that set-up.
	setUpIsDue bool
	// overlaps is true if the container starts while the box is still being prepared.
	overlaps bool
}

// planner is a Plan in the making. The planner's files each add one subject to it.
type planner struct {
	spec     *spec.Spec
	observed Observed
	// dev is observed.Devcontainer, and devFacts describes its image or, without one, the usual box.
	dev      *devsetup.Devcontainer
	devFacts image.DevFacts
	messages *ui.Messages
	layout   *layout.Layout
	plan     Plan
	// agentOperations write what the mounts of the user's set-up need, and itemTargets are where the box has its items.
	agentOperations []apply.Operation
	itemTargets     []string
}

func input(s *spec.Spec, o Observed) workspace.Input {
	return workspace.Input{Spec: s, Snapshot: o.Snapshot}
}

// Make plans the container.
func Make(s *spec.Spec, o Observed) (Plan, error) {
	p := newPlanner(s, o)
	if err := p.checkArchitecture(); err != nil {
		return Plan{}, err
	}
	p.planCommand()
	p.planEnv()
	p.planLimits()
	lateEnv := p.planDevcontainer()
	for _, step := range []func() error{p.planNetwork, p.planLink, p.planKeeper, p.planSocket, p.planMounts, p.checkBridgedServers} {
		if err := step(); err != nil {
			return Plan{}, err
		}
	}
	p.checkNeeds()
	p.planLifecycle(lateEnv)
	p.planSetUp()
	p.warnOfDroppedProtections()
	p.noteReturn()
	if err := p.planRemote(); err != nil {
		return Plan{}, err
	}
	p.plan.Mounts, p.plan.Masked, p.plan.Unconfined = p.layout.Mounts, p.layout.Masked, p.layout.Unconfined
	p.plan.Notes, p.plan.Warnings = append([]string{}, p.messages.Notes...), append([]string{}, p.messages.Warnings...)
	if err := p.checkKeptMounts(); err != nil {
		return Plan{}, err
	}
	p.plan.Prepare = p.prepare()
	return p.plan, nil
}

func newPlanner(s *spec.Spec, o Observed) *planner {
	p := &planner{spec: s, observed: o, dev: o.Devcontainer, devFacts: devFacts(s, o), messages: new(o.Messages.Copy())}
	identity := s.Box
	identity.Workspace = o.Snapshot.Path
	p.layout = &layout.Layout{
		Messages: p.messages, Files: o.Files, Dirs: s.Dirs, Box: identity, Folder: o.Folder, Tree: o.Snapshot.Tree,
		Workdir: p.devFacts.ProjectPath, Home: p.devFacts.Home, SELinux: s.Host.SELinux, Labels: labels(s, o),
	}
	p.plan.Layout = p.layout
	p.plan.Summary = Summary{
		Box: identity, Engine: o.BackendReference, Agent: s.Agent.Name, ImageSource: o.Source, Worktree: o.Snapshot.Worktree,
		History: s.History, Env: append([]config.Variable{}, s.Command.Env...), Net: gateway.ModeHost,
		Spec: runtime.Spec{
			Name: identity.ContainerName(), Image: o.Image.Tag, User: o.User, Network: "host", Workdir: p.devFacts.ProjectPath,
			Labels:     []string{runtime.LabelBox + "=" + identity.ID, runtime.LabelState + "=" + o.StateLabel},
			Privileged: s.Container.Privileged, OCIRuntime: s.Container.OCIRuntime, Keep: s.Container.Keep,
			Hardened: s.Policy.Hardened, WritableRoot: s.Policy.WritableRoot,
			Terminal: o.Decision.Terminal, Entry: mainRun(o, "").Entry(),
		},
	}
	return p
}

// labels reports whether mounts need a label for SELinux.
func labels(s *spec.Spec, o Observed) bool { return o.Capabilities.Labels || s.Host.SELinux }

// isRemote reports whether the box runs on a machine that has none of this one's files.
func isRemote(o Observed) bool { return o.Capabilities.Elsewhere != "" }

// devFacts guesses while a devcontainer's image has not been built.
func devFacts(s *spec.Spec, o Observed) image.DevFacts {
	facts := image.DevFacts{ProjectPath: s.Container.Workdir, Home: config.BoxHome, Starter: o.User}
	if o.Devcontainer != nil {
		facts.ProjectPath = o.Devcontainer.ProjectPath
		return *cmp.Or(o.Image.Facts.Dev, &facts)
	}
	return facts
}

// serviceContainers lists the containers that start before the box, in that order.
func (p Plan) serviceContainers() (names []string) {
	if p.holder != "" {
		names = append(names, p.holder)
	}
	for _, service := range p.Services {
		names = append(names, service.Container)
	}
	return names
}
