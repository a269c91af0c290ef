package cli

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/textfile"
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

func (c *mergeCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) (err error) {
	options := launcher.MergeOptions{Squash: c.Squash, Remove: c.Rm, Commit: c.Commit, Rebase: c.Rebase, Sign: c.Sign, Resolve: c.Resolve}
	if c.Message != nil {
		if strings.TrimSpace(*c.Message) == "" {
			return ui.Usage("the message is empty").Hint("leave out -m for the usual message")
		}
		options.Message = *c.Message
	}
	if options.Verify, err = a.verifyCommand(l.UsersCheckout(ctx)); err != nil {
		return err
	}
	return l.MergeEach(ctx, a.relauncher(l), c.Box, options)
}

const (
	verifyFlag   = "verify"
	noVerifyFlag = "no-verify"
)

// verifyCommand returns the command that a merged result must pass, or "". A project's command needs no consent, since it runs
// in a box, as the project's set-up does.
func (a *app) verifyCommand(checkout string) (string, error) {
	for i := len(a.assignments) - 1; i >= 0; i-- {
		switch given := a.assignments[i]; {
		case given.flag.Name == verifyFlag:
			return checkVerifyCommand(given.value, given.origin)
		case given.flag.Name == noVerifyFlag && given.value == "true":
			return "", nil
		}
	}
	if command := os.Getenv(variableFor(verifyFlag)); command != "" {
		return checkVerifyCommand(command, variableFor(verifyFlag))
	}
	if isOff, _ := parseSwitch(os.Getenv(variableFor(noVerifyFlag))); isOff {
		return "", nil
	}
	files := []string{a.dirs.Setting(config.FlagsFile)}
	if checkout != "" {
		files = []string{filepath.Join(checkout, config.ProjectFlagsFile), files[0]}
	}
	for _, file := range files {
		if command, isSet, err := verifyCommandIn(file); isSet || err != nil {
			return command, err
		}
	}
	return "", nil
}

// isVerifyLine reports whether a line of default-flags is for merge, and not for a session.
func isVerifyLine(line string) bool {
	name := line[:endOfWord(line, " \t=")]
	return name == "--"+verifyFlag || name == "--"+noVerifyFlag
}

// verifyCommandIn reads only the last such line of a file, so a mistake in a session's flags does not stop a merge.
// The command is all the rest of its line, since it may have flags that agentbox has too.
func verifyCommandIn(file string) (command string, isSet bool, err error) {
	lines, err := textfile.Lines(file)
	for i := len(lines) - 1; i >= 0; i-- {
		line := lines[i]
		if !isVerifyLine(line.Text) {
			continue
		}
		if line.Text == "--"+noVerifyFlag {
			return "", true, nil
		}
		rest, isOn := strings.CutPrefix(line.Text, "--"+verifyFlag)
		if !isOn {
			return "", true, ui.Usage("%s: --no-verify has more on its line", line.Place).Hint("write one flag per line")
		}
		command, err = checkVerifyCommand(withoutQuotes(strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(rest), "="))), line.Place)
		return command, true, err
	}
	return "", false, err
}

// withoutQuotes takes off one pair of quotes that encloses all of text.
func withoutQuotes(text string) string {
	for _, quote := range []string{`"`, `'`} {
		if strings.Count(text, quote) == 2 && strings.HasPrefix(text, quote) && strings.HasSuffix(text, quote) {
			return text[1 : len(text)-1]
		}
	}
	return text
}

// checkVerifyCommand refuses an empty command, which would let everything pass.
func checkVerifyCommand(command, origin string) (string, error) {
	if strings.TrimSpace(command) == "" {
		return "", ui.Usage("%s: --verify needs a command", origin).Hint(`write --verify "make test", or --no-verify`)
	}
	return command, nil
}
