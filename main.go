// Command agentbox runs a coding agent in a container, locked to its own git worktree.
package main

import (
	"context"
	_ "embed"
	"os"
	"path/filepath"

	"agentbox/internal/approval"
	"agentbox/internal/cli"
	"agentbox/internal/daemon"
	"agentbox/internal/forge"
	"agentbox/internal/gate"
	"agentbox/internal/guest"
	"agentbox/internal/guestfiles"
	"agentbox/internal/mcphttp"
	"agentbox/internal/quarantine"
	"agentbox/internal/supervisor"
	"agentbox/internal/task"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

//go:embed Containerfile
var containerfile string

func main() {
	streams := ui.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}
	switch filepath.Base(os.Args[0]) {
	case guestfiles.Name:
		os.Exit(guest.Main(os.Args[1:]))
	case supervisor.Name:
		os.Exit(supervisor.Main(supervisor.Services{NewGate: gate.ForBox(streams, containerfile), Refresh: refresher(streams)}))
	case mcphttp.Name:
		os.Exit(mcphttp.Main())
	case daemon.Name:
		os.Exit(daemon.Main(os.Args[1:], task.Queue, approval.PendingApprovals))
	case task.RunnerName:
		os.Exit(task.RunnerMain(os.Args[1:], streams, containerfile))
	case forge.RefresherName:
		os.Exit(forge.RefresherMain(os.Args[1:], streams))
	case quarantine.HookName:
		os.Exit(quarantine.HookMain(os.Args[1:], streams))
	}
	if shim, ok := gate.AsShim(os.Args); ok {
		os.Exit(shim.Main(streams))
	}
	os.Exit(cli.Main(os.Args[1:], streams, containerfile))
}

// refresher returns the function with which a supervisor keeps its box's commits and checkpoints current.
func refresher(streams ui.Streams) func(context.Context, supervisor.StartRequest, supervisor.Due) bool {
	return func(ctx context.Context, start supervisor.StartRequest, due supervisor.Due) bool {
		boxes := launcher.Launcher{Streams: streams, Dirs: start.Dirs, Dir: "/", Containerfile: containerfile}
		return boxes.Refresh(ctx, start.BoxID, due)
	}
}
