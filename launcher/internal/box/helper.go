package box

import (
	"cmp"
	"context"
	"io"
	"strings"

	"agentbox/internal/backend"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/runtime"
)

// Helper runs throwaway containers of one image, as one user.
type Helper struct {
	Backend backend.Backend
	Image   string
	User    runtime.User
}

// Run runs a container to its end. It has no network unless spec names one.
func (h Helper) Run(ctx context.Context, spec runtime.Spec, stdin io.Reader, stdout, stderr io.Writer) error {
	spec.Image, spec.User, spec.Network = h.Image, h.User, cmp.Or(spec.Network, "none")
	return h.Backend.RunHelper(ctx, spec, stdin, stdout, stderr)
}

// Output is Run without input. It returns what the container printed on both streams.
func (h Helper) Output(ctx context.Context, spec runtime.Spec) (string, error) {
	var output strings.Builder
	err := h.Run(ctx, spec, nil, &output, &output)
	return strings.TrimSpace(output.String()), err
}

// BuiltInHelper makes sure of the built-in image, and returns a helper that uses it.
func BuiltInHelper(ctx context.Context, builder *image.Builder) (Helper, error) {
	builtIn, err := builder.EnsureBuiltIn(ctx)
	return Helper{Backend: builder.Backend, Image: builtIn.Tag, User: builder.User}, err
}

// NewBuilder returns a builder for images that belong to no launch.
func (h *Host) NewBuilder(on backend.Backend) (*image.Builder, error) {
	builtIn, err := image.BuiltIn(h.Containerfile, h.Dirs)
	machine := config.ReadHost(h.Dirs.Home)
	return &image.Builder{
		Backend: backend.BuilderOf(on), Dirs: h.Dirs, Host: machine, Streams: h.Streams, Verbose: h.Verbose, BuiltIn: builtIn,
		User: on.UserOn("", runtime.User{UID: machine.UID, GID: machine.GID}),
	}, err
}

// Helper returns a helper in the given image if the box's backend has that, and otherwise in the built-in image.
func (b *Box) Helper(ctx context.Context, preferredImage string) (Helper, error) {
	if err := b.NeedBackend(ctx); err != nil {
		return Helper{}, err
	}
	builder, err := b.Host.NewBuilder(b.Backend)
	if err != nil {
		return Helper{}, err
	}
	if preferredImage != "" {
		if found, err := b.Backend.FindImage(ctx, preferredImage); err != nil || found != nil {
			return Helper{Backend: b.Backend, Image: preferredImage, User: builder.User}, err
		}
	}
	return BuiltInHelper(ctx, builder)
}

// RemoveTree removes one of agentbox's folders, in which an overlay mount may have left files that belong to the engine.
func (b *Box) RemoveTree(ctx context.Context, dir, preferredImage string) error {
	if disk.RemoveAll(dir) == nil {
		return nil
	}
	helper, err := b.Helper(ctx, preferredImage)
	if err != nil {
		return err
	}
	helper.User = runtime.User{}
	_, err = helper.Output(ctx, runtime.Spec{
		Unconfined: true, Mounts: []runtime.Mount{{Source: dir, Target: "/mnt"}}, Entry: image.Script("shopt -s dotglob; rm -rf /mnt/*"),
	})
	if err != nil && preferredImage != "" { // that image may no longer run here
		return b.RemoveTree(ctx, dir, "")
	}
	return disk.RemoveAll(dir)
}
