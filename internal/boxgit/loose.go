package boxgit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
)

// checkouts returns the repositories whose files are there.
func (b *Box) checkouts() []*Repo {
	return slices.DeleteFunc(slices.Clone(b.Repos), func(repo *Repo) bool { return !b.hasCheckout(repo) })
}

// Loose lists the workspace's uncommitted paths, untracked ones included, and notes whether there are any.
func (b *Box) Loose(ctx context.Context) (paths []string, err error) {
	for _, repo := range b.checkouts() {
		_, changed, err := b.loose(ctx, repo)
		if err != nil {
			return nil, err
		}
		for _, name := range changed {
			paths = append(paths, repo.prefix()+name)
		}
	}
	b.Dirty = len(paths) > 0
	return paths, nil
}

// loose lists a checkout's uncommitted paths, less agentbox's own mount points. A folder that git
// does not look into has a final slash.
func (b *Box) loose(ctx context.Context, repo *Repo) (git.Git, []string, error) {
	checkout, err := b.checkout(ctx, repo)
	if err != nil {
		return checkout, nil, err
	}
	if b.ReadOnly {
		checkout = checkout.With("--no-optional-locks")
	}
	changed, err := checkout.Changed(ctx, true)
	if err != nil {
		return checkout, nil, err
	}
	untouched := set(b.untouched(ctx, repo, checkout, b.filtered(ctx, repo, checkout, changed)))
	changed = slices.DeleteFunc(changed, func(name string) bool {
		return untouched[name] || slices.Contains(b.Mountpoints, path.Join(repo.Path, name))
	})
	unseen, err := b.underGitlinks(ctx, repo, checkout)
	return checkout, append(changed, unseen...), err
}

// underGitlinks lists the folders with files that git ignores because it takes them for submodules.
func (b *Box) underGitlinks(ctx context.Context, repo *Repo, checkout git.Git) (folders []string, err error) {
	if repo.Agreed == repo.Base && !disk.Exists(filepath.Join(b.dir(repo), ".gitmodules")) {
		return nil, nil
	}
	links, _, err := checkout.Gitlinks(ctx)
	for _, link := range links {
		known := slices.ContainsFunc(b.Repos, func(other *Repo) bool { return other.Path == path.Join(repo.Path, link) })
		if !known && len(disk.List(filepath.Join(b.dir(repo), link))) > 0 {
			folders = append(folders, link+"/")
		}
	}
	return folders, err
}

// filtered returns those of the paths that one of the user's filters applies to. Without running
// it, git cannot compare or commit them.
func (b *Box) filtered(ctx context.Context, repo *Repo, checkout git.Git, paths []string) (matching []string) {
	filters := b.configs[repo.Path].Filters()
	if len(filters) == 0 || len(paths) == 0 {
		return nil
	}
	var out strings.Builder
	_ = checkout.Pipe(ctx, strings.NewReader(strings.Join(paths, "\x00")), &out, "check-attr", "-z", "--stdin", "filter")
	for answer := range slices.Chunk(strings.Split(out.String(), "\x00"), 3) {
		if len(answer) == 3 && slices.Contains(filters, answer[2]) {
			matching = append(matching, answer[0])
		}
	}
	return matching
}

// untouched returns those of the paths that have not been written since git checked them out. Git
// itself may compare whole seconds, and then reads the file to be sure.
func (b *Box) untouched(ctx context.Context, repo *Repo, checkout git.Git, paths []string) (same []string) {
	if len(paths) == 0 {
		return nil
	}
	index, _ := checkout.Output(ctx, "ls-files", "-z", "--debug")
	staged, _ := checkout.Fields(ctx, "diff-index", "-z", "--cached", "--name-only", "HEAD")
	for _, name := range paths {
		if info, err := os.Lstat(filepath.Join(b.dir(repo), name)); err == nil && !slices.Contains(staged, name) {
			changed := disk.Changed(info)
			if strings.Contains("\n"+index, fmt.Sprintf("\n%s\x00  ctime: %d:%d\n", name, changed.Unix(), changed.Nanosecond())) {
				same = append(same, name)
			}
		}
	}
	return same
}

// snapshot writes a tree of a checkout as it is on disk. With scratch as the object folder, the
// repository is left as it was. The returned Git can read the tree.
func (b *Box) snapshot(ctx context.Context, repo *Repo, scratch string, temporary bool) (git.Git, string, error) {
	checkout, changed, err := b.loose(ctx, repo)
	if err != nil {
		return checkout, "", err
	}
	index := filepath.Join(scratch, "index-"+disk.RandomName())
	if own := filepath.Join(repo.GitDir, "index"); disk.Exists(own) {
		if err := disk.Copy(own, index); err != nil {
			return checkout, "", err
		}
	}
	checkout = checkout.WithEnv("GIT_INDEX_FILE="+index).With("-c", "core.splitIndex=false", "-c", "core.safecrlf=false")
	if temporary {
		checkout = writingTo(checkout, repo, scratch)
	}
	// An untracked repository is no file, and a file that has become a folder goes before its contents come.
	var gone, present []string
	for _, name := range changed {
		file := filepath.Join(b.dir(repo), name)
		info, err := os.Lstat(file)
		switch {
		case strings.HasSuffix(name, "/"):
		case err != nil, info.IsDir() && !disk.Exists(filepath.Join(file, ".git")), disk.Real(filepath.Dir(file)) != filepath.Dir(file):
			gone = append(gone, name)
		default:
			present = append(present, name)
		}
	}
	if err := cmp.Or(
		checkout.Feed(ctx, gone, "update-index", "--force-remove", "-z", "--stdin"),
		checkout.Feed(ctx, present, "update-index", "--add", "--remove", "--replace", "-z", "--stdin"),
	); err != nil {
		return checkout, "", err
	}
	tree, err := checkout.Output(ctx, "write-tree")
	return checkout, tree, err
}

// CheckCommittable says why the uncommitted files cannot be committed from outside the box, if they cannot.
func (b *Box) CheckCommittable(ctx context.Context) error {
	for _, repo := range b.checkouts() {
		checkout, changed, err := b.loose(ctx, repo)
		if err != nil {
			return err
		}
		if len(changed) == 0 {
			continue
		}
		if filtered := b.filtered(ctx, repo, checkout, changed); len(filtered) > 0 {
			return errors.New(repo.prefix() + filtered[0] + " needs a git filter of yours, which agentbox does not run")
		}
		if head, _ := b.head(ctx, repo); head != repo.Ref {
			return errors.New("the worktree is no longer on " + repo.Branch())
		}
		if err := b.checkPrivateState(repo); err != nil {
			return err
		}
	}
	return nil
}

// checkPrivateState notices when the files differ from the branch for a reason that only the box's git knows.
func (b *Box) checkPrivateState(repo *Repo) error {
	if repo.Private == nil || repo.Private.Broken {
		return nil
	}
	dir := PrivateDir(b.folder, repo.Place)
	if operation := git.OperationInProgress(dir); operation != "" {
		return errors.New("the box is in the middle of a merge, rebase or pick (" + operation + ")")
	}
	if head, _ := disk.ReadUntrusted(dir, "HEAD", 4096); repo.Ref != detached && strings.TrimSpace(string(head)) != "ref: "+repo.Ref {
		return errors.New("the box has left " + repo.Branch() + ", and they are another branch's files")
	}
	inBox, _ := disk.ReadUntrusted(dir, sparseFile, 1<<20)
	if onHost, _ := os.ReadFile(filepath.Join(repo.GitDir, sparseFile)); string(inBox) != string(onHost) {
		return errors.New("the box has changed the sparse checkout, so missing files may not be deletions")
	}
	return nil
}

const sparseFile = "info/sparse-checkout"

// CommitLoose commits all uncommitted work, submodules first, as the user.
func (b *Box) CommitLoose(ctx context.Context, message string) error {
	scratch, err := os.MkdirTemp("", "agentbox-commit-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	for _, repo := range slices.Backward(b.checkouts()) {
		g, tree, err := b.snapshot(ctx, repo, scratch, false)
		if err != nil {
			return err
		}
		parent, err := g.Commit(ctx, "HEAD")
		if err != nil {
			return err
		}
		if before, _ := g.Output(ctx, "rev-parse", parent+"^{tree}"); before == tree {
			continue
		}
		for _, role := range []string{"author", "committer"} { // as in the box, if git has no identity
			if who, known := b.identity(ctx, repo, b.configs[repo.Path], role); !known {
				g = g.WithEnv("GIT_"+strings.ToUpper(role)+"_NAME="+who.name, "GIT_"+strings.ToUpper(role)+"_EMAIL="+who.email)
			}
		}
		commit, err := g.Output(ctx, "commit-tree", "-p", parent, "-m", message, tree)
		if err != nil {
			return err
		}
		if err := g.Run(ctx, "update-ref", "-m", "agentbox: "+message, "HEAD", commit, parent); err != nil {
			return err
		}
		// From the index as it is, so that nothing stays staged that the commit lacks.
		checkout, _ := b.checkout(ctx, repo)
		if err := cmp.Or(checkout.Run(ctx, "read-tree", "--reset", "-i", commit), b.mirror(ctx, repo, "+HEAD:"+b.Prefix+"host-"+short(commit))); err != nil {
			return err
		}
	}
	return nil
}

// Unsaved is Loose, less the files of a checkout that is exactly one of the kept commits, plus what
// only the box's index holds.
func (b *Box) Unsaved(ctx context.Context) (paths []string, err error) {
	scratch, err := os.MkdirTemp("", "agentbox-unsaved-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	for _, repo := range b.checkouts() {
		_, changed, err := b.loose(ctx, repo)
		if err == nil && len(repo.Kept) > 0 {
			changed, err = b.compareWithKept(ctx, repo, scratch, changed)
		}
		if err != nil {
			return nil, err
		}
		for _, name := range changed {
			paths = append(paths, repo.prefix()+name)
		}
	}
	return paths, nil
}

func (b *Box) compareWithKept(ctx context.Context, repo *Repo, scratch string, changed []string) ([]string, error) {
	g, tree, err := b.snapshot(ctx, repo, scratch, true)
	if err != nil {
		return nil, err
	}
	differing := func(from, to string) []string {
		names, _ := g.Fields(ctx, "diff-tree", "-r", "-z", "--name-only", "--diff-filter=d", from, to)
		return names
	}
	var onlyStaged []string
	for _, kept := range repo.Kept {
		if kept.Kind == Staged {
			onDisk := differing(kept.Ref+"^", tree)
			for _, name := range differing(kept.Ref+"^", kept.Ref) {
				if !slices.Contains(onDisk, name) {
					onlyStaged = append(onlyStaged, name+" (staged in the box: "+kept.Ref+")")
				}
			}
		} else if keptTree, _ := g.Output(ctx, "rev-parse", "--verify", "--quiet", kept.Ref+"^{tree}"); keptTree == tree && kept.Kind != Dropped {
			changed = slices.DeleteFunc(changed, func(name string) bool { return !strings.HasSuffix(name, "/") })
		}
	}
	return append(changed, onlyStaged...), nil
}
