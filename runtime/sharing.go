package runtime

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// seesCacheDir reports whether the engine sees agentbox's cache folder at the same path, as an engine
// in a VM with a shared home folder does. It makes a folder with a random name there, and has the
// engine create a container that mounts it. Both engines refuse that if the folder is missing on their
// side. The container never starts, so an empty image will do and nothing is downloaded.
func (e *Engine) seesCacheDir(ctx context.Context) (bool, error) {
	name := "agentbox-probe-" + disk.RandomName()
	folder := filepath.Join(disk.Nearest(e.cacheDir), name)
	if err := os.Mkdir(folder, 0o755); err != nil {
		return false, cacheError(e.cacheDir, err)
	}
	defer os.Remove(folder)

	// An interrupt must not leave the image or the container behind.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*infoTimeout)
	defer cancel()
	tag := "localhost/" + name + ":empty"
	if err := e.importEmptyImage(ctx, tag); err != nil {
		return false, e.notWorking(err)
	}
	defer func() { _ = e.RemoveImage(ctx, tag) }()
	mount := e.mountArg(Mount{Source: folder, Target: "/probe", ReadOnly: true})
	err := e.Call(ctx, []string{"create", "--name=" + name, "--label=" + LabelHelper + "=1", "--network=none", mount, tag, "/none"})
	switch {
	case err == nil:
		return true, e.Remove(ctx, name)
	case strings.Contains(err.Error(), folder):
		return false, nil
	}
	return false, e.notWorking(err)
}

func (e *Engine) importEmptyImage(ctx context.Context, tag string) error {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	err := writer.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "probe/", Mode: 0o755})
	if err := errors.Join(err, writer.Close()); err != nil {
		return err
	}
	command := e.command("import", "-", tag)
	command.Stdin = &archive
	command.OwnSession = true
	return e.runner.Run(ctx, command)
}

func cacheError(cacheDir string, err error) error {
	return ui.Fail("cannot write in agentbox's cache folder %s: %w", cacheDir, err).
		Hint("make that folder writable and check that its disk has room, or set XDG_CACHE_HOME to another folder")
}
