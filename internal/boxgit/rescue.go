package boxgit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
)

// Pin is the reference that every repository of the box has. Its name is random, so it identifies the repository.
func (b *Box) Pin() string { return b.Prefix + "pin" }

// Move gives each repository the place that moved returns for its old one.
func (b *Box) Move(moved func(path string) string) {
	b.workspace = moved(b.workspace)
	for _, repo := range b.Repos {
		repo.GitDir = moved(repo.GitDir)
		repo.CommonDir = moved(repo.CommonDir)
		repo.Mirror = moved(repo.Mirror)
	}
}

// HasCommits reports whether the box has made any commit, or may have.
func (b *Box) HasCommits() bool {
	return slices.ContainsFunc(b.Repos, func(repo *Repo) bool {
		return repo.Private != nil && (b.MayHaveCommits || repo.Private.Tip != repo.Base || len(repo.Kept) > 0)
	})
}

// LostRepository reports whether the repository that the box was made from is no longer at commonDir: there is
// none, or another one, such as a new clone. If only the pin has been deleted, it is put back.
func (b *Box) LostRepository(ctx context.Context, commonDir string) bool {
	main := b.Main()
	switch {
	case main == nil:
		return false
	case !disk.IsDir(commonDir) || main.CommonDir != commonDir: // the paths differ after a rescue was killed
		return true
	case main.Agreed == "" || disk.Exists(filepath.Join(commonDir, b.Pin())):
		return false
	}
	objects := b.objects(main)
	if pinned, err := objects.Commit(ctx, b.Pin()); pinned != "" || err != nil {
		return false
	}
	if agreed, _ := objects.Commit(ctx, main.Agreed); agreed == "" || len(main.Kept) > 0 || !disk.IsDir(main.GitDir) {
		return true
	}
	if !b.ReadOnly {
		_ = objects.Run(ctx, "update-ref", b.Pin(), main.Agreed)
	}
	return false
}

// BeginRescue makes, in dir, a bare repository to stand in for each lost one. It holds the history that the box
// was given, so the box's next report brings all of its commits there.
func (b *Box) BeginRescue(ctx context.Context, dir string) error {
	for _, repo := range b.Repos {
		if begun := disk.IsWithin(dir, repo.CommonDir); begun || repo.Private == nil {
			continue
		}
		substitute := filepath.Join(dir, strings.Trim(strings.TrimPrefix(b.Prefix, refsFolder), "/")+"-"+repo.Key()+".git")
		if err := b.makeSubstitute(ctx, repo, substitute); err != nil {
			return err
		}
		repo.Place = Place{Path: repo.Path, GitDir: substitute + "/no-worktree", CommonDir: substitute}
		repo.Agreed, repo.Kept = "", nil
		repo.Private.Floor, repo.Private.Tip, repo.Private.Known = "", "", nil
		if err := b.writeKnown(repo); err != nil {
			return err
		}
		b.MayHaveCommits = true
	}
	return b.Save()
}

func (b *Box) makeSubstitute(ctx context.Context, repo *Repo, dir string) error {
	format := "sha1"
	if len(repo.Agreed) == 64 {
		format = "sha256"
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	g := git.In(b.runner, dir)
	if err := g.Run(ctx, "init", "--quiet", "--bare", "--template=", "--object-format="+format); err != nil {
		return err
	}
	var errs []error
	for _, pack := range disk.List(b.store(repo, "objects", "pack")) {
		if copied := filepath.Join(dir, "objects", "pack", filepath.Base(pack)); !disk.Exists(copied) {
			errs = append(errs, disk.Copy(pack, copied))
		}
	}
	if shallow := repo.Private.Shallow; len(shallow) > 0 {
		errs = append(errs, disk.Write(filepath.Join(dir, "shallow"), []byte(strings.Join(shallow, "\n")+"\n"), 0o600))
	}
	if repo.Private.Partial {
		errs = append(errs, g.Run(ctx, "config", "core.repositoryformatversion", "1"))
		errs = append(errs, g.Run(ctx, "config", "extensions.partialclone", absentRemote))
	}
	if repo.Ref != detached {
		errs = append(errs, g.Run(ctx, "symbolic-ref", "HEAD", repo.Ref))
	}
	return errors.Join(errs...)
}

// Rescued are commits of a box whose repository was lost.
type Rescued struct {
	// Repository is the git dir that has them now.
	Repository string
	Kept       []Kept
}

// FinishRescue ends the box's git state, once its commits have been collected in the substitutes. It copies them to the
// repository at commonDir, if there is one and it has the history that they build on.
func (b *Box) FinishRescue(ctx context.Context, commonDir string, warnings *[]string) (rescued []Rescued, err error) {
	for _, repo := range b.Repos {
		if repo.Private == nil {
			continue
		}
		found := Rescued{Repository: repo.CommonDir, Kept: repo.Kept}
		if repo.Agreed != "" && repo.Agreed != repo.Base {
			t := b.newTransaction(repo)
			t.keep(Branch, repo.Branch(), repo.Agreed, repo.Agreed)
			if err := t.commit(ctx, repo.Agreed); err != nil {
				return rescued, err
			}
			found.Kept = repo.Kept
		}
		// A fetch does not bring Git LFS files along.
		copied := false
		if repo.Path == "." && !UsesLFS(repo.CommonDir) {
			copied = b.copyKept(ctx, repo, commonDir) == nil
		}
		if copied {
			found.Repository = commonDir
		}
		if len(found.Kept) > 0 {
			rescued = append(rescued, found)
		}
		if err := b.retire(repo, warnings); err != nil {
			return rescued, err
		}
		if copied || len(found.Kept) == 0 {
			_ = disk.RemoveAll(repo.CommonDir)
		}
	}
	b.State = State{}
	return rescued, os.Remove(b.folder.Path(stateFile))
}

// copyKept fetches the kept references of a substitute repository into another repository.
func (b *Box) copyKept(ctx context.Context, substitute *Repo, commonDir string) error {
	if len(substitute.Kept) == 0 {
		return nil
	}
	target := b.objectsAt(commonDir)
	args := []string{"fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", substitute.CommonDir}
	for _, kept := range substitute.Kept {
		args = append(args, "+"+kept.Ref+":"+kept.Ref)
	}
	if err := target.With("-c", "protocol.file.allow=always").Run(ctx, args...); err != nil {
		return err
	}
	// Git only warns of a reference that it leaves out for lack of its history.
	refs, err := target.Refs(ctx, b.Prefix)
	for _, kept := range substitute.Kept {
		if !slices.Contains(refs, git.Ref{Name: kept.Ref, ID: kept.ID}) {
			return errors.Join(err, fmt.Errorf("git did not fetch %s", kept.Ref))
		}
	}
	return nil
}
