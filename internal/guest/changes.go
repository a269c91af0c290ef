package guest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
	"github.com/libp2p/go-yamux/v5"

	"agentbox/internal/disk"
	"agentbox/internal/link"
)

// maxWatches leaves most of the kernel's watches to the user's editor.
const maxWatches = 20_000

// reportChanges tells the host whenever the box's files or references may have changed. The guest watches them, because a host
// on macOS cannot watch a large tree.
func reportChanges(session *yamux.Session, workspace, gitDirs string) {
	if stream, err := link.Open(session, link.Changes, 0); err == nil {
		_ = watchChanges(stream, workspace, gitDirs)
	}
}

type changeWatcher struct {
	*fsnotify.Watcher
	workspace, gitDirs string
	// rules has an entry for each watched folder of the workspace, with the ignore patterns that apply in it.
	rules map[string][]gitignore.Pattern
	// incomplete is true once a folder could not be watched.
	incomplete bool
}

// watchChanges writes to out until that fails. If it cannot watch everything, it reports a change every few seconds.
func watchChanges(out io.Writer, workspace, gitDirs string) error {
	const batchTime, blindTime = 100 * time.Millisecond, 2 * time.Second
	everything := []byte{link.FilesChanged, link.RefsChanged}
	watcher, err := fsnotify.NewWatcher()
	w := changeWatcher{Watcher: watcher, workspace: workspace, gitDirs: gitDirs, rules: map[string][]gitignore.Pattern{}, incomplete: err != nil}
	var events <-chan fsnotify.Event
	var failures <-chan error
	if err == nil {
		defer watcher.Close()
		events, failures = watcher.Events, watcher.Errors
		w.addAll()
	}
	pending, due := everything, time.After(0)
	for {
		select {
		case event := <-events:
			if kind := w.take(event); kind != 0 && !slices.Contains(pending, kind) {
				pending, due = append(pending, kind), time.After(batchTime)
			}
		case <-failures: //nolint:errcheck // whichever it is, events were lost
			w.addAll()
			pending, due = everything, time.After(batchTime)
		case <-due:
			if _, err := out.Write(pending); err != nil {
				return err
			}
			pending = nil
			if w.incomplete {
				pending, due = everything, time.After(blindTime)
			}
		}
	}
}

func (w *changeWatcher) addAll() {
	for _, gitDir := range disk.List(w.gitDirs) {
		w.add(gitDir)
		w.add(filepath.Join(gitDir, "logs"))
	}
	if w.workspace != "" {
		w.addTree(w.workspace)
	}
}

func (w *changeWatcher) add(dir string) {
	if err := w.Add(dir); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		w.incomplete = true
	}
}

// addTree watches a folder of the workspace, and those below it that git does not ignore.
func (w *changeWatcher) addTree(dir string) {
	w.incomplete = w.incomplete || len(w.rules) >= maxWatches
	if w.incomplete {
		return
	}
	w.add(dir)
	patterns := slices.Clip(w.rules[filepath.Dir(dir)])
	text, _ := disk.ReadUntrusted(dir, ".gitignore", 1<<20)
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimRight(line, "\r\n"); line != "" && line[0] != '#' {
			patterns = append(patterns, gitignore.ParsePattern(line, strings.Split(dir, "/")))
		}
	}
	w.rules[dir] = patterns
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); entry.IsDir() && !w.ignores(path, true) {
			w.addTree(path)
		}
	}
}

func (w *changeWatcher) ignores(path string, isDir bool) bool {
	return filepath.Base(path) == ".git" || gitignore.NewMatcher(w.rules[filepath.Dir(path)]).Match(strings.Split(path, "/"), isDir)
}

// take returns what to report of an event, or 0.
func (w *changeWatcher) take(event fsnotify.Event) byte {
	if disk.IsWithin(w.gitDirs, event.Name) {
		if filepath.Base(event.Name) == "logs" {
			w.add(event.Name)
		}
		// Each commit, reset and checkout writes HEAD or its log.
		if slices.Contains([]string{"HEAD", "logs"}, filepath.Base(event.Name)) {
			return link.RefsChanged
		}
		return 0
	}
	isNewFolder := event.Has(fsnotify.Create) && !disk.IsLink(event.Name) && disk.IsDir(event.Name)
	switch {
	case filepath.Base(event.Name) == ".gitignore":
		w.addTree(filepath.Dir(event.Name))
	case w.ignores(event.Name, isNewFolder):
		return 0
	case isNewFolder:
		w.addTree(event.Name)
	case event.Has(fsnotify.Remove | fsnotify.Rename):
		delete(w.rules, event.Name)
	}
	return link.FilesChanged
}
