package merge

import (
	"cmp"
	"context"
	"strings"

	"agentbox/internal/git"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
)

// signsCommits reports whether the user's git signs each commit in this repository.
func (t mergeTarget) signsCommits() bool { return t.config.Bool("commit.gpgsign") }

// checkCanSign refuses a signing program that a box could have written, also where commits are not usually signed.
func (t mergeTarget) checkCanSign(ctx context.Context) error {
	config, err := t.unsealed.With("-c", "commit.gpgsign=true").Config(ctx)
	if err != nil || !t.SkipsSigning(config) {
		return err
	}
	return ui.Fail("your signing program may be inside the project, where a box could have changed it").
		Hint("configure one outside the project, by its absolute path; `git config --show-origin --get-regexp '^gpg[.]'` shows the settings")
}

// sign replaces the result with a signed copy that has the same tree. With all, that takes in the box's own commits.
// Otherwise it is only those that the merge has made, and only if the user's git would have signed them.
func (c *candidate) sign(ctx context.Context, all bool) error {
	if !all && (!c.target.signsCommits() || c.target.SkipsSigning(c.target.config)) {
		return nil
	}
	left := git.Excluding(c.head, c.tip)
	if all {
		left = git.Excluding(append(c.inherited, c.head)...)
	}
	ids, err := c.target.Lines(ctx, append(left, c.result), "rev-list", "--reverse", "--topo-order", "--ignore-missing", "--stdin")
	if err != nil {
		return err
	}
	copies := map[string]string{}
	copyOf := func(id string) string { return cmp.Or(copies[id], id) }
	for _, id := range ids {
		original, err := readCommit(ctx, c.target.Git, id)
		if err != nil {
			return err
		}
		original.parents = lists.Map(original.parents, copyOf)
		if copies[id], err = commitTree(ctx, c.target.Git, original, "--gpg-sign"); err != nil {
			return ui.Fail("cannot sign the commits of %s: %v", c.name, err).
				Hint("nothing is merged; try your key with `git commit-tree -S -m test 'HEAD^{tree}'`")
		}
	}
	c.result = copyOf(c.result)
	return nil
}

// warnOfUnsigned comes before the commits that lead to tip land as they are.
func (b merger) warnOfUnsigned(ctx context.Context, target mergeTarget, tip string) {
	if !target.signsCommits() {
		return
	}
	// This format indents the message, so only a header can start a line.
	commits, _ := target.Fields(ctx, "rev-list", "--header", tip, "^HEAD", "--")
	unsigned := lists.Filter(commits, func(text string) bool { return !strings.Contains(text, "\ngpgsig") })
	if len(unsigned) > 0 {
		b.Streams.Warn("you sign your commits in this repository, but box %s has %s; add --sign to sign them during the merge",
			b.Record.Name, ui.Count(len(unsigned), "unsigned commit"))
	}
}
