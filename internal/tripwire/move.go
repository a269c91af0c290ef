package tripwire

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agentbox/internal/disk"
	"agentbox/internal/hazard"
)

// nestedRepoSuffix ends the stored name of a nested repository, so that a shell's prompt does not run git in it.
const nestedRepoSuffix = ".quarantined"

// openFolder opens dir below root, and follows no link at all. Even a link that stays inside root could lead into .git.
func openFolder(root, dir string, create bool) (fd int, err error) {
	const flags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	if fd, err = unix.Open(root, flags, 0); err != nil {
		return fd, err
	}
	for part := range strings.SplitSeq(dir, "/") {
		if create {
			_ = unix.Mkdirat(fd, part, 0o777)
		}
		next, err := unix.Openat(fd, part, flags, 0)
		_ = unix.Close(fd)
		if err != nil {
			return next, err
		}
		fd = next
	}
	return fd, nil
}

// rename moves a path from one root to another without following links. It makes the folders that the target needs.
func rename(fromRoot, from, toRoot, to string) error {
	source, err := openFolder(fromRoot, path.Dir(from), false)
	if err != nil {
		return err
	}
	defer unix.Close(source)
	target, err := openFolder(toRoot, path.Dir(to), true)
	if err != nil {
		return fmt.Errorf("cannot make the folder %s: %s", path.Dir(to), err.Error())
	}
	defer unix.Close(target)
	return unix.Renameat(source, path.Base(from), target, path.Base(to))
}

// moveToQuarantine moves workspace paths into one batch of the quarantine. If batch is empty, it starts a new batch.
func (w Wire) moveToQuarantine(names []string, batch string) error {
	if len(names) == 0 {
		return nil
	}
	if batch == "" {
		batch = time.Now().UTC().Format("2006-01-02T150405.000000-") + disk.RandomName()[:4]
	}
	dir := filepath.Join(w.Quarantine(), batch)
	errs := []error{os.MkdirAll(dir, 0o700)}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	for _, name := range names {
		stored := name
		if hazard.KindOfPath(name) == hazard.NestedRepository {
			stored += nestedRepoSuffix
		}
		err := rename(w.Workspace(), name, dir, stored)
		if errors.Is(err, fs.ErrPermission) {
			w.unlock(name)
			err = rename(w.Workspace(), name, dir, stored)
		}
		if err != nil && !vanished(err) {
			errs = append(errs, fmt.Errorf("cannot move %s: %w", name, err))
		}
	}
	// Emptied folders are removed only at the import. Later, a writer may be about to put its next file there.
	if batch == Imported {
		for _, name := range slices.Backward(names) {
			w.removeEmptied(path.Dir(name))
		}
	}
	return errors.Join(append(errs, disk.Write(filepath.Join(w.unreported(), batch), nil, 0o600))...)
}

func (w Wire) removeEmptied(dir string) {
	for ; dir != "."; dir = path.Dir(dir) {
		if err := os.Remove(filepath.Join(w.Workspace(), dir)); err != nil {
			return
		}
	}
}
