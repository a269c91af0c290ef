package boxgit

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
)

// writePrivateDir gives the box its history, and writes the files of a new private git dir.
func (b *Box) writePrivateDir(ctx context.Context, repo *Repo, tip string, setup Setup) (err error) {
	var g commitSet
	if tip != "" {
		if g, err = b.generations(ctx, repo, tip, repo.Private.History); err != nil {
			return err
		}
	}
	var staged []string
	if !setup.Fresh {
		if staged, err = b.stagedObjects(ctx, repo, tip); err != nil {
			return err
		}
	}
	if err := errors.Join(b.copyToStore(ctx, repo, g, staged, tip), b.pin(ctx, repo, tip)); err != nil {
		return err
	}
	repo.Private.Floor = tip
	repo.Private.Known = nonEmpty(tip)
	if base := b.sharedWithBase(ctx, repo, tip); slices.Contains(g.commits, base) {
		b.nameBase(repo, base)
	}
	repo.Private.TriedBase, repo.Private.Update = true, nil // the new files have the names
	return b.writeGitFiles(ctx, repo, tip, setup)
}

// writeGitFiles does the work of `git init` by hand: a git dir is a few small files, and starting git costs more.
func (b *Box) writeGitFiles(ctx context.Context, repo *Repo, tip string, setup Setup) error {
	config, err := b.config(ctx, repo)
	if err != nil {
		return err
	}
	store := boxStores + "/" + repo.Key()
	own := "[core]\n\trepositoryformatversion = 1\n\tbare = false\n[include]\n\tpath = " + store + "/config\n"
	if format := config.Get("extensions.objectformat"); format != "" {
		own += "[extensions]\n\tobjectformat = " + format + "\n"
	}
	if repo.Private.Partial {
		own += "[extensions]\n\tpartialclone = " + absentRemote + "\n"
	}
	files := map[string]string{
		"config": own, "objects/info/alternates": store + "/objects\n", "info/exclude": "", "HEAD": "ref: " + repo.Ref + "\n",
	}
	if tip != "" {
		files[repo.Ref] = tip + "\n"
	}
	if base := repo.namedBase(); base.ID != "" {
		files[base.Ref] = base.ID + "\n"
	}
	if tags := b.givenTags(repo); len(tags) > 0 {
		files["packed-refs"] = formatNames(tags)
	}
	if shallow := repo.Private.Shallow; len(shallow) > 0 {
		files["shallow"] = strings.Join(shallow, "\n") + "\n"
	}
	dir := b.folder.Path("new-git-dir")
	defer os.RemoveAll(dir)
	errs := []error{os.RemoveAll(dir)}
	errs = append(errs, os.MkdirAll(filepath.Join(dir, "refs", "heads"), 0o700), os.MkdirAll(filepath.Join(dir, "hooks"), 0o700))
	for name, content := range files {
		errs = append(errs, disk.Write(filepath.Join(dir, name), []byte(content), 0o600))
	}
	// The index spares the box from reading every file. Its time must stay, for git to know which
	// entries it can trust.
	entries, _ := os.ReadDir(repo.GitDir)
	for _, entry := range entries {
		if name := entry.Name(); name == "index" || strings.HasPrefix(name, "sharedindex.") {
			errs = append(errs, disk.Copy(filepath.Join(repo.GitDir, name), filepath.Join(dir, name)))
		}
	}
	if sparse := filepath.Join(repo.GitDir, sparseFile); setup.Base != "" {
		errs = append(errs, os.Symlink(store+"/"+sharedPatterns, filepath.Join(dir, sparseFile)))
	} else if disk.Exists(sparse) {
		errs = append(errs, disk.Copy(sparse, filepath.Join(dir, sparseFile)))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return moveEntries(dir, PrivateDir(b.folder, repo.Place))
}

// moveEntries fills a folder that a container may have mounted already. Unlike a write, a rename follows no link that the
// container's image could have put there.
func moveEntries(from, to string) error {
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		err = errors.Join(err, os.Rename(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())))
	}
	return err
}

// absentRemote is what git names when it is asked for a file that was left out.
const absentRemote = "not-available-in-this-box"

// stagedObjects lists, as "id path", what the index holds and the tip does not.
func (b *Box) stagedObjects(ctx context.Context, repo *Repo, tip string) ([]string, error) {
	objects := b.objects(repo)
	var committed []string
	entries, err := objects.Fields(ctx, "ls-files", "-z", "--stage")
	if err == nil && tip != "" {
		committed, err = objects.Fields(ctx, "ls-tree", "-r", "-z", tip)
	}
	has := map[string]bool{}
	for _, entry := range committed {
		has[strings.Fields(entry)[2]] = true
	}
	var staged []string
	for _, entry := range entries {
		head, path, _ := strings.Cut(entry, "\t")
		if fields := strings.Fields(head); fields[0] != gitlinkMode && !has[fields[1]] {
			staged = append(staged, fields[1]+" "+path)
		}
	}
	return staged, err
}

const gitlinkMode = "160000"
