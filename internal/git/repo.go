package git

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
)

// ErrNotRepository means that a folder belongs to no repository.
var ErrNotRepository = errors.New("not a git repository")

// Repo is a repository as seen from one folder. Its Git runs in that folder.
type Repo struct {
	Git
	// CommonDir is the git dir that all worktrees share.
	CommonDir string
	// Root is the main checkout, or the git dir of a bare repository.
	Root string
	// Checkout is the worktree that holds the folder, or "" in a bare repository.
	Checkout string
}

// Discover finds the repository around dir. All paths are real paths.
func Discover(ctx context.Context, runner proc.Runner, dir string) (*Repo, error) {
	if !mayBeInRepository(dir) {
		return nil, ErrNotRepository
	}
	repo := &Repo{Git: In(runner, dir)}
	if checkout := plainCheckout(dir); checkout != "" {
		repo.CommonDir, repo.Root, repo.Checkout = filepath.Join(checkout, ".git"), checkout, checkout
		return repo, nil
	}
	// In a bare repository --show-toplevel fails, after git has printed the other two answers.
	out, err := repo.Output(ctx, "rev-parse", "--git-common-dir", "--absolute-git-dir", "--show-toplevel")
	lines := strings.Split(out, "\n")
	if len(lines) < 2 || len(lines) > 3 {
		if _, refused := errors.AsType[*proc.ExitError](err); refused || err == nil {
			problem := ui.Fail("git cannot use the repository at %s: %v", dir, err).Hint("check `git status` there")
			problem.Status = ui.StatusNotRepository
			return nil, problem
		}
		return nil, err
	}
	repo.CommonDir = disk.Real(absolute(dir, lines[0]))
	if len(lines) == 3 {
		repo.Checkout = disk.Real(lines[2])
	}
	switch {
	case repo.Checkout != "" && disk.Real(lines[1]) == repo.CommonDir:
		repo.Root = repo.Checkout
	case filepath.Base(repo.CommonDir) == ".git":
		repo.Root = filepath.Dir(repo.CommonDir)
	default:
		// A submodule names its checkout; a bare repository has none.
		checkout, _ := In(runner, repo.CommonDir).Output(ctx, "config", "--file", "config", "core.worktree")
		repo.Root = disk.Real(absolute(repo.CommonDir, checkout))
	}
	return repo, nil
}

// mayBeInRepository tells "no repository" apart from one that git refuses, without reading git's message.
func mayBeInRepository(dir string) bool {
	for {
		if disk.Exists(filepath.Join(dir, ".git")) || disk.Exists(filepath.Join(dir, "HEAD")) && disk.IsDir(filepath.Join(dir, "objects")) {
			return true
		}
		if dir == filepath.Dir(dir) {
			return false
		}
		dir = filepath.Dir(dir)
	}
}

func absolute(base, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

// GitDirOf returns the git dir of one of the repository's checkouts. For a folder that does not exist, it returns CommonDir.
func (r *Repo) GitDirOf(checkout string) string {
	// AdminDir would read every linked worktree's record before it gives up on these.
	if filepath.Join(checkout, ".git") == r.CommonDir || !disk.Exists(checkout) {
		return r.CommonDir
	}
	return cmp.Or(r.AdminDir(checkout), r.CommonDir)
}

// AtRoot is the repository as seen from its main checkout.
func (r *Repo) AtRoot() *Repo {
	return &Repo{Git: r.At(r.Root), CommonDir: r.CommonDir, Root: r.Root, Checkout: r.Root}
}

// readHead returns the branch of the main checkout and its commit, if revision is that checkout's HEAD and git need not be started.
func (r *Repo) readHead(revision string) (branch Ref, found bool) {
	if revision != "HEAD" || filepath.Join(r.Checkout, ".git") != r.CommonDir {
		return Ref{}, false
	}
	branch.Name = ReadHead(r.CommonDir)
	branch.ID = ReadBranch(r.CommonDir, branch.Name)
	return branch, branch.ID != ""
}

// Commit returns the id of the commit that revision names, or "" if it names none.
func (r *Repo) Commit(ctx context.Context, revision string) (string, error) {
	if branch, found := r.readHead(revision); found {
		return branch.ID, nil
	}
	return r.Git.Commit(ctx, revision)
}

// FullName returns the reference that revision stands for, "HEAD" for a detached HEAD, or "".
func (r *Repo) FullName(ctx context.Context, revision string) string {
	if branch, found := r.readHead(revision); found {
		return branch.Name
	}
	name, _ := r.Output(ctx, "rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options", revision)
	return name
}

// At returns a Git that runs in another folder.
func (r *Repo) At(dir string) Git { return In(r.runner, dir) }

// InCheckout returns a Git for one of the repository's checkouts. It does not read the checkout's .git.
func (r *Repo) InCheckout(dir, gitDir string) Git { return InCheckout(r.runner, dir, gitDir) }

// AdminDir returns the git dir of the linked worktree at path, or "" if none is registered there.
// It trusts the repository's records, not the worktree's .git file. A record keeps its name through `git worktree move`,
// so only a look at all of them shows that a path has none.
func (r *Repo) AdminDir(path string) string {
	base := filepath.Join(r.CommonDir, "worktrees")
	if usual := filepath.Join(base, filepath.Base(path)); CheckoutOf(usual) == path {
		return usual
	}
	for _, admin := range disk.List(base) {
		if CheckoutOf(admin) == path {
			return admin
		}
	}
	return ""
}

// LinkedWorktrees lists where the repository's linked worktrees are registered.
func (r *Repo) LinkedWorktrees() (paths []string) {
	for _, admin := range disk.List(filepath.Join(r.CommonDir, "worktrees")) {
		paths = append(paths, CheckoutOf(admin))
	}
	return paths
}

// CheckoutOf returns where the git dir of a linked worktree says that its files are, or "".
func CheckoutOf(admin string) string {
	pointer, err := os.ReadFile(filepath.Join(admin, "gitdir"))
	if err != nil {
		return ""
	}
	return disk.Real(filepath.Dir(absolute(admin, strings.TrimSuffix(string(pointer), "\n"))))
}

// CheckedOutAt returns the worktree that has a branch checked out, or "".
func (g Git) CheckedOutAt(ctx context.Context, branch string) (string, error) {
	out, err := g.Output(ctx, "worktree", "list", "--porcelain")
	var path string
	for line := range strings.SplitSeq(out, "\n") {
		if listed, ok := strings.CutPrefix(line, "worktree "); ok {
			path = listed
		} else if line == "branch "+Heads+branch {
			return disk.Real(path), nil
		}
	}
	return "", err
}

// Exclude adds a pattern to the repository's own ignore list, which is not committed.
func (r *Repo) Exclude(pattern string) error {
	path := filepath.Join(r.CommonDir, "info", "exclude")
	existing, _ := os.ReadFile(path)
	for line := range strings.Lines(string(existing)) {
		if strings.TrimSpace(line) == pattern {
			return nil
		}
	}
	if len(existing) > 0 && existing[len(existing)-1] != '\n' {
		pattern = "\n" + pattern
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(pattern + "\n")
	return errors.Join(err, file.Close())
}

// Heads is the prefix of branch references, and Remotes that of remote-tracking branches.
const (
	Heads   = "refs/heads/"
	Remotes = "refs/remotes/"
)

// ShortID returns the first eight characters of an object's id.
func ShortID(id string) string { return id[:min(len(id), 8)] }

// Excluding returns the revisions that leave out these commits' histories. It skips empty names.
func Excluding(commits ...string) (revisions []string) {
	for _, name := range commits {
		if name != "" {
			revisions = append(revisions, "^"+name)
		}
	}
	return revisions
}

// CheckBranchName refuses a name that git would refuse for a branch.
func CheckBranchName(name string) error {
	const maxLength = 200 // a reference is a file name, with room for ".lock"
	if len(name) > maxLength {
		return ui.Usage("the branch name is longer than the limit of %d bytes", maxLength).Hint("choose a shorter one")
	}
	if name == "HEAD" || name == "@" || strings.HasPrefix(name, "-") || plumbing.NewBranchReferenceName(name).Validate() != nil {
		return ui.Usage("%q is not a valid branch name", name).
			Hint(`a name has no space, "..", "//" or any of ~^:?*[\, and does not start with - or . or end with / or .`)
	}
	return nil
}
