package launcher

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/devcontainer"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/runtime"
)

// hostMounts are the user's, and those of the devcontainer that have consent.
func (p *planner) hostMounts() (mounts []config.Mount) {
	if p.dev != nil {
		for _, mount := range p.dev.Mounts {
			if mount.Kind == devcontainer.MountHost {
				mounts = append(mounts, p.hostMount(mount))
			}
		}
	}
	return append(mounts, p.mounts...)
}

func (p *planner) hostMount(mount devcontainer.Mount) config.Mount {
	converted := config.Mount{Source: mount.Source, Target: mount.Target, ReadOnly: mount.ReadOnly, Origin: p.dev.file.Name}
	for _, option := range mount.Options {
		if propagation, found := strings.CutPrefix(option, "bind-propagation="); found {
			converted.Options = append(converted.Options, propagation)
		}
	}
	return converted
}

// mountDevcontainer comes before the agent's and the user's mounts, which win.
func (p *planner) mountDevcontainer() {
	if p.dev == nil {
		return
	}
	for _, mount := range p.dev.Mounts {
		mount.Target = p.inProject(mount.Target)
		if relative, inside := disk.Within(p.plan.Workdir, mount.Target); inside && !p.isDirect(relative) {
			continue
		}
		switch mount.Kind {
		case devcontainer.MountVolume, devcontainer.MountTmpfs:
			p.mount(runtime.Mount{Type: mount.Kind, Source: mount.Source, Target: mount.Target, ReadOnly: mount.ReadOnly, Options: mount.Options})
			if mount.Private {
				p.plan.volumes = append(p.plan.volumes, mount.Source)
			}
		case devcontainer.MountHost:
			if isDockerSocket(mount) && p.found.Socket != nil {
				p.mountSocket(*p.found.Socket, mount.Target)
			} else if p.hasSource(mount) {
				p.mountFromHost(p.hostMount(mount))
			}
		}
	}
}

func (p *planner) hasSource(mount devcontainer.Mount) bool {
	missing := config.Mount{Source: mount.Source}.Missing()
	if missing {
		p.note("%s: nothing is mounted at %s, as this machine has no %s", p.dev.file.Name, mount.Target, mount.Source)
	}
	return !missing
}

// isDirect reports whether no link lies on a path in the workspace. The engine would follow it, to
// wherever a box has pointed it.
func (p *planner) isDirect(relative string) bool {
	if hasLink(p.tree, relative) {
		p.warn("%s: no mount uses %s, as there is a link in its place", p.dev.file.Name, relative)
		return false
	}
	p.plan.direct = append(p.plan.direct, relative)
	return true
}

func hasLink(tree, relative string) bool {
	for name := relative; name != "."; name = filepath.Dir(name) {
		if disk.IsLink(filepath.Join(tree, name)) {
			return true
		}
	}
	return false
}

// mountProjectParts comes last, so that what is hidden in the project is hidden in these views of it too.
func (p *planner) mountProjectParts() {
	if p.dev == nil {
		return
	}
	var views []runtime.Mount
	for _, mount := range p.dev.Mounts {
		mount.Target = p.inProject(mount.Target)
		if relative, inside := disk.Within(p.plan.Workdir, mount.Target); mount.Kind == devcontainer.MountProject && (!inside || !hasLink(p.tree, relative)) {
			views = append(views, p.viewOfProject(mount, true)...)
		}
	}
	if p.dev.Compose != nil {
		for _, service := range p.dev.Compose.Services {
			p.plan.Services = append(p.plan.Services, p.planService(service))
		}
	}
	for _, view := range views {
		if !slices.ContainsFunc(p.plan.Mounts, func(other runtime.Mount) bool { return other.Target == view.Target }) {
			p.mount(view)
		}
	}
}

// viewOfProject returns the mounts that show a part of the workspace at another place.
func (p *planner) viewOfProject(part devcontainer.Mount, withGit bool) (view []runtime.Mount) {
	origin := path.Join(p.plan.Workdir, part.Source)
	isHiding := func(mount runtime.Mount) bool {
		_, own := disk.Within(p.folder.Dir, mount.Source)
		return own
	}
	hidden := slices.ContainsFunc(p.plan.Mounts, func(mount runtime.Mount) bool {
		_, inside := disk.Within(mount.Target, origin)
		return inside && isHiding(mount)
	})
	switch {
	case hidden:
		p.note("%s: nothing is mounted at %s, as %s is hidden from the box", p.dev.file.Name, part.Target, part.Source)
		return nil
	case !p.isDirect(part.Source):
		return nil
	case !disk.Exists(filepath.Join(p.tree, part.Source)):
		p.note("%s: nothing is mounted at %s, as the box has no %s; if git ignores it, list it in .worktreeinclude", p.dev.file.Name, part.Target, part.Source)
		return nil
	}
	view = []runtime.Mount{{Source: filepath.Join(p.identity.Workspace, part.Source), Target: part.Target, ReadOnly: part.ReadOnly}}
	for _, mount := range p.plan.Mounts {
		relative, inside := disk.Within(origin, mount.Target)
		pin := mount.Source == filepath.Join(view[0].Source, relative)
		if !inside || relative == "." || !pin && !isHiding(mount) {
			continue
		}
		if !withGit && !pin && !p.isCover(mount) {
			mount.Source, mount.ReadOnly = filepath.Join(p.folder.Inbox(), emptyFolder), true
		}
		mount.Target, mount.ReadOnly = path.Join(part.Target, relative), mount.ReadOnly || part.ReadOnly
		view = append(view, mount)
	}
	return view
}

func (p *planner) planService(service *devcontainer.Service) Service {
	var mounts []runtime.Mount
	for _, mount := range service.Mounts {
		switch mount.Kind {
		case devcontainer.MountProject:
			mounts = append(mounts, p.viewOfProject(mount, false)...)
		case devcontainer.MountHost:
			if p.hasSource(mount) {
				mounts = append(mounts, runtime.Mount{Source: mount.Source, Target: mount.Target, ReadOnly: mount.ReadOnly})
				p.warnIfRepository(mount.Source, fmt.Sprint("service ", service.Name))
			}
		default:
			mounts = append(mounts, runtime.Mount{Type: mount.Kind, Source: mount.Source, Target: mount.Target, ReadOnly: mount.ReadOnly})
		}
	}
	if p.plan.holder != "" {
		mounts = append(mounts, p.hostsMount())
	}
	planned := Service{Name: service.Name, Container: service.Container, Ports: service.Ports, Mounts: []runtime.Mount{}}
	for _, mount := range mounts {
		if mount.Type == "" && p.host.SELinux && p.mayRelabel(mount.Source) {
			mount.Label = "z"
		}
		if !slices.ContainsFunc(planned.Mounts, func(other runtime.Mount) bool { return other.Target == mount.Target }) {
			planned.Mounts = append(planned.Mounts, mount)
		}
	}
	return planned
}
