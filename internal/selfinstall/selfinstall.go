// Package selfinstall installs agentbox and its skills, and edits the user's shell start-up files. It installs into the folder that
// the bash tool used. The bash tool is the shell script that came before this program.
package selfinstall

import (
	"bytes"
	"os"
	"path/filepath"

	"agentbox/internal/config"
	"agentbox/internal/disk"
)

// Change is one step of an installation. What describes the step in the imperative, such as "write FILE", and Do performs it.
type Change struct {
	What string
	Do   func() error
}

const (
	// completionFile has the bash tool's name, so that a line that sources it keeps working.
	completionFile   = "agentbox.completion"
	completionScript = `if [ -n "${ZSH_VERSION-}" ]; then eval "$(agentbox completion zsh)"; else eval "$(agentbox completion bash)"; fi` + "\n"
	bashToolCopy     = "agentbox.bash-tool"
)

// programPath returns where the program is installed. That is inside the install folder, unless the folder's path is itself a file,
// which is then taken to be the program.
func programPath(dirs config.Dirs) string {
	if disk.Exists(dirs.Install()) && !disk.IsDir(dirs.Install()) {
		return dirs.Install()
	}
	return filepath.Join(dirs.Install(), "agentbox")
}

// guestsBeside lists the Linux builds in the program's folder. A program for macOS comes with them, to run them in boxes.
func guestsBeside(program string) (paths []string) {
	for _, arch := range []string{"amd64", "arm64"} {
		if path := filepath.Join(filepath.Dir(program), "agentbox-linux-"+arch); disk.Exists(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// Install returns the changes that are still needed to install the given program for the user's shell.
func Install(dirs config.Dirs, program, shell string) ([]Change, error) {
	content, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	var changes []Change
	if !disk.Exists(dirs.Settings) {
		// Without a settings folder, agentbox would read its settings from the install folder, as the bash tool did.
		changes = append(changes, Change{"make the settings folder " + dirs.Settings, func() error { return os.MkdirAll(dirs.Settings, 0o700) }})
	}
	target := programPath(dirs)
	installed, _ := os.ReadFile(target)
	if bytes.HasPrefix(installed, []byte("#!")) {
		kept := filepath.Join(filepath.Dir(target), bashToolCopy)
		changes = append(changes, write("keep the earlier bash version of agentbox as "+kept, kept, installed, 0o644))
	}
	if !bytes.Equal(installed, content) {
		changes = append(changes, write("copy agentbox to "+target, target, content, 0o755))
	}
	for _, guest := range guestsBeside(disk.Real(program)) {
		path := filepath.Join(filepath.Dir(target), filepath.Base(guest))
		content, err := os.ReadFile(guest)
		if installed, _ := os.ReadFile(path); err == nil && !bytes.Equal(installed, content) {
			changes = append(changes, write("copy the Linux build to "+path, path, content, 0o755))
		}
	}
	if filepath.Dir(target) == dirs.Install() {
		path := filepath.Join(dirs.Install(), completionFile)
		if existing, _ := os.ReadFile(path); string(existing) != completionScript {
			changes = append(changes, write("write "+path, path, []byte(completionScript), 0o644))
		}
	}
	rc := rcFileFor(dirs.Home, filepath.Base(shell))
	change, err := rc.rewrite(installSection, "set PATH and completion in", rc.block(filepath.Dir(target)))
	return append(changes, change...), err
}

// Uninstall returns the changes that are still needed to undo Install.
func Uninstall(dirs config.Dirs) ([]Change, error) {
	changes, err := removeAll(dirs, installSection)
	if err != nil {
		return nil, err
	}
	for _, path := range append(guestsBeside(programPath(dirs)), programPath(dirs), filepath.Join(dirs.Install(), completionFile)) {
		if disk.Exists(path) {
			changes = append(changes, Change{"remove " + path, func() error {
				defer os.Remove(dirs.Install()) // succeeds only if no settings are in it
				return os.Remove(path)
			}})
		}
	}
	return changes, nil
}

func write(what, path string, content []byte, mode os.FileMode) Change {
	return Change{what, func() error {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		return disk.Write(path, content, mode)
	}}
}
