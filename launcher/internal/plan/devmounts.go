package plan

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/devcontainer"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/launcher/internal/devsetup"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/services"
	"agentbox/runtime"
)

// isUsersMount reports whether the user has asked for a mount's source, by a flag, a setting, or consent to a devcontainer.
func (p *planner) isUsersMount(mount runtime.Mount) bool {
	return slices.ContainsFunc(p.spec.Container.Mounts, func(m config.Mount) bool { return m.Source == mount.Source }) ||
		p.dev != nil && slices.ContainsFunc(p.dev.Mounts, func(m devcontainer.Mount) bool {
			return m.Kind == devcontainer.MountHost && m.Source == mount.Source
		})
}

// mountDevcontainer adds the devcontainer's mounts, apart from those that show parts of the project.
func (p *planner) mountDevcontainer() {
	if p.dev == nil {
		return
	}
	l := p.layout
	for _, mount := range p.dev.Mounts {
		mount.Target = l.InProject(mount.Target)
		if relative, inside := disk.Within(l.Workdir, mount.Target); inside && !p.useDirectly(relative) {
			continue
		}
		switch {
		case mount.Kind == devcontainer.MountVolume || mount.Kind == devcontainer.MountTmpfs:
			l.Mount(runtime.Mount{Type: mount.Kind, Source: mount.Source, Target: mount.Target, ReadOnly: mount.ReadOnly, Options: mount.Options})
			if mount.Private {
				l.Volumes = append(l.Volumes, mount.Source)
			}
		case devsetup.IsDockerSocket(mount) && p.observed.Findings.Socket != nil:
			p.mountSocket(*p.observed.Findings.Socket, mount.Target)
		case mount.Kind == devcontainer.MountHost && p.hasSource(mount):
			p.mountFromHost(p.hostMount(mount))
		}
	}
}

func (p *planner) hostMount(mount devcontainer.Mount) config.Mount {
	converted := config.Mount{Source: mount.Source, Target: mount.Target, ReadOnly: mount.ReadOnly, Origin: p.dev.File.Name}
	for _, option := range mount.Options {
		if propagation, found := strings.CutPrefix(option, "bind-propagation="); found {
			converted.Options = append(converted.Options, propagation)
		}
	}
	return converted
}

func (p *planner) hasSource(mount devcontainer.Mount) bool {
	missing := p.layout.Files.Missing(mount.Source)
	if missing {
		p.messages.Note("%s: nothing is mounted at %s, as this machine has no %s", p.dev.File.Name, mount.Target, mount.Source)
	}
	return !missing
}

// useDirectly notes that a mount uses a path in the workspace. It refuses a path with a link, which the engine
// would follow to wherever a box has pointed it.
func (p *planner) useDirectly(relative string) bool {
	if p.layout.Files.HasLink(p.layout.Tree, relative) {
		p.messages.Warn("%s: no mount uses %s, as there is a link in its place", p.dev.File.Name, relative)
		return false
	}
	p.plan.direct = append(p.plan.direct, relative)
	return true
}

// mountProjectViews shows parts of the project at other places, in the box and in its services. It comes after
// all that is hidden in the project, so that the views hide the same.
func (p *planner) mountProjectViews() {
	if p.dev == nil {
		return
	}
	l := p.layout
	var views []runtime.Mount
	for _, mount := range p.dev.Mounts {
		mount.Target = l.InProject(mount.Target)
		relative, inside := disk.Within(l.Workdir, mount.Target)
		if mount.Kind == devcontainer.MountProject && (!inside || !l.Files.HasLink(l.Tree, relative)) {
			views = append(views, p.viewOfProject(mount, true)...)
		}
	}
	if p.dev.Compose != nil {
		for _, service := range p.dev.Compose.Services {
			p.plan.Services = append(p.plan.Services, p.planService(service))
		}
	}
	for _, view := range views {
		if !l.HasMountAt(view.Target) {
			l.Mount(view)
		}
	}
}

// hides reports whether a mount shows something from the box's own folder in place of the project's files.
func (p *planner) hides(mount runtime.Mount) bool {
	return disk.IsWithin(p.layout.Folder.Dir, mount.Source)
}

// canShow says why a part of the project cannot be shown elsewhere, if it cannot.
func (p *planner) canShow(part devcontainer.Mount) bool {
	l, name := p.layout, p.dev.File.Name
	origin := path.Join(l.Workdir, part.Source)
	switch {
	case slices.ContainsFunc(l.Mounts, func(mount runtime.Mount) bool { return disk.IsWithin(mount.Target, origin) && p.hides(mount) }):
		l.Note("%s: nothing is mounted at %s, as %s is hidden from the box", name, part.Target, part.Source)
	case !p.useDirectly(part.Source):
	case !l.Files.Exists(filepath.Join(l.Tree, part.Source)):
		l.Note("%s: nothing is mounted at %s, as the box has no %s; if git ignores it, list it in .worktreeinclude", name, part.Target, part.Source)
	default:
		return true
	}
	return false
}

// viewOfProject returns the mounts that show a part of the workspace at another place.
func (p *planner) viewOfProject(part devcontainer.Mount, withGit bool) []runtime.Mount {
	if !p.canShow(part) {
		return nil
	}
	l := p.layout
	origin, source := path.Join(l.Workdir, part.Source), filepath.Join(l.Box.Workspace, part.Source)
	view := []runtime.Mount{{Source: source, Target: part.Target, ReadOnly: part.ReadOnly}}
	for _, mount := range l.Mounts {
		relative, inside := disk.Within(origin, mount.Target)
		parentOfCover := mount.Source == filepath.Join(source, relative)
		if !inside || relative == "." || !parentOfCover && !p.hides(mount) {
			continue
		}
		if isGitDir := !parentOfCover && !l.IsCover(mount); isGitDir && !withGit {
			mount.Source, mount.ReadOnly = filepath.Join(l.Folder.Inbox(), mailbox.EmptyFolder), true
		}
		mount.Target, mount.ReadOnly = path.Join(part.Target, relative), mount.ReadOnly || part.ReadOnly
		view = append(view, mount)
	}
	return view
}

func (p *planner) planService(service *devcontainer.Service) services.Service {
	var mounts []runtime.Mount
	for _, mount := range service.Mounts {
		switch {
		case mount.Kind == devcontainer.MountProject:
			mounts = append(mounts, p.viewOfProject(mount, false)...)
		case mount.Kind != devcontainer.MountHost:
			mounts = append(mounts, runtime.Mount{Type: mount.Kind, Source: mount.Source, Target: mount.Target, ReadOnly: mount.ReadOnly})
		case p.hasSource(mount):
			mounts = append(mounts, runtime.Mount{Source: mount.Source, Target: mount.Target, ReadOnly: mount.ReadOnly})
			p.warnIfRepository(mount.Source, "service "+service.Name)
		}
	}
	if p.plan.holder != "" {
		mounts = append(mounts, runtime.Mount{Source: filepath.Join(p.layout.Folder.Inbox(), mailbox.HostsFile), Target: "/etc/hosts", ReadOnly: true})
	}
	planned := services.Service{Name: service.Name, Container: service.Container, Ports: service.Ports, Mounts: []runtime.Mount{}}
	for _, mount := range mounts {
		if mount.Type == "" && p.layout.SELinux && p.layout.MayRelabel(mount.Source) {
			mount.Label = "z"
		}
		if !slices.ContainsFunc(planned.Mounts, func(other runtime.Mount) bool { return other.Target == mount.Target }) {
			planned.Mounts = append(planned.Mounts, mount)
		}
	}
	return planned
}
