package backend

import "agentbox/internal/ui"

// Capabilities say what a backend can do. Callers go by these, and never by a backend's name.
type Capabilities struct {
	// Arch is the architecture of the backend's machine, and Platform that of the images that it pulls and builds.
	// Both are as Go spells them.
	Arch, Platform string
	// CPUs and Memory, in bytes, are what its machine has. They are 0 if it does not say.
	CPUs   int
	Memory int64
	// These are true for each limit that it enforces. CgroupVersion explains a missing one to the user.
	LimitsMemory, LimitsCPU, LimitsProcesses bool
	CgroupVersion                            string

	// Native is true if its containers have this machine's kernel, files and network. Otherwise only probes can tell.
	Native bool
	// Rootless is true if the numbers of users and groups in a container are not this machine's.
	Rootless bool
	// Elsewhere is the address of a backend that cannot mount this machine's folders. It is empty for any other.
	Elsewhere string
	// HoldsVolumes is true for a Holder.
	HoldsVolumes bool
	// ReservesLimits is true if a container's limits are set aside for it, so that high ones keep others from starting.
	ReservesLimits bool
	// Overlay is true if an overlay mount is worth trying, and OverlayWithSELinux if that also holds on a host with SELinux.
	Overlay, OverlayWithSELinux bool
	// Labels is true if it may use SELinux even where this machine does not, so that mounts always need a label.
	Labels bool
	// ScratchDir is the only folder from which its client reads temporary files, or "" if any will do.
	ScratchDir string

	// Sockets are the places where its own machine may have its API socket, the likeliest first.
	Sockets []string
	// DaemonID is what its API calls it, or "" if that differs in each answer.
	DaemonID string
}

// ElsewhereHint is the fix for a backend that cannot see this machine's folders.
const ElsewhereHint = "only `agentbox task` works on another machine's engine; " +
	"for this, unset DOCKER_HOST or CONTAINER_HOST, or choose a local context or connection. " +
	"If the engine is in a VM on this machine, share your home folder and agentbox's cache folder with that VM"

// NeedSharedFiles refuses a backend that cannot see this machine's folders.
func NeedSharedFiles(b Backend) error {
	elsewhere := b.Capabilities().Elsewhere
	if elsewhere == "" {
		return nil
	}
	return ui.Fail("%s is set to use %s, which cannot see this machine's folders", b.Name(), elsewhere).Hint(ElsewhereHint)
}
