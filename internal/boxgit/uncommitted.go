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
	"agentbox/internal/lists"
	"agentbox/internal/ui"
)

// checkouts returns the repositories whose files are there, and can be read.
func (b *Box) checkouts() []*Repo {
	return slices.DeleteFunc(slices.Clone(b.Repos), func(repo *Repo) bool {
		return !b.hasCheckout(repo) || git.IsDenied(b.dir(repo)) // the enclosing checkout reports an unreadable submodule
	})
}

// checkoutStatus is how one checkout differs from the last commit of the box's work.
type checkoutStatus struct {
	// git works on the checkout, with index as its index file.
	git   git.Git
	index string
	// scratch is a folder that lasts as long as this value is in use.
	scratch string
	// side is set if the files were compared with a commit that is not on the box's branch.
	side *Kept
	// changed leaves out agentbox's own mount points. A folder that git does not look into has a final slash.
	changed []string
	// unreadable are the paths that the user may not read. They may hold any change.
	unreadable []string
}

// eachCheckout calls use with the status of each repository's checkout in turn, until a call fails.
func (b *Box) eachCheckout(ctx context.Context, repos []*Repo, use func(*Repo, checkoutStatus) error) error {
	if git.IsDenied(b.workspace) {
		return b.Unreadable(".")
	}
	scratch, err := os.MkdirTemp("", "agentbox-files-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	for _, repo := range repos {
		files, err := b.status(ctx, repo, scratch)
		if err != nil {
			return err
		}
		if err := use(repo, files); err != nil {
			return err
		}
	}
	return nil
}

const unreadableNote = " (cannot be read)"

// described lists the changed and the unreadable paths for the user.
func (f checkoutStatus) described() []string {
	lines := slices.Clone(f.changed)
	for _, name := range f.unreadable {
		lines = append(lines, name+unreadableNote)
	}
	return lines
}

// ErrUnreadable is in the error of a result that lacks files which the user may not read.
var ErrUnreadable = errors.New("cannot be read, and may hold work")

// Unreadable returns ErrUnreadable for some paths in the workspace.
func (b *Box) Unreadable(paths ...string) error {
	return ui.Fail("these %w:\n%s", ErrUnreadable, strings.Join(ui.Shorten(paths, 20), "\n")).
		Hint("run `%s`, and try again", ui.Quote("chmod", "-R", "u+rwX", b.workspace))
}

// CheckReadable fails if the user may not read some of the files that git does not ignore.
func (b *Box) CheckReadable(ctx context.Context) error {
	return b.eachCheckout(ctx, b.checkouts(), func(repo *Repo, files checkoutStatus) error {
		if len(files.unreadable) > 0 {
			return b.Unreadable(repo.inWorkspace(files.unreadable)...)
		}
		return nil
	})
}

// Checkout is one checkout of the workspace, as Survey has found it. Its paths are from its own top.
type Checkout struct {
	Repo *Repo
	Dir  string
	// Head is the last commit of the box's work, and Base where the base's name points in the box. Either may be "".
	Head, Base string
	// Changed are the paths that differ from Head. A folder that git does not look into has a final slash.
	Changed, Unreadable []string
}

// Survey compares each checkout with its last commit, and notes whether there is uncommitted work.
func (b *Box) Survey(ctx context.Context) (checkouts []Checkout, err error) {
	const maxTries = 3
	for try := 1; try <= maxTries; try++ {
		before := b.Unchanged(ctx)
		checkouts = nil
		err = b.eachCheckout(ctx, b.checkouts(), func(repo *Repo, files checkoutStatus) error {
			found := b.unchangedCheckout(ctx, repo)
			found.Changed, found.Unreadable = files.changed, files.unreadable
			checkouts = append(checkouts, found)
			return nil
		})
		if err != nil || slices.EqualFunc(before, checkouts, func(a, b Checkout) bool { return a.Head == b.Head }) {
			break
		}
	}
	b.Changed = len(DescribeChanges(checkouts))
	b.Dirty = b.Changed > 0 || err != nil
	return checkouts, err
}

// Unchanged is Survey for checkouts that have just been made.
func (b *Box) Unchanged(ctx context.Context) []Checkout {
	return lists.Map(b.checkouts(), func(repo *Repo) Checkout { return b.unchangedCheckout(ctx, repo) })
}

func (b *Box) unchangedCheckout(ctx context.Context, repo *Repo) Checkout {
	found := Checkout{Repo: repo, Dir: b.dir(repo), Base: repo.namedBase().ID}
	if side := b.sideBranch(ctx, repo); side != nil {
		found.Head = side.ID
	} else {
		found.Head, _ = b.commitOf(ctx, repo, cmp.Or(git.ReadHead(repo.GitDir), detached))
	}
	return found
}

// DescribeChanges lists the changed and the unreadable paths of a Survey for the user.
func DescribeChanges(checkouts []Checkout) (paths []string) {
	for _, found := range checkouts {
		paths = append(paths, found.Repo.inWorkspace(checkoutStatus{changed: found.Changed, unreadable: found.Unreadable}.described())...)
	}
	return paths
}

// Uncommitted describes the workspace's uncommitted paths, untracked and unreadable ones included, and notes whether there are any.
func (b *Box) Uncommitted(ctx context.Context) (paths []string, err error) {
	checkouts, err := b.Survey(ctx)
	return DescribeChanges(checkouts), err
}

func (b *Box) status(ctx context.Context, repo *Repo, scratch string) (files checkoutStatus, err error) {
	files = checkoutStatus{index: filepath.Join(repo.GitDir, "index"), scratch: scratch, side: b.sideBranch(ctx, repo)}
	if files.git, err = b.checkout(ctx, repo); err != nil {
		return files, err
	}
	if b.ReadOnly {
		files.git = files.git.With("--no-optional-locks")
	}
	if files.side != nil {
		if err := files.copyIndex(); err != nil {
			return files, err
		}
		if err := files.git.Run(ctx, "read-tree", "--reset", "-i", files.side.ID); err != nil {
			return files, err
		}
	}
	status, err := files.git.Status(ctx, git.StatusOptions{Submodules: true, AgainstIndex: files.side != nil})
	if err != nil {
		return files, err
	}
	untouched := set(b.untouched(ctx, repo, files.git, b.filtered(ctx, repo, files.git, status.Changed)))
	worktrees := b.ownWorktrees(repo)
	files.changed = slices.DeleteFunc(status.Changed, func(name string) bool {
		inWorktree := slices.ContainsFunc(worktrees, func(folder string) bool { return strings.HasPrefix(name, folder) })
		return inWorktree || untouched[name] || slices.Contains(b.Mountpoints, path.Join(repo.Path, name))
	})
	unseen, err := b.underGitlinks(ctx, repo, files.git)
	files.changed = slices.Concat(files.changed, union(unseen, worktrees))
	files.unreadable = status.Unreadable
	return files, err
}

// copyIndex has git work on a copy of the index from here on.
func (f *checkoutStatus) copyIndex() error {
	original := f.index
	f.index = filepath.Join(f.scratch, "index-"+disk.RandomName())
	f.git = f.git.WithEnv("GIT_INDEX_FILE="+f.index).With("-c", "core.splitIndex=false")
	if !disk.Exists(original) {
		return nil
	}
	return disk.Copy(original, f.index)
}

// underGitlinks lists the folders with files that git ignores because it takes them for submodules.
func (b *Box) underGitlinks(ctx context.Context, repo *Repo, checkout git.Git) (folders []string, err error) {
	// Reading all of the index takes a third of the time of a status. A survey that only looks is spared that, unless the box has added a gitlink.
	mayHaveAdded := func() bool {
		return repo.Agreed != repo.Base && (!b.ReadOnly || b.addsGitlink(ctx, repo, repo.Base, repo.Agreed))
	}
	if !disk.Exists(filepath.Join(b.dir(repo), ".gitmodules")) && !mayHaveAdded() {
		return nil, nil
	}
	links, _, err := checkout.Gitlinks(ctx)
	for _, link := range links {
		known := slices.ContainsFunc(b.Repos, func(other *Repo) bool { return other.Path == path.Join(repo.Path, link) })
		dir := filepath.Join(b.dir(repo), link)
		if git.IsDenied(dir) || !known && len(disk.List(dir)) > 0 {
			folders = append(folders, link+"/")
		}
	}
	return folders, err
}

// filtered returns those of the paths that one of the user's filters applies to. Without running
// it, git cannot compare or commit them.
func (b *Box) filtered(ctx context.Context, repo *Repo, checkout git.Git, paths []string) (matching []string) {
	filters := b.checkedConfig(ctx, repo).Filters()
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

// snapshot writes a tree of a checkout as it is on disk, as far as that can be read. If it is temporary, the
// repository is left as it was. The returned Git can read the tree.
func (b *Box) snapshot(ctx context.Context, repo *Repo, files checkoutStatus, temporary bool) (git.Git, string, error) {
	if err := files.copyIndex(); err != nil {
		return files.git, "", err
	}
	checkout := files.git.With("-c", "core.safecrlf=false")
	if temporary {
		checkout = writingTo(checkout, repo, files.scratch)
	}
	// An untracked repository is no file, and a file that has become a folder goes before its contents come.
	var gone, present []string
	for _, name := range files.changed {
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
	if err := checkout.Feed(ctx, gone, "update-index", "--force-remove", "-z", "--stdin"); err != nil {
		return checkout, "", err
	}
	if err := checkout.Feed(ctx, present, "update-index", "--add", "--remove", "--replace", "-z", "--stdin"); err != nil {
		return checkout, "", err
	}
	tree, err := checkout.Output(ctx, "write-tree")
	return checkout, tree, err
}

// Unsaved lists the uncommitted paths that exist nowhere else. Unlike Uncommitted, it leaves out the files of a checkout that
// is exactly one of the kept commits, and it adds what only the box's index holds.
func (b *Box) Unsaved(ctx context.Context) (paths []string, err error) {
	err = b.eachCheckout(ctx, b.checkouts(), func(repo *Repo, files checkoutStatus) (err error) {
		if len(repo.Kept) > 0 {
			files.changed, err = b.compareWithKept(ctx, repo, files)
		}
		paths = append(paths, repo.inWorkspace(files.described())...)
		return err
	})
	return paths, err
}

func (b *Box) compareWithKept(ctx context.Context, repo *Repo, files checkoutStatus) ([]string, error) {
	g, tree, err := b.snapshot(ctx, repo, files, true)
	if err != nil {
		return nil, err
	}
	changed := files.changed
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
