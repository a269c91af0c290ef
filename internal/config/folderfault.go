package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// ownFolder is a folder that agentbox has to write, with the variable that chooses its place.
type ownFolder struct{ name, path, variable string }

// Explain gives an error its true cause and fix if it comes from a cache or state folder that cannot be written or
// cannot hold a lock. Whichever step met the fault will have guessed at another cause. Other errors stay as they are.
func (d Dirs) Explain(err error) error {
	failure, found := fileFailure(err)
	if !found {
		return err
	}
	for _, folder := range []ownFolder{{"cache", d.Cache, "XDG_CACHE_HOME"}, {"state", d.State, "XDG_STATE_HOME"}} {
		if os.Getenv("AGENTBOX_HOME") != "" {
			folder.variable = "AGENTBOX_HOME"
		}
		inside := disk.IsWithin(folder.path, failure.Path)
		above := disk.IsWithin(failure.Path, folder.path)
		if !inside && (!above || failure.Op != "mkdir") {
			continue
		}
		if problem := folder.explain(failure); problem != nil {
			return problem
		}
	}
	return err
}

// Probe tries to write and lock a file in the cache and state folders, as far as they exist. It leaves nothing behind.
func (d Dirs) Probe() error {
	for _, dir := range []string{d.Cache, d.State} {
		if !disk.Exists(dir) {
			continue
		}
		path := filepath.Join(dir, ".probe-"+disk.RandomName())
		file, err := disk.CreateLocked(path)
		_ = os.Remove(path)
		if err != nil {
			return d.Explain(err)
		}
		_ = file.Close()
	}
	return nil
}

func fileFailure(err error) (*fs.PathError, bool) {
	if link, found := errors.AsType[*os.LinkError](err); found {
		return &fs.PathError{Op: link.Op, Path: link.New, Err: link.Err}, true
	}
	return errors.AsType[*fs.PathError](err)
}

func (f ownFolder) explain(failure *fs.PathError) *ui.Problem {
	if failure.Op == disk.LockOp {
		return ui.Fail("the file system of the %s folder %s cannot lock files: %w", f.name, f.path, failure).
			Hint("set %s to a folder on a local disk", f.variable)
	}
	problem := ui.Fail("cannot write in the %s folder %s: %w", f.name, f.path, failure)
	elsewhere := "set " + f.variable + " to a folder that you can write"
	if errors.Is(failure, syscall.EROFS) {
		return problem.Hint("%s", elsewhere)
	}
	blocker, info := nearestExisting(failure.Path)
	below, inside := disk.Within(f.path, blocker)
	// Deeper down are a box's own files, whose modes say nothing about the folder.
	isDeep := inside && strings.Count(below, "/") > 1 && unix.Access(f.path, unix.W_OK) == nil
	isOwn := info != nil && disk.Owner(info) == os.Getuid()
	switch {
	case info == nil, isDeep:
		return nil
	case errors.Is(failure, syscall.ENOTDIR) && failure.Op == "mkdir":
		return problem.Hint("move the file %s away, or %s", blocker, elsewhere)
	case !errors.Is(failure, syscall.EACCES):
		return nil
	case !isOwn && inside:
		return problem.Hint("%s belongs to another user: run `sudo chown -R %d %s`, or %s", blocker, os.Getuid(), ui.Quote(blocker), elsewhere)
	case !isOwn:
		return problem.Hint("%s belongs to another user: %s", blocker, elsewhere)
	case inside:
		return problem.Hint("run `chmod -R u+rwX %s`, or %s", ui.Quote(f.path), elsewhere)
	}
	return problem.Hint("run `chmod u+rwx %s`, or %s", ui.Quote(blocker), elsewhere)
}

// nearestExisting returns path, or else the closest folder above it that can be seen.
func nearestExisting(path string) (string, fs.FileInfo) {
	for {
		info, err := os.Stat(path)
		if err == nil || path == filepath.Dir(path) {
			return path, info
		}
		path = filepath.Dir(path)
	}
}
