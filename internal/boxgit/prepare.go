package boxgit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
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
}

// Prepared is the result of Prepare.
type Prepared struct {
	Notes, Warnings []string
	// Replaced is true if a private git dir is new, so that a running container has the old one.
	Replaced bool
}

// Prepare makes the private git dirs for a session. For one that exists, it leaves a sync file with which git.sh updates it.
func (b *Box) Prepare(ctx context.Context, setup Setup) (Prepared, error) {
	var result Prepared
	if b.Prefix == "" {
		b.Prefix = newPrefix(setup.Name)
	}
	for _, place := range setup.Places {
		i := slices.IndexFunc(b.Repos, func(repo *Repo) bool { return repo.Path == place.Path })
		if i < 0 {
			i = len(b.Repos)
			b.Repos = append(b.Repos, &Repo{})
		}
		b.Repos[i].Place = place
		if err := b.prepare(ctx, b.Repos[i], setup, &result); err != nil {
			return result, ui.Fail("cannot set up git for the box in %s: %w", b.dir(b.Repos[i]), err).Hint("--history none starts the box without git")
		}
	}
	// A submodule that is no longer checked out would never report again.
	for _, repo := range b.Repos {
		if !slices.Contains(setup.Places, repo.Place) {
			if err := b.retire(repo, &result.Warnings); err != nil {
				return result, err
			}
		}
	}
	b.MayHaveCommits = b.MayHaveCommits || setup.History != NoGit
	return result, b.Save()
}

func (b *Box) prepare(ctx context.Context, repo *Repo, setup Setup, result *Prepared) (err error) {
	oldRef := repo.Ref
	if repo.Ref, err = b.head(ctx, repo); err != nil {
		return err
	}
	tip, err := b.tip(ctx, repo)
	if err != nil {
		return err
	}
	repo.Base = b.chooseBase(ctx, repo, oldRef, tip, setup)
	hidden := relativeTo(repo.Path, setup.Hidden)
	if reason := staleness(repo, oldRef, tip, setup.History, hidden); reason != "" {
		result.Notes = append(result.Notes, "the box's git dir is replaced, as "+reason+"; its other branches and stashes stay under "+b.Prefix)
		if err := b.retire(repo, &result.Warnings); err != nil {
			return err
		}
	}
	if setup.History == NoGit || under(hidden, ".") {
		return b.pin(ctx, repo, tip)
	}

	sync := ""
	if repo.Private == nil {
		err = b.create(ctx, repo, tip, setup, result)
	} else {
		sync, err = b.update(ctx, repo, tip, setup)
	}
	if err == nil && setup.Base != "" {
		err = b.sharePatterns(repo)
	}
	if err != nil {
		return err
	}
	skipped := skipWorktreePathspecs(hidden, repo.Private.Filters)
	if sync != "" || len(skipped) > 0 {
		sync += fmt.Sprintf("tree=%s untouchable=(%s)\n", ui.Quote(filepath.Join(setup.Workdir, repo.Path)), ui.Quote(skipped...))
	}
	return errors.Join(
		b.writeSettings(ctx, repo, setup, result),
		b.writeSync(repo, sync),
		b.writeKnown(repo))
}

// chooseBase returns the commit at which the box's work begins. OldRef is the branch of the previous session.
func (b *Box) chooseBase(ctx context.Context, repo *Repo, oldRef, tip string, setup Setup) string {
	switch {
	case setup.Base != "":
		return setup.Base
	case setup.Adopted && repo.Path == "." && b.Parent != "":
		shared, _ := b.objects(repo).Output(ctx, "merge-base", b.Parent, tip)
		return cmp.Or(shared, tip)
	case oldRef != repo.Ref || setup.Restarted:
		return tip
	case setup.InPlace && tip != repo.Agreed: // what the user has committed in their own checkout is not the box's work
		return tip
	}
	return repo.Base
}

// create makes a new private git dir. If that fails, it leaves none.
func (b *Box) create(ctx context.Context, repo *Repo, tip string, setup Setup, result *Prepared) error {
	result.Replaced = true
	// There may be an old private git dir that the state does not describe.
	if err := b.retire(repo, &result.Warnings); err != nil {
		return err
	}
	repo.Private = &Private{History: setup.History, Hidden: relativeTo(repo.Path, setup.Hidden), Tip: tip}
	if err := b.writePrivateDir(ctx, repo, tip, setup); err != nil {
		_ = disk.RemoveAll(PrivateDir(b.folder, repo.Place))
		repo.Private = nil
		return err
	}
	result.Warnings = append(result.Warnings, b.findFilters(ctx, repo)...)
	return nil
}

// skipWorktreePathspecs matches the files that the box's git must leave alone: the hidden ones, and those that need a filter of the host.
func skipWorktreePathspecs(hidden, filters []string) (pathspecs []string) {
	for _, name := range hidden {
		pathspecs = append(pathspecs, ":(literal)"+name)
	}
	for _, filter := range filters {
		pathspecs = append(pathspecs, ":(attr:filter="+filter+")")
	}
	return pathspecs
}

// writeSync leaves the variables for git.sh, if there are any. The file is named after its content, because a VM's
// file sharing can go on serving the old content of a name that it has seen.
func (b *Box) writeSync(repo *Repo, variables string) error {
	current := b.store(repo, "sync."+disk.HashName(variables))
	for _, file := range disk.List(b.store(repo)) {
		if strings.HasPrefix(filepath.Base(file), "sync") && file != current {
			if err := os.Remove(file); err != nil {
				return err
			}
		}
	}
	if variables == "" {
		return nil
	}
	return disk.WriteIfChanged(current, []byte(variables))
}

// staleness says why a private git dir cannot serve the next session, if it cannot.
func staleness(repo *Repo, oldRef, tip string, history History, hidden []string) string {
	switch private := repo.Private; {
	case private == nil:
	case private.Broken:
		return "it was destroyed"
	case oldRef != repo.Ref || tip == "" && repo.Agreed != "":
		return "the checkout is on another branch"
	case history < private.History:
		return "it is to see less history"
	case !slices.Equal(hidden, private.Hidden):
		return "other paths are blocked"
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

// update gives the box what it lacks, and returns the variables with which git.sh moves its branch.
func (b *Box) update(ctx context.Context, repo *Repo, tip string, setup Setup) (sync string, err error) {
	private, history := repo.Private, setup.History
	if tip != "" && (tip != repo.Agreed || history > private.History) {
		var g commitSet
		linked := false
		// What the user commits in their own checkout is the project's history, not the box's.
		if !setup.InPlace {
			g, linked, err = b.since(ctx, repo, repo.Agreed, tip)
		}
		if err == nil && (!linked || history > 0) {
			var deep commitSet
			deep, err = b.generations(ctx, repo, tip, history)
			g = combine(g, deep)
		}
		if err == nil {
			err = b.copyToStore(ctx, repo, g, nil, tip)
		}
		if err != nil {
			return "", err
		}
		private.History = history
	}
	if tip != private.Tip {
		if err := b.pin(ctx, repo, tip); err != nil {
			return "", err
		}
		private.Floor = tip
		private.Known = union(private.Known, []string{tip})
	} else if len(private.Deepened) == 0 {
		return "", b.pin(ctx, repo, tip)
	}
	behind := ""
	if b.objects(repo).IsAncestor(ctx, private.Tip, tip) {
		behind = private.Tip
	}
	return fmt.Sprintf("ref=%s tip=%s behind=%s shallow=(%s) deepened=(%s)\n",
		ui.Quote(repo.Ref), tip, behind, strings.Join(private.Shallow, " "), strings.Join(private.Deepened, " ")), nil
}

// combine joins two sets. A commit is shallow only if neither brings its parents.
func combine(since, deep commitSet) commitSet {
	whole := func(g commitSet, id string) bool {
		return slices.Contains(g.commits, id) && !slices.Contains(g.shallow, id)
	}
	return commitSet{
		commits: union(since.commits, deep.commits),
		shallow: slices.DeleteFunc(union(since.shallow, deep.shallow), func(id string) bool { return whole(since, id) || whole(deep, id) }),
	}
}

func (b *Box) writeKnown(repo *Repo) error {
	return disk.WriteIfChanged(b.store(repo, "known"), []byte(strings.Join(repo.Private.Known, "\n")))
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
		*warnings = append(*warnings, "the box's git dir may hold commits that did not come home; it is now at "+place)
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
