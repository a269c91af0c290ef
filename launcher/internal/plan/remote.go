package plan

import (
	"path/filepath"

	"agentbox/internal/agent"
	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/mailbox"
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
	remote := &state.Remote{User: p.observed.User, Workdir: l.Workdir}
	var mounts []runtime.Mount
	for _, mount := range l.Mounts {
		part, installed := disk.Within(install, mount.Source)
		switch {
		case mount.Type != "":
			mounts = append(mounts, mount)
		case disk.IsWithin(l.Folder.Inbox(), mount.Source) && mount.Target != mailbox.Inbox:
			// The box can do without these single files, or is given them in another way.
		case mount.Target == agent.Parts[0].Target:
			mounts = append(mounts, installVolume(install, agent.Parts[0]))
		case installed && install != "":
			mounts = append(mounts, installVolume(install, agent.Part{Name: filepath.Base(part), Target: mount.Target}))
		default:
			volume, err := p.volumeFor(mount)
			if err != nil {
				return err
			}
			remote.Volumes, l.Volumes = append(remote.Volumes, volume), append(l.Volumes, volume.Name)
			mounts = append(mounts, runtime.Mount{Type: "volume", Source: volume.Name, Target: mount.Target, ReadOnly: mount.ReadOnly})
		}
	}
	if of.Package == "" && of.Script != "" && p.dev == nil {
		mounts = append(mounts, installVolume(install, agent.Parts[1]))
	}
	l.Mounts, p.plan.Keep, p.plan.remote = mounts, false, remote
	return nil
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
