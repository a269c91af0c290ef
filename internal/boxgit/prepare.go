package boxgit

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
)

// Paths in a box.
const (
	// BoxDirs holds the private git dirs, each under its Key.
	BoxDirs   = "/.agentbox/git"
	boxStores = "/.agentbox/in/git"
)

// PointerFile is the file in the inbox to mount over a checkout's .git.
func PointerFile(inbox string, place Place) string {
	return filepath.Join(inbox, "git", place.Key()+".git")
}

// Setup is what a session wants of git.
type Setup struct {
	// Name is the box's name.
	Name    string
	Places  []Place
	History History
	// Workdir is the workspace's path in the box.
	Workdir string
	// Hidden are the blocked paths, and Mounted the other mount points, within the workspace.
	Hidden, Mounted []string
	// Fresh is true if the checkouts were just made, and nothing is staged in them.
	Fresh bool
	// InPlace is true if the checkout is the user's own.
	InPlace bool
	// Adopted is true for a worktree that is older than its box, and Restarted for a branch that was just made.
	Adopted, Restarted bool
	// Base is set for an imported repository, all of whose later commits are the work.
	Base string
	// Pushes is true if the box can ask the host to push.
	Pushes bool
	// Aliases gives the box the user's aliases.
	Aliases bool
	// Hooks has the box's git run the project's commit hooks.
	Hooks bool
}

// Prepared is the result of Prepare.
type Prepared struct {
	Notes, Warnings []string
	// Replaced is true if a private git dir is new, so that a running container has the old one.
	Replaced bool
}

// Prepare makes the private git dirs for a session. For one that exists, it leaves a sync file with which git.sh updates it.
func (b *Box) Prepare(ctx context.Context, setup Setup) (Prepared, error) {
	preparation, err := b.BeginPreparing(ctx, setup)
	if err == nil {
		err = preparation.Finish(ctx)
	}
	return preparation.Prepared, err
}

// Preparation is Prepare in two halves, between which a container can start.
type Preparation struct {
	Prepared
	box   *Box
	setup Setup
	// tips has the commit of each repository's branch, by the repository's path.
	tips map[string]string
}

// BeginPreparing is the quick half. It makes all that a container mounts, and leaves a new private git dir empty.
// The box's state must not be reloaded until Finish has been called.
func (b *Box) BeginPreparing(ctx context.Context, setup Setup) (*Preparation, error) {
	p := &Preparation{box: b, setup: setup, tips: map[string]string{}}
	if b.Prefix == "" {
		b.Prefix = newPrefix(setup.Name)
	}
	b.Workdir, b.Blocked = setup.Workdir, setup.Hidden
	for _, place := range setup.Places {
		i := slices.IndexFunc(b.Repos, func(repo *Repo) bool { return repo.Path == place.Path })
		if i < 0 {
			i = len(b.Repos)
			b.Repos = append(b.Repos, &Repo{})
		}
		b.Repos[i].Place = place
		if err := p.makeRoom(ctx, b.Repos[i]); err != nil {
			return p, p.failure(b.Repos[i], err)
		}
	}
	return p, nil
}

// Finish is the slow half, which copies commits and writes settings. A container may have the private git dirs
// mounted meanwhile, but must not be used if Finish fails.
func (p *Preparation) Finish(ctx context.Context) error {
	b := p.box
	for _, repo := range b.Repos {
		if !slices.Contains(p.setup.Places, repo.Place) { // a submodule that is no longer checked out would never report again
			if err := b.retire(repo, &p.Warnings); err != nil {
				return err
			}
		} else if err := p.fill(ctx, repo); err != nil {
			return p.failure(repo, err)
		}
	}
	if ctx.Err() != nil { // some of the steps above cannot tell an interrupted git from an empty answer
		return context.Cause(ctx)
	}
	if p.Replaced && !b.MayHaveCommits {
		b.RefsChanged() // so that the next call finds no change
	}
	b.MayHaveCommits = b.MayHaveCommits || p.setup.History != NoGit
	return b.Save()
}

func (p *Preparation) failure(repo *Repo, cause error) error {
	return ui.Fail("cannot set up git for the box in %s: %w", p.box.dir(repo), cause).Hint("--history none starts the box without git")
}

// givesGit is false for a repository in which the session is to have no git.
func (p *Preparation) givesGit(repo *Repo) bool {
	return p.setup.History != NoGit && !under(relativeTo(repo.Path, p.setup.Hidden), ".")
}

// makeRoom removes a private git dir that cannot serve the session, and makes an empty folder for a new one.
func (p *Preparation) makeRoom(ctx context.Context, repo *Repo) (err error) {
	b, oldRef := p.box, repo.Ref
	if repo.Ref, err = b.head(ctx, repo); err != nil {
		return err
	}
	tip, err := b.tip(ctx, repo)
	if err != nil {
		return err
	}
	p.tips[repo.Path] = tip
	repo.Base = b.chooseBase(ctx, repo, oldRef, tip, p.setup)
	if reason := staleness(repo, oldRef, tip, p.setup.History, relativeTo(repo.Path, p.setup.Hidden)); reason != "" {
		p.Notes = append(p.Notes, "the box gets a new git dir, because "+reason+"; its other branches and stashes stay under "+b.Prefix)
		if err := b.retire(repo, &p.Warnings); err != nil {
			return err
		}
		if err := b.Save(); err != nil { // the launch may fail before Finish
			return err
		}
	}
	if repo.Private != nil || !p.givesGit(repo) {
		return nil
	}
	p.Replaced = true
	if err := b.retire(repo, &p.Warnings); err != nil { // there may be an old private git dir that the state does not describe
		return err
	}
	pointer := "gitdir: " + BoxDirs + "/" + repo.Key() + "\n"
	return errors.Join(
		os.MkdirAll(PrivateDir(b.folder, repo.Place), 0o700),
		disk.WriteIfChanged(PointerFile(b.folder.Inbox(), repo.Place), []byte(pointer)))
}

func (p *Preparation) fill(ctx context.Context, repo *Repo) (err error) {
	b, setup, tip := p.box, p.setup, p.tips[repo.Path]
	if !p.givesGit(repo) {
		return b.pin(ctx, repo, tip)
	}
	if repo.Private == nil {
		err = b.create(ctx, repo, tip, setup, &p.Prepared)
	} else {
		err = b.follow(ctx, repo, tip, setup.History, setup.InPlace)
	}
	if err == nil && setup.Base != "" {
		err = b.sharePatterns(repo)
	}
	if err != nil {
		return err
	}
	return errors.Join(b.writeSettings(ctx, repo, setup, &p.Prepared), b.writeSync(ctx, repo, false))
}

// chooseBase returns the commit at which the box's work begins. OldRef is the branch of the previous session.
func (b *Box) chooseBase(ctx context.Context, repo *Repo, oldRef, tip string, setup Setup) string {
	switch {
	case setup.Base != "":
		return setup.Base
	case setup.Adopted && repo.Path == "." && b.Parent != "":
		shared, _ := b.objects(repo).Output(ctx, "merge-base", b.Parent, tip)
		return cmp.Or(shared, tip)
	case setup.Restarted || oldRef != repo.Ref && !b.wasRenamed(ctx, repo, oldRef):
		return tip
	case setup.InPlace && tip != repo.Agreed: // what the user has committed in their own checkout is not the box's work
		return tip
	}
	return repo.Base
}

// wasRenamed reports whether the branch that a worktree is on now is the branch oldRef under a new name.
func (b *Box) wasRenamed(ctx context.Context, repo *Repo, oldRef string) bool {
	if !git.IsBranch(oldRef) {
		return false
	}
	oldTip, err := b.commitOf(ctx, repo, oldRef)
	return oldTip == "" && err == nil && b.renamedTip(ctx, repo) != ""
}

// create fills a new private git dir. If that fails, it leaves none.
func (b *Box) create(ctx context.Context, repo *Repo, tip string, setup Setup, result *Prepared) error {
	repo.Private = &Private{History: setup.History, Hidden: relativeTo(repo.Path, setup.Hidden), Tip: tip}
	if err := b.writePrivateDir(ctx, repo, tip, setup); err != nil {
		_ = disk.RemoveAll(PrivateDir(b.folder, repo.Place))
		repo.Private = nil
		return err
	}
	result.Warnings = append(result.Warnings, b.findFilters(ctx, repo)...)
	return nil
}

// staleness says why a private git dir cannot serve the next session, if it cannot.
func staleness(repo *Repo, oldRef, tip string, history History, hidden []string) string {
	switch private := repo.Private; {
	case private == nil:
	case private.Broken:
		return "the old one was destroyed"
	case oldRef != repo.Ref || tip == "" && repo.Agreed != "":
		return "the checkout is on another branch"
	case history < private.History:
		return "--history now gives it less history"
	case !slices.Equal(hidden, private.Hidden):
		return "the blocked paths have changed"
	}
	return ""
}

// relativeTo returns those of the paths that lie in dir, as seen from there.
func relativeTo(dir string, paths []string) []string {
	var relative []string
	for _, path := range paths {
		if within, inside := disk.Within(dir, path); inside {
			relative = append(relative, within)
		} else if under([]string{path}, dir) {
			relative = append(relative, ".")
		}
	}
	return union(relative)
}

// KnownObjects lists the commits and tags that a report need not bring.
func (b *Box) KnownObjects(repo *Repo) []string {
	return slices.Concat(repo.Private.Known, lists.Map(b.givenTags(repo), func(tag Name) string { return tag.ID }))
}

func (b *Box) writeKnown(repo *Repo) error {
	return disk.WriteIfChanged(b.store(repo, "known"), []byte(strings.Join(b.KnownObjects(repo), "\n")))
}

// retire removes a private git dir and its store. One that may hold the only copy of something is moved aside.
func (b *Box) retire(repo *Repo, warnings *[]string) error {
	dir := PrivateDir(b.folder, repo.Place)
	entries, err := os.ReadDir(dir)
	mayHoldCommits := len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist)
	accountedFor := repo.Private != nil && !repo.Private.Broken && !b.MayHaveCommits && !disk.Exists(filepath.Join(dir, "modules"))
	if mayHoldCommits && !accountedFor {
		place, err := disk.MoveAside(dir, b.AsideDirs(), "private-git")
		if err != nil {
			return err
		}
		// Its commits build on those in the store.
		_ = os.Rename(b.store(repo, "objects"), place+"-history")
		*warnings = append(*warnings, "the box's git dir may hold commits that did not reach your repository; it is now at "+place)
	}
	repo.Private = nil
	return errors.Join(disk.RemoveAll(dir), disk.RemoveAll(b.store(repo)))
}

// AsideDirs lists the folders for what is moved out of the way. Both outlive the box.
func (b *Box) AsideDirs() []string {
	dirs := []string{filepath.Join(b.folder.Dir, "..", "..", "moved")}
	if main := b.Main(); main != nil && disk.IsDir(main.CommonDir) {
		return append([]string{AsideIn(main.CommonDir)}, dirs...)
	}
	return dirs
}

// AsideIn is the folder in a repository's git dir for what is moved out of the way.
func AsideIn(commonDir string) string { return filepath.Join(commonDir, "agentbox-moved") }
