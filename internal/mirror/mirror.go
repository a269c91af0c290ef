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

// Mirror goes one way. What the box makes in its copy stays there.
type Mirror struct {
	From string `json:"from"`
	// Dir holds the copy in a folder named Files.
	Dir string `json:"dir"`
	// Masked are paths that the box never gets.
	Masked []string `json:"masked"`
}

// Files is the part of Dir that the box has.
const Files = "files"

// boxOwned maps a file to the folders beside it that the box writes. True ones are copied once, and false ones never.
var boxOwned = map[string]map[string]bool{
	"composer.json": {"vendor": false},
	"Gemfile":       {"vendor/bundle": false},
	"Cargo.toml":    {"target": false},
	"artisan":       {"storage": true, "bootstrap/cache": true, "public/build": true, "public/hot": false},
}

type copier struct {
	Mirror
	// to keeps the links that the box has made from leading out.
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

// Follow catches up with the project, and returns when it is watching. It passes on edits until ctx ends.
func (m Mirror) Follow(ctx context.Context, complain func(error)) (err error) {
	c := copier{Mirror: m}
	if c.to, err = os.OpenRoot(m.Dir); err != nil {
		return err
	}
	if c.watcher, err = fsnotify.NewWatcher(); err != nil {
		return err
	}
	if err = c.sync(ctx, ".", false); err == nil {
		go c.passOn(ctx, complain)
	}
	return err
}

func (c copier) passOn(ctx context.Context, complain func(error)) {
	// Long enough for an editor's save to be whole, which may truncate or move the file first.
	const settle = 15 * time.Millisecond
	dirty, moved := map[string]bool{}, map[string]bool{}
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			_, _ = c.watcher.Close(), c.to.Close()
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
			for name := range moved {
				if err := c.forget(name); err != nil {
					complain(err)
				}
			}
			clear(moved)
			for _, name := range slices.Sorted(maps.Keys(dirty)) {
				if err := c.sync(ctx, name, true); err != nil {
					complain(err)
				}
			}
			clear(dirty)
			due = nil
		}
		if due == nil && len(dirty) > 0 {
			due = time.After(settle)
		}
	}
}

// forget drops a folder that has moved. The watches in it would go on giving its old name, and another may have taken its place.
func (c copier) forget(name string) error {
	to := path.Join(Files, name)
	if has, _ := c.to.Lstat(to); has == nil || !has.IsDir() || c.skips(name) {
		return nil
	}
	for _, watched := range c.watcher.WatchList() {
		if _, inside := disk.Within(filepath.Join(c.From, name), watched); inside {
			_ = c.watcher.Remove(watched)
		}
	}
	return c.to.RemoveAll(to)
}

func (c copier) skips(name string) bool {
	if slices.Contains([]string{".git", "node_modules", ".venv", "__pycache__"}, path.Base(name)) || slices.Contains(c.Masked, name) {
		return true
	}
	for marker, folders := range boxOwned {
		for folder, once := range folders {
			if dir, ends := strings.CutSuffix("/"+name, "/"+folder); ends && (c.watcher != nil || !once) && disk.Exists(filepath.Join(c.From, dir, marker)) {
				return true
			}
		}
	}
	return false
}

// sync brings one path up to date. Edited is true if an event has named it.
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
	has, _ := c.to.Lstat(to)
	if has != nil && (has.Mode().Type() != info.Mode().Type() || info.Mode().Type() == fs.ModeSymlink) {
		has, err = nil, c.to.RemoveAll(to)
		if err != nil {
			return err
		}
	}
	switch {
	case info.IsDir():
		return c.syncFolder(ctx, name, has != nil)
	case info.Mode().Type() == fs.ModeSymlink:
		target, _ := os.Readlink(from)
		return c.to.Symlink(target, to)
	case !info.Mode().IsRegular() || !edited && has != nil && has.Size() == info.Size() && has.ModTime().Equal(info.ModTime()):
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

// copyFile writes it where the box does not see it, so that a dev server never reads half of it.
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
