package remote

import (
	"context"
	"errors"
	"io"
	"strings"

	"agentbox/internal/backend"
	"agentbox/internal/image"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/runtime"
)

// volumes are those of a box's session.
type volumes interface {
	// create makes them anew and empty, for a container. It returns the image in which run works.
	create(ctx context.Context, t *apply.Target, container runtime.Spec) (helper string, err error)
	// fill runs two scripts in turn. The first one unpacks its input, and the second one runs as the box's user.
	fill(ctx context.Context, unpack, asUser string, stdin io.Reader, stdout io.Writer) error
	exist(ctx context.Context) (bool, error)
	// run runs a script as the box's user.
	run(ctx context.Context, script string, stdout io.Writer) error
}

func volumesOf(b *box.Box) volumes {
	if holder, holds := b.Backend.(backend.Holder); holds {
		return heldVolumes{holder: holder, container: b.Record.Container.Name}
	}
	return &namedVolumes{b: b, helper: b.Record.Container.Remote.Helper}
}

// namedVolumes exist apart from any container, and a helper mounts them.
type namedVolumes struct {
	b      *box.Box
	helper string
}

func (n *namedVolumes) create(ctx context.Context, t *apply.Target, _ runtime.Spec) (string, error) {
	helper, err := box.BuiltInHelper(ctx, t.Builder)
	n.helper = helper.Image
	// What a killed attempt has left must not mix with this one.
	return n.helper, errors.Join(err, n.b.Backend.RemoveAll(ctx, backend.Volume, n.b.Record.Container.Remote.Names()))
}

func (n *namedVolumes) runHelper(ctx context.Context, spec runtime.Spec, stdin io.Reader, stdout io.Writer) error {
	remote := n.b.Record.Container.Remote
	for _, volume := range remote.Volumes {
		spec.Mounts = append(spec.Mounts, runtime.Mount{Type: backend.Volume, Source: volume.Name, Target: volume.Target})
	}
	return box.Helper{Backend: n.b.Backend, Image: n.helper, User: remote.User}.Run(ctx, spec, stdin, stdout, nil)
}

// fill begins as root, since a new volume may belong to root.
func (n *namedVolumes) fill(ctx context.Context, unpack, asUser string, stdin io.Reader, stdout io.Writer) error {
	remote := n.b.Record.Container.Remote
	script := unpack
	for _, volume := range remote.Volumes {
		script += ui.Quote("chown", "-R", remote.User.String(), volume.Target) + "\n"
	}
	uid, gid, _ := strings.Cut(remote.User.String(), ":")
	script += ui.Quote("setpriv", "--reuid", uid, "--regid", gid, "--clear-groups", image.Bash, "-c", asUser)
	return n.runHelper(ctx, runtime.Spec{AsRoot: true, Entry: image.Script(script)}, stdin, stdout)
}

func (n *namedVolumes) exist(ctx context.Context) (bool, error) {
	names := n.b.Record.Container.Remote.Names()
	there, err := n.b.Backend.Existing(ctx, backend.Volume, names)
	return len(there) == len(names), err
}

func (n *namedVolumes) run(ctx context.Context, script string, stdout io.Writer) error {
	return n.runHelper(ctx, runtime.Spec{Hardened: true, Entry: image.Script(script)}, nil, stdout)
}

// heldVolumes are made and removed with their container.
type heldVolumes struct {
	holder    backend.Holder
	container string
}

func (h heldVolumes) create(ctx context.Context, t *apply.Target, container runtime.Spec) (string, error) {
	b := t.Box
	owned := b.Record.OwnedHere()
	owned.Containers = lists.Union(owned.Containers, h.container)
	if err := b.Save(); err != nil {
		return "", err
	}
	err := h.holder.Create(ctx, container, b.Streams.Say)
	if errors.Is(err, backend.ErrNameTaken) { // an earlier attempt could not remove it
		if err = b.Backend.Remove(ctx, h.container); err == nil {
			err = h.holder.Create(ctx, container, b.Streams.Say)
		}
	}
	return container.Image, err
}

func (h heldVolumes) fill(ctx context.Context, unpack, asUser string, stdin io.Reader, stdout io.Writer) error {
	return h.holder.RunOnVolumes(ctx, h.container, image.Script(unpack+asUser), stdin, stdout)
}

func (h heldVolumes) exist(ctx context.Context) (bool, error) {
	return h.holder.HoldsVolumes(ctx, h.container)
}

func (h heldVolumes) run(ctx context.Context, script string, stdout io.Writer) error {
	return h.holder.RunOnVolumes(ctx, h.container, image.Script(script), nil, stdout)
}
