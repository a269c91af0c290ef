// Command agentbox runs a coding agent in a container, locked to its own git worktree.
package main

import (
	_ "embed"
	"os"
	"path/filepath"

	"agentbox/internal/cli"
	"agentbox/internal/daemon"
	"agentbox/internal/guest"
	"agentbox/internal/quarantine"
	"agentbox/internal/supervisor"
	"agentbox/internal/task"
	"agentbox/internal/ui"
)

//go:embed Containerfile
var containerfile string

func main() {
	streams := ui.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}
	switch filepath.Base(os.Args[0]) {
	case guest.Name:
		os.Exit(guest.Main(os.Args[1:]))
	case supervisor.Name:
		os.Exit(supervisor.Main())
	case daemon.Name:
		os.Exit(daemon.Main(os.Args[1:], task.Queue))
	case task.RunnerName:
		os.Exit(task.RunnerMain(os.Args[1:], streams, containerfile))
	case quarantine.HookName:
		os.Exit(quarantine.HookMain(os.Args[1:], streams))
	}
	os.Exit(cli.Main(os.Args[1:], streams, containerfile))
}
