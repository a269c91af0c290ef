// Package agents has a script that stands in for an agent, in the tests and the benchmark.
package agents

import (
	_ "embed"
	"errors"
	"os"
	"path/filepath"

	"agentbox/internal/disk"
)

var (
	//go:embed scripted.toml
	definition []byte
	//go:embed scripted.sh
	program []byte
)

// InstallScripted adds the agent "scripted" to a settings folder, and installs it in a cache folder.
func InstallScripted(settingsDir, cacheDir string) error {
	return errors.Join(
		disk.Write(filepath.Join(settingsDir, "agents", "scripted.toml"), definition, 0o644),
		disk.Write(filepath.Join(cacheDir, "agents", "scripted", "npm-global", "bin", "scripted"), program, 0o755),
		os.MkdirAll(filepath.Join(cacheDir, "agents", "scripted", "local"), 0o755))
}
