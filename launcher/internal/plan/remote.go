package plan

import (
	"path/filepath"

	"agentbox/internal/agent"
	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/remote"
	"agentbox/launcher/internal/spec"
	"agentbox/runtime"
)

// CheckRemote refuses what cannot go to a backend on another machine. Backends that see this machine's folders always pass.
func CheckRemote(s *spec.Spec, on backend.Backend, usesCompose bool) error {
	machine := on.Capabilities().Elsewhere
	if machine == "" || !s.Policy.MayRunElsewhere {
		return backend.NeedSharedFiles(on)
	}
	switch {
	case s.Agent.Name != agent.None && !s.Agent.KeyStaysOutside:
		return ui.Fail("on %s, a task needs a key that the gateway can keep on this machine", machine).
			Hint("set one, or save it with `agentbox auth login`; a login cannot stay behind")
	case len(s.Container.Mounts)+len(s.Container.Blocked) > 0:
		return ui.Fail("on %s, a task has no --mount or --block-folder", machine).Hint("leave them out, or run it here")
	case on.Capabilities().HoldsVolumes && (usesCompose || s.Network == nil || len(s.Network.Sidecars) > 0):
		return ui.Fail("in %s, a task has no services, and no network but the gateway", machine).
			Hint("leave out --with and --net host; if the devcontainer uses compose, add --no-devcontainer")
	case usesCompose:
		return ui.Fail("on %s, a task cannot use a devcontainer's compose files", machine).
			Hint("add --no-devcontainer, and --with for its services")
	}
	return nil
}

// planRemote turns each folder of the finished plan into a volume, for a backend on another machine.
func (p *planner) planRemote() error {
	if !isRemote(p.observed) {
		return nil
	}
	l, of, install := p.layout, p.spec.Agent, p.observed.Install.Dir
	there := &state.Remote{User: p.observed.User, Workdir: l.Workdir}
	hasProgramsInImage := p.observed.Capabilities.HoldsVolumes
	var mounts []runtime.Mount
	for _, mount := range l.Mounts {
		part, installed := disk.Within(install, mount.Source)
		switch {
		case mount.Type != "":
			mounts = append(mounts, mount)
		case hasProgramsInImage && (mount.Target == mailbox.Guest || mount.Target == agent.Parts[0].Target):
		case disk.IsWithin(l.Folder.Inbox(), mount.Source) && mount.Target != mailbox.Inbox:
			// The box can do without these single files, or is given them in another way.
		case mount.Target == agent.Parts[0].Target:
			mounts = append(mounts, installVolume(install, agent.Parts[0]))
		case installed && install != "" && !hasProgramsInImage:
			mounts = append(mounts, installVolume(install, agent.Part{Name: filepath.Base(part), Target: mount.Target}))
		default:
			volume, err := p.volumeFor(mount)
			if err != nil {
				return err
			}
			there.Volumes, l.Volumes = append(there.Volumes, volume), append(l.Volumes, volume.Name)
			mounts = append(mounts, runtime.Mount{Type: "volume", Source: volume.Name, Target: mount.Target, ReadOnly: mount.ReadOnly})
		}
	}
	switch {
	case of.Name == agent.None:
	case hasProgramsInImage:
		p.plan.remoteLinks = map[string]string{of.MainPart().Target: image.AgentDir}
	case of.Package == "" && of.Script != "" && p.dev == nil:
		mounts = append(mounts, installVolume(install, agent.Parts[1]))
	}
	p.plan.Deadline = p.spec.Command.Task.Timeout + state.LongestPause
	l.Mounts, p.plan.Keep, p.plan.remote = mounts, false, there
	return nil
}

func addPrograms(s *spec.Spec, o Observed) remote.AddPrograms {
	add, of := remote.AddPrograms{Guest: o.Guest}, s.Agent
	if of.Name == agent.None {
		return add
	}
	if of.Package != "" { // the vendor's script would install into the other folder
		of.Script = ""
	}
	add.Agent = &image.AgentInstall{
		Name: of.Name, Script: agent.InstallScript, Args: []string{of.Binary, of.Package, of.Script, of.WantedVersion()},
		Folder: of.MainPart().Target, Refresh: of.Refresh,
	}
	return add
}

func installVolume(prefix string, part agent.Part) runtime.Mount {
	return runtime.Mount{Type: "volume", Source: prefix + "-" + part.Name, Target: part.Target, ReadOnly: true}
}

// volumeFor returns the volume that stands in for a folder.
func (p *planner) volumeFor(mount runtime.Mount) (state.Volume, error) {
	l := p.layout
	volume := state.Volume{Name: "agentbox-" + p.spec.EngineID + "-" + disk.HashName(mount.Target)[:8], Target: mount.Target}
	switch {
	case mount.Target == l.Workdir || mount.Source == p.spec.Policy.Folders.Home: // these start empty
	case disk.IsWithin(l.Folder.Dir, mount.Source) || mount.Target == mailbox.Guest:
		volume.Source = mount.Source
		volume.Returns = mount.Target == mailbox.Outbox || disk.IsWithin(l.Folder.Path("history"), mount.Source)
	default:
		return volume, ui.Fail("on %s, a task cannot mount %s", p.observed.Capabilities.Elsewhere, mount.Source).
			Hint("add --no-devcontainer, or run it here")
	}
	return volume, nil
}
