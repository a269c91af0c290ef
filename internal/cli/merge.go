package cli

import (
	"context"
	"strings"

	"agentbox/internal/ui"
	"agentbox/launcher"
)

type mergeCmd struct {
	Box      []string `arg:"" optional:"" complete:"boxes" help:"the boxes to merge, one after another; the current folder's box if left out"`
	Squash   bool     `xor:"shape" help:"make one commit of all the box's work"`
	Rebase   bool     `xor:"shape,message" help:"put the box's commits on top of the current branch, without a merge commit"`
	Message  *string  `short:"m" xor:"message" placeholder:"MESSAGE" help:"the message of the merge commit or the squashed commit"`
	Sign     bool     `help:"sign the box's commits with your own key"`
	Verify   *string  `placeholder:"COMMAND" help:"run this command on the merged result in a temporary box, and merge only if it succeeds"`
	NoVerify bool     `help:"do not run the --verify command from default-flags"`
	Resolve  bool     `help:"ask the box's agent to fix a conflict or a failed --verify, up to 3 times"`
	Rm       bool     `help:"remove the box afterwards"`
	Commit   *bool    `negatable:"" help:"commit the box's uncommitted work first, without asking; --no-commit merges without that work"`
}

func (mergeCmd) Help() string {
	return `agentbox merge fix-login
agentbox merge fix-login --squash --rm
agentbox merge fix-login new-search --verify "npm test" --resolve
agentbox merge fix-login --rebase --sign`
}

func (c *mergeCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	options := launcher.MergeOptions{Squash: c.Squash, Remove: c.Rm, Commit: c.Commit, Rebase: c.Rebase, Sign: c.Sign, Resolve: c.Resolve}
	if c.Message != nil {
		if strings.TrimSpace(*c.Message) == "" {
			return ui.Usage("the message is empty").Hint("leave out -m for the usual message")
		}
		options.Message = *c.Message
	}
	verify, err := a.verifySetting(l.UsersCheckout(ctx))
	if err != nil {
		return err
	}
	options.Verify = verify.Value
	return l.MergeEach(ctx, a.relauncher(l), c.Box, options)
}
