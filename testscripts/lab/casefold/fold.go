package main

import (
	"os"
	"path"
	"strings"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/hanwen/go-fuse/v2/fuse/nodefs"
	"github.com/hanwen/go-fuse/v2/fuse/pathfs"
)

// foldingFS passes each call on to the real folder, with the path spelled as it is stored there.
type foldingFS struct {
	pathfs.FileSystem
	folder string
}

// stored returns the spelling that a path has on disk. A name that does not exist stays as it is.
func (f *foldingFS) stored(name string) string {
	if _, err := os.Lstat(path.Join(f.folder, name)); err == nil || name == "" || name == "." {
		return name
	}
	parent, base := f.stored(path.Dir(name)), path.Base(name)
	// If the parent cannot be read, the call that is passed on reports why.
	entries, _ := os.ReadDir(path.Join(f.folder, parent))
	for _, entry := range entries {
		if strings.EqualFold(entry.Name(), base) {
			return path.Join(parent, entry.Name())
		}
	}
	return path.Join(parent, base)
}

// Rename can also change only the case of a name.
func (f *foldingFS) Rename(from, to string, caller *fuse.Context) fuse.Status {
	source, target := f.stored(from), f.stored(to)
	if source == target {
		target = path.Join(path.Dir(target), path.Base(to))
	}
	return f.FileSystem.Rename(source, target, caller)
}

func (f *foldingFS) Link(from, to string, caller *fuse.Context) fuse.Status {
	return f.FileSystem.Link(f.stored(from), f.stored(to), caller)
}

func (f *foldingFS) Symlink(target, name string, caller *fuse.Context) fuse.Status {
	return f.FileSystem.Symlink(target, f.stored(name), caller)
}

func (f *foldingFS) GetAttr(name string, caller *fuse.Context) (*fuse.Attr, fuse.Status) {
	return f.FileSystem.GetAttr(f.stored(name), caller)
}

func (f *foldingFS) Chmod(name string, mode uint32, caller *fuse.Context) fuse.Status {
	return f.FileSystem.Chmod(f.stored(name), mode, caller)
}

func (f *foldingFS) Chown(name string, uid, gid uint32, caller *fuse.Context) fuse.Status {
	return f.FileSystem.Chown(f.stored(name), uid, gid, caller)
}

func (f *foldingFS) Utimens(name string, accessed, modified *time.Time, caller *fuse.Context) fuse.Status {
	return f.FileSystem.Utimens(f.stored(name), accessed, modified, caller)
}

func (f *foldingFS) Truncate(name string, size uint64, caller *fuse.Context) fuse.Status {
	return f.FileSystem.Truncate(f.stored(name), size, caller)
}

func (f *foldingFS) Access(name string, mode uint32, caller *fuse.Context) fuse.Status {
	return f.FileSystem.Access(f.stored(name), mode, caller)
}

func (f *foldingFS) Mkdir(name string, mode uint32, caller *fuse.Context) fuse.Status {
	return f.FileSystem.Mkdir(f.stored(name), mode, caller)
}

func (f *foldingFS) Mknod(name string, mode, device uint32, caller *fuse.Context) fuse.Status {
	return f.FileSystem.Mknod(f.stored(name), mode, device, caller)
}

func (f *foldingFS) Rmdir(name string, caller *fuse.Context) fuse.Status {
	return f.FileSystem.Rmdir(f.stored(name), caller)
}

func (f *foldingFS) Unlink(name string, caller *fuse.Context) fuse.Status {
	return f.FileSystem.Unlink(f.stored(name), caller)
}

func (f *foldingFS) Open(name string, flags uint32, caller *fuse.Context) (nodefs.File, fuse.Status) {
	return f.FileSystem.Open(f.stored(name), flags, caller)
}

func (f *foldingFS) Create(name string, flags, mode uint32, caller *fuse.Context) (nodefs.File, fuse.Status) {
	return f.FileSystem.Create(f.stored(name), flags, mode, caller)
}

func (f *foldingFS) OpenDir(name string, caller *fuse.Context) ([]fuse.DirEntry, fuse.Status) {
	return f.FileSystem.OpenDir(f.stored(name), caller)
}

func (f *foldingFS) Readlink(name string, caller *fuse.Context) (string, fuse.Status) {
	return f.FileSystem.Readlink(f.stored(name), caller)
}
