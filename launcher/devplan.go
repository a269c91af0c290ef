package launcher

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/devcontainer"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/runtime"
)

const rootCapabilities = "+chown,+dac_override,+fowner,+setuid,+setgid,+setpcap,+kill"

// rootRights let the caller stand in for root: all files of the container are theirs to write, and what
// they make is their own. Without the secure bit, access(2) would not count that.
var rootRights = []string{"--inh-caps=" + rootCapabilities, "--ambient-caps=" + rootCapabilities, "--securebits=+no_setuid_fixup"}

// devFacts guesses while the image has not been built.
func (p *planner) devFacts() image.DevFacts {
	if facts := p.image.Facts.Dev; facts != nil && p.dev != nil {
		return *facts
	}
	facts := image.DevFacts{ProjectPath: config.BoxWorkdir, Home: config.BoxHome, Starter: p.user}
	if p.dev != nil {
		facts.ProjectPath = p.dev.ProjectPath
	} else if p.Staging != nil || p.Visit != nil {
		facts.ProjectPath = stagedPath(p.identity.Workspace)
	}
	return facts
}

// inProject moves a path below /home/agentbox/app to where the project really is. The link between
// them is the box's to change, so no mount goes through it.
func (p *planner) inProject(target string) string {
	if relative, inside := disk.Within(config.BoxWorkdir, target); inside {
		return path.Join(p.plan.Workdir, relative)
	}
	return target
}

// place is inProject, and also moves a path below /home/agentbox to the remote user's home.
func (p *planner) place(target string) string {
	_, inProject := disk.Within(config.BoxWorkdir, target)
	if relative, inHome := disk.Within(config.BoxHome, target); inHome && !inProject {
		return path.Join(p.devFacts().Home, relative)
	}
	return p.inProject(target)
}

// planDevcontainer sets what the container is made with, and returns the variables that only the entry script can set.
func (p *planner) planDevcontainer() (late []devcontainer.Variable) {
	d, facts, spec := p.dev, p.devFacts(), &p.plan.Spec
	spec.Network, spec.Extra = cmp.Or(d.Network, spec.Network), d.RunArgs
	spec.Init, spec.CapAdd, spec.SecurityOpt = d.Init, d.CapAdd, d.SecurityOpt
	spec.Privileged, spec.Keep = spec.Privileged || d.Privileged, spec.Keep || d.createsOnce()
	spec.Groups = append(spec.Groups, facts.Groups...)
	spec.AsRoot = p.user.UID != 0 && !p.Safe && (facts.Root || facts.Starter != p.user && len(d.Entrypoints)+len(p.ownCommand()) > 0)
	for _, arg := range d.RunArgs {
		flag, value, _ := strings.Cut(strings.ToUpper(arg), "=")
		needed := func(name string) bool { return strings.Contains(value, name) }
		if flag == "--CAP-DROP" && spec.AsRoot && slices.ContainsFunc(strings.Fields("ALL CHOWN DAC_OVERRIDE FOWNER SETUID SETGID SETPCAP KILL"), needed) {
			spec.AsRoot = false
			p.note("with %s, nothing in the box runs as root", arg)
		}
		if flag == "--IPC" { // /dev/shm may be the host's
			p.mount(runtime.Mount{Type: devcontainer.MountTmpfs, Target: boxMemory, Options: []string{"tmpfs-mode=1777"}})
		}
	}
	// Where root has nothing to do first, the entry script need not start twice.
	if spec.AsRoot && facts.Root && len(d.Entrypoints)+len(p.ownCommand())+len(d.RunArgs) == 0 && p.OCIRuntime == "" && !p.DockerSocket {
		become := []string{config.BoxLayer + "/become", fmt.Sprint("--reuid=", p.user.UID), fmt.Sprint("--regid=", p.user.GID), "--clear-groups"}
		spec.Entry = slices.Concat(become, rootRights, spec.Entry)
	}
	if p.Safe && len(d.Lifecycle)+len(d.Entrypoints) > 0 {
		p.note("under --safe, the devcontainer's commands run without root, and can write only the project, the home folder and /tmp")
	}
	if d.MovedOffHost {
		p.note("%s may change its network's routes and firewall, so the box has a network of its own; `%s port %s` lists its published ports", d.file.Name, p.engine.Name, spec.Name)
	} else if d.Network == "host" && p.net == nil && d.ControlsNetwork() {
		p.warn("%s asks for the host's network and may change it: a dockerd or a firewall script in the box rewrites the host's own rules", d.file.Name)
	}
	var early []string
	for _, variable := range d.ContainerEnv {
		late = slices.DeleteFunc(late, func(other devcontainer.Variable) bool { return other.Name == variable.Name })
		early = slices.DeleteFunc(early, func(other string) bool { return strings.HasPrefix(other, variable.Name+"=") })
		// The entry script needs the image's PATH, and the agent its own variables.
		if variable.Value.Plain() && variable.Name != "PATH" {
			early = append(early, variable.Name+"="+variable.Value.String())
		} else {
			late = append(late, variable)
		}
	}
	for _, variable := range slices.Concat(late, d.RemoteEnv) {
		if !config.IsVariableName(variable.Name) {
			p.note("%s: the variable %s is not set, as a shell cannot have one of that name", d.file.Name, variable.Name)
		} else if text := variable.Value.String(); variable.Name == "PATH" && (strings.Contains(text, "${PATH}") || strings.Contains(text, "$PATH")) {
			p.warn("%s: no shell reads the value of PATH; write ${containerEnv:PATH} for the old one", d.file.Name)
		}
	}
	p.noteUncommitted()
	spec.Env = slices.DeleteFunc(spec.Env, func(own string) bool {
		return strings.HasPrefix(own, "TZ=") && slices.ContainsFunc(early, func(other string) bool { return strings.HasPrefix(other, "TZ=") })
	})
	spec.Env = append(early, spec.Env...)
	for _, skipped := range d.Skipped {
		p.note("%s: ignored: %s", d.file.Name, skipped)
	}
	return late
}

// noteUncommitted names the files that a lifecycle command seems to need, and only the user's checkout has.
func (p *planner) noteUncommitted() {
	var names []string
	for _, step := range p.dev.Lifecycle {
		for _, command := range step.Commands {
			for word := range strings.FieldsSeq(command.Title) {
				name := filepath.Clean(strings.Trim(word, `"';&|()`))
				inCheckout := filepath.Join(p.dev.file.Project, name)
				if filepath.IsLocal(name) && !p.InPlace && disk.Exists(inCheckout) && !disk.IsDir(inCheckout) && !disk.Exists(filepath.Join(p.tree, name)) {
					names = union(names, name)
				}
			}
		}
	}
	if len(names) > 0 {
		p.warn("a lifecycle command names %s, which your checkout has and the box does not: copy it to %s; new boxes get what is committed or in .worktreeinclude",
			strings.Join(names, ", "), p.identity.Workspace)
	}
}
