// Package launcher turns settings into a plan for a box, runs the plan, and undoes it if the start fails.
package launcher

import (
	"context"
	"syscall"

	"agentbox/internal/boxgit"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// Launcher starts and manages the boxes of one user.
type Launcher struct {
	Streams ui.Streams
	Runner  proc.Runner
	Dirs    config.Dirs
	// Dir is the real path of the current folder.
	Dir string
	// Containerfile is the text of the built-in image.
	Containerfile string
	// Signals are passed on to whatever runs in a box.
	Signals <-chan syscall.Signal
	Verbose bool
	// DryRun makes every method report what it would do, and change nothing.
	DryRun bool

	// toldOfToolchain keeps a command that launches twice, as deps does, from warning twice.
	toldOfToolchain bool
}

// Request is what the user asked of a session.
type Request struct {
	// Name is the branch or, in place, just the box's name. It may be empty.
	Name string
	// Args go to the agent, or are the command if no agent is started.
	Args []string

	Agent                        string
	SkipPermissions, NoAutostart bool
	RefreshCache                 bool

	InPlace, UseStash bool
	From              string
	History           boxgit.History

	Image, Devcontainer     string
	NoDevcontainer, Rebuild bool
	// Preset is a toolchain's NAME[:VERSION].
	Preset string
	// TrustDevcontainer answers yes to all that the devcontainer asks. NoLifecycle skips its commands.
	TrustDevcontainer, NoLifecycle bool

	// Engine is "podman", "docker" or empty for the first that works.
	Engine, OCIRuntime string
	// Memory and CPUs are 0 for the default, and negative for no limit even in a safe box.
	Memory                        int64
	CPUs                          float64
	Privileged, DockerSocket, SSH bool
	Mounts, Blocked, Env          []string

	// Net is "host", "none", "allowlist", "open", or empty for what the other fields imply.
	Net                             string
	Safe                            bool
	Allow, AllowLocal               []string
	Strict, Learn, TrustAllowlist   bool
	Secrets                         []string
	ComposerAuth, NPMAuth, RealKeys bool
	Ports, With                     []string
	// Gate is nil if it goes with Safe.
	Gate *bool

	Keep, Detach bool

	// Staging puts the current project under a throwaway layer. It is for agentbox's own commands.
	Staging *state.Staging
	// Visit launches the imported box of that Name, whose settings replace most of the above. It is for those commands too.
	Visit *state.Visit
	// Job makes it one attempt at a task. It is for those commands too.
	Job *state.Job

	// loggingIn is true for the box of `auth login`.
	loggingIn bool
}

// takesSettings is false where the user's mounts, variables and scripts could land beside untrusted code.
func (r Request) takesSettings() bool { return r.Staging == nil && r.Visit == nil && r.Job == nil }

func (l *Launcher) store() state.Store { return state.Store{Dir: l.Dirs.State} }

// stateLabel keeps apart the boxes of two state folders that share an engine.
func (l *Launcher) stateLabel() string { return disk.HashName(disk.Real(l.Dirs.State)) }

func (l *Launcher) tell(notes, warnings []string) {
	for _, note := range notes {
		l.Streams.Say("%s", note)
	}
	for _, warning := range warnings {
		l.Streams.Warn("%s", warning)
	}
}

// chooseEngine says so when it passes podman over.
func (l *Launcher) chooseEngine(ctx context.Context, name string) (*runtime.Engine, error) {
	engine, passedOver, err := runtime.Finder{Runner: l.Runner, CacheDir: l.Dirs.Cache, ReadOnly: l.DryRun}.Choose(ctx, name)
	if passedOver != nil && err == nil {
		l.Streams.Say("using docker, because %v", passedOver)
	}
	return engine, err
}
