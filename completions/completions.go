// Package completions holds the shell completion scripts. They ask agentbox itself for candidates.
package completions

import "embed"

//go:embed agentbox.bash agentbox.zsh agentbox.fish
var scripts embed.FS

// Script returns the script for bash, zsh or fish.
func Script(shell string) []byte {
	script, _ := scripts.ReadFile("agentbox." + shell)
	return script
}
