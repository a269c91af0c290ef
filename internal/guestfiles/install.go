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

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// Name is the program name under which agentbox is the guest.
const Name = "agentbox-guest"

// Files is the guest as a box gets it: a folder to mount.
type Files struct {
	Dir string
	// sources are the program and, if that is not static, its loader and libraries.
	sources []string
}

// Find names the guest of this agentbox, in a cache folder.
func Find(cacheDir string) (Files, error) { return FindFor(cacheDir, runtime.GOARCH) }

// FindFor is Find for a machine of that architecture.
func FindFor(cacheDir, arch string) (Files, error) {
	program, err := os.Executable()
	if err != nil {
		return Files{}, err
	}
	sources := []string{"/proc/self/exe"} // which stays ours if the file is replaced
	own := runtime.GOOS == "linux" && arch == runtime.GOARCH
	if !own {
		sources[0] = filepath.Join(filepath.Dir(disk.Real(program)), "agentbox-linux-"+arch)
	}
	info, err := os.Stat(sources[0])
	if err != nil {
		return Files{}, ui.Fail("the gateway needs agentbox's Linux build at %s", sources[0]).
			Hint("make it in the source folder with `CGO_ENABLED=0 GOOS=linux GOARCH=%s go build -o %s .`", arch, ui.Quote(sources[0]))
	}
	mapped, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(mapped)) {
		if at := strings.Index(line, " /"); own && at >= 0 && strings.Contains(filepath.Base(line), ".so") && strings.TrimSpace(line[at:]) != program {
			sources = append(sources, strings.TrimSpace(line[at:]))
		}
	}
	return Files{Dir: filepath.Join(cacheDir, "guests", disk.HashName(disk.Stamp(info))), sources: slices.Compact(sources)}, nil
}

// Command starts the guest where the folder is mounted at dir.
func (f Files) Command(dir string) []string {
	for _, source := range f.sources {
		if strings.HasPrefix(filepath.Base(source), "ld-") {
			return []string{path.Join(dir, filepath.Base(source)), "--library-path", dir, path.Join(dir, Name)}
		}
	}
	return []string{path.Join(dir, Name)}
}

// Install makes the folder. It is a copy, so that an upgrade does not reach a running box, and SELinux may relabel it.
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
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if err := os.Rename(scratch, f.Dir); !disk.IsDir(f.Dir) {
		return err
	}
	return nil
}
