package boxgit

import (
	"context"
	"errors"
)

// This file serves boxes on another machine. Such a box works on copies, so it writes neither the host's worktree nor its private git dir.

// Agreed returns each repository's last shared tip, by its path.
func (b *Box) Agreed() map[string]string {
	tips := map[string]string{}
	for _, repo := range b.Repos {
		tips[repo.Path] = repo.Agreed
	}
	return tips
}

// DropPrivateDirs drops the private git dirs, so that the next session gets new ones.
func (b *Box) DropPrivateDirs(warnings *[]string) error {
	for _, repo := range b.Repos {
		if err := b.retire(repo, warnings); err != nil {
			return err
		}
	}
	return b.Save()
}

// CheckOut updates each checkout's files to the collected commits. From is what Agreed returned before the collection.
// No edit of the user's is overwritten.
func (b *Box) CheckOut(ctx context.Context, from map[string]string) (err error) {
	for _, repo := range b.checkouts() {
		old := from[repo.Path]
		if head, _ := b.head(ctx, repo); old == "" || old == repo.Agreed || head != repo.Ref {
			continue
		}
		checkout, configErr := b.checkout(ctx, repo)
		if changed, _ := checkout.Changed(ctx); configErr != nil || len(changed) == 0 { // without changes, the files are up to date
			err = errors.Join(err, configErr)
			continue
		}
		_ = checkout.Run(ctx, "read-tree", "--reset", "-i", old)
		_ = checkout.Run(ctx, "update-index", "-q", "--ignore-submodules", "--refresh")
		if failure := checkout.Run(ctx, "read-tree", "-m", "-u", "--no-recurse-submodules", old, "HEAD"); failure != nil {
			err = errors.Join(err, failure, checkout.Run(ctx, "read-tree", "--reset", "-i", "HEAD"))
		}
	}
	return err
}
