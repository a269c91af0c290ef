package export

import (
	"archive/zip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
)

// zipper packs one box.
type zipper struct{ *box.Box }

// writeZip packs the files as they are on disk, less what git ignores. Links stay links.
func (b zipper) writeZip(ctx context.Context, out io.Writer) error {
	listed, err := b.Git.Files(ctx)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(b.Record.Workspace)
	if err != nil {
		return err
	}
	defer root.Close()
	if b.Git.Main() == nil {
		listed = []string{"./"}
	}
	names, err := expandFolders(root, listed)
	if err != nil {
		return b.cannotRead(err)
	}
	archive := zip.NewWriter(out)
	for _, name := range names {
		info, err := root.Lstat(name)
		if errors.Is(err, fs.ErrPermission) {
			return b.cannotRead(err)
		}
		if err != nil || !info.Mode().IsRegular() && info.Mode().Type() != fs.ModeSymlink || strings.Contains(filepath.Base(name), disk.Unfinished) {
			continue
		}
		if err := errors.Join(context.Cause(ctx), addToZip(archive, root, name, info)); err != nil {
			return b.cannotRead(err)
		}
	}
	if b.Record.Import != nil {
		if err := b.zipWithheld(ctx, archive); err != nil {
			return err
		}
	}
	return archive.Close()
}

// expandFolders replaces each name that ends in a slash with all that the folder holds, apart from git dirs.
func expandFolders(root *os.Root, listed []string) (names []string, err error) {
	for _, name := range listed {
		folder, whole := strings.CutSuffix(name, "/")
		if !whole {
			names = append(names, name)
			continue
		}
		err := fs.WalkDir(root.FS(), folder, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && entry.Name() == ".git" {
				return fs.SkipDir
			}
			names = append(names, name)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return names, nil
}

// cannotRead explains an error of permissions in the workspace, and returns any other as it is.
func (b zipper) cannotRead(err error) error {
	if denied, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrPermission) {
		return b.Git.Unreadable(denied.Path)
	}
	return err
}

// zipWithheld adds the quarantined files as they are committed, since leaving them out would be a change.
func (b zipper) zipWithheld(ctx context.Context, archive *zip.Writer) error {
	files, err := b.Git.Withheld(ctx)
	for _, file := range files {
		header := &zip.FileHeader{Name: file.Path, Method: zip.Deflate, Modified: b.Record.Created}
		header.SetMode(file.Mode)
		entry, err := archive.CreateHeader(header)
		if err == nil {
			err = b.Git.Content(ctx, entry, file)
		}
		if err != nil {
			return err
		}
	}
	if len(files) > 0 {
		b.Streams.Warn("the zip includes the committed version of %s that agentbox had moved to the quarantine", ui.Count(len(files), "file"))
	}
	return err
}

func addToZip(archive *zip.Writer, root *os.Root, name string, info fs.FileInfo) error {
	header, err := zip.FileInfoHeader(info)
	if err != nil {
		return err
	}
	header.Name = name
	if info.Mode().IsRegular() {
		header.Method = zip.Deflate
	}
	entry, err := archive.CreateHeader(header)
	if err != nil {
		return err
	}
	if target, err := root.Readlink(name); err == nil {
		_, err = io.WriteString(entry, target)
		return err
	}
	file, err := disk.OpenUntrusted(root.Name(), name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(entry, file)
	return err
}
