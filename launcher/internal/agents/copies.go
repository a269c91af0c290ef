package agents

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"agentbox/internal/disk"
	"agentbox/launcher/internal/apply"
)

const (
	maxCopySize  = 16 << 20
	maxCopyFiles = 2000
)

var errCopyTooLarge = errors.New("it has more than 16 MiB or 2000 files to copy")

// Copy is the content of a file, or of a folder with its links resolved.
type Copy struct {
	// Files have each folder before what it holds. The first is the whole, and is named ".".
	Files []CopiedFile
	size  int
}

// CopiedFile is a file or a folder.
type CopiedFile struct {
	Name    string
	Mode    fs.FileMode
	Content []byte
}

// IsFolder reports whether the whole is one.
func (c *Copy) IsFolder() bool { return c.Files[0].Mode.IsDir() }

// InFolder returns a folder that holds only the copied file, under a name.
func (c *Copy) InFolder(name string) *Copy {
	file := c.Files[0]
	file.Name = name
	return &Copy{Files: []CopiedFile{{Name: ".", Mode: fs.ModeDir}, file}}
}

func (r *setupReader) addCopy(origin, target, place string) {
	copied := &Copy{}
	if err := r.copyInto(copied, target, "."); err != nil {
		r.refuse("the box does not get %s: %v", origin, err)
	} else if len(copied.Files) > 0 {
		r.Items = append(r.Items, Item{Origin: origin, Source: target, Place: place, Copy: copied})
	}
}

// copyInto adds what is at a real path. It passes over anything but files and folders.
func (r *setupReader) copyInto(c *Copy, source, name string) error {
	if info, err := os.Lstat(source); err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return err
	}
	if len(c.Files) >= maxCopyFiles {
		return errCopyTooLarge
	}
	file, err := readReal(source, maxCopySize-c.size)
	if err != nil {
		return err
	}
	file.Name = name
	c.Files = append(c.Files, file)
	c.size += len(file.Content)
	if !file.Mode.IsDir() {
		return nil
	}
	for _, entry := range r.list(source) {
		target, found := r.follow(source, entry.Name())
		if !found || disk.IsWithin(target, source) { // a link to a parent would never end
			continue
		}
		if err := r.copyInto(c, target, filepath.Join(name, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

// readReal reads a real path whose folder a box may be writing.
func readReal(path string, limit int) (CopiedFile, error) {
	file, err := disk.OpenReal(path)
	if err != nil {
		return CopiedFile{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return CopiedFile{}, err
	}
	if info.IsDir() {
		return CopiedFile{Mode: info.Mode()}, nil
	}
	if !info.Mode().IsRegular() {
		return CopiedFile{}, errors.New("it is neither a file nor a folder")
	}
	content, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(content) > limit {
		err = errCopyTooLarge
	}
	return CopiedFile{Mode: info.Mode(), Content: content}, err
}

// WriteCopy is the operation that makes a path, which no running box can write, hold a copy and nothing else.
type WriteCopy struct {
	apply.HostOnly
	Path string
	Copy *Copy
}

func (WriteCopy) Describe() []string { return nil }

// Apply changes files in place, since a kept container that runs has them mounted.
func (w WriteCopy) Apply(context.Context, *apply.Target) error {
	errs := []error{os.MkdirAll(filepath.Dir(w.Path), 0o700)}
	_ = filepath.WalkDir(w.Path, func(path string, entry fs.DirEntry, err error) error {
		name, _ := disk.Within(w.Path, path)
		same := func(file CopiedFile) bool { return file.Name == name && file.Mode.Type() == entry.Type() }
		if err == nil && !slices.ContainsFunc(w.Copy.Files, same) {
			errs = append(errs, os.RemoveAll(path))
		}
		return nil
	})
	for _, file := range w.Copy.Files {
		errs = append(errs, file.write(filepath.Join(w.Path, file.Name)))
	}
	return errors.Join(errs...)
}

func (f CopiedFile) write(path string) error {
	if f.Mode.IsDir() {
		return os.MkdirAll(path, 0o700)
	}
	mode := f.Mode&0o100 | 0o600
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, f.Content) {
		return os.Chmod(path, mode)
	}
	return errors.Join(os.WriteFile(path, f.Content, mode), os.Chmod(path, mode))
}
