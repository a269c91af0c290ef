package session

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
	"agentbox/launcher/internal/box"
	"agentbox/runtime"
)

// ReclaimFiles gives the user the files that root has made in a box since a time, by sudo or as a service.
func ReclaimFiles(ctx context.Context, b *box.Box, since time.Time) {
	container := b.Record.Container
	if container == nil || container.Devcontainer == "" && !container.Sudo || b.Backend == nil || b.IsRemote() {
		return
	}
	chown := runtime.Spec{AsRoot: true, Unconfined: true}
	var paths strings.Builder
	for i, dir := range []string{b.Record.Workspace, b.Folder.Path("git"), b.Folder.Path("history")} {
		target := "/mnt/" + strconv.Itoa(i)
		foreign := foreignFiles(dir, ".", since, b.Record.Container.Covered)
		for _, name := range foreign {
			paths.WriteString(path.Join(target, name) + "\x00")
		}
		if len(foreign) > 0 {
			chown.Mounts = append(chown.Mounts, runtime.Mount{Source: dir, Target: target})
		}
	}
	if len(chown.Mounts) == 0 {
		return
	}
	// The helper sees the whole folder, so it uses the built-in image. The project's own chown could be anything.
	helper, err := b.Helper(ctx, "")
	if err == nil {
		chown.Entry = []string{"xargs", "-0", "chown", "-hR", helper.User.String(), "--"}
		err = helper.Run(ctx, chown, strings.NewReader(paths.String()), nil, nil)
	}
	if err != nil {
		b.Streams.Warn("some files that the box made in %s still belong to root: %v", b.Record.Workspace, err)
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
	born, known := disk.BirthTime(path)
	if !known {
		born = disk.Changed(info)
	}
	return !born.Before(since)
}
