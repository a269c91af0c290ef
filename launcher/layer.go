package launcher

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"
	"time"

	"agentbox/internal/changes"
	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/preset"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// layerOf gives just the layer's paths if stage is nil.
func layerOf(folder state.Box, workspace string, stage *state.Stage) changes.Layer {
	layer := changes.Layer{Project: workspace, Dir: folder.Path("layer")}
	if stage != nil {
		layer.Overlay, layer.Masked, layer.Began = stage.Overlay, stage.Masked, stage.Began
	}
	return layer
}

func (b *box) layer() changes.Layer { return layerOf(b.folder, b.record.Workspace, b.record.Stage) }

func overlayOptions(layer changes.Layer) []string {
	return []string{"upperdir=" + layer.Files(), "workdir=" + layer.Work()}
}

// reviewStage decides what becomes of the box's last layer. An agent goes on with its own, and a command starts afresh.
func (s *launch) reviewStage() error {
	if s.in.Staging == nil || s.record == nil {
		return nil
	}
	if s.live() && s.in.Staging.Purpose == state.Try {
		return ui.Fail("box %s is still running %s", s.record.Name, ui.Quote(s.record.Stage.Command...)).
			Hint("end it with `agentbox stop %s`, or give this run another --name", ui.Quote(s.record.Name))
	}
	if err := s.resumeApply(); err != nil {
		return err
	}
	s.continuing = s.in.Staging.Purpose == state.StagedSession && s.record.Pending()
	s.replacing = !s.continuing && !s.live()
	return nil
}

// overlayMemory holds the probe's answer for the file system of the state folder.
func (s *launch) overlayMemory() string {
	var device string
	if info, err := os.Stat(s.Dirs.State); err == nil {
		device = disk.Device(info)
	}
	return filepath.Join(s.engine.MemoryDir(), "overlay-"+disk.HashName(s.Dirs.State, device))
}

// mayOverlay is true unless something is known against it.
func (s *launch) mayOverlay() bool {
	switch staging := s.in.Staging; {
	case staging == nil:
		return false
	case s.continuing:
		return s.record.Stage.Overlay
	case staging.Copy || staging.Purpose == state.Serve || s.overlayFailed: // an overlay has no file events for the host's edits
		return false
	}
	answer, _ := os.ReadFile(s.overlayMemory())
	return goruntime.GOOS == "linux" && !s.engine.Info.Remote && fitsMountOption(s.folder.Dir) &&
		(s.engine.Info.Podman || !s.in.host.SELinux) && string(answer) != "no" && !disk.HasMountsBelow(s.in.identity.Workspace)
}

// probeOverlay tries, once, whether this engine's overlay masks a path and stores each kind of change
// as Scan reads it. A mount that merely succeeds could be fuse-overlayfs, or store only a file's new mode.
func (s *launch) probeOverlay(ctx context.Context) error {
	if answer, _ := os.ReadFile(s.overlayMemory()); !s.mayOverlay() || s.continuing || string(answer) == "yes" {
		return nil
	}
	dir := filepath.Join(s.Dirs.State, "boxes", "probe-"+disk.RandomName())
	defer func() { _ = s.removeTree(context.WithoutCancel(ctx), dir, s.image.Tag) }()
	layer := changes.Layer{Project: filepath.Join(dir, "project"), Dir: dir, Overlay: true, Masked: []string{"masked"}}
	for _, name := range []string{"masked", "emptied/file", "moved/file", "file"} {
		if err := disk.Write(filepath.Join(layer.Project, name), []byte("text"), 0o600); err != nil {
			return err
		}
	}
	spec := runtime.Spec{
		Image: s.image.Tag, User: s.builder.User, Network: "none", Hardened: true, WritableRoot: true,
		Entry:  []string{image.Bash, "-c", "umask 077; cd /mnt && ! test -e masked && rm -r emptied && mkdir emptied && mv moved to && chmod 700 file"},
		Mounts: []runtime.Mount{{Type: "overlay", Source: layer.Lower(), Target: "/mnt", Options: overlayOptions(layer)}},
	}
	var seen []string
	if layer.Make(ctx) == nil && s.engine.RunHelper(ctx, spec, nil, io.Discard, io.Discard) == nil {
		list, _ := layer.Scan(ctx)
		for _, change := range list {
			_, content, _ := layer.Contents(change)
			seen = append(seen, change.Path+":"+string(content))
		}
	}
	if strings.Join(seen, " ") == "emptied/file: file:text moved: moved/file: to: to/file:text" {
		return disk.Write(s.overlayMemory(), []byte("yes"), 0o600)
	}
	s.overlayFailed, spec.Mounts, spec.Entry = true, nil, []string{image.Bash, "-c", ":"}
	if s.engine.RunHelper(ctx, spec, nil, io.Discard, io.Discard) != nil { // the start will say what is wrong
		return context.Cause(ctx)
	}
	s.Streams.Say("%s cannot make an overlay mount here, so each run copies the project", s.engine.Name)
	return disk.Write(s.overlayMemory(), []byte("no"), 0o600)
}

// clearStage removes the box that a new layer replaces.
func (s *launch) clearStage(ctx context.Context) error {
	if s.continuing {
		s.Streams.Say("going on with the pending work of box %s", s.record.Name)
		return nil
	}
	if s.record.Pending() {
		s.Streams.Say("dropping the pending change of %s", ui.Quote(s.record.Stage.Command...))
	}
	if s.container != nil {
		if err := s.discardContainer(ctx); err != nil {
			return err
		}
	}
	if s.record != nil {
		if err := s.erase(ctx); err != nil {
			return err
		}
	}
	s.record, s.git = nil, nil
	return s.removeTree(ctx, s.folder.Dir, s.image.Tag) // what a killed launch left
}

// makeLayer notes the run in the record, and makes the layer unless the run goes on with one.
func (s *launch) makeLayer(ctx context.Context, plan Plan) error {
	staging := s.in.Staging
	if staging == nil {
		return nil
	}
	stage := state.Stage{
		Purpose: staging.Purpose, Overlay: s.mayOverlay(), Masked: plan.Masked, Began: time.Now(), Command: plan.Command, Dir: s.Dir,
		Toolchain: s.in.toolchain.String(), Cache: plan.downloads, Observed: plan.Gateway.Learn, Again: staging.Again,
	}
	if s.continuing {
		former := s.record.Stage
		if more := filter(plan.Masked, func(name string) bool { return !slices.Contains(former.Masked, name) }); len(more) > 0 {
			return ui.Fail("the pending work of box %s was done with %s in sight", s.record.Name, strings.Join(more, ", ")).Hint("apply or discard it first")
		}
		stage.Masked, stage.Began = former.Masked, former.Began
	}
	s.record.Stage = &stage
	layer := s.layer()
	if layer.Forget(); s.continuing {
		return os.MkdirAll(stage.Cache, 0o700)
	}
	if err := errors.Join(os.MkdirAll(stage.Cache, 0o700), preset.Furnish(s.folder.Path(toolsFolder))); err != nil {
		return err
	}
	defer s.Streams.SayIfSlow("copying the project")()
	var err error
	if plan.Gateway.Mirror != nil {
		stage.Closed, err = "serve copies nothing back", plan.Gateway.Mirror.Fill(ctx)
	} else {
		err = layer.Make(ctx)
	}
	if err != nil {
		return ui.Fail("cannot make the layer in %s: %w", layer.Dir, err).Hint("check the room on that disk")
	}
	return nil
}

// resumeApply finishes or undoes an apply that was cut short.
func (b *box) resumeApply() error {
	if !b.record.Pending() || b.DryRun {
		return nil
	}
	finished, err := b.layer().Resume()
	if clashed, ok := errors.AsType[*changes.ClashError](err); ok {
		b.Streams.Warn("finished an apply that was cut short, apart from %s that you have changed since", ui.Count(len(clashed.Clashes), "path"))
		return nil
	} else if err != nil {
		return ui.Fail("cannot finish an apply that was cut short: %w", err).Hint("remove the cause, and run `agentbox apply %s` again", ui.Quote(b.record.Name))
	} else if !finished {
		return nil
	}
	b.Streams.Say("finished an apply that was cut short")
	return b.closeStage(state.Applied)
}

// closeStage comes before any removal, or what is left of a layer would be taken for a change.
func (b *box) closeStage(why string) error {
	if !b.record.Pending() {
		return nil
	}
	b.record.Stage.Closed = why
	return b.folder.Save(b.record)
}

// removeTree removes one of agentbox's folders, in which an overlay may have left files of the engine's.
func (b *box) removeTree(ctx context.Context, dir, tag string) error {
	if disk.RemoveAll(dir) == nil {
		return nil
	}
	if err := b.needEngine(ctx); err != nil {
		return err
	}
	spec := runtime.Spec{
		Image: tag, Network: "none", Unconfined: true, Mounts: []runtime.Mount{{Source: dir, Target: "/mnt"}},
		Entry: []string{image.Bash, "-c", "shopt -s dotglob; rm -rf /mnt/*"},
	}
	if b.engine.RunHelper(ctx, spec, nil, nil, nil) != nil {
		builder, err := b.plainBuilder(b.engine)
		if err != nil {
			return err
		}
		builtIn, err := builder.EnsureBuiltIn(ctx)
		if err != nil {
			return err
		}
		spec.Image = builtIn.Tag
		_ = b.engine.RunHelper(ctx, spec, nil, nil, nil)
	}
	return disk.RemoveAll(dir)
}
