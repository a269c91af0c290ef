// Package services runs the containers beside a box: those of --with, and those of a devcontainer's compose files.
package services

import (
	"context"
	"errors"
	"slices"
	"time"

	"agentbox/internal/backend"
	"agentbox/internal/image"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/runtime"
)

// Service is a container that runs beside the box.
type Service struct {
	Name      string          `json:"name"`
	Container string          `json:"container"`
	Mounts    []runtime.Mount `json:"mounts"`
	// Ports are published on the host's loopback, each at any free port.
	Ports []string `json:"ports,omitempty"`
}

// IdleCommand keeps a container up until it is stopped.
var IdleCommand = image.Script("trap 'exit 0' TERM INT; while :; do sleep 86400 & wait; done")

func servesLabel(b *box.Box) string { return runtime.LabelServes + "=" + b.Folder.ID }

func labels(b *box.Box) []string {
	return []string{runtime.LabelState + "=" + b.Host.StateLabel(), servesLabel(b)}
}

// OwnVolumes is the operation that notes the box's volumes in its record, before the backend makes them.
type OwnVolumes []string

func (OwnVolumes) Describe() []string { return nil }

func (volumes OwnVolumes) Apply(_ context.Context, t *apply.Target) error {
	owned := t.Box.Record.OwnedHere()
	owned.Volumes = lists.Union(owned.Volumes, volumes...)
	return nil
}

// RestartKept is the operation that calls Restart.
type RestartKept struct{ Containers []string }

func (r RestartKept) Describe() []string {
	return lists.Map(r.Containers, func(name string) string { return "start " + name + " as it was made" })
}

func (RestartKept) Apply(ctx context.Context, t *apply.Target) error { return Restart(ctx, t.Box) }

// Restart starts the services of the box's kept container as they were made.
func Restart(ctx context.Context, b *box.Box) error {
	names := b.Record.Container.Services
	if len(names) == 0 {
		return nil
	}
	b.Record.OwnedHere().Running = true
	if err := b.Save(); err != nil {
		return err
	}
	for _, name := range names {
		if err := b.Backend.Do(ctx, backend.Start{Container: name, Detach: true}); err != nil {
			return ui.Fail("cannot start the box's services: %w", err).Hint("launch the box with --rebuild to replace them")
		}
	}
	return awaitSidecars(ctx, b, names)
}

// Stop stops the box's services, and leaves their data for the next session.
func Stop(ctx context.Context, b *box.Box) {
	const grace = 5 * time.Second
	for i, owned := range b.Record.Owned {
		if !owned.Running || !b.Host.Backends.Installed(owned.Engine) {
			continue
		}
		if owner, err := b.Host.ChooseBackend(ctx, owned.Engine); err == nil {
			done := b.Streams.SayIfSlow("stopping the box's services")
			owner.StopAll(ctx, owned.Containers, grace)
			done()
			b.Record.Owned[i].Running = false
		}
	}
}

// Remove removes the box's services, networks and volumes.
func Remove(ctx context.Context, b *box.Box) error {
	for _, owned := range b.Record.Owned {
		if !b.Host.Backends.Installed(owned.Engine) {
			continue
		}
		owner, err := ownerOf(ctx, b, owned)
		if err != nil {
			return err
		}
		var errs []error
		for _, name := range slices.Backward(owned.Containers) {
			errs = append(errs, owner.Remove(ctx, name))
		}
		errs = append(errs, owner.RemoveAll(ctx, backend.Network, owned.Networks), owner.RemoveAll(ctx, backend.Volume, owned.Volumes))
		if err := errors.Join(errs...); err != nil {
			return err
		}
	}
	return nil
}

// ownerOf prefers the box's own backend, which may remember where its containers are.
func ownerOf(ctx context.Context, b *box.Box, owned state.Owned) (backend.Backend, error) {
	if b.Backend != nil && b.Backend.Reference() == owned.Engine {
		return b.Backend, nil
	}
	return b.Host.ChooseBackend(ctx, owned.Engine)
}
