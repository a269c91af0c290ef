package runtime

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// isSnap reports whether docker is installed as a snap. The data folder alone does not tell, because the user can move it.
func (r infoReply) isSnap() bool {
	return strings.HasPrefix(r.DockerRootDir, "/var/snap/docker/") || strings.HasPrefix(r.OperatingSystem, "Ubuntu Core")
}

// ScratchDir returns a folder for files that the engine's client has to read. It returns the argument, except
// for a snap, whose client has a /tmp of its own and may not read the home folder's hidden folders.
func (e *Engine) ScratchDir(usual string) string {
	home, err := os.UserHomeDir()
	if !e.Info.Snap || err != nil {
		return usual
	}
	return filepath.Join(home, "snap", "docker", "common", "agentbox")
}

// CheckHardening fails if the engine cannot start a Hardened container of an image. Only a snap is
// known to have that fault, so no other engine is asked.
func (e *Engine) CheckHardening(ctx context.Context, image string) error {
	passed := filepath.Join(e.FindingsDir(), "hardening")
	if !e.Info.Snap || disk.Exists(passed) {
		return nil
	}
	spec := Spec{Image: image, Network: "none", Hardened: true, Entry: []string{"/bin/sh", "-c", ":"}}
	if err := e.runHelper(ctx, spec, nil, io.Discard, io.Discard); err == nil {
		if e.readOnly {
			return nil
		}
		return disk.Write(passed, nil, 0o600)
	}
	spec.Hardened = false
	if err := e.runHelper(ctx, spec, nil, io.Discard, io.Discard); err != nil {
		return context.Cause(ctx) // hardening is not the cause, and the caller is about to meet the real error
	}
	return ui.Fail("docker is installed as a snap, whose AppArmor profile refuses no-new-privileges; " +
		"--safe, try, serve, tasks and imported boxes need that option").
		Hint("install podman and add --podman, or replace the snap with your distribution's docker package")
}
