package gate

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/policy"
	"agentbox/internal/ui"
)

const (
	shimsVersion = 1
	// shimsFolder is in the state folder. A folder of shims is recognised on any PATH by this part of its path.
	shimsFolder = "/gate/shims/"
	shimsFile   = ".shims.json"
)

// shims is a folder of links to agentbox. A file in it names the user's folders, because a command may be given another HOME.
type shims struct {
	Version int         `json:"version"`
	Home    string      `json:"home"`
	Dirs    config.Dirs `json:"folders"`
	// Workspace is empty if it follows the current folder.
	Workspace string `json:"workspace,omitempty"`
	// Off lets every command through. The links stay, since open shells remember where they found a program.
	Off bool `json:"off,omitempty"`

	dir string
}

func newShims(dirs config.Dirs, name string) shims {
	return shims{Version: shimsVersion, Home: dirs.Home, Dirs: dirs, dir: dirs.State + shimsFolder + name}
}

// hostShims are those of `gate on`.
func hostShims(dirs config.Dirs) shims { return newShims(dirs, "host") }

func isShimDir(dir string) bool {
	return strings.Contains(dir, shimsFolder) && strings.HasSuffix(filepath.Dir(filepath.Clean(dir))+"/", shimsFolder)
}

func readShims(dir string) (s shims, found bool) {
	if !isShimDir(dir) {
		return s, false
	}
	s, err := disk.ReadJSON[shims](filepath.Join(dir, shimsFile))
	s.dir, s.Dirs.Home = dir, s.Home
	return s, err == nil && s.Home != ""
}

// check fails if the folder's stored file is damaged or from a newer agentbox. A missing file is fine.
func (s shims) check() error {
	path := filepath.Join(s.dir, shimsFile)
	switch stored, found := readShims(s.dir); {
	case stored.Version > shimsVersion:
		return ui.NewerFormat(path, stored.Version)
	case !found && disk.Exists(path):
		return ui.Fail("%s is damaged, so the gate checks no commands in new shells", path).Hint("run `agentbox gate on` or `agentbox gate off`")
	}
	return nil
}

func searchPath() []string { return filepath.SplitList(os.Getenv("PATH")) }

func plainPath() []string { return slices.DeleteFunc(searchPath(), isShimDir) }

// RemoveShimsFromPath takes the shims off this process's PATH, so that agentbox's own calls do not wait for approval.
func RemoveShimsFromPath() {
	if slices.ContainsFunc(searchPath(), isShimDir) {
		_ = os.Setenv("PATH", strings.Join(plainPath(), ":"))
	}
}

func namesIn(dir string) []string {
	folder, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(0)
	return names
}

// installed lists the programs that need a shim and are on PATH. Missing programs get none, so that `command -v` still tells the truth.
func installed(rules []policy.Rule) (names []string) {
	wanted := map[string]bool{}
	for _, name := range policy.Shimmed(rules) {
		wanted[name] = true
	}
	for _, dir := range plainPath() {
		for _, name := range namesIn(dir) {
			if wanted[strings.ToLower(name)] {
				names = append(names, name)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// linked lists the shims that lead to a program.
func (s shims) linked() []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(namesIn(s.dir))), func(name string) bool {
		_, err := os.Stat(filepath.Join(s.dir, name))
		return name[0] == '.' || err != nil
	})
}

func program() (string, error) {
	path, err := os.Executable()
	return disk.Real(path), err
}

func (s shims) save() error {
	if err := s.check(); errors.Is(err, ui.ErrNewerFormat) {
		return err
	}
	return disk.WriteJSON(filepath.Join(s.dir, shimsFile), s)
}

// link adds the shims that are missing, or lead to another agentbox.
func (s shims) link(names []string) error {
	if strings.Contains(s.dir, ":") {
		return ui.Fail("%s cannot be put on PATH, because its path contains a colon", s.dir).Hint("set AGENTBOX_HOME to another folder")
	}
	target, err := program()
	if err = errors.Join(err, s.save()); err != nil {
		return err
	}
	for _, name := range names {
		if current, _ := os.Readlink(filepath.Join(s.dir, name)); current != target && err == nil {
			err = disk.Link(target, filepath.Join(s.dir, name))
		}
	}
	return err
}
