package checkpoint

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/git"
)

// Diff writes how one checkpoint differs from an earlier one, with options for git diff-tree.
func (w Workspace) Diff(ctx context.Context, from, to *Checkpoint, out io.Writer, options ...string) error {
	for _, checkout := range to.Checkouts {
		prefix := checkout.inWorkspace("")
		args := slices.Concat([]string{"diff-tree", "-r", "-M", "--src-prefix=a/" + prefix, "--dst-prefix=b/" + prefix}, options)
		err := w.asCommits(ctx, checkout.Path, []*Checkpoint{from, to}, func(g git.Git, commits []string) error {
			if commits[0] == "" {
				return nil
			}
			return g.Pipe(ctx, nil, out, append(args, commits...)...)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Change is how much a checkpoint differs from the one before it.
type Change struct {
	Files   int `json:"files"`
	Added   int `json:"added"`
	Deleted int `json:"deleted"`
}

// Changes returns the change of each checkpoint. That of the first is from its own commit.
func (w Workspace) Changes(ctx context.Context, all []*Checkpoint) ([]Change, error) {
	changes := make([]Change, len(all))
	if len(all) == 0 {
		return changes, nil
	}
	committed := &Checkpoint{}
	for _, checkout := range all[0].Checkouts {
		committed.Checkouts = append(committed.Checkouts, Checkout{Path: checkout.Path, Head: checkout.Head})
	}
	for _, repo := range w.Git.Repos {
		err := w.asCommits(ctx, repo.Path, append([]*Checkpoint{committed}, all...), func(g git.Git, commits []string) error {
			return countChanges(ctx, g, commits, changes)
		})
		if err != nil {
			return changes, err
		}
	}
	return changes, nil
}

// countChanges adds the difference between each commit and the next to changes.
func countChanges(ctx context.Context, g git.Git, commits []string, changes []Change) error {
	var pairs []string
	for i, commit := range commits[1:] {
		if commit != "" && commits[i] != "" {
			pairs = append(pairs, commit+" "+commits[i])
		}
	}
	lines, err := g.Lines(ctx, pairs, "diff-tree", "--stdin", "-r", "--no-renames", "--numstat")
	change := &Change{}
	for _, line := range lines {
		if fields := strings.Split(line, "\t"); len(fields) == 3 {
			added, _ := strconv.Atoi(fields[0])
			deleted, _ := strconv.Atoi(fields[1])
			*change = Change{Files: change.Files + 1, Added: change.Added + added, Deleted: change.Deleted + deleted}
		} else if i := slices.Index(commits, line); i > 0 {
			change = &changes[i-1]
		}
	}
	return err
}

// asCommits makes a commit of one checkout in each of the checkpoints, in a temporary repository. For a checkpoint that lacks the
// checkout, or whose own commit is gone, that is "".
func (w Workspace) asCommits(ctx context.Context, path string, all []*Checkpoint, use func(git.Git, []string) error) error {
	g, remove, err := w.Git.Scratch(w.Git.Repo(path), w.objects())
	if err != nil {
		return err
	}
	defer remove()
	checkouts := make([]*Checkout, len(all))
	var heads []string
	for i, c := range all {
		if checkouts[i] = c.checkout(path); checkouts[i] != nil && checkouts[i].Head != "" {
			heads = append(heads, checkouts[i].Head)
		}
	}
	present, err := g.Lines(ctx, heads, "cat-file", "--batch-check=%(objectname)")
	if err != nil {
		return err
	}
	var stream strings.Builder
	var made []int
	for i, checkout := range checkouts {
		if checkout != nil && (checkout.Head == "" || slices.Contains(present, checkout.Head)) {
			checkout.describe(&stream, i+1)
			made = append(made, i)
		}
	}
	ids, err := g.Lines(ctx, []string{stream.String() + "done"}, "fast-import", "--quiet")
	if err != nil || len(ids) != len(made) {
		return fmt.Errorf("git cannot read the checkpoints: %w", err)
	}
	commits := make([]string, len(all))
	for n, i := range made {
		commits[i] = ids[n]
	}
	return use(g, commits)
}

// describe writes the commands with which git fast-import makes a commit of the checkout, and prints its id.
func (c *Checkout) describe(stream io.Writer, mark int) {
	fmt.Fprintf(stream, "commit refs/heads/%[1]d\nmark :%[1]d\ncommitter agentbox <> %[1]d +0000\ndata 0\n", mark)
	if c.Head != "" {
		fmt.Fprintf(stream, "from %s\n", c.Head)
	}
	for _, file := range c.Files {
		if file.Content == (Content{}) {
			fmt.Fprintf(stream, "D %s\n", git.Quote(string(file.Name)))
		}
	}
	for _, file := range c.Files {
		if file.ID != "" {
			fmt.Fprintf(stream, "M %s %s %s\n", gitMode(file.Mode), file.ID, git.Quote(string(file.Name)))
		}
	}
	fmt.Fprintf(stream, "\nget-mark :%d\n", mark)
}

func gitMode(mode fs.FileMode) string {
	switch {
	case mode.Type() == fs.ModeSymlink:
		return "120000"
	case mode&0o100 != 0:
		return "100755"
	}
	return "100644"
}
