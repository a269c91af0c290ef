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
// Commits whose changes have reached a base branch as other commits are left out.
func (b *Box) unmerged(ctx context.Context, branch string, boxBranches *BoxBranches, revisions ...string) ([]string, error) {
	objects := b.objects(b.Main())
	holders, err := boxBranches.holders(ctx, objects, branch)
	if err != nil {
		return nil, err
	}
	held := git.Excluding(union(holders, []string{b.Main().Base, b.squashed(ctx)})...)
	list := func() ([]string, error) {
		return objects.Lines(ctx, slices.Concat(revisions, held), "rev-list", "--oneline", "--ignore-missing", "--stdin")
	}
	commits, err := list()
	if err != nil || len(commits) == 0 {
		return nil, err
	}
	tip, _ := b.commitOf(ctx, b.Main(), git.Heads+branch)
	if tip == "" || !b.isMergedByContent(ctx, tip, b.baseTips(branch, boxBranches)) {
		return commits, nil
	}
	held = append(held, git.Excluding(tip)...)
	return list()
}

// parentHas reports whether the parent branch has a commit, and is not about to be deleted. That is the usual reason
// for a commit to be safe, and much quicker to check than thousands of branches.
func (b *Box) parentHas(ctx context.Context, repo *Repo, id, deletedBranch string) bool {
	return repo.Path == "." && git.IsBranch(b.Parent) && b.Parent != git.Heads+deletedBranch && b.objects(repo).IsAncestor(ctx, id, b.Parent)
}

// Unmerged describes the box's commits that only it has. Branch would be deleted with the box, and may be "".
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
			accountedFor := git.Excluding(repo.Agreed, b.squashed(ctx))
			revisions := slices.Concat([]string{"-1", "--ignore-missing", kept.Ref}, accountedFor, []string{"--not", "--branches"})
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

// CanDeleteBranch reports whether agentbox made the branch, and deleting it would lose nothing.
func (b *Box) CanDeleteBranch(ctx context.Context, branch string, boxBranches *BoxBranches) bool {
	if !b.MadeBranch {
		return false
	}
	if own, err := b.unmerged(ctx, branch, boxBranches, git.Heads+branch); err != nil || len(own) > 0 {
		return false
	}
	if b.parentHas(ctx, b.Main(), b.Main().Base, branch) {
		return true
	}
	inherited, err := b.oneLine(ctx, b.Main(), "-1", "--ignore-missing", b.Main().Base,
		"--not", "--exclude="+branch, "--branches", "--remotes", "--tags")
	return err == nil && len(inherited) == 0
}

// Release lets go of all that the box holds on the host, before its worktree is removed. Commits that
// no branch has stay under its references. DeletedBranch is about to be deleted, and may be "".
func (b *Box) Release(ctx context.Context, deletedBranch string, worktreeGoes bool) (notes []string, err error) {
	for _, repo := range slices.Backward(b.Repos) {
		if err := b.retire(repo, &notes); err != nil {
			return notes, err
		}
		switch {
		case !disk.IsDir(repo.CommonDir):
		case repo.Path != "." && worktreeGoes:
			err = b.releaseSubmodule(ctx, repo, &notes)
		default:
			err = b.releaseRefs(ctx, repo, deletedBranch, &notes)
		}
		if err != nil {
			return notes, err
		}
	}
	return notes, nil
}

// releaseRefs deletes the box's references, except for tags and those whose commits no branch has.
func (b *Box) releaseRefs(ctx context.Context, repo *Repo, deletedBranch string, notes *[]string) error {
	objects := b.objects(repo)
	refs, err := objects.Refs(ctx, b.Prefix)
	if err != nil {
		return err
	}
	// A remote's copy of the deleted branch does not count, since a forge deletes that too once it is merged.
	held := []string{"--not", "--exclude=" + deletedBranch, "--branches", "--exclude=*/" + deletedBranch, "--remotes"}
	t := &transaction{box: b, repo: repo}
	// Neither the pin, nor the branch, nor the worktree's HEAD will hold anything afterwards.
	head, _ := objects.Commit(ctx, "HEAD")
	tip, _ := b.tip(ctx, repo)
	for _, id := range union([]string{head, tip, repo.Agreed}) {
		refs = append(refs, git.Ref{ID: id})
	}
	var staying, described []string
	for _, ref := range refs {
		if ref.Name == b.Pin() || strings.HasPrefix(ref.Name, b.Prefix+string(Staged)) { // a Staged commit is only uncommitted work
			t.commands = append(t.commands, "delete "+ref.Name)
			continue
		}
		var commits []string
		onBranch := ref.ID == tip && deletedBranch == "" && strings.HasPrefix(repo.Ref, git.Heads)
		if !onBranch && !b.parentHas(ctx, repo, ref.ID, deletedBranch) {
			commits, err = b.oneLine(ctx, repo, slices.Concat([]string{"-1", ref.ID}, git.Excluding(staying...), held)...)
		}
		switch {
		case err != nil:
			return err
		case len(commits) > 0 || strings.HasPrefix(ref.Name, b.Prefix+string(Tag)):
			staying = append(staying, ref.ID)
			described = append(described, b.describeStaying(repo, ref, ref.ID == tip && deletedBranch != ""))
			if ref.Name == "" {
				t.keep(Dropped, "", ref.ID, ref.ID)
			}
		case ref.Name != "":
			t.commands = append(t.commands, "delete "+ref.Name)
		}
	}
	if len(staying) > 0 {
		command := ui.Quote("git", "-C", repo.CommonDir, "for-each-ref", b.Prefix)
		*notes = append(*notes, "your repository keeps "+strings.Join(union(described), ", and ")+"; to list them, run `"+command+"`")
	}
	return t.commit(ctx, "")
}

// describeStaying says what a reference holds that outlasts its box. IsMerged is true if a branch has its changes as other commits.
func (b *Box) describeStaying(repo *Repo, ref git.Ref, isMerged bool) string {
	wasDropped := slices.ContainsFunc(repo.Kept, func(kept Kept) bool { return kept.Ref == ref.Name && kept.Kind == Dropped })
	switch {
	case strings.HasPrefix(ref.Name, b.Prefix+string(Tag)):
		return "the box's tags"
	case isMerged || wasDropped:
		return "a backup of the box's old commits, from before a rebase, amend, squash or reset"
	}
	return "the box's commits that are on no branch"
}

// releaseSubmodule moves a submodule's git dir aside, if the same submodule in the main checkout lacks any of its commits.
// Otherwise that git dir is removed with the worktree.
func (b *Box) releaseSubmodule(ctx context.Context, repo *Repo, notes *[]string) error {
	ids, err := b.objects(repo).Lines(ctx, nil, "rev-list", "--no-walk", "--all")
	if err != nil {
		return err
	}
	if repo.Mirror != "" {
		found, err := b.objectsAt(repo.Mirror).Lines(ctx, ids, "cat-file", "--batch-check=%(objectname)")
		if err == nil && slices.Equal(found, ids) {
			return nil
		}
	}
	place, err := disk.MoveAside(repo.CommonDir, b.AsideDirs(), "submodule")
	*notes = append(*notes, "the git dir of submodule "+repo.Path+" may hold commits of its own; it is now at "+place)
	return err
}

// RefsPattern matches, for git for-each-ref, the references of every box that has had this name or one that begins like it.
func RefsPattern(name string) string { return refsFolder + refWord(name) + "-????/**" }

// Unpin takes back what Prepare did to the repository, for a box that never started.
func (b *Box) Unpin(ctx context.Context) {
	for _, repo := range b.Repos {
		_ = b.objects(repo).Run(ctx, "update-ref", "-d", b.Pin())
	}
}
