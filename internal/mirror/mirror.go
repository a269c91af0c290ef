// Package mirror copies a project to a box's folder, and keeps doing so as the user edits it.
package mirror

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"

	"agentbox/internal/disk"
)

// Mirror is a one-way copy of a project. What the box writes in the copy never goes back.
type Mirror struct {
	From string `json:"from"`
	// Dir holds the copy in a folder named Files.
	Dir string `json:"dir"`
	// Masked are paths that the box never gets.
	Masked []string `json:"masked"`
}

// Files is the part of Dir that the box has.
const Files = "files"

// boxOwnedFolder is a folder that the box writes, so the user's edits in it are never passed on.
type boxOwnedFolder struct {
	// marker is a file that shows the kind of project, and path is relative to the marker's folder.
	marker, path string
	// seeded is true if the first copy includes the folder.
	seeded bool
}

var boxOwned = []boxOwnedFolder{
	{marker: "composer.json", path: "vendor"},
	{marker: "Gemfile", path: "vendor/bundle"},
	{marker: "Cargo.toml", path: "target"},
	{marker: "artisan", path: "storage", seeded: true},
	{marker: "artisan", path: "bootstrap/cache", seeded: true},
	{marker: "artisan", path: "public/build", seeded: true},
	{marker: "artisan", path: "public/hot"},
}

type copier struct {
	Mirror
	// to is Dir, opened as a root so that a link which the box has made cannot lead a write out of it.
	to *os.Root
	// watcher is nil for the first copy.
	watcher *fsnotify.Watcher
}

// Fill makes the first copy.
func (m Mirror) Fill(ctx context.Context) (err error) {
	c := copier{Mirror: m}
	if err := os.MkdirAll(filepath.Join(m.Dir, Files), 0o700); err != nil {
		return err
	}
	if c.to, err = os.OpenRoot(m.Dir); err != nil {
		return err
	}
	defer c.to.Close()
	return c.sync(ctx, ".", false)
}

// Follow brings the copy up to date, and returns once it is watching the project. It then copies each edit until ctx ends.
func (m Mirror) Follow(ctx context.Context, onError func(error)) (err error) {
	c := copier{Mirror: m}
	if c.to, err = os.OpenRoot(m.Dir); err != nil {
		return err
	}
	if c.watcher, err = fsnotify.NewWatcher(); err != nil {
		return err
	}
	if err = c.sync(ctx, ".", false); err == nil {
		go c.copyEdits(ctx, onError)
	}
	return err
}

func (c copier) copyEdits(ctx context.Context, onError func(error)) {
	// The delay lets an editor finish a save, which may truncate or move the file first.
	const debounce = 15 * time.Millisecond
	dirty, moved := map[string]bool{}, map[string]bool{}
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			_ = c.watcher.Close()
			_ = c.to.Close()
			return
		case event := <-c.watcher.Events:
			if name, inside := disk.Within(c.From, event.Name); inside && event.Name != "" {
				dirty[name] = true
				if event.Has(fsnotify.Rename) && name != "." {
					moved[name] = true
				}
			}
		case <-c.watcher.Errors: //nolint:errcheck // whichever it is, events were lost
			dirty["."] = true
		case <-due:
			c.syncBatch(ctx, dirty, moved, onError)
			clear(moved)
			clear(dirty)
			due = nil
		}
		if due == nil && len(dirty) > 0 {
			due = time.After(debounce)
		}
	}
}

// syncBatch removes the moved folders from the copy, and then brings the dirty paths up to date.
func (c copier) syncBatch(ctx context.Context, dirty, moved map[string]bool, onError func(error)) {
	for name := range moved {
		if err := c.removeMoved(name); err != nil {
			onError(err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(dirty)) {
		if err := c.sync(ctx, name, true); err != nil {
			onError(err)
		}
	}
}

// removeMoved removes the copy and the watches of a folder that has moved. The watches would go on reporting the folder's old
// name, which another folder may have taken.
func (c copier) removeMoved(name string) error {
	to := path.Join(Files, name)
	if existing, _ := c.to.Lstat(to); existing == nil || !existing.IsDir() || c.skips(name) {
		return nil
	}
	for _, watched := range c.watcher.WatchList() {
		if disk.IsWithin(filepath.Join(c.From, name), watched) {
			_ = c.watcher.Remove(watched)
		}
	}
	return c.to.RemoveAll(to)
}

func (c copier) skips(name string) bool {
	if slices.Contains([]string{".git", "node_modules", ".venv", "__pycache__"}, path.Base(name)) || slices.Contains(c.Masked, name) {
		return true
	}
	for _, folder := range boxOwned {
		if folder.seeded && c.watcher == nil {
			continue
		}
		if dir, ends := strings.CutSuffix("/"+name, "/"+folder.path); ends && disk.Exists(filepath.Join(c.From, dir, folder.marker)) {
			return true
		}
	}
	return false
}

// sync brings one path up to date. If edited is true, an event has named the path, and a file is copied even if its size and
// time are unchanged.
func (c copier) sync(ctx context.Context, name string, edited bool) error {
	if c.skips(name) || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	from, to := filepath.Join(c.From, name), path.Join(Files, name)
	info, err := os.Lstat(from)
	if err != nil {
		if name == "." {
			return err
		}
		return c.to.RemoveAll(to)
	}
	existing, _ := c.to.Lstat(to)
	if existing != nil && (existing.Mode().Type() != info.Mode().Type() || info.Mode().Type() == fs.ModeSymlink) {
		if err := c.to.RemoveAll(to); err != nil {
			return err
		}
		existing = nil
	}
	switch {
	case info.IsDir():
		return c.syncFolder(ctx, name, existing != nil)
	case info.Mode().Type() == fs.ModeSymlink:
		target, _ := os.Readlink(from)
		return c.to.Symlink(target, to)
	case !info.Mode().IsRegular() || !edited && existing != nil && existing.Size() == info.Size() && existing.ModTime().Equal(info.ModTime()):
		return nil
	}
	return c.copyFile(from, to, info)
}

func (c copier) syncFolder(ctx context.Context, name string, exists bool) error {
	from := filepath.Join(c.From, name)
	if !exists {
		if err := c.to.MkdirAll(path.Join(Files, name), 0o755); err != nil {
			return err
		}
	}
	if c.watcher != nil {
		if err := c.watcher.Add(from); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return errors.New("cannot watch " + from + " (on Linux, raise fs.inotify.max_user_watches): " + err.Error())
		}
	}
	entries, _ := os.ReadDir(from)
	for _, entry := range entries {
		if err := c.sync(ctx, path.Join(name, entry.Name()), false); err != nil {
			return err
		}
	}
	return nil
}

// copyFile writes a file outside the box's view and then renames it, so that a dev server never reads half a file.
func (c copier) copyFile(from, to string, info fs.FileInfo) error {
	const incoming = "incoming"
	source, err := os.Open(from)
	if err != nil {
		return nil // it has gone, or the box could not read it either
	}
	defer source.Close()
	_ = c.to.Remove(incoming)
	target, err := c.to.OpenFile(incoming, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	if err = errors.Join(err, target.Close(), c.to.Chtimes(incoming, info.ModTime(), info.ModTime())); err != nil {
		return err
	}
	return c.to.Rename(incoming, to)
}
