package merge

import (
	"context"
	"fmt"
	"strings"

	"agentbox/internal/git"
	"agentbox/internal/ui"
)

// commit is what a copy of a commit takes over. The committer is always the user.
type commit struct {
	tree    string
	parents []string
	// author holds git's variables for the author. Without them, the user is the author.
	author  []string
	message string
}

func readCommit(ctx context.Context, g git.Git, id string) (commit, error) {
	const parts = 6
	out, err := g.Output(ctx, "log", "-1", "--no-show-signature", "--date=raw", "--format=format:%T%x00%P%x00%an%x00%ae%x00%ad%x00%B", id, "--")
	fields := strings.SplitN(out, "\x00", parts)
	if err != nil || len(fields) != parts {
		return commit{}, fmt.Errorf("cannot read commit %s: %w", id, err)
	}
	author := []string{"GIT_AUTHOR_NAME=" + fields[2], "GIT_AUTHOR_EMAIL=" + fields[3], "GIT_AUTHOR_DATE=@" + fields[4]}
	return commit{tree: fields[0], parents: strings.Fields(fields[1]), author: author, message: fields[5]}, nil
}

// commitTree writes a commit, with more options for git commit-tree, and returns its id.
func commitTree(ctx context.Context, g git.Git, c commit, options ...string) (string, error) {
	args := append([]string{"commit-tree", c.tree}, options...)
	for _, parent := range c.parents {
		args = append(args, "-p", parent)
	}
	id, err := pipeText(ctx, g.WithEnv(c.author...), strings.TrimSuffix(c.message, "\n")+"\n", args...)
	if err != nil {
		return "", ui.Fail("git cannot make a commit: %w", err).Hint("nothing is merged; check who you are with `git var GIT_COMMITTER_IDENT`")
	}
	return id, nil
}

// pipeText runs a subcommand on a text, and returns its output without the final newline.
func pipeText(ctx context.Context, g git.Git, text string, args ...string) (string, error) {
	var out strings.Builder
	err := g.Pipe(ctx, strings.NewReader(text), &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}
