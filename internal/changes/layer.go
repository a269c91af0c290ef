package changes

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// Layer is a project with a throwaway layer on it.
type Layer struct {
	// Project is a real path. Dir holds the layer's own files.
	Project, Dir string
	// Overlay is true if Files is the upper folder of an overlay mount, and false if it is a copy of the project.
	Overlay bool
	// Masked are the paths that the box does not see.
	Masked []string
	// Began is a time just before the box could first read the project.
	Began time.Time
}

// Files is the folder that the box writes.
func (l Layer) Files() string { return filepath.Join(l.Dir, "files") }

// Lower is a link to the project, whose own path may not fit in a mount option.
func (l Layer) Lower() string { return filepath.Join(l.Dir, "lower") }

// Work is the overlay's work folder.
func (l Layer) Work() string { return filepath.Join(l.Dir, "work") }

func (l Layer) manifestFile() string { return filepath.Join(l.Dir, "manifest") }
func (l Layer) listFile() string     { return filepath.Join(l.Dir, "changes") }

// Make makes a layer without changes.
func (l Layer) Make(ctx context.Context) error {
	info, err := os.Stat(l.Project)
	if err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(l.Files(), 0o700), os.Chmod(l.Files(), info.Mode().Perm()|0o700)); err != nil {
		return err
	}
	if !l.Overlay {
		stamps := map[string]string{}
		if err := l.copyTree(ctx, ".", NewPathSet(l.Masked), stamps); err != nil {
			return err
		}
		return save(l.manifestFile(), stamps)
	}
	errs := []error{os.Mkdir(l.Work(), 0o700), os.Symlink(l.Project, l.Lower())}
	var masked []string
	for _, name := range slices.Sorted(slices.Values(l.Masked)) {
		if NewPathSet(masked).Covering(name) == "" {
			masked = append(masked, name)
			errs = append(errs, l.mask(name))
		}
	}
	return errors.Join(errs...)
}

// mask writes a whiteout, so that the box finds nothing at that path.
func (l Layer) mask(name string) error {
	for end := range len(name) {
		if name[end] != '/' {
			continue
		}
		info, err := os.Lstat(filepath.Join(l.Project, name[:end]))
		if err != nil || !info.IsDir() {
			return nil //nolint:nilerr // there is nothing to mask
		}
		dir := filepath.Join(l.Files(), name[:end])
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, info.Mode().Perm()|0o700)); err != nil {
			return err
		}
	}
	// A whiteout is harmless if the project lacks the name: the kernel does not list it.
	return syscall.Mknod(filepath.Join(l.Files(), name), syscall.S_IFCHR, 0)
}

// copyTree copies a folder of the project into the layer, and records each copy's stamp. It leaves out what the user cannot
// read, which the box could not read either.
func (l Layer) copyTree(ctx context.Context, dir string, masked PathSet, stamps map[string]string) error {
	entries, _ := os.ReadDir(filepath.Join(l.Project, dir))
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		from, to := filepath.Join(l.Project, name), filepath.Join(l.Files(), name)
		info, err := entry.Info()
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil || masked[name]:
			continue
		case info.IsDir():
			if err = os.Mkdir(to, 0o700); err == nil {
				err = errors.Join(l.copyTree(ctx, name, masked, stamps), os.Chmod(to, info.Mode().Perm()|0o500))
			}
		case info.Mode().IsRegular():
			if err = disk.Copy(from, to); errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
				continue
			}
		case info.Mode().Type() == fs.ModeSymlink:
			target, _ := os.Readlink(from)
			err = os.Symlink(target, to)
		default:
			continue
		}
		if err == nil {
			info, err = os.Lstat(to)
		}
		if err != nil {
			return err
		}
		stamps[name] = stampOf(info)
	}
	return nil
}

// Changes scans the layer once and stores the list. Later calls return that list, so that what is applied is what was shown.
func (l Layer) Changes(ctx context.Context) ([]Change, error) {
	list, err := load[[]Change](l.listFile())
	if !errors.Is(err, fs.ErrNotExist) {
		return list, err
	}
	if list, err = l.Scan(ctx); err != nil {
		return nil, err
	}
	_ = save(l.listFile(), list) // on a full disk the next call looks again
	return list, nil
}

// Forget makes the next call of Changes look again, for a layer that a box is about to write.
func (l Layer) Forget() { _ = os.Remove(l.listFile()) }

const formatVersion = 1

// save uses gob, as JSON would change a name that is not UTF-8.
func save[T any](path string, value T) error {
	return disk.Create(path, func(out io.Writer) error {
		encoder := gob.NewEncoder(out)
		return errors.Join(encoder.Encode(formatVersion), encoder.Encode(value))
	})
}

func load[T any](path string) (value T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return value, err
	}
	defer file.Close()
	var version int
	decoder := gob.NewDecoder(bufio.NewReader(file))
	err = decoder.Decode(&version)
	if version > formatVersion {
		return value, ui.NewerFormat(path, version)
	}
	if err == nil {
		err = decoder.Decode(&value)
	}
	if err != nil {
		return value, ui.Fail("%s is damaged", path).Hint("delete that file, and run this again")
	}
	return value, nil
}
