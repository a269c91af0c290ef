package workspace

import (
	"context"
	"errors"

	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/lists"
	"agentbox/internal/preset"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/services"
	"agentbox/runtime"
)

// prepareImport records the box's new settings, and cleans up after its last session.
type prepareImport struct {
	apply.HostOnly
	next state.Import
}

func (prepareImport) Describe() []string { return []string{"have the tripwire check the workspace"} }

func (p prepareImport) Apply(ctx context.Context, t *apply.Target) error {
	t.Box.Record.Import = &p.next
	// The tools are made afresh, as the last session may have left links among them.
	tools := t.Box.Folder.Path(toolsFolder)
	if err := disk.RemoveAll(tools); err != nil {
		return err
	}
	return errors.Join(preset.WriteTools(tools), checkTripwire(ctx, t.Box))
}

// clearRefsChanged takes note of the private git dir as it is now, so that the next command sees only its own changes.
type clearRefsChanged struct{}

func (clearRefsChanged) Describe() []string { return nil }

func (clearRefsChanged) Apply(ctx context.Context, t *apply.Target) error {
	return t.WhileStarting(ctx, func(context.Context) error {
		t.Box.Git.RefsChanged()
		return nil
	})
}

// makeVolumes makes the missing ones of the named volumes, and gives them to the user. Docker would make them root's.
type makeVolumes []string

func (makeVolumes) Describe() []string { return nil }

func (names makeVolumes) Apply(ctx context.Context, t *apply.Target) error {
	b := t.Box
	existing, err := b.Backend.Existing(ctx, backend.Volume, names)
	if err != nil || len(existing) == len(names) {
		return err
	}
	// The record comes first, so that a kill leaves no volume that agentbox does not know.
	if err := errors.Join(services.OwnVolumes(names).Apply(ctx, t), b.Save()); err != nil {
		return err
	}
	mounts := lists.Map(names, func(name string) runtime.Mount {
		return runtime.Mount{Type: "volume", Source: name, Target: "/mnt/" + name}
	})
	chown := runtime.Spec{AsRoot: true, Mounts: mounts, Entry: image.Script("chown " + t.Builder.User.String() + " /mnt/*")}
	if err := t.Helper().Run(ctx, chown, nil, nil, nil); err != nil {
		cleanUp := b.Backend.RemoveAll(context.WithoutCancel(ctx), backend.Volume, lists.Without(names, existing))
		return ui.Fail("cannot make the volumes for dependencies: %w", errors.Join(err, cleanUp))
	}
	return nil
}
