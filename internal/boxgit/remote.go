package boxgit

import (
	"context"
	"errors"
)

// A box on another machine does not write the worktree, or the private git dir that it was sent.

// Agreed returns each repository's last shared tip, by its path.
func (b *Box) Agreed() map[string]string {
	tips := map[string]string{}
	for _, repo := range b.Repos {
		tips[repo.Path] = repo.Agreed
	}
	return tips
}

// Retire drops the private git dirs, so that the next session gets new ones.
func (b *Box) Retire(warnings *[]string) error {
	for _, repo := range b.Repos {
		if err := b.retire(repo, warnings); err != nil {
			return err
		}
	}
	return b.Save()
}

// CheckOut brings the files from those commits to the ones that have come home. It overwrites no edit of the user's.
func (b *Box) CheckOut(ctx context.Context, from map[string]string) (err error) {
	for _, repo := range b.checkouts() {
		old := from[repo.Path]
		if head, _ := b.head(ctx, repo); old == "" || old == repo.Agreed || head != repo.Ref {
			continue
		}
		checkout, configErr := b.checkout(ctx, repo)
		if changed, _ := checkout.Changed(ctx); configErr != nil || len(changed) == 0 { // it is done already
			err = errors.Join(err, configErr)
			continue
		}
		_, _ = checkout.Run(ctx, "read-tree", "--reset", "-i", old), checkout.Run(ctx, "update-index", "-q", "--ignore-submodules", "--refresh")
		if failure := checkout.Run(ctx, "read-tree", "-m", "-u", "--no-recurse-submodules", old, "HEAD"); failure != nil {
			err = errors.Join(err, failure, checkout.Run(ctx, "read-tree", "--reset", "-i", "HEAD"))
		}
	}
	return err
}
