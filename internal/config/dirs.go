// Package config finds agentbox's folders and reads the user's settings and the host's.
package config

import (
	"os"
	"path/filepath"

	"agentbox/internal/disk"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

// Paths inside every box.
const (
	BoxHome    = "/home/agentbox"
	BoxWorkdir = BoxHome + "/app"
	// BoxPrivate holds agentbox's own mounts, and BoxLayer what it adds to an image.
	BoxPrivate = "/.agentbox"
	BoxOutbox  = BoxPrivate + "/out"
	// BoxGuest is the folder with agentbox's Linux build.
	BoxGuest = BoxPrivate + "/guest"
	// BoxMemory takes the place of /dev/shm where the host may share that.
	BoxMemory = BoxPrivate + "/memory"
	BoxLayer  = "/opt/agentbox"
)

// Names in the settings folder.
const (
	FlagsFile     = "default-flags"
	EnvFile       = "auto_envs.conf"
	MountsFile    = "default_mounts.conf"
	PreStartFile  = "pre_start.sh"
	Containerfile = "Containerfile"
	SkillsDir     = "skills"
	WorkflowsDir  = "workflows"
)

// Dirs are the folders that agentbox uses. None of them has to exist.
type Dirs struct {
	Home     string `json:"-"`
	Settings string `json:"settings"`
	Cache    string `json:"cache"`
	State    string `json:"state"`
}

// FindDirs reads the folders from the environment.
func FindDirs() (Dirs, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return Dirs{}, ui.Fail("cannot find the home folder: %w", err).Hint("set HOME")
	}
	if all := os.Getenv("AGENTBOX_HOME"); all != "" {
		all, err := filepath.Abs(all)
		return Dirs{Home: home, Settings: all, Cache: filepath.Join(all, "cache"), State: filepath.Join(all, "state")}, err
	}
	dirs := Dirs{
		Home:     home,
		Settings: filepath.Join(EnvDir("XDG_CONFIG_HOME", home, ".config"), "agentbox"),
		Cache:    filepath.Join(EnvDir("XDG_CACHE_HOME", home, ".cache"), "agentbox"),
		State:    filepath.Join(EnvDir("XDG_STATE_HOME", home, ".local/state"), "agentbox"),
	}
	if !disk.Exists(dirs.Settings) && disk.IsDir(dirs.Install()) {
		dirs.Settings = dirs.Install()
	}
	return dirs, nil
}

// Args hands the folders to another process of agentbox's, which reads them with DirsFromArgs.
func (d Dirs) Args() []string { return []string{d.Home, d.Settings, d.Cache, d.State} }

// DirsFromArgs reads what Dirs.Args wrote, and ignores any further arguments.
func DirsFromArgs(args []string) Dirs {
	var four [4]string
	copy(four[:], args)
	return Dirs{Home: four[0], Settings: four[1], Cache: four[2], State: four[3]}
}

// Install is where `self install` puts the program, and where the bash tool keeps its settings.
func (d Dirs) Install() string { return filepath.Join(d.Home, ".local", "bin", "agentbox") }

// Setting returns the path of a name in the settings folder.
func (d Dirs) Setting(name string) string { return filepath.Join(d.Settings, name) }

// EnvDir returns the absolute path in a variable, or else fallback below home.
func EnvDir(variable, home, fallback string) string {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	}
	return filepath.Join(home, fallback)
}

// PreStart returns the user's pre_start.sh, or "" if that is all comments, as the template is.
func (d Dirs) PreStart() (string, error) {
	file := d.Setting(PreStartFile)
	if lines, err := textfile.Lines(file); len(lines) == 0 {
		return "", err
	}
	return textfile.Read(file)
}

// The files that a project can have for agentbox, from the root of the user's checkout.
const (
	ProjectFlagsFile = ".agentbox/default-flags"
	SetUpFile        = ".agentbox/setup.sh"
)

// FirstTime reports whether a hint has yet to be given for a project, and notes that it now has been.
func (d Dirs) FirstTime(hint, project string) bool {
	mark := filepath.Join(d.State, "hints", hint+"-"+disk.HashName(project))
	return !disk.Exists(mark) && disk.Write(mark, nil, 0o600) == nil
}
