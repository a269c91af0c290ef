package layout

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/mailbox"
	"agentbox/runtime"
)

// Cover hides a path in the box under an empty, read-only file or folder.
func (l *Layout) Cover(target string, folder bool) {
	if name, inProject := disk.Within(l.Workdir, target); inProject && l.Masks {
		l.Masked = lists.Union(l.Masked, name)
		return
	}
	source := mailbox.EmptyFile
	if folder {
		source = mailbox.EmptyFolder
	}
	l.Mounts = slices.DeleteFunc(l.Mounts, func(mount runtime.Mount) bool { return strings.HasPrefix(mount.Target, target+"/") })
	l.MountFromInbox(source, target)
	// Each parent becomes a mount point too, as those cannot be renamed. Otherwise the box could move a parent,
	// and find the contents uncovered at its next start.
	for dir := path.Dir(target); ; dir = path.Dir(dir) {
		parent, relative, found := Enclosing(l.Mounts, dir)
		if !found || relative == "." || parent.Type != "" {
			return
		}
		parent.Source, parent.Target = filepath.Join(parent.Source, relative), dir
		l.Mounts = append(l.Mounts, parent)
	}
}

// IsCover reports whether a mount shows something from the inbox in place of the host's files.
func (l *Layout) IsCover(mount runtime.Mount) bool {
	return strings.HasPrefix(mount.Source, l.Folder.Inbox())
}

// HideFolders covers those of the host's folders that lie in the workspace, and are not covered yet.
func (l *Layout) HideFolders(dirs ...string) {
	for _, dir := range dirs {
		relative, inside := disk.Within(l.Box.Workspace, dir)
		target := path.Join(l.Workdir, relative)
		parent, _, _ := Enclosing(l.Mounts, target)
		if inside && relative != "." && !l.IsCover(parent) && parent.Type == "" {
			l.Cover(target, true)
		}
	}
}

// Block hides a path that --block-folder names.
func (l *Layout) Block(text string) error {
	target := l.pathInBox(text)
	parent, relative, found := Enclosing(l.Mounts, target)
	if !found || target == l.Workdir || strings.HasPrefix(target, config.BoxPrivate) {
		return ui.Usage("--block-folder: %s is not inside the project or a mount", text).
			Hint("give a path from the project's root, such as secrets or config/.env")
	}
	if l.IsCover(parent) || parent.Type != "" {
		return nil
	}
	base, inWorkspace := l.Tree, parent.Source == l.Box.Workspace
	if !inWorkspace {
		base = l.Files.Real(parent.Source)
	}
	onHost := l.Files.Real(filepath.Join(base, relative))
	relative, inside := disk.Within(base, onHost)
	switch {
	case !l.Files.Exists(onHost):
		l.Warn("--block-folder %s: the box has no such path, so nothing is hidden", text)
	case !inside || relative == "." && parent.Target == l.Workdir:
		return ui.Fail("--block-folder: %s is a link to %s", text, onHost).Hint("name the folder or file itself")
	default:
		target = path.Join(parent.Target, relative)
		l.Cover(target, l.Files.IsDir(onHost))
		if !l.Files.IsDir(onHost) && (l.Shared || !inWorkspace) {
			l.Warn("--block-folder %s: saving that file on the host during the session can uncover it; a blocked folder is safer", text)
		}
	}
	if name, inProject := disk.Within(l.Workdir, target); inProject {
		l.Blocked = append(l.Blocked, name) // git may have the path even if the disk does not
	}
	return nil
}

// pathInBox takes a path from the project's root, a path in the user's checkout, or a path in the box.
func (l *Layout) pathInBox(text string) string {
	target := path.Clean(l.Dirs.Expand(text, config.BoxHome))
	for _, base := range []string{l.Box.Workspace, l.Box.Project} {
		if !path.IsAbs(target) {
			break
		}
		if relative, inside := disk.Within(base, l.Files.Real(target)); inside {
			target = relative
		}
	}
	target = l.Place(target)
	if !path.IsAbs(target) {
		return path.Join(l.Workdir, target)
	}
	return target
}
