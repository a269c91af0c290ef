package launcher

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
	"agentbox/runtime"
)

// furnish makes the box's own folders and files that the plan mounts.
func (b *box) furnish(plan Plan, host config.Host) error {
	inbox := b.folder.Inbox()
	errs := []error{
		b.furnishDevcontainer(plan),
		b.furnishSSHConfig(plan),
		os.MkdirAll(filepath.Join(inbox, emptyFolder), 0o700),
		disk.WriteIfChanged(filepath.Join(inbox, emptyFile), nil),
		disk.WriteIfChanged(filepath.Join(inbox, npmrcFile), []byte("registry="+cmp.Or(host.NPMRegistry, "https://registry.npmjs.org/")+"\n"+plan.npmrc)),
	}
	if zone, err := os.ReadFile(host.ZoneFile); err == nil {
		errs = append(errs, disk.WriteIfChanged(filepath.Join(inbox, zoneFile), zone))
	}
	for _, mount := range plan.Mounts {
		if _, own := disk.Within(b.Dirs.State, mount.Source); own && !disk.Exists(mount.Source) {
			errs = append(errs, os.MkdirAll(mount.Source, 0o700))
		}
	}
	return errors.Join(errs...)
}

// makeMountpoints makes the targets that lie within other mounts, which docker would make as root
// on the host. Those in the workspace go in the record, to be removed again.
func (b *box) makeMountpoints(mounts []runtime.Mount) error {
	for _, mount := range mounts {
		parent, _, nested := enclosingMount(mounts, path.Dir(mount.Target))
		if !nested || parent.Type != "" {
			continue
		}
		relative, _ := disk.Within(parent.Target, mount.Target)
		folder := mount.Type != "" || disk.IsDir(mount.Source)
		if parent.Source == b.record.Workspace && relative == worktree.Folder {
			// Another launch removes this folder when it is empty, and the cover would go with it.
			relative, folder = path.Join(relative, ".covered-"+b.folder.ID), false
		}
		made, err := makeMountpoint(parent.Source, relative, folder)
		for _, name := range made {
			if inWorkspace, inside := disk.Within(b.record.Workspace, parent.Source); inside {
				b.record.Mountpoints = append(b.record.Mountpoints, path.Join(inWorkspace, name))
			}
		}
		if err != nil {
			return ui.Fail("cannot mount %s at %s: %w", mount.Source, mount.Target, err).Hint("choose another container path, or move what is in the way")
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

// removeMountpoints removes those that are still empty.
func (b *box) removeMountpoints() {
	if len(b.record.Mountpoints) == 0 || b.sharesWorkspace() {
		return
	}
	if root, err := os.OpenRoot(b.record.Workspace); err == nil {
		for _, name := range slices.Backward(b.record.Mountpoints) {
			if info, err := root.Lstat(name); err == nil && (info.IsDir() || info.Mode().IsRegular() && info.Size() == 0) {
				_ = root.Remove(name)
			}
		}
		_ = root.Close()
	}
	b.record.Mountpoints = nil
}

// sharesWorkspace reports whether another box may be using the same mount points: removing one
// on the host takes the mount away from every container.
func (b *box) sharesWorkspace() bool {
	if b.record.Kind != state.InPlace {
		return false
	}
	records, _ := b.store().Records()
	return slices.ContainsFunc(records, func(other *state.Record) bool {
		return other.ID != b.record.ID && other.Workspace == b.record.Workspace && other.Container != nil
	})
}
