package checkpoint

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"agentbox/internal/disk"
)

// folder is the real path of a checkout. Its methods follow no link, even one that appears while they run.
// An os.Root would follow those that stay inside, and so could be led to a file that is blocked in the box.
type folder string

// inParent calls use with the open folder that holds a path, and the path's last part.
func (f folder) inParent(name string, use func(parent int, base string) error) error {
	parent, err := disk.OpenReal(filepath.Join(string(f), path.Dir(name)))
	if err != nil {
		return err
	}
	defer parent.Close()
	return use(int(parent.Fd()), path.Base(name))
}

// isAbsent is true for the errors of a path that is missing, or that lies below a file or a link.
func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// open returns either an open file, which may be of any type, or a link's target.
func (f folder) open(name string) (file *os.File, target string, err error) {
	err = f.inParent(name, func(parent int, base string) error {
		buffer := make([]byte, unix.PathMax)
		if length, err := unix.Readlinkat(parent, base, buffer); err == nil {
			target = string(buffer[:length])
			return nil
		}
		descriptor, err := unix.Openat(parent, base, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err == nil {
			file = os.NewFile(uintptr(descriptor), name)
		}
		return err
	})
	return file, target, err
}

// remove removes a file or a link, and then the folders that this has left empty.
func (f folder) remove(name string) error {
	err := f.inParent(name, func(parent int, base string) error { return unix.Unlinkat(parent, base, 0) })
	if err != nil && !isAbsent(err) {
		return err
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if f.inParent(dir, func(parent int, base string) error { return unix.Unlinkat(parent, base, unix.AT_REMOVEDIR) }) != nil {
			break
		}
	}
	return nil //nolint:nilerr // a folder that is not empty stays
}

func (f folder) makeParents(name string) error {
	dir := path.Dir(name)
	if dir == "." || disk.IsDir(filepath.Join(string(f), dir)) {
		return nil
	}
	if err := f.makeParents(dir); err != nil {
		return err
	}
	return f.inParent(dir, func(parent int, base string) error { return unix.Mkdirat(parent, base, 0o777) })
}

// put replaces a file or a link in one step. A link's content is its target.
func (f folder) put(name string, mode fs.FileMode, fill func(io.Writer) error) error {
	if err := f.makeParents(name); err != nil {
		return err
	}
	return f.inParent(name, func(parent int, base string) error {
		temporary := disk.Unfinished + disk.RandomName()
		err := create(parent, temporary, mode, fill)
		if err == nil {
			_ = unix.Unlinkat(parent, base, unix.AT_REMOVEDIR) // an empty folder may be in the way
			err = unix.Renameat(parent, temporary, parent, base)
		}
		if err != nil {
			_ = unix.Unlinkat(parent, temporary, 0)
		}
		return err
	})
}

func create(parent int, name string, mode fs.FileMode, fill func(io.Writer) error) error {
	if mode.Type() == fs.ModeSymlink {
		var target strings.Builder
		if err := fill(&target); err != nil {
			return err
		}
		return unix.Symlinkat(target.String(), parent, name)
	}
	descriptor, err := unix.Openat(parent, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(descriptor), name)
	return errors.Join(fill(file), file.Chmod(mode.Perm()), file.Close())
}
