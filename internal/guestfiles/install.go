// Package guestfiles is what the host and a box's guest share on disk: the guest's program, and its list of what the box has written.
package guestfiles

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// Name is the program name under which agentbox is the guest.
const Name = "agentbox-guest"

// These programs in a box each run one of the guest's commands.
const (
	SSHServer = config.BoxGuest + "/sshd"
	MCPBridge = config.BoxGuest + "/mcp"
	Hook      = config.BoxGuest + "/hook"
)

// scripts maps such programs to their commands. The entry script puts the folder bin last on PATH.
var scripts = map[string]string{
	path.Base(SSHServer): "sshd", path.Base(MCPBridge): "mcp", path.Base(Hook): "hook", "bin/xdg-open": "open", "bin/open": "open",
}

// Files is the guest as a box gets it: a folder to mount.
type Files struct {
	Dir string
	// sources are the program and, if that is not static, its loader and libraries.
	sources []string
}

// Find returns the guest that belongs to this agentbox, with its folder under cacheDir. It installs nothing.
func Find(cacheDir string) (Files, error) { return FindFor(cacheDir, runtime.GOARCH) }

// FindFor is Find for a machine of that architecture.
func FindFor(cacheDir, arch string) (Files, error) {
	program, err := os.Executable()
	if err != nil {
		return Files{}, err
	}
	sources := []string{"/proc/self/exe"} // This names the running program even after an upgrade has replaced its file.
	native := runtime.GOOS == "linux" && arch == runtime.GOARCH
	if !native {
		sources[0] = filepath.Join(filepath.Dir(disk.Real(program)), "agentbox-linux-"+arch)
	}
	info, err := os.Stat(sources[0])
	if err != nil {
		return Files{}, ui.Fail("agentbox's Linux build, which runs inside each box, is missing at %s", sources[0]).
			Hint("make it in the source folder with `CGO_ENABLED=0 GOOS=linux GOARCH=%s go build -o %s .`", arch, ui.Quote(sources[0]))
	}
	if native {
		mapped, _ := os.ReadFile("/proc/self/maps")
		sources = append(sources, sharedLibraries(string(mapped), program)...)
	}
	return Files{Dir: filepath.Join(cacheDir, "guests", disk.HashName(disk.Stamp(info))), sources: slices.Compact(sources)}, nil
}

// sharedLibraries picks the loader and the libraries of a program out of the text of its /proc/PID/maps.
func sharedLibraries(maps, program string) (libraries []string) {
	for line := range strings.Lines(maps) {
		at := strings.Index(line, " /")
		if at < 0 {
			continue
		}
		if file := strings.TrimSpace(line[at:]); strings.Contains(filepath.Base(file), ".so") && file != program {
			libraries = append(libraries, file)
		}
	}
	return libraries
}

// Command returns the command that starts the guest in a box that has the folder mounted at dir.
func (f Files) Command(dir string) []string {
	for _, source := range f.sources {
		if strings.HasPrefix(filepath.Base(source), "ld-") {
			return []string{path.Join(dir, filepath.Base(source)), "--library-path", dir, path.Join(dir, Name)}
		}
	}
	return []string{path.Join(dir, Name)}
}

// Install makes the folder. The files are copies, so that an upgrade does not reach a running box and SELinux may relabel them.
func (f Files) Install() error {
	if disk.IsDir(f.Dir) {
		return nil
	}
	scratch := f.Dir + ".tmp-" + disk.RandomName()
	defer os.RemoveAll(scratch)
	errs := []error{os.MkdirAll(filepath.Dir(scratch), 0o700), os.Mkdir(scratch, 0o755)}
	for i, source := range f.sources {
		name := filepath.Base(source)
		if i == 0 {
			name = Name
		}
		errs = append(errs, disk.Copy(source, filepath.Join(scratch, name)))
	}
	errs = append(errs, os.Mkdir(filepath.Join(scratch, "bin"), 0o755))
	for name, command := range scripts {
		script := "#!/bin/sh\nexec " + ui.Quote(f.Command(config.BoxGuest)...) + " " + command + " \"$@\"\n"
		errs = append(errs, disk.Write(filepath.Join(scratch, name), []byte(script), 0o755))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	err := os.Rename(scratch, f.Dir)
	if disk.IsDir(f.Dir) { // Another launch may have installed the folder first.
		return nil
	}
	return err
}
