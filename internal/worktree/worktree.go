// Package worktree makes and reuses the git worktrees that boxes work in.
package worktree

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/ui"
)

// Folder holds all of a repository's boxes, below its root.
const Folder = "agentbox-worktrees"

// Plan says how a branch gets its worktree.
type Plan struct {
	Branch string `json:"branch"`
	Path   string `json:"path"`
	// Exists is true if the worktree is there already.
	Exists bool `json:"exists"`
	// NewBranchAt is the commit at which the branch is to be made, if it is new.
	NewBranchAt string `json:"new_branch_at,omitempty"`
	// Track is the remote branch that a new branch follows.
	Track string `json:"track,omitempty"`
	// Untrusted is true if a box wrote some of the files, which then must not make git run a program.
	Untrusted bool `json:"-"`
	// stale is true if git still lists a worktree at Path, whose folder is gone.
	stale bool
	// outside is true if Path is not in the checkout's own folder of boxes.
	outside bool
}

// Path returns where a branch's worktree lies.
func Path(repo *git.Repo, branch string) string {
	return filepath.Join(disk.Real(filepath.Join(repo.Root, Folder)), branch)
}

// folder returns the folder that holds the worktrees of all branches.
func (p Plan) folder() string { return strings.TrimSuffix(p.Path, "/"+p.Branch) }

// Resolve works out what Create would do, and changes nothing. From may be empty.
func Resolve(ctx context.Context, repo *git.Repo, branch, from string) (Plan, error) {
	return ResolveIn(ctx, repo, "", branch, from)
}

// ResolveIn is Resolve for a worktree in a folder from FolderIn or, if that is empty, in the usual one.
func ResolveIn(ctx context.Context, repo *git.Repo, folder, branch, from string) (Plan, error) {
	plan := Plan{Branch: branch, Path: filepath.Join(cmp.Or(folder, Path(repo, "")), branch), outside: folder != ""}
	if err := git.CheckBranchName(branch); err != nil {
		return plan, err
	}
	registered := repo.AdminDir(plan.Path) != ""
	if registered && disk.Exists(filepath.Join(plan.Path, ".git")) {
		plan.Exists = true
		return plan, nil
	}
	plan.stale = registered
	refs, err := repo.Refs(ctx, git.Heads+strings.Split(branch, "/")[0], "refs/remotes/*/"+branch)
	if err != nil {
		return plan, err
	}
	if err := plan.checkCollisions(repo, refs); err != nil {
		return plan, err
	}
	if slices.ContainsFunc(refs, func(ref git.Ref) bool { return ref.Name == git.Heads+branch }) {
		elsewhere, err := repo.CheckedOutAt(ctx, branch)
		switch {
		case elsewhere == "" || elsewhere == plan.Path:
		case repo.AdminDir(elsewhere) != "" && disk.Exists(filepath.Join(elsewhere, ".git")):
			plan = Plan{Branch: branch, Path: elsewhere, Exists: true} // a worktree that the user made
		case !disk.Exists(elsewhere):
			return plan, ui.Fail("branch %s is checked out at %s, which is missing", branch, elsewhere).
				Hint("if it is gone for good, run `git worktree remove %s`", ui.Quote(elsewhere))
		default:
			return plan, ui.Fail("branch %s is checked out at %s", branch, elsewhere).
				Hint("name a new branch and add --from %s, or work in that folder with --no-git-worktree", ui.Quote(branch))
		}
		return plan, err
	}
	return plan, plan.chooseStart(ctx, repo, refs, from)
}

// checkCollisions refuses a branch whose name or folder collides with another's.
func (p *Plan) checkCollisions(repo *git.Repo, refs []git.Ref) error {
	for _, ref := range refs {
		other, local := strings.CutPrefix(ref.Name, git.Heads)
		if local && (strings.HasPrefix(other, p.Branch+"/") || strings.HasPrefix(p.Branch, other+"/")) {
			return ui.Usage("branch %s cannot exist beside branch %s", p.Branch, other).
				Hint("git cannot have both a branch NAME and a branch NAME/MORE; choose another name")
		}
	}
	for parent := filepath.Dir(p.Branch); parent != "."; parent = filepath.Dir(parent) {
		if dir := filepath.Join(p.folder(), parent); disk.Exists(filepath.Join(dir, ".git")) {
			return ui.Fail("%s would lie inside the worktree %s", p.Path, dir).Hint("choose another branch name")
		}
	}
	if entries, err := os.ReadDir(p.Path); len(entries) > 0 || err != nil && disk.Exists(p.Path) {
		problem := ui.Fail("%s exists, but is not a worktree of this repository", p.Path)
		if StrayAdminDir(repo, p.Branch) != "" {
			return problem.Hint("the repository was moved or copied; a launch without --dry-run repairs the worktree")
		}
		return problem.Hint("move it away: `%s`", ui.Quote("mv", p.Path, p.Path+".old-"+disk.RandomName()[:4]))
	}
	return nil
}

// chooseStart picks the commit for a new branch: from if it is given, else a remote branch of the same name, else HEAD.
func (p *Plan) chooseStart(ctx context.Context, repo *git.Repo, refs []git.Ref, from string) (err error) {
	var remotes []git.Ref
	for _, ref := range refs {
		name, remote := strings.CutPrefix(ref.Name, git.Remotes)
		if _, branch, _ := strings.Cut(name, "/"); remote && branch == p.Branch && from == "" {
			remotes = append(remotes, git.Ref{Name: name, ID: ref.ID})
		}
	}
	if i := slices.IndexFunc(remotes, func(ref git.Ref) bool { return ref.Name == "origin/"+p.Branch }); i >= 0 {
		remotes = remotes[i : i+1]
	}
	switch len(remotes) {
	case 0:
	case 1:
		p.NewBranchAt = remotes[0].ID
		p.Track = remotes[0].Name
		return nil
	default:
		return ui.Fail("several remotes have a branch %s", p.Branch).Hint("choose one, as in --from %s", ui.Quote(remotes[0].Name))
	}
	if p.NewBranchAt, err = repo.Commit(ctx, cmp.Or(from, "HEAD")); p.NewBranchAt != "" || err != nil {
		return err
	}
	if from != "" {
		return ui.Usage("--from: %q names no commit", from).Hint("give a branch, a tag or a commit id")
	}
	return ui.Fail("the repository has no commit yet, so no branch can start from one").
		Hint("make one with `git commit --allow-empty -m init`, or use --no-git-worktree")
}

// Create makes the worktree, and returns a function that removes it again. If Create fails, it leaves nothing behind.
// Git inherits the file held, so a lock on that file lasts for as long as git works.
func Create(ctx context.Context, repo *git.Repo, plan Plan, held *os.File) (undo func() error, err error) {
	uncancelled := context.WithoutCancel(ctx)
	root := repo.At(repo.CommonDir) // the current folder may be the one that is remade
	madeBranch := false
	undo = func() error { return Remove(uncancelled, repo, plan, madeBranch) }
	if plan.stale {
		// Unlike `worktree prune`, this leaves other people's missing worktrees alone.
		_ = os.Remove(plan.Path)
		if err := root.Run(uncancelled, "worktree", "remove", "--force", plan.Path); err != nil {
			return nil, ui.Fail("cannot replace the missing worktree %s: %w", plan.Path, err).Hint("see `git worktree list`")
		}
	}
	adder, err := repo.WithoutConfiguredHooks(ctx)
	if err != nil {
		return nil, ui.Fail("cannot make the worktree %s: %w", plan.Path, err)
	}
	if plan.NewBranchAt != "" {
		args := []string{"branch", "--no-track", "--", plan.Branch, plan.NewBranchAt}
		if plan.Track != "" {
			args = []string{"branch", "--track", "--", plan.Branch, git.Remotes + plan.Track}
		}
		if err := adder.Run(uncancelled, args...); err != nil {
			return nil, ui.Fail("cannot make branch %s: %w", plan.Branch, err)
		}
		madeBranch = true
	}
	if err := plan.add(ctx, repo, adder, held); err != nil {
		return nil, errors.Join(ui.Fail("cannot make the worktree %s: %w", plan.Path, err), undo())
	}
	if err := plan.mark(repo); err != nil {
		return nil, errors.Join(err, undo())
	}
	return undo, nil
}

// add registers the worktree and writes its files.
func (p Plan) add(ctx context.Context, repo *git.Repo, adder git.Git, held *os.File) error {
	adder = adder.With("-c", "submodule.recurse=false")
	if !p.Untrusted {
		return adder.Pipe(ctx, held, nil, "worktree", "add", "--quiet", "--", p.Path, p.Branch)
	}
	if err := adder.Pipe(ctx, held, nil, "worktree", "add", "--quiet", "--no-checkout", "--", p.Path, p.Branch); err != nil {
		return err
	}
	checkout, err := p.checkout(ctx, repo, p.Path, repo.AdminDir(p.Path))
	if err != nil {
		return err
	}
	return checkout.Pipe(ctx, held, nil, "reset", "--quiet", "--hard", "--no-recurse-submodules")
}

// checkout returns a Git for the worktree or one of its submodules, which is sealed if a box wrote the files.
func (p Plan) checkout(ctx context.Context, repo *git.Repo, dir, gitDir string) (git.Git, error) {
	checkout := repo.InCheckout(dir, gitDir)
	if !p.Untrusted {
		return checkout, nil
	}
	config, err := checkout.Config(ctx)
	return checkout.Sealed(config), err
}

// Remove removes a worktree whatever is in it, and its branch if asked to.
func Remove(ctx context.Context, repo *git.Repo, plan Plan, withBranch bool) error {
	// `git worktree remove` is not used, because it gives up on a read-only folder, and would read all other worktrees first.
	if repo.AdminDir(plan.Path) != "" {
		if err := disk.RemoveLargeTree(plan.Path); err != nil {
			return err
		}
		if err := Forget(repo, plan.Path); err != nil {
			return err
		}
	}
	plan.removeEmptyParents()
	if !withBranch {
		return nil
	}
	return repo.At(repo.CommonDir).Run(ctx, "branch", "--quiet", "--delete", "--force", "--", plan.Branch)
}

// IsComplete reports whether git has finished making a worktree. Until then, git keeps the worktree locked.
func IsComplete(repo *git.Repo, path string) bool {
	admin := repo.AdminDir(path)
	return admin != "" && disk.Exists(filepath.Join(admin, "index")) && !disk.Exists(filepath.Join(admin, "locked"))
}

// Forget takes a worktree off git's list, also a half-made one, which git itself may refuse.
func Forget(repo *git.Repo, path string) error {
	admin := repo.AdminDir(path)
	if admin == "" {
		return nil
	}
	// The entry is first renamed away, because git fails on an entry that is half removed.
	leaving := filepath.Join(repo.CommonDir, "agentbox-leaving-"+filepath.Base(admin))
	if err := disk.RemoveAll(leaving); err != nil {
		return err
	}
	if err := os.Rename(admin, leaving); err != nil {
		return err
	}
	return disk.RemoveAll(leaving)
}

// Hide keeps the boxes' folder out of `git add -A` in the main checkout.
func Hide(repo *git.Repo) error { return repo.Exclude("/" + Folder + "/") }

// removeEmptyParents removes the folders that held only this branch's worktree.
func (p Plan) removeEmptyParents() {
	for name := p.Branch; name != "."; {
		name = filepath.Dir(name)
		dir := filepath.Join(p.folder(), name)
		if left := disk.List(dir); len(left) == 1 && filepath.Base(left[0]) == npmIgnoreFile {
			_ = os.Remove(left[0])
		}
		if err := os.Remove(dir); err != nil {
			return
		}
	}
}
