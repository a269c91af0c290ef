// Package launcher starts and manages boxes. It is only the public face of the packages below it, which
// docs/architecture.md describes.
package launcher

import (
	"context"
	"syscall"

	"agentbox/internal/backends"
	"agentbox/internal/config"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/launch"
	"agentbox/launcher/internal/plan"
	"agentbox/launcher/internal/services"
	"agentbox/launcher/internal/session"
	"agentbox/launcher/internal/spec"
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

	warnedOfToolchain bool
}

type (
	// Request is what the user asked of a session.
	Request = spec.Request
	// Plan is what a launch would do, as plain data. It holds no secret.
	Plan = plan.Summary
	// Service is a container that runs beside the box.
	Service = services.Service
)

func (l *Launcher) host() *box.Host {
	return &box.Host{
		Streams: l.Streams, Runner: l.Runner, Dirs: l.Dirs, Dir: l.Dir, Containerfile: l.Containerfile,
		Signals: l.Signals, Verbose: l.Verbose, DryRun: l.DryRun,
		Backends: backends.All{Runner: l.Runner, CacheDir: l.Dirs.Cache, ReadOnly: l.DryRun},
	}
}

func (l *Launcher) boxes() session.Boxes { return session.Boxes{Host: l.host()} }

func (l *Launcher) launcher() launch.Launcher {
	return launch.Launcher{Host: l.host(), WarnedOfToolchain: &l.warnedOfToolchain}
}

// Launch runs a session, or joins the box's running one, and returns its exit status.
// It sets the BoxID and Run of the request's Staging.
func (l *Launcher) Launch(ctx context.Context, request Request) (int, error) {
	launcher := l.launcher()
	result, err := launcher.Launch(ctx, request)
	if request.Staging != nil {
		request.Staging.BoxID, request.Staging.Run = result.BoxID, result.RunID
	}
	if launcher.Host.Dir != l.Dir { // the project was moved during the session
		l.Dir = launcher.Host.Dir
	}
	return result.Status, err
}

// Plan returns what Launch would do. Set DryRun, so that what the engine says of itself is not remembered either.
func (l *Launcher) Plan(ctx context.Context, request Request) (Plan, error) {
	return l.launcher().Plan(ctx, request)
}

// CheckJob does all of a launch's checks that need no engine, and names the box.
func (l *Launcher) CheckJob(ctx context.Context, request Request) (state.Identity, error) {
	return l.launcher().Check(ctx, request)
}
