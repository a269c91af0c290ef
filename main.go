// Command agentbox runs a coding agent in a container, locked to its own git worktree.
package main

import (
	_ "embed"
	"os"

	"agentbox/internal/cli"
	"agentbox/internal/ui"
)

//go:embed Containerfile
var containerfile string

func main() {
	os.Exit(cli.Main(os.Args[1:], ui.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}, containerfile))
}
