package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
)

// The limits of one checkpoint. They count only files that differ from the last commit.
const (
	maxFileBytes = 50 << 20
	maxBytes     = 500 << 20
	maxFiles     = 50_000
)

// Workspace is a box's files, and the store for their checkpoints.
type Workspace struct {
	Store
	Git *boxgit.Box
	// DryRun keeps Capture from writing contents to the store.
	DryRun bool
}

// capturer reads the files of one checkpoint.
type capturer struct {
	objects objectWriter
	files   int
	bytes   int64
}

// Save captures what survey finds, has describe set its reason, and adds it. It returns nil if the workspace is gone.
func (w Workspace) Save(ctx context.Context, survey Survey, describe func(*Checkpoint)) (*Checkpoint, error) {
	release, err := w.Lock(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	found, err := survey(ctx)
	if err != nil {
		return nil, err
	}
	captured, err := w.Capture(ctx, found)
	if captured == nil {
		return nil, err
	}
	describe(captured)
	return w.Add(captured)
}

// Survey finds the files that have changed.
type Survey func(context.Context) ([]boxgit.Checkout, error)

// Capture reads the files that a survey has found changed. It returns nil if the workspace is gone.
func (w Workspace) Capture(ctx context.Context, found []boxgit.Checkout) (*Checkpoint, error) {
	last, err := w.Last()
	if err != nil || len(found) == 0 || found[0].Repo.Path != "." {
		return nil, err
	}
	c := capturer{objects: objectWriter{dir: w.objects()}}
	if w.DryRun {
		c.objects.dir = ""
	}
	captured := &Checkpoint{Branch: found[0].Repo.Ref, Parent: w.Git.Parent, Blocked: w.Git.Blocked}
	for _, surveyed := range found {
		checkout := Checkout{Path: surveyed.Repo.Path, Head: surveyed.Head, Base: surveyed.Base}
		earlier := last.checkout(checkout.Path).byName()
		c.objects.useFormatOf(checkout.Head)
		for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(surveyed.Changed, surveyed.Unreadable)))) {
			inWorkspace := checkout.inWorkspace(strings.TrimSuffix(name, "/"))
			if w.Git.IsBlocked(inWorkspace) || w.Git.Repo(inWorkspace) != nil {
				continue
			}
			file, err := c.read(folder(surveyed.Dir), name, earlier[name])
			if err = cmp.Or(err, context.Cause(ctx)); err != nil {
				return nil, err
			}
			checkout.Files = append(checkout.Files, file)
		}
		captured.Checkouts = append(captured.Checkouts, checkout)
	}
	captured.StoreBytes = c.objects.written
	return captured, nil
}

// read fails only if the store cannot be written.
func (c *capturer) read(dir folder, name string, earlier File) (File, error) {
	leftOut := func(why string) (File, error) { return File{Name: Name(name), Content: Content{LeftOut: why}}, nil }
	if strings.HasSuffix(name, "/") {
		return leftOut("git does not look into it")
	}
	c.files++
	if c.files > maxFiles {
		return leftOut("past the limit of 50,000 changed files")
	}
	file, target, err := dir.open(name)
	switch {
	case isAbsent(err):
		return File{Name: Name(name)}, nil
	case err != nil:
		return leftOut("cannot be read")
	case file == nil:
		id, err := c.objects.write(strings.NewReader(target), int64(len(target)))
		return File{Name: Name(name), Content: Content{ID: id, Mode: fs.ModeSymlink}}, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return leftOut("cannot be read")
	case !info.Mode().IsRegular():
		return File{Name: Name(name)}, nil
	case info.Size() > maxFileBytes:
		return leftOut("larger than 50 MiB")
	case c.bytes+info.Size() > maxBytes:
		return leftOut("past the limit of 500 MiB of changed files")
	}
	c.bytes += info.Size()
	if earlier.Stamp == disk.Stamp(info) {
		return earlier, nil
	}
	saved := File{Name: Name(name), Content: Content{Mode: info.Mode().Perm()}}
	if time.Since(disk.Changed(info)) > time.Second { // some file systems keep only whole seconds
		saved.Stamp = disk.Stamp(info)
	}
	saved.ID, err = c.objects.write(file, info.Size())
	if errors.Is(err, io.EOF) {
		return leftOut("it was being written")
	}
	return saved, err
}
