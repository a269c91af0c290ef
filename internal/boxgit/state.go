// Package boxgit gives a box a git dir of its own, and collects the commits made there into the host's repository.
//
// The host writes a private git dir only while it is new, and never runs git in it. History goes in
// as packs in the box's read-only inbox, and comes back as a checked pack from its outbox.
package boxgit

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
)

const (
	stateVersion = 1
	stateFile    = "git.json"
	// detached is the Ref of a checkout that is on no branch.
	detached = "HEAD"
)

// State is what the host knows of a box's repositories.
type State struct {
	Version int `json:"version"`
	// Prefix is the folder of references that belongs to the box, ending in a slash.
	Prefix string `json:"prefix"`
	// Parent is the reference from which the box's branch was made, if any.
	Parent     string  `json:"parent,omitempty"`
	MadeBranch bool    `json:"made_branch"`
	Squash     *Squash `json:"squash,omitempty"`
	// MayHaveCommits is true while a private git dir may hold commits that the host lacks.
	MayHaveCommits bool `json:"unseen"`
	// Dirty is whether there was uncommitted work at the last call of Uncommitted.
	Dirty bool `json:"dirty"`
	// Changed is the number of uncommitted paths at that call.
	Changed int `json:"changed,omitempty"`
	// Workdir is the workspace's path in the box, and Blocked the paths in it that the box cannot see. Both are the last session's.
	Workdir string   `json:"workdir,omitempty"`
	Blocked []string `json:"blocked,omitempty"`
	// Sync is nil unless a sync has begun, and has neither finished nor been taken back.
	Sync *Sync `json:"sync,omitempty"`
	// Repos are the project's repository, and then its submodules.
	Repos []*Repo `json:"repos"`
}

// Sync is what it takes to go back to before a sync.
type Sync struct {
	Checkpoint int `json:"checkpoint"`
	// Parent is the base branch of that time, and Base the commit that had its name in the box.
	Parent string `json:"parent"`
	Base   string `json:"base"`
	// StoppedAt is the box's HEAD when the sync stopped at a conflict. It is empty until then.
	StoppedAt string `json:"stopped_at,omitempty"`
}

// Squash is the last `merge --squash`: the tip that it took, and the commit that it made.
type Squash struct {
	Tip    string `json:"tip"`
	Result string `json:"result"`
}

// Place is where one repository lies on the host.
type Place struct {
	// Path is its checkout within the workspace: "." or a submodule's path.
	Path      string `json:"path"`
	GitDir    string `json:"git_dir"`
	CommonDir string `json:"common_dir"`
	// Mirror is the same submodule's git dir in the main checkout, which outlives the worktree.
	Mirror string `json:"mirror,omitempty"`
}

// Key names the repository's folders and files in the box.
func (p Place) Key() string {
	if p.Path == "." {
		return "main"
	}
	return "sub-" + disk.HashName(p.Path)
}

// prefix turns a path in the checkout into one in the workspace.
func (p Place) prefix() string { return strings.TrimPrefix(p.Path+"/", "./") }

// inWorkspace turns paths in the checkout into paths in the workspace.
func (p Place) inWorkspace(names []string) (paths []string) {
	for _, name := range names {
		paths = append(paths, p.prefix()+name)
	}
	return paths
}

// Repo is one repository of a box.
type Repo struct {
	Place
	// Ref is the branch that the box works on, or "HEAD" if the checkout is on none.
	Ref string `json:"ref"`
	// Base is the commit at which the box's work began. It is empty in a repository that had none.
	Base string `json:"base"`
	// Agreed is the last tip that the box and the host shared. The reference Prefix+"pin" holds it.
	Agreed  string   `json:"agreed"`
	Private *Private `json:"private,omitempty"`
	Kept    []Kept   `json:"kept,omitempty"`
}

// Private describes a private git dir.
type Private struct {
	History History `json:"history"`
	// Hidden are the paths whose contents were left out.
	Hidden []string `json:"hidden,omitempty"`
	// Filters are the host's filters that apply to its files.
	Filters []string `json:"filters,omitempty"`
	// Partial is true if it lacks some file contents.
	Partial bool `json:"partial"`
	// Floor is the last tip that the host gave. The box cannot take that off the branch.
	Floor string `json:"floor"`
	// Onto is set during a sync by rebase. A tip that builds on this commit may replace the Floor.
	Onto string `json:"onto,omitempty"`
	// Bases are the names that the host has given the box's base, the current one last. TriedBase is true once it has looked for one.
	Bases     []Name `json:"bases,omitempty"`
	TriedBase bool   `json:"tried_base,omitempty"`
	// Update is nil unless the box has yet to take a change other than a new tip.
	Update *Update `json:"update,omitempty"`
	// Tip is where the box's branch was at the last report.
	Tip string `json:"tip"`
	// Head is where the box's HEAD was at the last report.
	Head string `json:"head,omitempty"`
	// Shallow are commits whose parents the box lacks. Deepened are commits that were shallow until it got their parents.
	Shallow  []string `json:"shallow,omitempty"`
	Deepened []string `json:"deepened,omitempty"`
	// Known are objects that the box need not send.
	Known    []string  `json:"known,omitempty"`
	Reported time.Time `json:"reported"`
	// Broken is true if the box has destroyed it.
	Broken bool `json:"broken,omitempty"`
}

// Box is the git side of one box. Hold the box's lock while changing it.
type Box struct {
	State
	// ReadOnly keeps the state from being saved, and `git status` from refreshing the index.
	ReadOnly bool
	// Unattended makes Collect fail with ErrNeedsUser, and change nothing, where the user would have to be warned.
	Unattended bool
	// Mountpoints are files that agentbox made in the workspace, and that are nobody's work.
	Mountpoints []string

	runner    proc.Runner
	folder    state.Box
	workspace string
	// configs has, for each git dir, git's configuration. The map was last emptied at loaded.
	configs map[string]git.Config
	loaded  time.Time
}

// Open reads a box's state. A box that has none yet has no Repos.
func Open(runner proc.Runner, folder state.Box, workspace string) (*Box, error) {
	b := &Box{runner: runner, folder: folder, workspace: workspace}
	return b, b.Reload()
}

// Reload reads the state again, after the box's lock has been let go.
func (b *Box) Reload() (err error) {
	// Git's configuration is read again too, unless that was a moment ago.
	if time.Since(b.loaded) > time.Second {
		b.configs = map[string]git.Config{}
		b.loaded = time.Now()
	}
	path := b.folder.Path(stateFile)
	damaged := ui.Fail("%s is damaged", path).
		Hint("delete that file and launch the box again; its private git dir is then moved aside, not deleted")
	stored, err := disk.ReadStored[*State](path, stateVersion, disk.UnlessMissing(damaged))
	if stored == nil {
		b.State = State{}
		return err
	}
	b.State = *stored
	if len(b.Repos) == 0 || slices.Contains(b.Repos, nil) || !strings.HasPrefix(b.Prefix, refsFolder) {
		return damaged
	}
	return nil
}

// Save writes the state, if there is any.
func (b *Box) Save() error {
	if len(b.Repos) == 0 || b.ReadOnly {
		return nil
	}
	b.Version = stateVersion
	return disk.WriteJSON(b.folder.Path(stateFile), b.State)
}

// Adopt starts a new state for a box whose state file has been lost. All of the branch counts as its work.
func (b *Box) Adopt(branch string, place Place) {
	b.Prefix = newPrefix(branch)
	b.Repos = []*Repo{{Place: place, Ref: git.Heads + branch}}
}

// AdoptSubmodules adds submodules to the state that Adopt has started. The work in each begins at its present commit.
func (b *Box) AdoptSubmodules(ctx context.Context, places []Place) (err error) {
	for _, place := range places {
		repo := &Repo{Place: place}
		if repo.Ref, err = b.head(ctx, repo); err != nil {
			return err
		}
		if repo.Base, err = b.tip(ctx, repo); err != nil {
			return err
		}
		b.Repos = append(b.Repos, repo)
	}
	return nil
}

// newPrefix is random, so that a later box of the same name never writes over these references.
func newPrefix(name string) string {
	return refsFolder + strings.TrimPrefix(refWord(name)+"-", "-") + disk.RandomName()[:4] + "/"
}

// Main returns the project's own repository, or nil for a box without git.
func (b *Box) Main() *Repo {
	if len(b.Repos) == 0 {
		return nil
	}
	return b.Repos[0]
}

// Repo returns the repository whose checkout is at a path in the workspace, or nil.
func (b *Box) Repo(path string) *Repo {
	if i := slices.IndexFunc(b.Repos, func(repo *Repo) bool { return repo.Path == path }); i >= 0 {
		return b.Repos[i]
	}
	return nil
}

// PrivateDir is a repository's private git dir on the host.
func PrivateDir(folder state.Box, place Place) string { return folder.Path("git", place.Key()) }

// store is the part of the inbox that belongs to a repository.
func (b *Box) store(repo *Repo, names ...string) string {
	return filepath.Join(append([]string{b.folder.Inbox(), "git", repo.Key()}, names...)...)
}

// objects returns a Git for work that involves no checkout.
func (b *Box) objects(repo *Repo) git.Git {
	dir := repo.GitDir
	if !disk.IsDir(dir) {
		dir = repo.CommonDir // the user has removed the worktree
	}
	// A submodule's core.worktree may name a folder that is gone.
	return git.In(b.runner, dir).With("--no-replace-objects", "--git-dir="+dir, "--work-tree="+dir)
}

// objectsAt is objects for a git dir that is not one of the box's Repos.
func (b *Box) objectsAt(gitDir string) git.Git {
	return b.objects(&Repo{Place: Place{GitDir: gitDir, CommonDir: gitDir}})
}

// writingTo makes g put new objects in dir, while it still reads the repository's.
func writingTo(g git.Git, repo *Repo, dir string) git.Git {
	return g.WithEnv("GIT_OBJECT_DIRECTORY="+dir, "GIT_ALTERNATE_OBJECT_DIRECTORIES="+git.Quote(filepath.Join(repo.CommonDir, "objects")))
}

// Reopen is Reload for a workspace that may have moved.
func (b *Box) Reopen(workspace string) error {
	b.workspace = workspace
	return b.Reload()
}

// config returns git's configuration for a repository.
func (b *Box) config(ctx context.Context, repo *Repo) (git.Config, error) {
	if b.configs[repo.GitDir] == nil {
		config, err := b.objects(repo).Config(ctx)
		if err != nil {
			return nil, err
		}
		b.configs[repo.GitDir] = config
	}
	return b.configs[repo.GitDir], nil
}

// checkedConfig is config for a caller that has already dealt with a failure to read it, as by calling checkout.
func (b *Box) checkedConfig(ctx context.Context, repo *Repo) git.Config {
	config, _ := b.config(ctx, repo)
	return config
}

func (b *Box) dir(repo *Repo) string { return filepath.Join(b.workspace, repo.Path) }

// hasCheckout is false once the folder is gone, or a link has taken its place.
func (b *Box) hasCheckout(repo *Repo) bool {
	return disk.IsDir(repo.GitDir) && disk.IsDir(b.dir(repo)) && disk.Real(b.dir(repo)) == b.dir(repo)
}

// checkout returns a Git for the files that the box can write. It does not read their .git.
func (b *Box) checkout(ctx context.Context, repo *Repo) (git.Git, error) {
	config, err := b.config(ctx, repo)
	return git.InCheckout(b.runner, b.dir(repo), repo.GitDir).Sealed(config), err
}

// head returns the branch that the checkout is on, or "HEAD".
func (b *Box) head(ctx context.Context, repo *Repo) (string, error) {
	if ref := git.ReadHead(repo.GitDir); ref != "" {
		return ref, nil
	}
	ref, err := b.objects(repo).Output(ctx, "symbolic-ref", "--quiet", "HEAD")
	if proc.Exited(err, 1) {
		return detached, nil
	}
	return ref, err
}

// tip returns the commit of the host's branch, or "".
func (b *Box) tip(ctx context.Context, repo *Repo) (string, error) {
	if repo.Ref == detached && !disk.IsDir(repo.GitDir) {
		return "", nil
	}
	return b.commitOf(ctx, repo, repo.Ref)
}

// commitOf returns the commit of a branch or of HEAD, or "".
func (b *Box) commitOf(ctx context.Context, repo *Repo, ref string) (string, error) {
	if id := git.ReadBranch(repo.CommonDir, ref); id != "" {
		return id, nil
	}
	return b.objects(repo).Commit(ctx, ref)
}

// Branch is the name of the branch, for messages.
func (r *Repo) Branch() string { return strings.TrimPrefix(r.Ref, git.Heads) }

func nonEmpty(values ...string) []string {
	return slices.DeleteFunc(values, func(value string) bool { return value == "" })
}

// union returns the values of all lists, sorted, without duplicates and without empty strings.
func union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(nonEmpty(slices.Concat(lists...)...))))
}

func set(values []string) map[string]bool {
	members := make(map[string]bool, len(values))
	for _, value := range values {
		members[value] = true
	}
	return members
}
