package changes

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

const (
	maxChanges    = 2_000_000
	maxPathLength = 2048
)

type scanner struct {
	Layer
	masked PathSet
	// For a layer that is a copy, manifest has each path's stamp at the time of copying, and listed has the names in each folder.
	manifest map[string]string
	listed   map[string][]string
	found    []Change
}

// projectFolder describes the project's side of a folder that is being scanned.
type projectFolder struct {
	// exists is true if the project has a real folder there. moved is true if that folder was moved there after the box began.
	exists, moved bool
	// replaced is true if the layer's folder hides all that the project has in it.
	replaced bool
}

// Scan compares the layer with the project. Under an overlay it reads only what the box has written.
func (l Layer) Scan(ctx context.Context) ([]Change, error) {
	s := &scanner{Layer: l, masked: NewPathSet(l.Masked), listed: map[string][]string{}}
	if !l.Overlay {
		var err error
		if s.manifest, err = load[map[string]string](l.manifestFile()); err != nil {
			return nil, fmt.Errorf("cannot tell what the copy of the project held: %v", err) //nolint:errorlint // deleting it would not help
		}
		for name := range s.manifest {
			s.listed[path.Dir(name)] = append(s.listed[path.Dir(name)], path.Base(name))
		}
	}
	_ = os.Chmod(l.Files(), 0o700)
	if err := s.walk(ctx, ".", projectFolder{exists: true}); err != nil {
		return nil, err
	}
	return s.refuseForbidden(), nil
}

func (s *scanner) walk(ctx context.Context, dir string, host projectFolder) error {
	if len(s.found) > maxChanges {
		return ui.Fail("the box changed more paths than the limit of %d", maxChanges).Hint("`agentbox discard` drops them")
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	names, err := namesIn(filepath.Join(s.Files(), dir))
	if err != nil {
		return err
	}
	names = append(names, s.listed[dir]...)
	if host.exists && host.replaced {
		hidden, _ := namesIn(filepath.Join(s.Project, dir))
		names = append(names, hidden...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if err := s.scanPath(ctx, path.Join(dir, name), host); err != nil {
			return err
		}
	}
	return nil
}

func namesIn(dir string) ([]string, error) {
	file, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Readdirnames(-1)
}

// scanPath records the changes at and below one path.
func (s *scanner) scanPath(ctx context.Context, name string, parent projectFolder) error {
	inLayer := filepath.Join(s.Files(), name)
	info, err := os.Lstat(inLayer)
	if err != nil && !os.IsNotExist(err) {
		return err
	}
	if err != nil || s.Overlay && isWhiteout(info) {
		s.delete(name, parent)
		return nil //nolint:nilerr // it does not exist
	}
	untouched := !s.Overlay && s.manifest[name] == stampOf(info)
	if untouched && !info.IsDir() {
		return nil
	}
	change, host := s.fromProject(name, parent)
	change.New = s.readable(name, info)
	switch {
	case len(name) > maxPathLength:
		change.Refused = fmt.Sprint("its path is longer than the limit of ", maxPathLength)
	case change.New.Type() == "special":
		change.Refused = "it is a pipe, socket or device"
	case info.IsDir():
		differs := !change.Old.IsDir() || !untouched && change.Old.Mode.Perm()|s.granted(name) != change.New.Mode.Perm()|s.granted(name)
		if differs {
			s.found = append(s.found, change)
		}
		count := len(s.found)
		host.replaced = s.Overlay && (parent.replaced || host.exists && isOpaque(inLayer))
		err = s.walk(ctx, name, host)
		if differs && untouched && len(s.found) == count {
			s.found = s.found[:count-1] // the user has removed it
		}
		return err
	case change.Old != nil && s.matches(name, change.Old, change.New):
		return nil
	}
	s.add(change)
	if change.Old.IsDir() && change.Refused == "" {
		s.deleteContents(name, host)
	}
	return nil
}

// granted returns the permissions that agentbox adds to a folder in the layer. They are no change that the box has made.
func (s *scanner) granted(dir string) fs.FileMode {
	if s.Overlay && slices.ContainsFunc(s.Masked, func(name string) bool { return strings.HasPrefix(name, dir+"/") }) {
		return 0o700
	}
	return 0o500
}

// readable describes a path in the layer. It first makes the path readable by its owner, or the change could not be reviewed.
func (s *scanner) readable(name string, info fs.FileInfo) *Entry {
	entry := describe(filepath.Join(s.Files(), name), info)
	var needed fs.FileMode
	if info.IsDir() {
		needed = 0o500
	} else if info.Mode().IsRegular() {
		needed = 0o400
	}
	if entry.Mode&needed != needed {
		if root, err := os.OpenRoot(s.Files()); err == nil {
			entry.Mode |= needed
			_ = root.Chmod(name, entry.Mode)
			_ = root.Close()
		}
	}
	return entry
}

func describe(path string, info fs.FileInfo) *Entry {
	entry := &Entry{Mode: info.Mode(), Stamp: stampOf(info)}
	if entry.IsFile() {
		entry.Size = info.Size()
	} else if info.Mode().Type() == fs.ModeSymlink {
		entry.Link, _ = os.Readlink(path)
	}
	return entry
}

// fromProject fills in the project's side of a change.
func (s *scanner) fromProject(name string, parent projectFolder) (change Change, host projectFolder) {
	change.Path = name
	if !parent.exists || s.masked[name] {
		return change, host
	}
	info, err := os.Lstat(filepath.Join(s.Project, name))
	if err != nil {
		return change, host
	}
	changed := disk.Changed(info)
	recent := !changed.Before(s.Began)
	change.Old = describe(filepath.Join(s.Project, name), info)
	change.Stale = parent.moved || recent && !info.IsDir()
	// A new entry sets both the change time and the modification time of a folder. Moving the folder sets only the change time.
	return change, projectFolder{exists: info.IsDir(), moved: parent.moved || recent && changed.After(info.ModTime())}
}

func (s *scanner) add(change Change) {
	if change.Old.IsFile() && !strings.Contains(change.Path, "node_modules/") {
		change.Digest = s.digest(change.Path)
	}
	s.found = append(s.found, change)
}

// digest hashes a file of the project. It returns "" if the file is large or cannot be read.
func (l Layer) digest(name string) string {
	content, err := disk.ReadUntrusted(l.Project, name, maxTextSize)
	if err != nil {
		return ""
	}
	sum := sha256.Sum256(content)
	return string(sum[:])
}

func (s *scanner) delete(name string, parent projectFolder) {
	if change, host := s.fromProject(name, parent); change.Old != nil {
		s.add(change)
		s.deleteContents(name, host)
	}
}

func (s *scanner) deleteContents(dir string, host projectFolder) {
	if !host.exists {
		return
	}
	names, _ := namesIn(filepath.Join(s.Project, dir))
	slices.Sort(names)
	for _, name := range names {
		s.delete(path.Join(dir, name), host)
	}
}

// refuseForbidden returns the changes found, with all those in one git dir or masked path merged into one refused change.
func (s *scanner) refuseForbidden() []Change {
	const maxExamples = 3
	list, inside := s.found[:0], 0
	for _, change := range s.found {
		top, reason := s.masked.Covering(change.Path), "it was hidden from the box"
		if gitDir := gitDirIn(change.Path); gitDir != "" && (top == "" || len(gitDir) <= len(top)) {
			top, reason = gitDir, "it is git's own"
		}
		if top == "" {
			list = append(list, change)
			continue
		}
		if len(list) == 0 || list[len(list)-1].Path != top {
			whole := change
			whole.Refused = reason
			inside = 0
			if change.Path != top {
				whole = Change{Path: top, Old: &Entry{Mode: fs.ModeDir}, New: &Entry{Mode: fs.ModeDir}, Refused: reason}
			}
			list = append(list, whole)
		}
		if change.Path != top && change.New != nil && !change.New.IsDir() && inside < maxExamples {
			separator := ", "
			if inside == 0 {
				separator = "; the box wrote "
			}
			list[len(list)-1].Refused += separator + change.Path
			inside++
		}
	}
	return list
}

// matches reports whether the project's file or link is the same as the layer's.
func (l Layer) matches(name string, project, layer *Entry) bool {
	if project.Mode != layer.Mode || project.Size != layer.Size || project.Link != layer.Link {
		return false
	}
	return project.Size == 0 || sameContent(filepath.Join(l.Project, name), filepath.Join(l.Files(), name), project.Size)
}

func sameContent(a, b string, size int64) bool {
	var files [2]*os.File
	var buffers [2][]byte
	for i, name := range []string{a, b} {
		file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
		if err != nil {
			return false
		}
		defer file.Close()
		files[i] = file
		buffers[i] = make([]byte, min(size+1, 256<<10))
	}
	for {
		n, errA := io.ReadFull(files[0], buffers[0])
		m, errB := io.ReadFull(files[1], buffers[1])
		if same := bytes.Equal(buffers[0][:n], buffers[1][:m]); !same || errA != nil || errB != nil {
			return same && (errA == io.EOF || errA == io.ErrUnexpectedEOF) && errA == errB //nolint:errorlint // as ReadFull returns them
		}
	}
}

func isWhiteout(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.Mode()&fs.ModeCharDevice != 0 && stat.Rdev == 0
}

func isOpaque(dir string) bool {
	return slices.ContainsFunc([]string{"user.overlay.opaque", "trusted.overlay.opaque"}, func(attribute string) bool {
		value := make([]byte, 1)
		_, err := unix.Lgetxattr(dir, attribute, value)
		return err == nil && value[0] == 'y'
	})
}
