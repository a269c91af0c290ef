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

// piece is a file, link or folder to make in the scratch folder.
type piece struct {
	at, from string
	*Entry
}

// course is the way from the project as it is now to the project with the changes.
type course struct {
	Layer
	overwrite bool

	removals, puts []step
	pieces         []piece
	clashes        []Clash
	count          int
	// folders has the project's folders that were looked at: nil for one that is no real folder.
	folders map[string]fs.FileInfo
	// fresh maps each new folder to its place in the scratch folder.
	fresh map[string]string
	// modes are those that folders get last. Closed folders must be made writable first.
	modes   map[string]fs.FileMode
	closed  []step
	entered map[string]bool
}

// identity leaves out the change time, which moves when another name of the same file is removed.
func identity(info fs.FileInfo) string {
	stat, _ := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(stat.Ino, info.Size(), info.ModTime().UnixNano(), info.Mode())
}

func (l Layer) newCourse(list []Change, overwrite bool) *course {
	c := &course{Layer: l, overwrite: overwrite, folders: map[string]fs.FileInfo{}, fresh: map[string]string{}, modes: map[string]fs.FileMode{}, entered: map[string]bool{}}
	var emptied []string
	for _, change := range list {
		if !filepath.IsLocal(change.Path) || gitDirIn(change.Path) != "" {
			c.clashes = append(c.clashes, Clash{change.Path, "no change may be made there", true})
		} else if c.take(change) {
			emptied = append(emptied, change.Path)
		}
	}
	removed := PathSet{}
	for _, removal := range c.removals {
		removed[removal.Path] = true
	}
	for _, clash := range c.clashes {
		removed[clash.Path] = true // named already
	}
	for _, dir := range emptied {
		_ = filepath.WalkDir(filepath.Join(l.Project, dir), func(inProject string, _ fs.DirEntry, _ error) error {
			if name, _ := disk.Within(l.Project, inProject); !removed[name] {
				c.clashes = append(c.clashes, Clash{dir, "would replace a folder that still holds " + name, true})
				return fs.SkipAll
			}
			return nil
		})
	}
	return c
}

// look returns what the project has at a path, or nil. It follows no link.
func (c *course) look(name string) fs.FileInfo {
	if name != "." && c.folder(path.Dir(name)) == nil {
		return nil
	}
	info, _ := os.Lstat(filepath.Join(c.Project, name))
	return info
}

func (c *course) folder(name string) fs.FileInfo {
	info, known := c.folders[name]
	if !known {
		info = c.look(name)
		if info != nil && !info.IsDir() {
			info = nil
		}
		c.folders[name] = info
	}
	return info
}

// take adds the steps for one change, and reports whether it needs a folder to be empty.
func (c *course) take(change Change) (emptied bool) {
	name := change.Path
	now := c.look(name)
	var current *Entry
	if now != nil {
		current = describe(filepath.Join(c.Project, name), now)
	}
	switch {
	case change.New == nil && now == nil:
		return false
	case change.New.IsDir() && current.IsDir():
		if change.Old.IsDir() && current.Mode.Perm() != change.New.Mode.Perm() {
			c.modes[name], c.count = change.New.Mode, c.count+1
		}
		return false
	case change.New != nil && current != nil && c.matches(name, current, change.New):
		return false
	case !c.overwrite && !c.unchanged(change, current):
		c.clashes = append(c.clashes, Clash{Path: name, Reason: changedSince})
	}
	c.count++
	was := ""
	if now != nil {
		c.enter(path.Dir(name))
		was = identity(now)
	}
	if current.IsDir() {
		c.removals = append(c.removals, step{Action: removeFolder, Path: name})
	} else if now != nil && (change.New == nil || change.New.IsDir()) {
		c.removals = append(c.removals, step{Action: removeFile, Path: name, Was: was})
	}
	if change.New != nil {
		c.put(name, change.New, was)
	}
	return change.New != nil && current.IsDir()
}

func (c *course) unchanged(change Change, current *Entry) bool {
	switch old := change.Old; {
	case old == nil || current == nil:
		return old == current
	case old.IsDir() || current.IsDir():
		return old.IsDir() == current.IsDir()
	case change.Stale:
		return false
	default:
		return old.Stamp == current.Stamp || old.Mode == current.Mode && change.Digest != "" && change.Digest == c.digest(change.Path)
	}
}

// put makes a whole new folder in the scratch folder, so that one rename brings it in.
func (c *course) put(name string, entry *Entry, was string) {
	parent := path.Dir(name)
	if c.fresh[parent] == "" && c.folder(parent) == nil {
		if c.look(parent) != nil {
			c.clashes = append(c.clashes, Clash{parent, "is no longer a folder here", true})
		} else if !c.overwrite {
			c.clashes = append(c.clashes, Clash{Path: parent, Reason: "removed here since the run began"})
		}
		c.put(parent, &Entry{Mode: fs.ModeDir | 0o755}, "")
	}
	at := c.fresh[parent] + "/" + path.Base(name)
	if c.fresh[parent] == "" {
		at = strconv.Itoa(len(c.puts))
		c.enter(parent)
		c.puts = append(c.puts, step{Action: put, Path: name, Was: was, Ready: at})
	}
	c.pieces = append(c.pieces, piece{at, name, entry})
	if entry.IsDir() {
		c.fresh[name] = at
		if entry.Mode&0o700 != 0o700 {
			c.modes[name] = entry.Mode
		}
	}
}

// enter checks that entries can be made and removed in one of the project's folders.
func (c *course) enter(dir string) {
	info := c.folder(dir)
	if c.entered[dir] || info == nil {
		return
	}
	c.entered[dir] = true
	switch {
	case disk.Device(info) != disk.Device(c.folder(".")):
		c.clashes = append(c.clashes, Clash{dir, "lies on another file system than the project", true})
	case unix.Access(filepath.Join(c.Project, dir), unix.W_OK|unix.X_OK) == nil:
	case disk.Owner(info) == os.Getuid() && info.Mode()&0o700 != 0o700:
		c.closed = append(c.closed, step{Action: setMode, Path: dir, Mode: info.Mode() | 0o700})
		c.modes[dir] = cmp.Or(c.modes[dir], info.Mode())
	default:
		c.clashes = append(c.clashes, Clash{dir, "is not yours to write", true})
	}
}

func (c *course) steps() []step {
	var last []step
	for name, mode := range c.modes {
		last = append(last, step{Action: setMode, Path: name, Mode: mode})
	}
	innermostFirst := func(a, b step) int { return cmp.Compare(b.Path, a.Path) }
	slices.SortFunc(last, innermostFirst)
	slices.SortFunc(c.removals, innermostFirst)
	return slices.Concat(c.closed, c.removals, c.puts, last)
}
