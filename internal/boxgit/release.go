package boxgit

import (
	"context"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/ui"
)

// unmerged lists the commits of revisions that no branch has, other than the box's own and its boxBranches.
func (b *Box) unmerged(ctx context.Context, branch string, boxBranches *BoxBranches, revisions ...string) ([]string, error) {
	objects := b.objects(b.Main())
	holders, err := boxBranches.holders(ctx, objects, branch)
	if err != nil {
		return nil, err
	}
	held := negated(union(holders, []string{b.Main().Base, b.squashed(ctx)})...)
	return objects.Lines(ctx, append(revisions, held...), "rev-list", "--oneline", "--ignore-missing", "--stdin")
}

// parentHas is the usual reason for a commit to be safe, and much quicker to find than any other among thousands of branches.
func (b *Box) parentHas(ctx context.Context, repo *Repo, id, doomed string) bool {
	isBranch := strings.HasPrefix(b.Parent, git.Heads) || strings.HasPrefix(b.Parent, "refs/remotes/")
	return repo.Path == "." && isBranch && b.Parent != git.Heads+doomed && b.objects(repo).IsAncestor(ctx, id, b.Parent)
}

// Unmerged describes the box's commits that only it has. Branch is the one that would go with it, or "".
func (b *Box) Unmerged(ctx context.Context, branch string, boxBranches *BoxBranches) (lines []string, err error) {
	if branch != "" {
		revisions := []string{git.Heads + branch}
		if head, _ := b.head(ctx, b.Main()); head == detached && b.hasCheckout(b.Main()) {
			revisions = append(revisions, "HEAD")
		}
		commits, err := b.unmerged(ctx, branch, boxBranches, revisions...)
		if err != nil {
			return nil, err
		}
		for _, commit := range commits {
			lines = append(lines, "unmerged commit "+commit)
		}
	}
	others, err := b.KeptUnmerged(ctx)
	for _, other := range others {
		what, _ := other.Describe("")
		lines = append(lines, "unmerged: "+what+" ("+other.Ref+")")
	}
	return lines, err
}

// KeptUnmerged lists what the box has beside its branch, and that no branch has.
func (b *Box) KeptUnmerged(ctx context.Context) (unmerged []Kept, err error) {
	for _, repo := range b.Repos {
		for _, kept := range repo.Kept {
			if kept.Kind == Dropped || kept.Kind == Staged || !disk.IsDir(repo.CommonDir) {
				continue
			}
			revisions := slices.Concat([]string{"-1", "--ignore-missing", kept.Ref}, negated(repo.Agreed, b.squashed(ctx)), []string{"--not", "--branches"})
			commits, err := b.oneLine(ctx, repo, revisions...)
			if err != nil {
				return nil, err
			}
			if len(commits) > 0 {
				unmerged = append(unmerged, kept)
			}
		}
	}
	return unmerged, nil
}

// BranchIsSpare reports whether agentbox made the branch, and deleting it would lose nothing.
func (b *Box) BranchIsSpare(ctx context.Context, branch string, boxBranches *BoxBranches) bool {
	if !b.MadeBranch {
		return false
	}
	if own, err := b.unmerged(ctx, branch, boxBranches, git.Heads+branch); err != nil || len(own) > 0 {
		return false
	}
	if b.parentHas(ctx, b.Main(), b.Main().Base, branch) {
		return true
	}
	inherited, err := b.oneLine(ctx, b.Main(), "-1", "--ignore-missing", b.Main().Base, "--not", "--exclude="+branch, "--branches", "--remotes", "--tags")
	return err == nil && len(inherited) == 0
}

// Release lets go of all that the box holds on the host, before its worktree is removed. Commits that
// no branch has stay under its references. Doomed is the branch that is about to be deleted, or "".
func (b *Box) Release(ctx context.Context, doomed string, worktreeGoes bool) (notes []string, err error) {
	for _, repo := range slices.Backward(b.Repos) {
		if err := b.retire(repo, &notes); err != nil {
			return notes, err
		}
		switch {
		case !disk.IsDir(repo.CommonDir):
		case repo.Path != "." && worktreeGoes:
			err = b.releaseSubmodule(ctx, repo, &notes)
		default:
			err = b.releaseRefs(ctx, repo, doomed, &notes)
		}
		if err != nil {
			return notes, err
		}
	}
	return notes, nil
}

func (b *Box) releaseRefs(ctx context.Context, repo *Repo, doomed string, notes *[]string) error {
	objects := b.objects(repo)
	refs, err := objects.Refs(ctx, b.Prefix)
	if err != nil {
		return err
	}
	held := []string{"--not", "--exclude=" + doomed, "--branches", "--remotes"}
	t := &transaction{box: b, repo: repo}
	// Neither the pin, nor the branch, nor the worktree's HEAD will hold anything afterwards.
	head, _ := objects.Commit(ctx, "HEAD")
	tip, _ := b.tip(ctx, repo)
	for _, id := range union([]string{head, tip, repo.Agreed}) {
		refs = append(refs, git.Ref{ID: id})
	}
	var staying []string
	for _, ref := range refs {
		if ref.Name == b.Pin() || strings.HasPrefix(ref.Name, b.Prefix+string(Staged)) { // that is uncommitted work
			t.commands = append(t.commands, "delete "+ref.Name)
			continue
		}
		var commits []string
		if onBranch := ref.ID == tip && doomed == "" && strings.HasPrefix(repo.Ref, git.Heads); !onBranch && !b.parentHas(ctx, repo, ref.ID, doomed) {
			commits, err = b.oneLine(ctx, repo, slices.Concat([]string{"-1", ref.ID}, negated(staying...), held)...)
		}
		switch {
		case err != nil:
			return err
		case len(commits) > 0 || strings.HasPrefix(ref.Name, b.Prefix+string(Tag)):
			staying = append(staying, ref.ID)
			if ref.Name == "" {
				t.keep(Dropped, "", ref.ID, ref.ID)
			}
		case ref.Name != "":
			t.commands = append(t.commands, "delete "+ref.Name)
		}
	}
	if len(staying) > 0 {
		*notes = append(*notes, "commits that no branch has stay in the repository: `"+ui.Quote("git", "-C", repo.CommonDir, "for-each-ref", b.Prefix)+"`")
	}
	return t.commit(ctx, "")
}

// releaseSubmodule saves a submodule's git dir, which goes with the worktree, if the main checkout's
// lacks any of its commits.
func (b *Box) releaseSubmodule(ctx context.Context, repo *Repo, notes *[]string) error {
	ids, err := b.objects(repo).Lines(ctx, nil, "rev-list", "--no-walk", "--all")
	if err != nil {
		return err
	}
	if repo.Mirror != "" {
		found, err := b.mirrorOf(repo).Lines(ctx, ids, "cat-file", "--batch-check=%(objectname)")
		if err == nil && slices.Equal(found, ids) {
			return nil
		}
	}
	place, err := disk.MoveAside(repo.CommonDir, b.Aside(), "submodule")
	*notes = append(*notes, "the git dir of submodule "+repo.Path+" may hold commits of its own; it is now at "+place)
	return err
}

// Unpin takes back what Prepare did to the repository, for a box that never started.
func (b *Box) Unpin(ctx context.Context) {
	for _, repo := range b.Repos {
		_ = b.objects(repo).Run(ctx, "update-ref", "-d", b.Pin())
	}
}
