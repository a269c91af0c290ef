package box

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"

	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
	"agentbox/launcher/internal/layout"
	"agentbox/runtime"
)

// MakeMountpoints makes the targets that lie within other mounts, which docker would make as root on the host.
// Those in the workspace go in the record, so that they can be removed again.
func (b *Box) MakeMountpoints(mounts []runtime.Mount) error {
	for _, mount := range mounts {
		parent, _, nested := layout.Enclosing(mounts, path.Dir(mount.Target))
		if !nested || parent.Type != "" {
			continue
		}
		relative, _ := disk.Within(parent.Target, mount.Target)
		folder := mount.Type != "" || disk.IsDir(mount.Source)
		if parent.Source == b.Record.Workspace && relative == worktree.Folder {
			// Another launch removes this folder when it is empty, and the mount over it would go too.
			relative, folder = path.Join(relative, ".covered-"+b.Folder.ID), false
		}
		made, err := makeMountpoint(parent.Source, relative, folder)
		for _, name := range made {
			if inWorkspace, inside := disk.Within(b.Record.Workspace, parent.Source); inside {
				b.Record.Mountpoints = append(b.Record.Mountpoints, path.Join(inWorkspace, name))
			}
		}
		if err != nil {
			return ui.Fail("cannot mount %s at %s: %w", mount.Source, mount.Target, err).
				Hint("choose another container path, or move what is in the way")
		}
	}
	return nil
}

// makeMountpoint returns what it made, outermost first.
func makeMountpoint(dir, name string, folder bool) (made []string, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	var missing []string
	for part := name; part != "."; part = path.Dir(part) {
		info, err := root.Lstat(part)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			missing = append(missing, part)
		case err != nil:
			return nil, err
		case part == name && info.Mode().Type() != fs.ModeSymlink && info.IsDir() != folder:
			return nil, errors.New("one is a file and the other a folder")
		}
	}
	for _, part := range slices.Backward(missing) {
		if part == name && !folder {
			err = root.WriteFile(part, nil, 0o666)
		} else {
			err = root.Mkdir(part, 0o777)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return made, err
		}
		made = append(made, part)
	}
	return made, nil
}

// RemoveMountpoints removes the recorded mount points that are still empty.
func (b *Box) RemoveMountpoints() {
	if len(b.Record.Mountpoints) == 0 || b.sharesWorkspace() {
		return
	}
	if root, err := os.OpenRoot(b.Record.Workspace); err == nil {
		for _, name := range slices.Backward(b.Record.Mountpoints) {
			if info, err := root.Lstat(name); err == nil && (info.IsDir() || info.Mode().IsRegular() && info.Size() == 0) {
				_ = root.Remove(name)
			}
		}
		_ = root.Close()
	}
	b.Record.Mountpoints = nil
}

// sharesWorkspace reports whether another box may be using the same mount points. Removing one on the host
// takes the mount away from every container.
func (b *Box) sharesWorkspace() bool {
	if b.Record.Kind != state.InPlace {
		return false
	}
	records, _ := b.Host.Store().Records()
	return slices.ContainsFunc(records, func(other *state.Record) bool {
		return other.ID != b.Record.ID && other.Workspace == b.Record.Workspace && other.Container != nil
	})
}
