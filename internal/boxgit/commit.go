package boxgit

import (
	"cmp"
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

const sparseFile = "info/sparse-checkout"

// CheckCommittable says why the uncommitted files cannot be committed from outside the box, if they cannot.
func (b *Box) CheckCommittable(ctx context.Context) error {
	return b.eachCheckout(ctx, b.checkouts(), func(repo *Repo, files checkoutStatus) error {
		if len(files.unreadable) > 0 {
			return b.Unreadable(repo.inWorkspace(files.unreadable)...)
		}
		if len(files.changed) == 0 && files.side == nil {
			return nil
		}
		if filtered := b.filtered(ctx, repo, files.git, files.changed); len(filtered) > 0 {
			return errors.New(repo.prefix() + filtered[0] + " needs a git filter of yours, which agentbox does not run")
		}
		if operation := files.git.Operation(ctx); operation != "" {
			return fmt.Errorf("your git is in the middle of a %s in the worktree", operation)
		}
		conflicts, err := files.git.Conflicts(ctx)
		if err != nil {
			return err
		}
		if len(conflicts) > 0 {
			return errors.New(repo.prefix() + conflicts[0] + " has a conflict that is not resolved")
		}
		if head, _ := b.head(ctx, repo); head != repo.Ref {
			return errors.New("the worktree is no longer on " + repo.Branch())
		}
		return b.checkPrivateState(ctx, repo, files.side)
	})
}

// checkPrivateState notices when the files differ from the branch for a reason that only the box's git knows.
func (b *Box) checkPrivateState(ctx context.Context, repo *Repo, side *Kept) error {
	if repo.Private == nil || repo.Private.Broken {
		return nil
	}
	dir := PrivateDir(b.folder, repo.Place)
	if operation := b.OperationInBox(repo); operation != "" {
		return fmt.Errorf("the box is in the middle of a %s", operation)
	}
	head, _ := disk.ReadUntrusted(dir, "HEAD", 4096)
	onBranch := repo.Ref == detached || strings.TrimSpace(string(head)) == "ref: "+repo.Ref
	buildsOnBranch := repo.Private.Head == repo.Agreed || side != nil && b.objects(repo).IsAncestor(ctx, repo.Agreed, side.ID)
	if !onBranch && !buildsOnBranch {
		return errors.New("the box has switched away from " + repo.Branch() + ", so its files belong to another branch")
	}
	inBox, _ := disk.ReadUntrusted(dir, sparseFile, 1<<20)
	if onHost, _ := os.ReadFile(filepath.Join(repo.GitDir, sparseFile)); string(inBox) != string(onHost) {
		return errors.New("the box has changed the sparse checkout, so missing files may not be deletions")
	}
	return nil
}

// CommitAll commits all uncommitted work, submodules first, as the user. If the box works on a SideBranch, its own
// branch gets those commits too. Call CheckCommittable first.
func (b *Box) CommitAll(ctx context.Context, message string) error {
	repos := b.checkouts()
	slices.Reverse(repos)
	return b.eachCheckout(ctx, repos, func(repo *Repo, files checkoutStatus) error {
		g, tree, err := b.snapshot(ctx, repo, files, false)
		if err != nil {
			return err
		}
		tip, err := g.Commit(ctx, "HEAD")
		if err != nil {
			return err
		}
		commit := tip
		if files.side != nil {
			commit = files.side.ID
		}
		if before, _ := g.Output(ctx, "rev-parse", commit+"^{tree}"); before != tree {
			commit, err = b.asUser(ctx, repo, g).Output(ctx, "commit-tree", "-p", commit, "-m", message, tree)
		}
		if err != nil || commit == tip {
			return err
		}
		if err := g.Run(ctx, "update-ref", "-m", "agentbox: "+message, "HEAD", commit, tip); err != nil {
			return err
		}
		// The real index is reset to the commit, so that nothing stays staged that the commit lacks.
		checkout, _ := b.checkout(ctx, repo)
		indexErr := checkout.Run(ctx, "read-tree", "--reset", "-i", commit)
		// The commit exists by now, so it is mirrored even if the index could not be reset.
		mirrorErr := b.mirror(ctx, repo, "+HEAD:"+b.Prefix+"host-"+git.ShortID(commit))
		return cmp.Or(indexErr, mirrorErr)
	})
}

// asUser gives git the identity that the box has, if the user's git has none.
func (b *Box) asUser(ctx context.Context, repo *Repo, g git.Git) git.Git {
	for _, role := range []string{"author", "committer"} {
		if who, known := b.identity(ctx, repo, b.checkedConfig(ctx, repo), role); !known {
			g = g.WithEnv("GIT_"+strings.ToUpper(role)+"_NAME="+who.name, "GIT_"+strings.ToUpper(role)+"_EMAIL="+who.email)
		}
	}
	return g
}
