package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

const (
	snapshotVersion = 1
	maxWatchedSize  = 8 << 20
	maxWatchedFiles = 20000
)

// Watcher notices changes to the settings that an agent shares with the host.
type Watcher struct {
	Agent Agent
	Home  string
	// Dir keeps a copy of every version seen, named by its content.
	Dir string
}

// Snapshot is the state of the watched files, by host path.
type Snapshot struct {
	Version int                    `json:"version"`
	Files   map[string]WatchedFile `json:"files"`
}

// WatchedFile is one file of a Snapshot.
type WatchedFile struct {
	// Stamp changes with every write, so a file whose stamp is known need not be read.
	Stamp string `json:"stamp"`
	// Copy names the saved content. Oversized files and links out of the folder have none.
	Copy string   `json:"copy,omitempty"`
	Keys []string `json:"keys,omitempty"`
}

// Change is a watched file that differs between two snapshots.
type Change struct {
	Path string
	// Verb is "added", "removed" or "changed".
	Verb string
	// Lines show the settings that differ, where the file's format is known.
	Lines []string
	// Earlier is the saved copy of what it held before.
	Earlier string
}

// ReadSnapshot reads a stored snapshot.
func ReadSnapshot(path string) (Snapshot, error) {
	return disk.ReadStored[Snapshot](path, snapshotVersion, func(err error) error { return fmt.Errorf("cannot read %s: %w", path, err) })
}

// Snapshot records the watched files and saves a copy of each.
func (w Watcher) Snapshot() (Snapshot, error) {
	index := filepath.Join(w.Dir, w.Agent.Name+".json")
	// The last snapshot only saves reading unchanged files again, so a damaged one does no harm.
	last, lastErr := ReadSnapshot(index)
	now := Snapshot{Version: snapshotVersion, Files: map[string]WatchedFile{}}
	for _, folder := range w.Agent.Folders {
		for _, watch := range folder.Watched {
			for _, name := range watch.Paths {
				if err := w.record(folder.OnHost(w.Home), name, watch.Keys, last, now); err != nil {
					return now, err
				}
			}
		}
	}
	unchanged := maps.EqualFunc(last.Files, now.Files, func(a, b WatchedFile) bool { return a.Stamp == b.Stamp })
	if unchanged || errors.Is(lastErr, ui.ErrNewerFormat) {
		return now, nil
	}
	return now, disk.WriteJSON(index, now)
}

func (w Watcher) record(dir, name string, keys []string, last, now Snapshot) error {
	return filepath.WalkDir(filepath.Join(dir, name), func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			now.Files[path] = WatchedFile{Stamp: err.Error()}
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules"):
			return fs.SkipDir
		case len(now.Files) >= maxWatchedFiles:
			return fmt.Errorf("%s holds more than %d files of settings", dir, maxWatchedFiles)
		case !entry.IsDir():
			file := WatchedFile{Stamp: disk.Stamp(info), Keys: keys}
			if target, err := os.Stat(path); err == nil && entry.Type() == fs.ModeSymlink && !target.IsDir() {
				file.Stamp += " to " + disk.Stamp(target)
			}
			if known := last.Files[path]; known.Stamp == file.Stamp {
				file.Copy = known.Copy
			} else if file.Copy, err = w.saveCopy(dir, path); err != nil {
				return err
			}
			now.Files[path] = file
		}
		return nil
	})
}

func (w Watcher) saveCopy(dir, path string) (string, error) {
	name, _ := disk.Within(dir, path)
	content, err := disk.ReadUntrusted(dir, name, maxWatchedSize)
	if err != nil {
		return "", nil //nolint:nilerr // what cannot be copied is still compared by its stamp
	}
	hash := disk.HashName(string(content))
	if disk.Exists(w.copyPath(hash)) {
		return hash, nil
	}
	return hash, disk.Write(w.copyPath(hash), content, 0o600)
}

func (w Watcher) copyPath(hash string) string { return filepath.Join(w.Dir, "copies", hash) }

// Changes compares the files with an earlier snapshot, and keeps what the changed ones held in keepDir.
func (w Watcher) Changes(before Snapshot, keepDir string) ([]Change, error) {
	after, err := w.Snapshot()
	if err != nil {
		return nil, err
	}
	all := maps.Clone(after.Files)
	maps.Copy(all, before.Files)
	var changes []Change
	for _, path := range slices.Sorted(maps.Keys(all)) {
		old, existed := before.Files[path]
		current, exists := after.Files[path]
		if old.Stamp == current.Stamp || old.Copy != "" && old.Copy == current.Copy {
			continue
		}
		change := Change{Path: path, Verb: "changed"}
		if !existed {
			change.Verb = "added"
		} else if !exists {
			change.Verb = "removed"
		}
		oldContent, _ := os.ReadFile(w.copyPath(old.Copy))
		newContent, _ := os.ReadFile(w.copyPath(current.Copy))
		if copied := (old.Copy != "" || !existed) && (current.Copy != "" || !exists); copied {
			var understood bool
			change.Lines, understood = diffSettings(path, all[path].Keys, oldContent, newContent)
			if understood && len(change.Lines) == 0 {
				continue
			}
		}
		if old.Copy != "" {
			change.Earlier = filepath.Join(keepDir, strings.TrimPrefix(path, w.Home))
			if err := disk.Write(change.Earlier, oldContent, 0o600); err != nil {
				return changes, err
			}
		}
		changes = append(changes, change)
	}
	return changes, nil
}
