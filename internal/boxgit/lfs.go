package boxgit

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
)

// UsesLFS reports whether a repository holds Git LFS files.
func UsesLFS(commonDir string) bool {
	entries, _ := os.ReadDir(filepath.Join(commonDir, "lfs", "objects"))
	return len(entries) > 0
}

func lfsPath(id string) string { return path.Join("lfs", "objects", id[:2], id[2:4], id) }

// linkLFSToStore links the LFS files that the given objects point to beside the box's object store, where
// git-lfs looks for them. The LFS files of other commits are history, so the box does not get them.
func (b *Box) linkLFSToStore(ctx context.Context, repo *Repo, ids []string) error {
	const maxPointerSize = 1024
	if !UsesLFS(repo.CommonDir) {
		return nil
	}
	described, err := b.objects(repo).Lines(ctx, ids, "cat-file", "--batch-check")
	if err != nil {
		return err
	}
	var small []string
	for _, line := range described {
		if fields := strings.Fields(line); len(fields) == 3 && fields[1] == "blob" {
			if size, _ := strconv.Atoi(fields[2]); size <= maxPointerSize {
				small = append(small, fields[0])
			}
		}
	}
	lines, err := b.objects(repo).Lines(ctx, small, "cat-file", "--batch")
	for _, line := range lines {
		id, isPointer := strings.CutPrefix(line, "oid sha256:")
		if !isPointer || !git.IsObjectID(id) {
			continue
		}
		from := filepath.Join(repo.CommonDir, lfsPath(id))
		to := b.store(repo, lfsPath(id))
		if disk.Exists(from) && !disk.Exists(to) {
			if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
				return err
			}
			if linkErr := os.Link(from, to); linkErr != nil {
				err = errors.Join(err, disk.Copy(from, to))
			}
		}
	}
	return err
}

// takeLFS copies the box's new LFS files to the host's repository, each only if its content has the hash that names it.
func (b *Box) takeLFS(repo *Repo) error {
	dir := PrivateDir(b.folder, repo.Place)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if info, err := root.Stat("lfs/objects"); err != nil || !info.IsDir() {
		return nil // the box has made none
	}
	return fs.WalkDir(root.FS(), "lfs/objects", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || !git.IsObjectID(entry.Name()) || name != lfsPath(entry.Name()) {
			return err
		}
		for _, gitDir := range nonEmpty(repo.CommonDir, repo.Mirror) {
			if to := filepath.Join(gitDir, name); !disk.Exists(to) {
				err = errors.Join(err, copyVerified(dir, name, to))
			}
		}
		return err
	})
}

func copyVerified(dir, name, to string) error {
	source, err := disk.OpenUntrusted(dir, name)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	target, err := os.Create(to + ".tmp-" + disk.RandomName())
	if err != nil {
		return err
	}
	defer os.Remove(target.Name())
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(target, hash), source)
	if err = errors.Join(err, target.Close()); err != nil || hex.EncodeToString(hash.Sum(nil)) != path.Base(name) {
		return err
	}
	return os.Rename(target.Name(), to)
}
