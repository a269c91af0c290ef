package devcontainer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/disk"
)

// Inputs are the values that Resolve needs besides the file. A value that is not known yet may be left out.
type Inputs struct {
	// Workspace is the box's folder on the host, and ID the value of ${devcontainerId}.
	Workspace, ID string
	// Features are in the order of installation.
	Features []Feature
	// Label is the value of the image's label.
	Label string
	// Composed is the merged document that the compose command printed for the compose files.
	Composed string
	// Isolated is true if the box and its services share one network that has only loopback.
	Isolated bool
	// Granted says what the user has agreed to.
	Granted func(Ask) bool
	// Subfolder is the folder in the project that the configuration belongs to. Commands run there, unless it names another.
	Subfolder string
}

// Ask is something that would reach the host, and so needs consent.
type Ask struct {
	// From is the file, feature, service or image that asks.
	From     string `json:"from"`
	Property string `json:"property"`
	// Text completes "it wants to".
	Text string `json:"text"`
	// Lasting is true if the permission is built into a container, which keeps it for as long as the container exists.
	Lasting bool `json:"-"`
	// detail is what else must stay the same for consent to hold.
	detail string
	// variable is the host variable that is asked for, if any.
	variable string
}

// ID is a digest of exactly what is asked, so stored consent ends when the request changes.
func (a Ask) ID() string { return disk.Digest(a.From, a.Property, a.Text, a.detail) }

// Setup is a resolved configuration. It holds nothing that needs consent and lacks it.
type Setup struct {
	Config
	// Features have their options resolved.
	Features []Feature
	// Compose is nil unless the file uses it.
	Compose *Compose

	// ProjectPath is where the project is mounted, and WorkspaceFolder where commands run.
	ProjectPath, WorkspaceFolder string
	// ContainerUser and RemoteUser are empty where the image's own user applies.
	ContainerUser, RemoteUser string
	ContainerEnv, RemoteEnv   []Variable
	// ServiceVariables is the number of leading entries of ContainerEnv that come from the compose file.
	ServiceVariables int
	// ProbeFlags start the shell whose environment commands get. They are empty for no shell.
	ProbeFlags string

	Mounts              []Mount
	Init, Privileged    bool
	CapAdd, SecurityOpt []string
	// Network is empty if the container uses the host's network.
	Network string
	// MovedOffHost is true if the container has its own network only to protect the host's network.
	MovedOffHost bool
	RunArgs      []string
	// Ports are the ports on which, according to the configuration, the box's own programs listen.
	Ports []int

	// Entrypoints are lines for /bin/sh, to run when the container starts.
	Entrypoints []Text
	// KeepsCommand is true if the container's own command is to run too.
	KeepsCommand bool
	// Initialize runs on the host, and Lifecycle in the box.
	Initialize, Lifecycle []Step

	// Asks lists all that needs consent, granted or not.
	Asks []Ask
	// Editorial names the properties that only an editor could use.
	Editorial []string
}

// resolver fills in a Setup.
type resolver struct {
	Setup
	file  *File
	in    Inputs
	ports []port
	asked map[Ask]bool
}

// Resolve merges the label, the features and the file by the specification's rules.
func (f *File) Resolve(in Inputs) (Setup, error) {
	r := &resolver{file: f, in: in, asked: map[Ask]bool{}}
	r.in.Workspace = cmp.Or(in.Workspace, f.Project)
	entries, err := readLabel(in.Label)
	if err != nil {
		return Setup{}, err
	}
	r.resolveFolder()
	r.resolveInitialize()
	if f.Kind() == KindCompose {
		if err := r.resolveCompose(); err != nil {
			return Setup{}, err
		}
	} else {
		r.resolveImage()
	}
	r.placeProject()
	r.resolveFeatures()
	for _, feature := range r.Features {
		entries = append(entries, feature.entry)
	}
	r.merge(append(entries, f.entry))
	r.resolveRunArgs()
	r.resolvePorts()
	r.noteUnused()
	return r.Setup, nil
}

func (r *resolver) ask(from, property, text string) bool {
	return r.decide(Ask{From: from, Property: property, Text: text})
}

// askForContainer is like ask, for a permission that becomes part of the container.
func (r *resolver) askForContainer(from, property, text string) bool {
	return r.decide(Ask{From: from, Property: property, Text: text, Lasting: true})
}

// decide records a request for consent in Asks, and reports whether the user has granted it.
func (r *resolver) decide(ask Ask) bool {
	if !r.asked[ask] {
		r.asked[ask] = true
		r.Asks = append(r.Asks, ask)
	}
	return r.in.Granted != nil && r.in.Granted(ask)
}

func (r *resolver) skip(format string, args ...any) {
	r.Skipped = append(r.Skipped, fmt.Sprintf(format, args...))
}

func (r *resolver) scope(workspace, id string, mayRead func(name string) bool) scope {
	return scope{project: r.file.Project, workspace: workspace, folder: r.WorkspaceFolder, id: id, mayRead: mayRead}
}

// forBox expands a value that the box gets.
func (r *resolver) forBox(from, property, written string) Text {
	return r.scope(r.in.Workspace, r.in.ID, func(name string) bool {
		return r.decide(Ask{From: from, Property: property, Text: "give the box your variable ${localEnv:" + name + "}", variable: name})
	}).expand(written)
}

// forBuild expands a value that goes into an image, which boxes share.
func (r *resolver) forBuild(property, written string) Text {
	return r.scope(r.file.Project, "", func(name string) bool {
		text := "use your variable ${localEnv:" + name + "} for the image, where it can be read later"
		return r.decide(Ask{From: r.file.Name, Property: property, Text: text, variable: name})
	}).expand(written)
}

// onHost expands a value that the user sees, and agrees to, in its unexpanded form. Paths in the result point into the user's
// checkout, never at what a box has written.
func (r *resolver) onHost(written string) Text {
	return r.scope(r.file.Project, r.in.ID, func(string) bool { return true }).expand(written)
}

// probeFlags maps each value of userEnvProbe to the flags of its shell. The value "none" has no flags.
var probeFlags = map[string]string{"": "-lic", "loginInteractiveShell": "-lic", "loginShell": "-lc", "interactiveShell": "-ic"}

// merge applies the entries in order. Lists add up, and for a single value the last entry wins.
func (r *resolver) merge(entries []entry) {
	var last entry
	for _, e := range entries {
		r.ContainerUser = cmp.Or(r.forBox(e.from, "containerUser", e.containerUser).Reveal(), r.ContainerUser)
		r.RemoteUser = cmp.Or(r.forBox(e.from, "remoteUser", e.remoteUser).Reveal(), r.RemoteUser)
		last.userEnvProbe = cmp.Or(e.userEnvProbe, last.userEnvProbe)
		last.waitFor = cmp.Or(e.waitFor, last.waitFor)
		last.overrideCommand = cmp.Or(e.overrideCommand, last.overrideCommand)
		for _, s := range e.containerEnv {
			r.ContainerEnv = append(r.ContainerEnv, Variable{Name: s.name, Value: r.forBox(e.from, "containerEnv."+s.name, s.value)})
		}
		for _, s := range e.remoteEnv {
			r.RemoteEnv = append(r.RemoteEnv, Variable{Name: s.name, Value: r.forBox(e.from, "remoteEnv."+s.name, s.value), Unset: s.null})
		}
		r.mergePrivileges(e)
		for _, spec := range e.mounts {
			r.addMount(r.resolveMount(e.from, "mounts", spec))
		}
		if e.entrypoint != "" {
			r.Entrypoints = append(r.Entrypoints, r.forBox(e.from, "entrypoint", e.entrypoint))
		}
		r.ports = append(r.ports, e.ports...)
	}
	r.ProbeFlags = probeFlags[last.userEnvProbe]
	r.KeepsCommand = r.Compose != nil
	if last.overrideCommand != nil {
		r.KeepsCommand = !*last.overrideCommand
	}
	r.resolveLifecycle(entries, last.waitFor)
}

func (r *resolver) mergePrivileges(e entry) {
	r.Init = r.Init || e.init
	if e.privileged && r.askForContainer(e.from, "privileged", "run privileged, with all of this machine's devices") {
		r.Privileged = true
	}
	for _, name := range e.capAdd {
		if r.askForContainer(e.from, "capAdd", "have the kernel capability "+name) {
			r.CapAdd = appendNew(r.CapAdd, r.onHost(name).Reveal())
		}
	}
	for _, option := range e.securityOpt {
		if r.askForContainer(e.from, "securityOpt", "change its confinement with the security option "+option) {
			r.SecurityOpt = appendNew(r.SecurityOpt, r.onHost(option).Reveal())
		}
	}
}

func (r *resolver) resolvePorts() {
	for _, written := range r.file.appPorts {
		fields := strings.Split(written, ":")
		remapped := len(fields) > 1 && fields[len(fields)-1] != fields[len(fields)-2]
		if remapped || r.Compose != nil || r.Network != "" || r.in.Isolated {
			r.skip("appPort %s: this works only on the host's network, and cannot map a port to another number", written)
		}
	}
	for _, p := range r.ports {
		owner := r.Compose.networkOwner(p.service)
		switch {
		case r.in.Isolated && (p.service == "" || r.Compose != nil && slices.Contains(r.Compose.Hosts, p.service)):
			r.Ports = appendNew(r.Ports, p.number)
		case r.Compose != nil && len(r.Compose.Services) == 0: // the services are not known yet
		case owner != nil:
			owner.addPort(strconv.Itoa(p.number) + "/tcp")
		case p.service != "":
			r.skip("forwardPorts %s:%d: no service has that name", p.service, p.number)
		case r.MovedOffHost: // at any free port, so that two boxes do not clash
			r.RunArgs = appendNew(r.RunArgs, "--publish=127.0.0.1::"+strconv.Itoa(p.number))
		case r.Network != "" && r.Network != "host":
			r.skip("forwardPorts %d: runArgs has moved the box off the host's network", p.number)
		default:
			r.Ports = appendNew(r.Ports, p.number)
		}
	}
}

func (r *resolver) noteUnused() {
	f := r.file
	r.Skipped = append(r.Skipped, f.ignored...)
	for _, key := range f.unknown {
		if slices.Contains(strings.Fields("customizations settings extensions portsAttributes otherPortsAttributes devPort secrets"), key) {
			r.Editorial = append(r.Editorial, key)
		} else {
			r.skip("%s: not a property of the specification", key)
		}
	}
	if f.keepUserID {
		r.skip("updateRemoteUserUID: the user always gets your UID, so that the files stay yours")
	}
	if f.keepRunning {
		r.skip("shutdownAction: a box stops with its session, unless you pass --keep-container")
	}
	if f.hasGPU {
		r.skip("hostRequirements.gpu: to give the box a GPU, put your engine's flag for that in runArgs")
	}
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
