package changes

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"agentbox/internal/disk"
)

// Clash is a path that cannot be applied as things are.
type Clash struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
	// Firm is true if overwriting does not help.
	Firm bool `json:"firm"`
}

const changedSince = "changed here since the run began"

type action int

const (
	removeFile action = iota
	removeFolder
	put
	setMode
)

// step is one change to the project that is atomic, and can be repeated.
type step struct {
	Action action
	Path   string
	// Was identifies the file that may be removed or replaced.
	Was string
	// Ready names what to put there, in the scratch folder.
	Ready string
	Mode  fs.FileMode
}

// scratchEntry is a file, link or folder to make in the scratch folder. at is its path there, and from is its path in the layer.
type scratchEntry struct {
	at, from string
	*Entry
}

// applyPlan holds the steps that lead from the project as it is now to the project with the changes, and the clashes on the way.
type applyPlan struct {
	Layer
	overwrite bool

	removals, puts []step
	entries        []scratchEntry
	clashes        []Clash
	count          int
	// folders caches the project's folders that have been read. The value is nil for a path that is no real folder.
	folders map[string]fs.FileInfo
	// fresh maps each new folder to its place in the scratch folder.
	fresh map[string]string
	// modes are the permissions that folders get at the end.
	modes map[string]fs.FileMode
	// unlocks are the steps that first make read-only folders writable.
	unlocks []step
	// checked has the folders that needWritable has seen.
	checked map[string]bool
}

// identity returns a value that differs once a file has been replaced or edited. It leaves out the change time, which also
// moves when another name of the same file is removed.
func identity(info fs.FileInfo) string {
	stat, _ := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(stat.Ino, info.Size(), info.ModTime().UnixNano(), info.Mode())
}

func (l Layer) planApply(list []Change, overwrite bool) *applyPlan {
	p := &applyPlan{
		Layer: l, overwrite: overwrite,
		folders: map[string]fs.FileInfo{}, fresh: map[string]string{}, modes: map[string]fs.FileMode{}, checked: map[string]bool{},
	}
	var emptied []string
	for _, change := range list {
		if !filepath.IsLocal(change.Path) || gitDirIn(change.Path) != "" {
			p.clashes = append(p.clashes, Clash{change.Path, "no change may be made there", true})
			continue
		}
		if replacesFolder := p.addChange(change); replacesFolder {
			emptied = append(emptied, change.Path)
		}
	}
	removed := PathSet{}
	for _, removal := range p.removals {
		removed[removal.Path] = true
	}
	for _, clash := range p.clashes {
		removed[clash.Path] = true // so that a path is not reported twice
	}
	for _, dir := range emptied {
		_ = filepath.WalkDir(filepath.Join(l.Project, dir), func(inProject string, _ fs.DirEntry, _ error) error {
			if name, _ := disk.Within(l.Project, inProject); !removed[name] {
				p.clashes = append(p.clashes, Clash{dir, "would replace a folder that still holds " + name, true})
				return fs.SkipAll
			}
			return nil
		})
	}
	return p
}

// lstat returns what the project has at a path, or nil. It follows no link, not even in a parent folder.
func (p *applyPlan) lstat(name string) fs.FileInfo {
	if name != "." && p.folder(path.Dir(name)) == nil {
		return nil
	}
	info, _ := os.Lstat(filepath.Join(p.Project, name))
	return info
}

func (p *applyPlan) folder(name string) fs.FileInfo {
	info, known := p.folders[name]
	if !known {
		info = p.lstat(name)
		if info != nil && !info.IsDir() {
			info = nil
		}
		p.folders[name] = info
	}
	return info
}

// addChange adds the steps for one change. It reports whether the change replaces a folder, which must then be empty.
func (p *applyPlan) addChange(change Change) (emptied bool) {
	name := change.Path
	now := p.lstat(name)
	var current *Entry
	if now != nil {
		current = describe(filepath.Join(p.Project, name), now)
	}
	switch {
	case change.New == nil && now == nil:
		return false
	case change.New.IsDir() && current.IsDir():
		if change.Old.IsDir() && current.Mode.Perm() != change.New.Mode.Perm() {
			p.modes[name] = change.New.Mode
			p.count++
		}
		return false
	case change.New != nil && current != nil && p.matches(name, current, change.New):
		return false
	case !p.overwrite && !p.unchanged(change, current):
		p.clashes = append(p.clashes, Clash{Path: name, Reason: changedSince})
	}
	p.count++
	was := ""
	if now != nil {
		p.needWritable(path.Dir(name))
		was = identity(now)
	}
	if current.IsDir() {
		p.removals = append(p.removals, step{Action: removeFolder, Path: name})
	} else if now != nil && (change.New == nil || change.New.IsDir()) {
		p.removals = append(p.removals, step{Action: removeFile, Path: name, Was: was})
	}
	if change.New != nil {
		p.put(name, change.New, was)
	}
	return change.New != nil && current.IsDir()
}

// unchanged reports whether the project still has, at the change's path, what the box began with.
func (p *applyPlan) unchanged(change Change, current *Entry) bool {
	switch old := change.Old; {
	case old == nil || current == nil:
		return old == current
	case old.IsDir() || current.IsDir():
		return old.IsDir() == current.IsDir()
	case change.Stale:
		return false
	default:
		return old.Stamp == current.Stamp || old.Mode == current.Mode && change.Digest != "" && change.Digest == p.digest(change.Path)
	}
}

// put plans a new file, link or folder. A new folder is built whole in the scratch folder, so that one rename brings it in.
func (p *applyPlan) put(name string, entry *Entry, was string) {
	parent := path.Dir(name)
	if p.fresh[parent] == "" && p.folder(parent) == nil {
		if p.lstat(parent) != nil {
			p.clashes = append(p.clashes, Clash{parent, "is no longer a folder here", true})
		} else if !p.overwrite {
			p.clashes = append(p.clashes, Clash{Path: parent, Reason: "removed here since the run began"})
		}
		p.put(parent, &Entry{Mode: fs.ModeDir | 0o755}, "")
	}
	at := p.fresh[parent] + "/" + path.Base(name)
	if p.fresh[parent] == "" {
		at = strconv.Itoa(len(p.puts))
		p.needWritable(parent)
		p.puts = append(p.puts, step{Action: put, Path: name, Was: was, Ready: at})
	}
	p.entries = append(p.entries, scratchEntry{at, name, entry})
	if entry.IsDir() {
		p.fresh[name] = at
		if entry.Mode&0o700 != 0o700 {
			p.modes[name] = entry.Mode
		}
	}
}

// needWritable makes sure that entries can be made and removed in a folder of the project. It adds a step or a clash if not.
func (p *applyPlan) needWritable(dir string) {
	info := p.folder(dir)
	if p.checked[dir] || info == nil {
		return
	}
	p.checked[dir] = true
	switch {
	case disk.Device(info) != disk.Device(p.folder(".")):
		p.clashes = append(p.clashes, Clash{dir, "lies on another file system than the project", true})
	case unix.Access(filepath.Join(p.Project, dir), unix.W_OK|unix.X_OK) == nil:
	case disk.Owner(info) == os.Getuid() && info.Mode()&0o700 != 0o700:
		p.unlocks = append(p.unlocks, step{Action: setMode, Path: dir, Mode: info.Mode() | 0o700})
		p.modes[dir] = cmp.Or(p.modes[dir], info.Mode())
	default:
		p.clashes = append(p.clashes, Clash{dir, "is not yours to write", true})
	}
}

func (p *applyPlan) steps() []step {
	var last []step
	for name, mode := range p.modes {
		last = append(last, step{Action: setMode, Path: name, Mode: mode})
	}
	innermostFirst := func(a, b step) int { return cmp.Compare(b.Path, a.Path) }
	slices.SortFunc(last, innermostFirst)
	slices.SortFunc(p.removals, innermostFirst)
	return slices.Concat(p.unlocks, p.removals, p.puts, last)
}
