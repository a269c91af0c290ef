package agent

import (
	_ "embed"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
)

// InstallScript installs an agent inside a container. Its arguments are Binary, Package, Script and WantedVersion.
//
//go:embed install.sh
var InstallScript string

// WantedVersion returns the version of the agent's package that AGENTBOX_AGENT_VERSIONS names, or "" for the latest.
func (a Agent) WantedVersion() (version string) {
	for entry := range strings.FieldsSeq(os.Getenv("AGENTBOX_AGENT_VERSIONS")) {
		if named, found := strings.CutPrefix(entry, a.Name+"="); found {
			version = named
		}
	}
	return version
}

// Part is one of the two folders of an installation.
type Part struct {
	Name string
	// Target is its place in the box.
	Target string
}

// Parts make up an installation: npm's global prefix, and the folder that vendors' scripts write.
var Parts = []Part{{"npm-global", home + "/.npm-global"}, {"local", home + "/.local"}}

// MainPart returns the part into which the agent installs itself.
func (a Agent) MainPart() Part {
	if a.Package == "" {
		return Parts[1]
	}
	return Parts[0]
}

// Cache holds an agent's installations. Each is a folder under installs/, and the link
// npm-global names the current one, so a new one never touches what a running box has mounted.
type Cache struct {
	Agent Agent
	Dir   string
}

// Install is a complete installation.
type Install struct {
	Dir string
	// Program is the agent's path in the box.
	Program string
}

// Cache returns the agent's folder in agentbox's cache.
func (a Agent) Cache(cacheDir string) Cache {
	if !slices.Contains(builtIn, a.Name) { // its name may be that of another folder of the cache
		cacheDir = filepath.Join(cacheDir, "agents")
	}
	return Cache{Agent: a, Dir: filepath.Join(cacheDir, a.Name)}
}

// LockFile is to be held while installing.
func (c Cache) LockFile() string { return filepath.Join(c.Dir, "lock") }

// Current returns the installation for new boxes, if there is one.
func (c Cache) Current() (Install, bool) {
	dir := c.Dir // the bash tool's layout, with real folders
	if target, err := os.Readlink(filepath.Join(c.Dir, Parts[0].Name)); err == nil {
		dir = filepath.Join(c.Dir, filepath.Dir(target))
	}
	return c.At(dir)
}

// At returns the installation in dir, if it is whole.
func (c Cache) At(dir string) (Install, bool) {
	for _, part := range Parts {
		if disk.Exists(filepath.Join(dir, part.Name, "bin", c.Agent.Binary)) {
			return Install{Dir: dir, Program: path.Join(part.Target, "bin", c.Agent.Binary)}, true
		}
	}
	return Install{}, false
}

// Stage makes the folders of a new installation, which no box sees before Publish.
func (c Cache) Stage() (string, error) {
	dir := filepath.Join(c.Dir, "installs", disk.RandomName())
	for _, part := range Parts {
		if err := os.MkdirAll(filepath.Join(dir, part.Name), 0o700); err != nil {
			return "", err
		}
	}
	return dir, nil
}

// Publish makes a staged installation the current one.
func (c Cache) Publish(staged string) error {
	for _, part := range slices.Backward(Parts) {
		link := filepath.Join(c.Dir, part.Name)
		if info, err := os.Lstat(link); err == nil && info.IsDir() {
			if err := os.Rename(link, filepath.Join(c.Dir, "installs", part.Name+"-"+disk.RandomName())); err != nil {
				return err
			}
		}
		if err := disk.Link(filepath.Join("installs", filepath.Base(staged), part.Name), link); err != nil {
			return err
		}
	}
	return nil
}

// Unused lists the installations that are neither current nor among inUse. Hold the lock.
func (c Cache) Unused(inUse []string) []string {
	if slices.Contains(inUse, c.Dir) {
		return nil // a box still runs from the folders that Publish moved
	}
	current, _ := c.Current()
	entries, _ := os.ReadDir(filepath.Join(c.Dir, "installs"))
	var unused []string
	for _, entry := range entries {
		if dir := filepath.Join(c.Dir, "installs", entry.Name()); dir != current.Dir && !slices.Contains(inUse, dir) {
			unused = append(unused, dir)
		}
	}
	return unused
}

// RemoveUnused removes what Unused lists.
func (c Cache) RemoveUnused(inUse []string) error {
	var errs []error
	for _, dir := range c.Unused(inUse) {
		errs = append(errs, disk.RemoveAll(dir))
	}
	return errors.Join(errs...)
}
