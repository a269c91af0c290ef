// Package backend is the interface between agentbox and whatever runs its containers.
// No other package builds the arguments of podman or docker.
package backend

import (
	"context"
	"io"
	"time"

	"agentbox/internal/health"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// Backend runs containers. The package backendtest has a fake one, and the contract that all of them must pass.
type Backend interface {
	Machine
	Containers
	Images

	// Existing returns those of the named volumes or networks that exist. Kind is Volume or Network.
	Existing(ctx context.Context, kind string, names []string) ([]string, error)
	// RemoveAll removes those of the named volumes or networks that exist.
	RemoveAll(ctx context.Context, kind string, names []string) error
}

// The kinds of object that Existing and RemoveAll take.
const (
	Volume  = "volume"
	Network = "network"
)

// Machine is what a backend says about itself. Only the methods that take a context may be slow.
type Machine interface {
	// Name is how messages and hints call the backend.
	Name() string
	// Reference is stored in a box's record. Finder.Choose turns it into the same backend again.
	Reference() string
	// Capabilities may come from memory, so that a warm launch need not ask.
	Capabilities() Capabilities
	// Refresh asks for the capabilities again, and fails if the backend does not work.
	Refresh(ctx context.Context) error
	// Recheck is Refresh, once in a process. It reports whether the remembered capabilities were wrong.
	Recheck(ctx context.Context) (changed bool, err error)
	// Forget drops the remembered capabilities, so that the next Choose asks for them.
	Forget()
	// MemoryDir is a folder for lasting facts about this backend, such as the images that it has.
	MemoryDir() string
	// FindingsDir is a folder for the results of probes. It is emptied when the capabilities are asked for again.
	FindingsDir() string
	// UserOn returns the container user whose files belong to caller, in a container on that network.
	UserOn(network string, caller runtime.User) runtime.User
	// LocalSocket returns the API socket of a native backend, for a box that is to control it.
	LocalSocket() (Socket, error)
	// CheckHealth adds the backend's own checks to a report of `agentbox doctor`. It fails if no container can start.
	CheckHealth(ctx context.Context, report *health.Report) error
}

// Containers starts, finds and ends containers.
type Containers interface {
	// Do makes a call without streams, and waits for its end.
	Do(ctx context.Context, call Call) error
	// Connect makes a call on the standard streams of streams, and does not wait. Cancelling ctx does not end the call.
	Connect(ctx context.Context, call Call, streams proc.Command) (Client, error)
	// CommandLine shows a call to the user.
	CommandLine(call Call) []string
	// RunHelper runs a throwaway container to its end. Cancelling ctx removes the container.
	RunHelper(ctx context.Context, spec runtime.Spec, stdin io.Reader, stdout, stderr io.Writer) error
	// CheckHardening fails if the backend cannot start a hardened container of an image.
	CheckHardening(ctx context.Context, image string) error
	// ExplainMountFailure returns nil unless complaint shows that the backend cannot see the source of one of the mounts.
	ExplainMountFailure(mounts []runtime.Mount, complaint string) *ui.Problem

	// FindContainer returns the container of that name, whoever made it, or nil.
	FindContainer(ctx context.Context, name string) (*runtime.Container, error)
	// Containers lists the containers that carry a label, given as NAME=VALUE.
	Containers(ctx context.Context, label string) ([]runtime.Container, error)
	// Logs returns the last lines that a service has printed.
	Logs(ctx context.Context, name string) string

	// Stop gives a container's processes some time to end, and then kills them. A missing container is no error.
	Stop(ctx context.Context, name string, grace time.Duration) error
	// StopAll stops containers at the same time, and ignores failures.
	StopAll(ctx context.Context, names []string, grace time.Duration)
	// Remove kills and removes a container, and returns when its name is free. A missing container is no error.
	Remove(ctx context.Context, name string) error
	// Pause freezes a container's processes. It may return errors.ErrUnsupported.
	Pause(ctx context.Context, name string) error
	Unpause(ctx context.Context, name string) error
}

// Images builds, finds and removes images.
type Images interface {
	// FindImage returns the image of that name, or nil.
	FindImage(ctx context.Context, ref string) (*runtime.Image, error)
	// Images lists the images that carry a label, given as NAME=VALUE.
	Images(ctx context.Context, label string) ([]runtime.Image, error)
	// ImageStamp quickly returns a value that changes when ref may name another image, or "" if the backend cannot tell.
	ImageStamp(ref string) string
	Pull(ctx context.Context, ref string, progress io.Writer) error
	Build(ctx context.Context, build runtime.Build, progress io.Writer) error
	RemoveImage(ctx context.Context, ref string) error
}

// Composer is a Backend that can run compose projects.
type Composer interface {
	ComposeConfig(ctx context.Context, call runtime.Compose, altered bool) (string, error)
	ComposeUp(ctx context.Context, call runtime.Compose, keep bool, progress io.Writer) error
	// Ports lists a container's published ports, as "80/tcp -> 127.0.0.1:32768".
	Ports(ctx context.Context, name string) []string
}

// AsComposer fails for a backend that cannot run compose projects.
func AsComposer(b Backend) (Composer, error) {
	composer, ok := b.(Composer)
	if !ok {
		return nil, ui.Fail("the devcontainer uses compose, which %s cannot run", b.Name()).Hint("pass --no-devcontainer")
	}
	return composer, nil
}

// Client is a call that is under way.
type Client interface {
	// Wait returns the call's exit status.
	Wait() (int, error)
	// Kill ends the call. A container that it has started goes on.
	Kill()
}

// Socket is a backend's API socket, as the backend's own machine has it.
type Socket struct {
	Path string `json:"path"`
	// Groups are those that a box's user needs to open the socket.
	Groups []int `json:"groups,omitempty"`
}

// UsualSocket is where programs look for docker's socket, in a box as on a host.
const UsualSocket = "/var/run/docker.sock"

// Finder chooses backends.
type Finder interface {
	// Choose returns the backend with that reference or, for "", the first that works.
	// PassedOver says what is wrong with a backend that would have come first.
	Choose(ctx context.Context, reference string) (chosen Backend, passedOver, err error)
	// Installed reports whether this machine has the program for a reference.
	Installed(reference string) bool
	// Names lists the backends that it knows. A reference starts with one of these.
	Names() []string
	// Used lists the references of the backends on which agentbox may have left something.
	Used() []string
}
