package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"agentbox/internal/task"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type prCmd struct {
	requiredBoxArg
	Title       string  `placeholder:"TEXT" xor:"title" help:"the pull request's title; a new one gets the first commit's subject by default"`
	Body        *string `placeholder:"TEXT" xor:"body" help:"the pull request's description; a new one gets the commit messages by default"`
	BodyFile    string  `placeholder:"FILE" complete:"paths" xor:"body" help:"read the description from a file, or from standard input with -"`
	Base        string  `placeholder:"BRANCH" complete:"branches" xor:"base" help:"ask to merge into this branch of the remote instead of the box's base branch"`
	Remote      string  `placeholder:"NAME" xor:"remote" help:"push to this remote instead of the one that git push would use"`
	Draft       bool    `xor:"draft" help:"open the pull request as a draft"`
	New         bool    `xor:"new" help:"for a box made with --from-pr, open a pull request of your own instead of updating the original"`
	Receipt     *bool   `negatable:"" xor:"receipt" help:"add to the description the hosts that the box contacted, the approvals that it asked for, and the result of merge --verify"`
	Fix         bool    `xor:"title,body,base,remote,draft,new,receipt" help:"send the failed checks and the review comments to the box's agent, and push nothing"`
	AllComments bool    `help:"with --fix, also send the comments of people without write access, and of bots"`
	JSON        bool    `help:"print JSON"`
}

func (prCmd) description() string {
	return "You need to be logged in with gh for GitHub, or with glab for GitLab. The push happens outside the box, so the box gets none of " +
		"your credentials."
}

func (prCmd) Help() string {
	return "agentbox pr fix-login --draft --receipt\nagentbox pr fix-login --fix\nagentbox review-42 --from-pr 42 --safe"
}

func (c *prCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	if c.Fix {
		return c.fix(ctx, a, l)
	}
	if c.AllComments {
		return ui.Usage("--all-comments needs --fix").Hint("run `agentbox pr %s --fix --all-comments`", ui.Quote(c.Box))
	}
	if err := c.readBodyFile(a); err != nil {
		return err
	}
	result, err := l.PullRequest(ctx, c.Box, launcher.PullRequestOptions{
		Title: strings.TrimSpace(c.Title), Body: c.Body, Base: c.Base, Remote: c.Remote, Draft: c.Draft, New: c.New, Receipt: c.Receipt,
		TaskVerdict: a.lastTaskState,
	})
	switch {
	case err != nil:
		return err
	case c.JSON:
		return ui.JSON(a.Streams, result)
	case l.DryRun:
		_, err = fmt.Fprintln(a.Out, ui.Escape(strings.ReplaceAll(result.Body, "\r\n", "\n")))
	default:
		_, err = fmt.Fprintln(a.Out, ui.EscapeLine(result.URL))
	}
	return err
}

func (c *prCmd) readBodyFile(a *app) (err error) {
	var text string
	switch c.BodyFile {
	case "":
		return nil
	case "-":
		text, err = textfile.ReadFrom(a.In, "standard input")
	default:
		text, err = textfile.Read(c.BodyFile)
	}
	if err != nil {
		return ui.Usage("cannot read the description: %w", err).Hint("name a text file, or - for standard input")
	}
	c.Body = &text
	return nil
}

func (c *prCmd) fix(ctx context.Context, a *app, l *launcher.Launcher) error {
	fix, err := l.FixPullRequest(ctx, a.relauncher(l), c.Box, c.AllComments)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return ui.JSON(a.Streams, fix)
	case l.DryRun && fix.Prompt != "":
		_, err = fmt.Fprintln(a.Out, fix.Prompt)
	}
	return err
}

// lastTaskState returns "" for a box in which no task has run.
func (a *app) lastTaskState(boxID string) (string, error) {
	journal, err := task.In(a.dirs.State).Read()
	if err != nil {
		return "", err
	}
	for _, row := range slices.Backward(journal.Rows()) {
		if row.Box == boxID {
			return row.State, nil
		}
	}
	return "", nil
}
