package backend

import (
	"context"
	"errors"
	"io"

	"agentbox/runtime"
)

// Holder is a Backend whose containers have no volumes but their own. Such a container runs once: Create makes it, a Start lets its
// command begin, and Remove removes it with its volumes. Once its command has ended, only Containers still lists it.
//
// A Holder keeps no output of that command, and takes no Attach. Its Capabilities have HoldsVolumes.
type Holder interface {
	// Create makes a container with empty volumes. It uses say to tell the user what it is waiting for.
	Create(ctx context.Context, spec runtime.Spec, say Say) error
	// HoldsVolumes reports whether a container's volumes can still be read.
	HoldsVolumes(ctx context.Context, container string) (bool, error)
	// RunOnVolumes runs a command in the container's image, as its user, with all of its volumes writable.
	RunOnVolumes(ctx context.Context, container string, command []string, stdin io.Reader, stdout io.Writer) error
	// Builder is the backend that builds this one's images, and runs its helpers.
	Builder() Backend
}

// Say prints a message for the user.
type Say func(format string, args ...any)

// ErrNameTaken is in the error of Create if a container of that name exists.
var ErrNameTaken = errors.New("the container exists already")

// ErrGone is in the error of a backend that the user's settings no longer have.
var ErrGone = errors.New("no longer exists")

// BuilderOf returns the backend that builds the images of another. That is usually the same one.
func BuilderOf(b Backend) Backend {
	if holder, holds := b.(Holder); holds {
		return holder.Builder()
	}
	return b
}

// Pusher is a Backend that can send its images to a registry.
type Pusher interface {
	// Push stores an image under a name in a registry, and returns its digest there.
	Push(ctx context.Context, image, name string) (digest string, err error)
}
