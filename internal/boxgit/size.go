package boxgit

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"agentbox/internal/ui"
)

// DiffSize counts the files that a diff changes, and the lines that it adds and deletes. A binary file has no lines.
type DiffSize struct {
	Files   int `json:"files"`
	Added   int `json:"added"`
	Deleted int `json:"deleted"`
}

func (s DiffSize) String() string {
	return fmt.Sprintf("+%d -%d in %s", s.Added, s.Deleted, ui.Count(s.Files, "file"))
}

// CommittedSize measures the box's commits against its base. A submodule counts as one file.
func (b *Box) CommittedSize(ctx context.Context) (size DiffSize, err error) {
	repo := b.Main()
	if repo == nil {
		return size, nil
	}
	tip, err := b.workTip(ctx, repo)
	if err != nil || tip == "" || tip == repo.Base {
		return size, err
	}
	base, err := treeish(ctx, b.objects(repo), b.base(ctx, repo, tip))
	if err != nil {
		return size, err
	}
	lines, err := b.objects(repo).Lines(ctx, nil, "diff-tree", "-r", "-M", "--numstat", "--no-ext-diff", "--no-textconv", base, tip)
	for _, line := range lines {
		if fields := strings.SplitN(line, "\t", 3); len(fields) == 3 {
			added, _ := strconv.Atoi(fields[0]) // a binary file has a dash
			deleted, _ := strconv.Atoi(fields[1])
			size = DiffSize{Files: size.Files + 1, Added: size.Added + added, Deleted: size.Deleted + deleted}
		}
	}
	return size, err
}
