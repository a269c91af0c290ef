package setup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"agentbox/internal/disk"
)

const (
	formatVersion = 1
	// maxSaved is how many saved set-ups a project keeps.
	maxSaved = 3
)

// saved is the folder of one saved set-up. It has the files under files/, and gets its name only when it is complete.
type saved string

// index describes a saved set-up.
type index struct {
	Version int `json:"version"`
	// Paths are the outermost files and folders that the set-up made, from the workspace's root.
	Paths []string `json:"paths"`
	// Digest stands for the name, size and change time of every saved file, so that any damage shows.
	Digest string `json:"digest"`
}

func (s saved) indexFile() string { return filepath.Join(string(s), "index.json") }
func (s saved) files() string     { return filepath.Join(string(s), "files") }

// entry is a file, folder or link in a tree.
type entry struct {
	name string
	info fs.FileInfo
}

// listTrees lists the paths below root with all that is in them. A folder comes before its content.
func listTrees(root string, paths []string) (entries []entry, err error) {
	for _, top := range paths {
		err := filepath.WalkDir(filepath.Join(root, top), func(file string, found fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			info, err := found.Info()
			name, _ := disk.Within(root, file)
			entries = append(entries, entry{name, info})
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func digestOf(entries []entry) string {
	var parts []string
	for _, each := range entries {
		parts = append(parts, each.name)
		if !each.info.IsDir() {
			parts = append(parts, fmt.Sprint(each.info.Size(), each.info.Mode(), disk.Changed(each.info).UnixNano()))
		}
	}
	return disk.Digest(parts...)
}

// copyEntries copies several files at a time. The copies share nothing with the originals that a write could change.
func copyEntries(ctx context.Context, from, to string, entries []entry) error {
	const batchSize = 64 // neighbours go to one worker, so that the workers seldom wait for the same folder
	var files []entry
	for _, each := range entries {
		if !each.info.IsDir() {
			files = append(files, each)
		} else if err := os.Mkdir(filepath.Join(to, each.name), each.info.Mode().Perm()|0o700); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 * runtime.NumCPU())
	for batch := range slices.Chunk(files, batchSize) {
		group.Go(func() error {
			for _, each := range batch {
				if err := errors.Join(ctx.Err(), copyFile(from, to, each)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func copyFile(from, to string, file entry) error {
	source, target := filepath.Join(from, file.name), filepath.Join(to, file.name)
	switch file.info.Mode().Type() {
	case 0:
		return disk.Clone(source, target)
	case fs.ModeSymlink:
		destination, err := os.Readlink(source)
		if err != nil {
			return err
		}
		return os.Symlink(destination, target)
	}
	return fmt.Errorf("%s is neither a file nor a link", file.name)
}

// copyTrees copies the entries of some paths into a new folder.
func copyTrees(ctx context.Context, from, to string, paths []string, entries []entry) error {
	for _, top := range append([]string{"."}, paths...) {
		if err := os.MkdirAll(filepath.Join(to, path.Dir(top)), 0o700); err != nil {
			return err
		}
	}
	return copyEntries(ctx, from, to, entries)
}

// listing is a workspace's files before its set-up.
type listing map[string]fs.FileInfo

func listWorkspace(workspace string) (listing, error) {
	entries, err := listTrees(workspace, []string{"."})
	before := listing{}
	for _, each := range entries {
		before[each.name] = each.info
	}
	return before, err
}

// additions returns the outermost paths that are new in the workspace. It fails if anything else has changed,
// since new files alone would then not give another box the same result.
func (before listing) additions(workspace string) (paths []string, err error) {
	for name, old := range before {
		now, err := os.Lstat(filepath.Join(workspace, name))
		if err != nil || now.Mode() != old.Mode() || !now.IsDir() && (now.Size() != old.Size() || !now.ModTime().Equal(old.ModTime())) {
			return nil, fmt.Errorf("it has changed %s", name)
		}
		if !now.IsDir() {
			continue
		}
		children, err := os.ReadDir(filepath.Join(workspace, name))
		if err != nil {
			return nil, err
		}
		for _, child := range children {
			if added := path.Join(name, child.Name()); before[added] == nil {
				paths = append(paths, added)
			}
		}
	}
	slices.Sort(paths)
	return paths, nil
}

// save keeps what is new in the workspace, and removes the project's oldest saved set-ups.
func (s saved) save(ctx context.Context, workspace string, before listing) error {
	paths, err := before.additions(workspace)
	if err != nil {
		return err
	}
	entries, err := listTrees(workspace, paths)
	if err != nil {
		return err
	}
	// All saves of a project take turns with one draft folder, so each save removes what a killed save has left there.
	dir := filepath.Dir(string(s))
	draft := saved(filepath.Join(dir, "unfinished"))
	release, err := disk.Lock(ctx, string(draft)+".lock", func() {})
	if err != nil {
		return err
	}
	defer release()
	if err := disk.RemoveAll(string(draft)); err != nil {
		return err
	}
	defer func() { _ = disk.RemoveAll(string(draft)) }()
	if err := copyTrees(ctx, workspace, draft.files(), paths, entries); err != nil {
		return err
	}
	if entries, err = listTrees(draft.files(), paths); err != nil {
		return err
	}
	if err := disk.WriteJSON(draft.indexFile(), index{Version: formatVersion, Paths: paths, Digest: digestOf(entries)}); err != nil {
		return err
	}
	if err := disk.RemoveAll(string(s)); err != nil {
		return err
	}
	if err := os.Rename(string(draft), string(s)); err != nil {
		return err
	}
	removeOld(dir)
	return nil
}

// errDamaged means that a saved set-up is not as it was written.
var errDamaged = errors.New("the saved set-up is damaged")

// savedFiles are those of a saved set-up that has been checked.
type savedFiles struct {
	from    saved
	paths   []string
	entries []entry
}

// open checks that the set-up is whole, and that it would overwrite nothing in the workspace.
func (s saved) open(workspace string) (savedFiles, error) {
	stored, err := disk.ReadJSON[index](s.indexFile())
	if err != nil || stored.Version != formatVersion {
		return savedFiles{}, errDamaged
	}
	entries, err := listTrees(s.files(), stored.Paths)
	if err != nil || digestOf(entries) != stored.Digest {
		return savedFiles{}, errDamaged
	}
	for _, name := range stored.Paths {
		target := filepath.Join(workspace, name)
		if disk.Exists(target) || !disk.IsDir(filepath.Dir(target)) || disk.HasLink(workspace, name) {
			return savedFiles{}, fmt.Errorf("the saved set-up conflicts with this branch's files at %s", name)
		}
	}
	return savedFiles{from: s, paths: stored.Paths, entries: entries}, os.Chtimes(string(s), time.Time{}, time.Now())
}

// copyTo first puts the files together in scratch, which must be on the workspace's file system, so that a kill leaves
// no half of a folder in the workspace.
func (f savedFiles) copyTo(ctx context.Context, workspace, scratch string) error {
	if err := disk.RemoveAll(scratch); err != nil {
		return err
	}
	defer func() { _ = disk.RemoveAll(scratch) }()
	if err := copyTrees(ctx, f.from.files(), scratch, f.paths, f.entries); err != nil {
		return err
	}
	for _, name := range f.paths {
		if err := os.Rename(filepath.Join(scratch, name), filepath.Join(workspace, name)); err != nil {
			return err
		}
	}
	return nil
}

// removeOld keeps the saved set-ups that were used last.
func removeOld(dir string) {
	var folders []entry
	for _, folder := range disk.List(dir) {
		if info, err := os.Stat(folder); err == nil && info.IsDir() {
			folders = append(folders, entry{folder, info})
		}
	}
	slices.SortFunc(folders, func(a, b entry) int { return b.info.ModTime().Compare(a.info.ModTime()) })
	for _, old := range folders[min(maxSaved, len(folders)):] {
		_ = disk.RemoveAll(old.name)
	}
}
