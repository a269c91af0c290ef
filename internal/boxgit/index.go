package boxgit

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/git"
)

// advanceIndex makes the host's index follow the branch, and leaves what else is staged there.
// It writes no file in the checkout, because the box has written those already.
func (b *Box) advanceIndex(ctx context.Context, repo *Repo, from, to string) (gitlinks []string, err error) {
	checkout, err := b.checkout(ctx, repo)
	if err == nil {
		from, err = treeish(ctx, checkout, from)
	}
	if err != nil {
		return nil, err
	}
	fields, err := checkout.Fields(ctx, "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", from, to)
	if err != nil {
		return nil, err
	}
	var removals, additions, outsideCone []string
	for change := range slices.Chunk(fields, 2) {
		var oldMode, mode, oldID, id string
		if _, err := fmt.Sscanf(change[0], ":%s %s %s %s", &oldMode, &mode, &oldID, &id); err != nil {
			return nil, err
		}
		if record := mode + " " + id + "\t" + change[1]; strings.Trim(mode, "0") == "" {
			removals = append(removals, record)
		} else {
			additions = append(additions, record)
			if b.checkedConfig(ctx, repo).Bool("core.sparsecheckout") && !disk.Exists(filepath.Join(b.dir(repo), change[1])) {
				outsideCone = append(outsideCone, change[1])
			}
		}
		if mode == gitlinkMode && oldMode != gitlinkMode {
			gitlinks = append(gitlinks, change[1])
		}
	}
	if err := updateIndex(ctx, checkout, append(removals, additions...)); err != nil {
		return gitlinks, err
	}
	return gitlinks, checkout.Feed(ctx, outsideCone, "update-index", "-z", "--skip-worktree", "--stdin")
}

// updateIndex writes records to the index. It retries, because an editor's own `git status` locks the index now and then.
func updateIndex(ctx context.Context, checkout git.Git, records []string) error {
	for pause := 50 * time.Millisecond; ; pause *= 2 {
		err := checkout.Feed(ctx, records, "update-index", "-z", "--index-info")
		if err == nil || pause > time.Second {
			return err
		}
		time.Sleep(pause)
	}
}
