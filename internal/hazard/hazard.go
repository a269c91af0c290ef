// Package hazard finds what a box has left in a workspace that could make the user's git or editor run a program.
package hazard

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"agentbox/internal/disk"
)

// Finding is one such file or folder.
type Finding struct {
	// Path lies within the workspace.
	Path string
	What string
	// Made is set only for a nested .git that was made since the scan's start time.
	Made time.Time
}

// Scan describes a search of a workspace. It goes by the inodes' change times, so it needs no
// list from before the session, and reads only folders.
type Scan struct {
	Dir   string
	Since time.Time
	// Skip are paths that the box could not write.
	Skip []string
	// HooksDir is where the host's git looks for hooks, if that is in the workspace.
	HooksDir string
}

// Run returns the findings in the order of their paths.
func (s Scan) Run() []Finding {
	var (
		mu       sync.Mutex
		findings []Finding
		walkers  sync.WaitGroup
		walk     func(dir string)
	)
	workerSlots := make(chan struct{}, 4)
	walk = func(dir string) {
		entries, found := s.read(dir)
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			if entry.Type().IsRegular() && !mayMatter(entry.Name(), dir, s.HooksDir) || slices.Contains(s.Skip, name) {
				continue
			}
			finding, descend := s.inspect(name, entry)
			if finding.What != "" {
				found = append(found, finding)
			}
			if !descend {
				continue
			}
			select {
			case workerSlots <- struct{}{}:
				walkers.Go(func() { walk(name); <-workerSlots })
			default:
				walk(name)
			}
		}
		mu.Lock()
		defer mu.Unlock()
		findings = append(findings, found...)
	}
	walk(".")
	walkers.Wait()
	slices.SortFunc(findings, func(a, b Finding) int { return strings.Compare(a.Path, b.Path) })
	return findings
}

func (s Scan) read(dir string) (entries []fs.DirEntry, found []Finding) {
	file, err := os.Open(filepath.Join(s.Dir, dir))
	if err == nil {
		entries, err = file.ReadDir(-1)
		_ = file.Close()
	}
	if err == nil {
		err = unix.Access(filepath.Join(s.Dir, dir), unix.X_OK) // without this permission the entries cannot be inspected
	}
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == name })
	}
	switch {
	// What can be entered but not listed may have changed further down.
	case err != nil && (s.changed(dir) || unix.Access(filepath.Join(s.Dir, dir), unix.X_OK) == nil):
		found = append(found, Finding{Path: dir, What: "a folder that cannot be read, and so was not checked"})
	case has("HEAD") && (has("objects") || has("commondir")) && s.changed(dir, path.Join(dir, "config")):
		found = append(found, Finding{Path: dir, What: "a bare repository, whose config git obeys in that folder"})
	}
	return entries, found
}

func (s Scan) changed(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		info, err := os.Lstat(filepath.Join(s.Dir, name))
		return err == nil && !disk.Changed(info).Before(s.Since)
	})
}

func (s Scan) inspect(name string, entry fs.DirEntry) (finding Finding, descend bool) {
	finding.Path = name
	switch {
	case strings.EqualFold(entry.Name(), ".git"):
		return s.inspectRepository(name, entry), false
	case entry.IsDir():
		return finding, true
	case !s.changed(name):
	case entry.Type() == fs.ModeSymlink && s.leadsOut(name):
		target, _ := os.Readlink(filepath.Join(s.Dir, name))
		finding.What = "a link out of the project, to " + target
	case entry.Name() == ".gitattributes":
		text, err := disk.ReadUntrusted(s.Dir, name, 1<<20)
		if err != nil || slices.ContainsFunc(strings.Fields(string(text)), choosesProgram) {
			finding.What = "attributes that choose a git filter or driver"
		}
	default:
		finding.What = Classify(name, s.HooksDir)
	}
	return finding, false
}

func choosesProgram(attribute string) bool {
	name, value, _ := strings.Cut(attribute, "=")
	return slices.Contains([]string{"filter", "diff", "merge"}, name) && value != "" && value != "lfs"
}

// inspectRepository reports a nested repository that the session has made or changed. An untouched repository is the user's
// own, and gives an empty Finding.
func (s Scan) inspectRepository(name string, entry fs.DirEntry) Finding {
	born, known := disk.BirthTime(filepath.Join(s.Dir, name))
	// A file or link has no reason to change, so any change counts as making it.
	if info, err := entry.Info(); err == nil && !entry.IsDir() {
		born = disk.Changed(info)
		known = true
	}
	if known && !born.Before(s.Since) {
		return Finding{Path: name, What: "a nested repository", Made: born}
	}
	touched := []string{name, path.Join(name, "config"), path.Join(name, "hooks")}
	hooks, _ := os.ReadDir(filepath.Join(s.Dir, name, "hooks"))
	for _, hook := range hooks {
		touched = append(touched, path.Join(name, "hooks", hook.Name()))
	}
	if s.changed(touched...) {
		return Finding{Path: name, What: "a nested repository that has changed: check its config and hooks"}
	}
	return Finding{}
}

func (s Scan) leadsOut(name string) bool {
	link := filepath.Join(s.Dir, name)
	target, err := os.Readlink(link)
	spelledInside := disk.IsWithin(s.Dir, filepath.Join(filepath.Dir(link), target))
	leadsInside := disk.IsWithin(s.Dir, disk.Real(link))
	return err != nil || filepath.IsAbs(target) || !spelledInside || !leadsInside
}
