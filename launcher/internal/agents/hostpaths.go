package agents

import (
	"context"
	"os"
	"path"
	"path/filepath"

	"agentbox/internal/disk"
	"agentbox/launcher/internal/apply"
)

// LinkHostPath is the operation that fills the folder that a box has at the host's path of one of the agent's folders.
// It holds a link to each file of the real one. A second mount would need its own copy of every mount that hides something there.
type LinkHostPath struct {
	apply.HostOnly
	// Dir gets the links. OnHost is the agent's folder, and InBox is where the box has that.
	Dir, OnHost, InBox string
}

func (LinkHostPath) Describe() []string { return nil }

func (l LinkHostPath) Apply(context.Context, *apply.Target) error {
	if err := os.MkdirAll(l.Dir, 0o700); err != nil {
		return err
	}
	for _, file := range disk.List(l.OnHost) {
		name := filepath.Base(file)
		// This fails if the name is taken by an earlier launch.
		_ = os.Symlink(path.Join(l.InBox, name), filepath.Join(l.Dir, name))
	}
	return nil
}

// MakeFolder is the operation that makes a folder that a box is to mount.
type MakeFolder struct {
	apply.HostOnly
	Path string
}

func (MakeFolder) Describe() []string { return nil }

func (m MakeFolder) Apply(context.Context, *apply.Target) error { return os.MkdirAll(m.Path, 0o700) }
