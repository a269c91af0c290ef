package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"agentbox/internal/changes"
	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/lists"
	"agentbox/internal/mirror"
	"agentbox/internal/preset"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/runtime"
)

func overlayMount(layer changes.Layer, target string) runtime.Mount {
	options := []string{"upperdir=" + layer.Files(), "workdir=" + layer.Work()}
	return runtime.Mount{Type: "overlay", Source: layer.Lower(), Target: target, Options: options}
}

// overlayMemory is the file with the answer of probeOverlay for the file system of the state folder: "yes" or "no".
func overlayMemory(b *box.Box) string {
	var device string
	if info, err := os.Stat(b.Host.Dirs.State); err == nil {
		device = disk.Device(info)
	}
	return filepath.Join(b.Backend.MemoryDir(), "overlay-"+disk.HashName(b.Host.Dirs.State, device))
}

// probeOverlay tries whether the backend's overlay masks a path, and stores each kind of change as Layer.Scan reads it.
// A mount that merely succeeds could be fuse-overlayfs, or store only a file's new mode.
type probeOverlay struct{ failed *bool }

func (probeOverlay) Describe() []string {
	return []string{"find out whether the engine's overlay mount works here"}
}

func (p probeOverlay) Apply(ctx context.Context, t *apply.Target) error {
	const (
		script = "umask 077; cd /mnt && ! test -e masked && rm -r emptied && mkdir emptied && mv moved to && chmod 700 file"
		want   = "emptied/file: file:text moved: moved/file: to: to/file:text"
	)
	b := t.Box
	dir := filepath.Join(b.Host.Dirs.State, "boxes", "probe-"+disk.RandomName())
	defer func() { _ = b.RemoveTree(context.WithoutCancel(ctx), dir, t.Image.Tag) }()
	layer := changes.Layer{Project: filepath.Join(dir, "project"), Dir: dir, Overlay: true, Masked: []string{"masked"}}
	for _, name := range []string{"masked", "emptied/file", "moved/file", "file"} {
		if err := disk.Write(filepath.Join(layer.Project, name), []byte("text"), 0o600); err != nil {
			return err
		}
	}
	succeeds := func(script string, mounts ...runtime.Mount) bool {
		_, err := t.Helper().Output(ctx, runtime.Spec{Hardened: true, WritableRoot: true, Entry: image.Script(script), Mounts: mounts})
		return err == nil
	}
	var seen []string
	if layer.Make(ctx) == nil && succeeds(script, overlayMount(layer, "/mnt")) {
		list, _ := layer.Scan(ctx)
		for _, change := range list {
			_, content, _ := layer.Contents(change)
			seen = append(seen, change.Path+":"+string(content))
		}
	}
	if strings.Join(seen, " ") == want {
		return disk.Write(overlayMemory(b), []byte("yes"), 0o600)
	}
	*p.failed = true
	if !succeeds(":") { // the overlay is not at fault, and the start will say what is
		return context.Cause(ctx)
	}
	b.Streams.Say("%s cannot make an overlay mount here, so each run copies the project", b.Backend.Name())
	return disk.Write(overlayMemory(b), []byte("no"), 0o600)
}

// makeLayer makes a new layer, and notes the run in the record. With a mirror, the layer follows the project.
type makeLayer struct {
	apply.HostOnly
	stage  state.Stage
	mirror *mirror.Mirror
}

func (m makeLayer) Describe() []string {
	if m.stage.Overlay {
		return []string{"make an empty layer over the project"}
	}
	return []string{"copy the project"}
}

func (m makeLayer) Apply(ctx context.Context, t *apply.Target) (err error) {
	b := t.Box
	m.stage.Began = time.Now()
	b.Record.Stage = &m.stage
	layer := Layer(b)
	layer.Forget()
	if err := errors.Join(os.MkdirAll(m.stage.Cache, 0o700), preset.WriteTools(b.Folder.Path(toolsFolder))); err != nil {
		return err
	}
	defer b.Streams.SayIfSlow("copying the project")()
	if m.mirror != nil {
		m.stage.Closed = "serve copies nothing back"
		err = m.mirror.Fill(ctx)
	} else {
		err = layer.Make(ctx)
	}
	if err != nil {
		return ui.Fail("cannot make the box's temporary copy of the project in %s: %w", layer.Dir, err).Hint("check the free space on that disk")
	}
	return nil
}

// continueLayer notes in the record that a run goes on with the pending layer.
type continueLayer struct {
	apply.HostOnly
	stage state.Stage
}

func (continueLayer) Describe() []string { return []string{"continue with the pending work"} }

func (c continueLayer) Apply(_ context.Context, t *apply.Target) error {
	b, former := t.Box, t.Box.Record.Stage
	b.Streams.Say("continuing with the pending work of box %s", b.Record.Name)
	if more := lists.Without(c.stage.Masked, former.Masked); len(more) > 0 {
		return ui.Fail("the pending work of box %s was done while the box could see %s, which is now hidden", b.Record.Name, strings.Join(more, ", ")).
			Hint("apply or discard it first")
	}
	c.stage.Masked, c.stage.Began = former.Masked, former.Began
	b.Record.Stage = &c.stage
	Layer(b).Forget()
	return os.MkdirAll(c.stage.Cache, 0o700)
}
