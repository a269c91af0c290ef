package trust

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/devcontainer"
	"agentbox/internal/disk"
)

// Watch keeps a copy of a folder's devcontainer files while boxes work in that folder. What
// changes meanwhile counts only once the user accepts it.
type Watch struct {
	Version int `json:"version"`
	// Roots are the watched files and folders, and Files the digest of each file that they held.
	Roots []string          `json:"roots"`
	Files map[string]string `json:"files"`
	// Writers are the runs that can write the folder now. Edited is true if an earlier run changed a watched file.
	Writers []string `json:"writers"`
	Edited  bool     `json:"edited"`

	project, dir string
}

// OpenWatch reads what is known of the project in a folder.
func OpenWatch(stateDir, project string) (*Watch, error) {
	w := &Watch{project: project, dir: filepath.Join(stateDir, "watched", disk.HashName(project))}
	return w, w.load()
}

func (w *Watch) path() string { return filepath.Join(w.dir, "watch.json") }

func (w *Watch) copies() string { return filepath.Join(disk.Real(w.dir), "before") }

func (w *Watch) load() error {
	damaged := errors.New("damaged")
	stored, err := disk.ReadStored[Watch](w.path(), formatVersion, disk.UnlessMissing(damaged))
	if errors.Is(err, damaged) { // the lost content may have recorded edits
		stored.Edited = true
	} else if err != nil {
		return err
	}
	stored.Version = formatVersion
	stored.project = w.project
	stored.dir = w.dir
	*w = stored
	return nil
}

// Pending lists the files that a box may have changed, and that the user has not accepted.
func (w *Watch) Pending() (names []string) {
	if !w.Edited && len(w.Writers) == 0 {
		return nil
	}
	now := digests(w.read(slices.Concat(w.Roots, w.relative(devcontainer.Find(w.project)))))
	for _, name := range slices.Concat(slices.Collect(maps.Keys(now)), slices.Collect(maps.Keys(w.Files))) {
		if now[name] != w.Files[name] {
			names = append(names, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Before returns the configurations that the project had before the pending edits. The function stored maps a path to the file
// that holds its earlier content.
func (w *Watch) Before() (found []string, stored func(path string) string) {
	for _, path := range devcontainer.Find(w.copies()) {
		name, _ := disk.Within(w.copies(), path)
		found = append(found, filepath.Join(w.project, name))
	}
	return found, func(path string) string {
		name, _ := disk.Within(w.project, path)
		if slices.ContainsFunc(w.Roots, func(root string) bool { return disk.IsWithin(root, name) }) {
			return filepath.Join(w.copies(), name)
		}
		return path
	}
}

func (w *Watch) update(ctx context.Context, change func() error) error {
	release, err := disk.Lock(ctx, filepath.Join(w.dir, "lock"), func() {})
	if err != nil {
		return err
	}
	defer release()
	if err := w.load(); err != nil {
		return err
	}
	if err := change(); err != nil {
		return err
	}
	return disk.WriteJSON(w.path(), w)
}

// Begin notes that a run can write the folder. Chosen is a configuration outside the usual places, or empty.
func (w *Watch) Begin(ctx context.Context, writer, chosen string) error {
	return w.update(ctx, func() (err error) {
		if len(w.Pending()) == 0 {
			err = w.copy(chosen)
		}
		w.Writers = append(w.Writers, writer)
		return err
	})
}

// End notes the end of all runs whose names start with prefix.
func (w *Watch) End(ctx context.Context, prefix string) error {
	ends := func(writer string) bool { return strings.HasPrefix(writer, prefix) }
	if !slices.ContainsFunc(w.Writers, ends) {
		return nil
	}
	return w.update(ctx, func() error {
		w.Edited = len(w.Pending()) > 0
		w.Writers = slices.DeleteFunc(w.Writers, ends)
		return nil
	})
}

// Accept records that the user accepts the files as they are now.
func (w *Watch) Accept(ctx context.Context) error {
	return w.update(ctx, func() error { return w.copy("") })
}

func (w *Watch) copy(chosen string) error {
	var roots []string
	for _, path := range append(devcontainer.Find(w.project), chosen) {
		roots = append(roots, path)
		if file, err := devcontainer.Open(w.project, path, nil); err == nil {
			roots = append(roots, file.Parts()...)
		}
	}
	w.Roots = slices.Compact(slices.Sorted(slices.Values(w.relative(roots))))
	w.Edited = false
	contents := w.read(w.Roots)
	files := digests(contents)
	if maps.Equal(files, w.Files) {
		return nil
	}
	errs := []error{disk.RemoveAll(w.copies())}
	for name, content := range contents {
		errs = append(errs, disk.Write(filepath.Join(w.copies(), name), content, 0o600))
	}
	w.Files = files
	return errors.Join(errs...)
}

func (w *Watch) relative(paths []string) (names []string) {
	for _, path := range paths {
		if name, inside := disk.Within(w.project, path); inside && name != "." {
			names = append(names, name)
		}
	}
	return names
}

// read returns the content of the files below roots. An unreadable file, such as a link out of the project, counts as empty.
func (w *Watch) read(roots []string) map[string][]byte {
	const maxFiles, maxBytes = 1000, 8 << 20
	contents := map[string][]byte{}
	for _, root := range roots {
		_ = fs.WalkDir(os.DirFS(w.project), root, func(name string, entry fs.DirEntry, err error) error {
			if len(contents) > maxFiles {
				return fs.SkipAll
			}
			if err == nil && !entry.IsDir() {
				contents[name], _ = disk.ReadUntrusted(w.project, name, maxBytes)
			}
			return nil
		})
	}
	return contents
}

func digests(contents map[string][]byte) map[string]string {
	sums := map[string]string{}
	for name, content := range contents {
		sums[name] = disk.Digest(string(content))
	}
	return sums
}
