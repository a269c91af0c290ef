package backend

import "agentbox/runtime"

// Call is a request to run something in a container: a Run, RunService, Start, Attach or Exec.
type Call interface{ isCall() }

// Run makes and starts a container. With Detach, the call ends as soon as the container has started.
type Run struct {
	Spec   runtime.Spec
	Detach bool
}

// RunService starts an image with its own entry point and user, in the background. Spec.Entry is the image's command.
type RunService struct{ Spec runtime.Spec }

// Start starts a stopped container. With Detach, the call ends as soon as the container has started.
type Start struct {
	Container string
	Detach    bool
}

// Attach joins a running container's main process.
type Attach struct{ Container string }

// Exec runs a command beside a container's main process.
type Exec struct {
	Container string
	Terminal  bool
	Command   []string
}

func (Run) isCall()        {}
func (RunService) isCall() {}
func (Start) isCall()      {}
func (Attach) isCall()     {}
func (Exec) isCall()       {}
