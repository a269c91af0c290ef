// Package layout works out a container's mounts: what the box sees, and what is hidden from it.
package layout

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/mirror"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// Layout is the mounts of a container that is being planned.
type Layout struct {
	*ui.Messages
	Files  Files
	Dirs   config.Dirs
	Box    state.Identity
	Folder state.Box
	// Tree is the folder that has the workspace's files. Before a worktree is made, that is the user's checkout.
	Tree string
	// Workdir and Home are the paths of the project and of the home folder in the box.
	Workdir, Home string
	// SELinux is true if this machine enforces it. Labels is true if mounts are to get a label for it.
	SELinux, Labels bool
	// Masks is true if hidden paths in the project go in Masked, and get no mount.
	Masks bool
	// Shared is true if the user goes on editing the files that the box has.
	Shared bool

	Mounts []runtime.Mount
	// Unconfined is true if a mount has had to turn SELinux off for the container.
	Unconfined bool
	// Masked are the paths in a staged project at which the box finds nothing.
	Masked []string
	// Blocked are the paths in the project that --block-folder names.
	Blocked []string
	// Volumes are those that belong to the box, and are removed with it.
	Volumes []string
	// Mirror is set if the supervisor is to copy the user's edits into the box's files.
	Mirror *mirror.Mirror
}

// Mount adds a mount in place of any earlier one at the same target.
func (l *Layout) Mount(mount runtime.Mount) {
	switch {
	case mount.Type != "":
	case !l.MayRelabel(mount.Source):
		mount.Label = ""
		if l.SELinux {
			l.Unconfine(mount.Source)
		}
	case l.Labels:
		mount.Label = cmp.Or(mount.Label, "z")
	}
	l.MountAsIs(mount)
}

// Unconfine turns SELinux separation off for the sake of a mount's source, and warns once if this machine enforces SELinux.
func (l *Layout) Unconfine(source string) {
	if l.SELinux && !l.Unconfined {
		l.Warn("SELinux does not confine this box, because it mounts %s, which must not be relabelled", source)
	}
	l.Unconfined = true
}

// MountAsIs is Mount without a label for SELinux.
func (l *Layout) MountAsIs(mount runtime.Mount) {
	l.Mounts = slices.DeleteFunc(l.Mounts, func(other runtime.Mount) bool { return other.Target == mount.Target })
	l.Mounts = append(l.Mounts, mount)
}

// MountFromInbox mounts one of the inbox's files at another place, read-only.
func (l *Layout) MountFromInbox(name, target string) {
	l.Mount(runtime.Mount{Source: filepath.Join(l.Folder.Inbox(), name), Target: target, ReadOnly: true})
}

// HasMountAt reports whether a mount has exactly that target.
func (l *Layout) HasMountAt(target string) bool {
	return slices.ContainsFunc(l.Mounts, func(mount runtime.Mount) bool { return mount.Target == target })
}

// Sort puts each mount after those that enclose it.
func (l *Layout) Sort() {
	slices.SortStableFunc(l.Mounts, func(a, b runtime.Mount) int { return strings.Count(a.Target, "/") - strings.Count(b.Target, "/") })
}

var systemDirs = []string{"/etc", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/boot", "/dev", "/proc", "/sys", "/run", "/var/lib", "/var/log"}

// MayRelabel is false where a container's label would lock the user or the system out.
func (l *Layout) MayRelabel(source string) bool {
	home := l.Files.Real(l.Dirs.Home)
	source = l.Files.Real(source)
	if disk.IsWithin(source, home) || disk.IsWithin(l.Files.Real(filepath.Join(home, ".ssh")), source) {
		return false
	}
	system := slices.ContainsFunc(systemDirs, func(dir string) bool { return disk.IsWithin(dir, source) })
	topLevel := filepath.Dir(source) == "/"
	return disk.IsWithin(home, source) || !system && !topLevel
}

// InProject moves a path below /home/agentbox/app to where the project really is. The box can change the link
// between the two, so no mount goes through that link.
func (l *Layout) InProject(target string) string {
	if relative, inside := disk.Within(config.BoxWorkdir, target); inside {
		return path.Join(l.Workdir, relative)
	}
	return target
}

// Place is InProject, and also moves a path below /home/agentbox to the home folder of a devcontainer's user.
func (l *Layout) Place(target string) string {
	if relative, inHome := disk.Within(config.BoxHome, target); inHome && !disk.IsWithin(config.BoxWorkdir, target) {
		return path.Join(l.Home, relative)
	}
	return l.InProject(target)
}

// MountedInProject lists the paths at which the box sees something other than the workspace's files.
func (l *Layout) MountedInProject() (paths []string) {
	for _, mount := range l.Mounts {
		if name, inside := disk.Within(l.Workdir, mount.Target); inside && mount.Source != filepath.Join(l.Box.Workspace, name) {
			paths = append(paths, name)
		}
	}
	return paths
}

// Enclosing finds the innermost mount at or above target, and target's path within that mount.
func Enclosing(mounts []runtime.Mount, target string) (parent runtime.Mount, relative string, found bool) {
	for _, mount := range mounts {
		if within, inside := disk.Within(mount.Target, target); inside && len(mount.Target) > len(parent.Target) {
			parent, relative, found = mount, within, true
		}
	}
	return parent, relative, found
}
