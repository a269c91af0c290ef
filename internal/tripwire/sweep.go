package tripwire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"agentbox/internal/disk"
	"agentbox/internal/hazard"
)

const (
	// maxPath leaves room for the workspace's own path within the shortest path limit of any supported system.
	maxPath = 768
	tooDeep = "too-deep"
	// gitPipe is a FIFO with a name such as .gitignore, on which git waits for ever.
	gitPipe = "pipe"
)

// sweep finds the paths that must go to the quarantine. A writer that races with a sweep can mislead it, but the writer's next
// event then starts another sweep.
type sweep struct {
	Wire
	trusted trusted
	// watch, if set, is called for each folder before the folder is read.
	watch   func(dir string, fd int)
	found   []string
	entries int
	err     error
}

func (w Wire) newSweep() (*sweep, error) {
	trusted, err := w.readTrusted()
	return &sweep{Wire: w, trusted: trusted}, err
}

func (s *sweep) onDisk(name string) string { return filepath.Join(s.Workspace(), name) }

func vanished(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP)
}

// folder checks everything in and below dir. If dir is a configuration folder or lies in one, kind is that folder's hazard kind.
func (s *sweep) folder(ctx context.Context, dir, kind string) {
	s.err = cmp.Or(s.err, context.Cause(ctx))
	if s.err != nil {
		return
	}
	fd, err := openFolder(s.Workspace(), dir, false)
	if errors.Is(err, fs.ErrPermission) { // a folder that cannot be listed can still have a file that is opened by name
		s.unlock(dir)
		fd, err = openFolder(s.Workspace(), dir, false)
	}
	var entries []fs.DirEntry
	if err == nil {
		if s.watch != nil {
			s.watch(dir, fd)
		}
		file := os.NewFile(uintptr(fd), s.onDisk(dir))
		entries, err = file.ReadDir(maxEntries)
		_ = file.Close()
	}
	s.entries += len(entries)
	if s.entries >= maxEntries {
		s.err = fmt.Errorf("it has more than the limit of %d entries", maxEntries)
	} else if err != nil && !errors.Is(err, io.EOF) && (!vanished(err) || dir == ".") {
		s.err = fmt.Errorf("cannot read %s: %w", dir, err)
	}
	for _, entry := range entries {
		s.entry(ctx, dir, entry.Name(), entry.Type(), kind)
	}
}

// entry checks one entry of dir. outer is the hazard kind of the configuration folder that dir is or lies in, if any.
func (s *sweep) entry(ctx context.Context, dir, base string, mode fs.FileMode, outer string) {
	own := hazard.KindOfEntry(dir, base)
	kind := cmp.Or(outer, own)
	mayBeHead := len(base) >= len("head") && hazard.Fold(base) == "head"
	if kind == "" && mode.IsRegular() && !mayBeHead && len(dir)+len(base) < maxPath {
		return
	}
	name := path.Join(dir, base)
	var caught bool
	switch {
	case name == ".git": // The box cannot write the workspace's own .git, as another is mounted in its place.
	case own == hazard.NestedRepository || len(name) > maxPath:
		caught = true
	case mode.IsDir():
		s.folder(ctx, name, kind)
	case kind != "" || mode == fs.ModeNamedPipe && strings.HasPrefix(hazard.Fold(base), ".git"):
		caught = true
	case mayBeHead && (disk.Exists(s.onDisk(dir+"/objects")) || disk.Exists(s.onDisk(dir+"/commondir"))):
		caught = true // Without its HEAD, the folder is no repository.
	case mode == fs.ModeSymlink:
		target, err := os.Readlink(s.onDisk(name))
		caught = errors.Is(err, fs.ErrPermission) || err == nil && hazard.MayLeadOut(s.Workspace(), name, target)
	}
	if caught && !s.trusted.covers(s.Workspace(), name) {
		s.found = append(s.found, name)
	}
}

// path checks a path that an event has named.
func (s *sweep) path(ctx context.Context, name string) {
	dir, base := path.Dir(name), path.Base(name)
	info, err := os.Lstat(s.onDisk(name))
	if errors.Is(err, fs.ErrPermission) {
		s.unlock(name)
		info, err = os.Lstat(s.onDisk(name))
	}
	switch {
	case name == ".":
		s.folder(ctx, ".", "")
	case vanished(err):
	case err != nil:
		s.err = err
	case slices.Contains([]string{"objects", "commondir"}, hazard.Fold(base)):
		s.path(ctx, path.Join(dir, "HEAD"))
		fallthrough
	default:
		s.entry(ctx, dir, base, info.Mode().Type(), hazard.KindOfPath(dir))
	}
}

// unlock gives the owner all rights to a folder, and to those above it.
func (w Wire) unlock(dir string) {
	if dir == "." {
		if info, err := os.Lstat(w.Workspace()); err == nil {
			_ = os.Chmod(w.Workspace(), info.Mode().Perm()|0o700)
		}
		return
	}
	w.unlock(path.Dir(dir))
	if root, err := os.OpenRoot(w.Workspace()); err == nil {
		if info, err := root.Lstat(dir); err == nil && info.IsDir() && info.Mode().Perm()&0o700 != 0o700 {
			_ = root.Chmod(dir, info.Mode().Perm()|0o700)
		}
		_ = root.Close()
	}
}
