// Package disk holds the file operations that must survive a crash, a second agentbox or a hostile folder.
package disk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"
)

// replace has fill make a file at a temporary name, and then gives that file its real name in one step.
func replace(path, temporary string, fill func() error) error {
	err := fill()
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary)
	}
	return err
}

// writeFile opens a file with flags, has write fill it, and closes it.
func writeFile(path string, flags int, mode fs.FileMode, write func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|flags, mode)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

// Write replaces a file in one step, making its folder if need be. It does not wait for the
// disk: a flush would cost more than all else that a warm launch does.
func Write(path string, data []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temporary := path + ".tmp-" + RandomName()
	return replace(path, temporary, func() error { return os.WriteFile(temporary, data, mode) })
}

// WriteDurably is Write for a private file that has to survive a loss of power.
func WriteDurably(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	temporary := filepath.Join(dir.Name(), ".tmp-"+RandomName())
	err = replace(path, temporary, func() error {
		return writeFile(temporary, os.O_CREATE|os.O_EXCL, 0o600, func(file *os.File) error {
			_, err := file.Write(data)
			return errors.Join(err, file.Sync())
		})
	})
	if err != nil {
		return err
	}
	return dir.Sync()
}

// Unfinished is in the name of a file that Create is still writing.
const Unfinished = ".agentbox-unfinished-"

// Create writes a file for the user, who sees all of it or none. A device or pipe is written to directly.
func Create(path string, write func(io.Writer) error) error {
	path = Real(path)
	fill := func(file *os.File) error { return write(file) }
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return writeFile(path, 0, 0, fill)
	}
	temporary := path + Unfinished + RandomName()
	return replace(path, temporary, func() error { return writeFile(temporary, os.O_CREATE|os.O_EXCL, 0o666, fill) })
}

// WriteIfChanged is Write for a private file that is mostly the same as last time.
func WriteIfChanged(path string, data []byte) error {
	if existing, err := os.ReadFile(path); err == nil && string(existing) == string(data) {
		return nil
	}
	return Write(path, data, 0o600)
}

// Copy copies a regular file with its mode and time.
func Copy(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Chmod(info.Mode().Perm()), target.Close(), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

// MoveAside moves path into a folder, under a new name that ends in label, and returns its new place.
// It tries each of dirs, since a rename cannot leave the file system.
func MoveAside(path string, dirs []string, label string) (place string, err error) {
	name := time.Now().Format("2006-01-02T150405") + "-" + RandomName()[:4] + "-" + label
	for _, dir := range dirs {
		place = filepath.Join(dir, name)
		err = os.MkdirAll(dir, 0o700)
		if err == nil {
			err = os.Rename(path, place)
		}
		if err == nil {
			break
		}
	}
	return place, err
}

// Link makes path a symbolic link to target in one step.
func Link(target, path string) error {
	temporary := path + ".tmp-" + RandomName()
	return replace(path, temporary, func() error { return os.Symlink(target, temporary) })
}

// OpenUntrusted opens a regular file in a folder that a box can write. It follows no link out of
// dir and does not wait on a named pipe.
func OpenUntrusted(dir, name string) (*os.File, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(fmt.Errorf("%s is not a regular file", file.Name()), file.Close())
	}
	return file, nil
}

// ReadUntrusted reads what OpenUntrusted opens, up to limit bytes.
func ReadUntrusted(dir, name string, limit int64) ([]byte, error) {
	file, err := OpenUntrusted(dir, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", file.Name(), limit)
	}
	return data, err
}

// RemoveAll removes a tree even where it holds read-only folders, as package caches do.
func RemoveAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	if IsDir(path) && !IsLink(path) {
		_ = os.Chmod(path, 0o700)
	}
	if root, err := os.OpenRoot(path); err == nil {
		_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = root.Chmod(name, 0o700)
			}
			return nil
		})
		_ = root.Close()
	}
	return os.RemoveAll(path)
}

// RemoveLargeTree is RemoveAll on several processors, for a tree that may have many thousands of files.
func RemoveLargeTree(path string) error {
	if IsLink(path) {
		return RemoveAll(path)
	}
	if root, err := os.OpenRoot(path); err == nil {
		var removing errgroup.Group
		removing.SetLimit(2 * runtime.NumCPU())
		branches, _ := fs.Glob(root.FS(), "*/*")
		for _, branch := range branches {
			removing.Go(func() error { return root.RemoveAll(branch) })
		}
		_ = removing.Wait() // RemoveAll deals with what is left
		_ = root.Close()
	}
	return RemoveAll(path)
}

// Lock takes a lock that the kernel frees if this process dies. It calls waiting if the lock stays
// busy for a second. The release function may be called more than once.
func Lock(ctx context.Context, path string, waiting func()) (release func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	defer time.AfterFunc(time.Second, waiting).Stop()
	lock := flock.New(path)
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, LockError(path, err)
	}
	return func() { _ = lock.Unlock() }, nil
}

// LockOp is the Op of a LockError.
const LockOp = "flock"

// LockError adds the path to the bare error of a file system that has no locks. Other errors, and nil, stay as they are.
func LockError(path string, err error) error {
	if errors.Is(err, syscall.ENOLCK) || errors.Is(err, errors.ErrUnsupported) {
		return &fs.PathError{Op: LockOp, Path: path, Err: err}
	}
	return err
}

// Held reports whether a process holds the lock at path exclusively. To find out, it takes a shared lock for a moment.
func Held(path string) bool {
	lock := flock.New(path)
	free, err := lock.TryRLock()
	_ = lock.Unlock()
	return err == nil && !free
}

// CreateLocked makes an empty file and locks it. The lock lasts until this process, and every program that has inherited the
// file, has closed it.
func CreateLocked(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(LockError(path, err), file.Close())
	}
	return file, nil
}

// FreeBytes returns the bytes that are left on a path's file system, or the largest number if that does not say.
func FreeBytes(path string) int64 {
	var stat syscall.Statfs_t
	if syscall.Statfs(path, &stat) != nil || stat.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(min(stat.Bavail, 1<<32) * uint64(stat.Bsize))
}

// IsFull reports whether a path's file system has so little room that it explains a failed write.
func IsFull(path string) bool { return FreeBytes(path) < 1<<20 }
