package plan

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/devcontainer"
	"agentbox/internal/config"
	"agentbox/internal/lists"
	"agentbox/launcher/internal/mailbox"
	"agentbox/runtime"
)

const rootCapabilities = "+chown,+dac_override,+fowner,+setuid,+setgid,+setpcap,+kill"

// rootRights are options of setpriv that let the user stand in for root. The user can then write all of the container's
// files, and owns the files that they make. Without the secure bit, access(2) would not count those rights.
var rootRights = []string{"--inh-caps=" + rootCapabilities, "--ambient-caps=" + rootCapabilities, "--securebits=+no_setuid_fixup"}

// planDevcontainer sets what the container is made with. It returns the variables that only the entry script can set.
func (p *planner) planDevcontainer() (lateEnv []devcontainer.Variable) {
	d, container := p.dev, &p.plan.Spec
	if d == nil {
		return nil
	}
	container.Network, container.Extra = cmp.Or(d.Network, container.Network), d.RunArgs
	container.Init, container.CapAdd, container.SecurityOpt = d.Init, d.CapAdd, d.SecurityOpt
	container.Privileged = container.Privileged || d.Privileged
	container.Keep = container.Keep || d.HasCreateCommands()
	container.Groups = append(container.Groups, p.devFacts.Groups...)
	if slices.ContainsFunc(d.RunArgs, func(arg string) bool { return arg == "--ipc" || strings.HasPrefix(arg, "--ipc=") }) {
		// /dev/shm may then be the host's.
		p.layout.Mount(runtime.Mount{Type: devcontainer.MountTmpfs, Target: mailbox.Memory, Options: []string{"tmpfs-mode=1777"}})
	}
	p.planRoot()
	if d.MovedOffHost {
		p.messages.Note("%s may change its network's routes and firewall, so the box has a network of its own; "+
			"`%s port %s` lists its published ports", d.File.Name, p.observed.BackendName, container.Name)
	} else if d.Network == "host" && p.spec.Network == nil && d.ControlsNetwork() {
		p.messages.Warn("%s asks for the host's network and may change it: "+
			"a dockerd or a firewall script in the box rewrites the host's own rules", d.File.Name)
	}
	lateEnv = p.planDevcontainerEnv()
	p.warnOfUncommitted()
	for _, skipped := range d.Skipped {
		p.messages.Note("%s: ignored: %s", d.File.Name, skipped)
	}
	return lateEnv
}

// planRoot starts the container as root if its commands or entry points need that.
func (p *planner) planRoot() {
	d, user, container := p.dev, p.observed.User, &p.plan.Spec
	if p.spec.Policy.NoHostAccess {
		if len(d.Lifecycle)+len(d.Entrypoints) > 0 {
			p.messages.Note("under --safe, the devcontainer's commands run without root, and can write only the project, the home folder and /tmp")
		}
		return
	}
	hasEntrypoints := len(d.Entrypoints)+len(p.ownCommand()) > 0
	container.AsRoot = user.UID != 0 && (p.devFacts.Root || p.devFacts.Starter != user && hasEntrypoints)
	if at := slices.IndexFunc(d.RunArgs, dropsRootRights); at >= 0 && container.AsRoot {
		container.AsRoot = false
		p.messages.Note("with %s, nothing in the box runs as root", d.RunArgs[at])
	}
	// Where root has nothing to do first, the entry script need not start twice.
	rootHasWork := hasEntrypoints || len(d.RunArgs) > 0 || container.OCIRuntime != "" || p.spec.Container.DockerSocket
	if container.AsRoot && p.devFacts.Root && !rootHasWork {
		become := []string{config.BoxLayer + "/become", fmt.Sprint("--reuid=", user.UID), fmt.Sprint("--regid=", user.GID), "--clear-groups"}
		container.Entry = slices.Concat(become, rootRights, container.Entry)
	}
}

func dropsRootRights(arg string) bool {
	dropped, found := strings.CutPrefix(strings.ToUpper(arg), "--CAP-DROP=")
	needed := strings.Split("ALL,"+strings.ToUpper(strings.ReplaceAll(rootCapabilities, "+", "")), ",")
	return found && slices.ContainsFunc(needed, func(name string) bool { return strings.Contains(dropped, name) })
}

// planDevcontainerEnv gives the container the plain values of containerEnv, and returns the other variables of that.
func (p *planner) planDevcontainerEnv() (late []devcontainer.Variable) {
	d := p.dev
	var early []string
	for _, variable := range d.ContainerEnv {
		late = slices.DeleteFunc(late, func(other devcontainer.Variable) bool { return other.Name == variable.Name })
		early = slices.DeleteFunc(early, func(other string) bool { return strings.HasPrefix(other, variable.Name+"=") })
		// The entry script itself needs the image's PATH.
		if variable.Value.Plain() && variable.Name != "PATH" {
			early = append(early, variable.Name+"="+variable.Value.String())
		} else {
			late = append(late, variable)
		}
	}
	for _, variable := range slices.Concat(late, d.RemoteEnv) {
		text := variable.Value.String()
		if !config.IsVariableName(variable.Name) {
			p.messages.Note("%s: the variable %s is not set, as a shell cannot have one of that name", d.File.Name, variable.Name)
		} else if variable.Name == "PATH" && (strings.Contains(text, "${PATH}") || strings.Contains(text, "$PATH")) {
			p.messages.Warn("%s: no shell reads the value of PATH; write ${containerEnv:PATH} for the old one", d.File.Name)
		}
	}
	// agentbox's own variables win, except for the time zone.
	isZone := func(entry string) bool { return strings.HasPrefix(entry, "TZ=") }
	if slices.ContainsFunc(early, isZone) {
		p.plan.Spec.Env = slices.DeleteFunc(p.plan.Spec.Env, isZone)
	}
	p.plan.Spec.Env = append(early, p.plan.Spec.Env...)
	return late
}

// warnOfUncommitted names the files that a lifecycle command seems to need, and that only the user's checkout has.
func (p *planner) warnOfUncommitted() {
	if p.observed.Snapshot.Worktree == nil {
		return
	}
	files := p.layout.Files
	var names []string
	for _, step := range p.dev.Lifecycle {
		for _, command := range step.Commands {
			for word := range strings.FieldsSeq(command.Title) {
				name := filepath.Clean(strings.Trim(word, `"';&|()`))
				inCheckout := filepath.Join(p.dev.File.Project, name)
				if filepath.IsLocal(name) && files.Exists(inCheckout) && !files.IsDir(inCheckout) && !files.Exists(filepath.Join(p.layout.Tree, name)) {
					names = lists.Union(names, name)
				}
			}
		}
	}
	if len(names) > 0 {
		p.messages.Warn("a lifecycle command names %s, which your checkout has and the box does not: copy it to %s; "+
			"new boxes get what is committed or in .worktreeinclude", strings.Join(names, ", "), p.plan.Box.Workspace)
	}
}

// ownCommand is what the container would run if agentbox did not start it.
func (p *planner) ownCommand() []string {
	if !p.dev.KeepsCommand {
		return nil
	}
	entrypoint, command := p.devFacts.Entrypoint, p.devFacts.Cmd
	if service := p.dev.Compose; service != nil && service.Entrypoint != nil {
		entrypoint, command = service.Entrypoint, service.Command
	} else if service != nil && service.Command != nil {
		command = service.Command
	}
	return slices.Concat(entrypoint, command)
}
