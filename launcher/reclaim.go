package launcher

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/runtime"
)

// reclaim gives the caller what root has made in a devcontainer, by sudo or as a service.
func (b *box) reclaim(ctx context.Context, since time.Time) {
	if b.record.Container == nil || b.record.Container.Devcontainer == "" || b.engine == nil || b.isRemote() {
		return
	}
	spec := runtime.Spec{Network: "none", AsRoot: true, Unconfined: true}
	var paths strings.Builder
	for i, dir := range []string{b.record.Workspace, b.folder.Path("git"), b.folder.Path("history")} {
		target := "/mnt/" + strconv.Itoa(i)
		foreign := foreignFiles(dir, ".", since, b.record.Container.Covered)
		for _, name := range foreign {
			paths.WriteString(path.Join(target, name) + "\x00")
		}
		if len(foreign) > 0 {
			spec.Mounts = append(spec.Mounts, runtime.Mount{Source: dir, Target: target})
		}
	}
	if len(spec.Mounts) == 0 {
		return
	}
	// In the built-in image: this sees the whole folder, and the project's own chown could be anything.
	var builtIn image.Image
	builder, err := b.plainBuilder(b.engine)
	if err == nil {
		builtIn, err = builder.EnsureBuiltIn(ctx)
	}
	if err == nil {
		spec.Image, spec.User, spec.Entry = builtIn.Tag, builder.User, []string{"xargs", "-0", "chown", "-hR", builder.User.String(), "--"}
		err = b.engine.RunHelper(ctx, spec, strings.NewReader(paths.String()), nil, nil)
	}
	if err != nil {
		b.Streams.Warn("some files that root made in %s are not yours: %v", b.record.Workspace, err)
	}
}

// foreignFiles lists what another user has made since a time. It looks at a folder's files only if that folder has changed.
func foreignFiles(root, dir string, since time.Time, skip []string) (names []string) {
	file, err := os.Open(filepath.Join(root, dir))
	if err != nil {
		return nil
	}
	info, err := file.Stat()
	entries, _ := file.ReadDir(-1)
	_ = file.Close()
	changed := err == nil && !disk.Changed(info).Before(since)
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		switch {
		case !changed && !entry.IsDir() || slices.Contains(skip, name):
		case changed && isForeign(filepath.Join(root, name), entry, since):
			names = append(names, name)
		case entry.IsDir():
			names = append(names, foreignFiles(root, name, since, skip)...)
		}
	}
	return names
}

func isForeign(path string, entry fs.DirEntry, since time.Time) bool {
	info, err := entry.Info()
	if err != nil || disk.Owner(info) == os.Getuid() {
		return false
	}
	born, known := disk.Born(path)
	if !known {
		born = disk.Changed(info)
	}
	return !born.Before(since)
}
