package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"agentbox/internal/agent"
	"agentbox/internal/reviewui"
	"agentbox/internal/staged"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type reviewCmd struct {
	Box  string `arg:"" optional:"" complete:"boxes" help:"the box to review; if left out, the project's pending change, or else the current folder's box"`
	JSON bool   `help:"print the report, or the list of --list, as JSON"`
	List bool   `xor:"part" help:"list every path that a pending change adds, changes or deletes"`
	Read string `xor:"part" placeholder:"PATH" help:"print a file as the pending change has it; PATH is relative to the project's root"`
}

func (reviewCmd) description() string {
	return "The review is an interactive screen with the changed files and the contacted hosts. Approving it merges a box's branch, or " +
		"applies a pending change to your project."
}

func (reviewCmd) Help() string {
	return "agentbox review\nagentbox review fix-login\nagentbox review --read package-lock.json"
}

func (c *reviewCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	switch {
	case c.Read != "":
		return c.read(ctx, a, l)
	case c.List:
		return c.list(ctx, a, l)
	}
	box, err := l.Reviewable(ctx, c.Box)
	switch {
	case err != nil:
		return err
	case c.JSON && box.Kind != state.Staged:
		return (&diffCmd{boxArg: boxArg{Box: box.ID}}).printJSON(ctx, a, l)
	case c.JSON:
		report, err := staged.Describe(ctx, l, box.ID)
		if err != nil {
			return err
		}
		return ui.JSON(a.Streams, report)
	case l.DryRun:
		a.Say("would show the work of box %s", box.Name)
		return nil
	case !a.Interactive():
		return ui.Fail("the review needs a terminal").Hint("add --json, or use `agentbox diff`")
	case box.Kind != state.Staged:
		return staged.ReviewSession(ctx, l, box, reviewui.On(a.Streams), a.commentsTo(ctx, l, box))
	}
	a.status, err = staged.Reopen(ctx, l, box.ID, reviewui.On(a.Streams))
	return err
}

// commentsTo returns the function that sends a review's comments to a box's agent, or nil if the box has no agent. If sending
// fails, the function prints the comments, so that none is lost.
func (a *app) commentsTo(ctx context.Context, l *launcher.Launcher, box state.Identity) func(string) error {
	if record, _ := (state.Store{Dir: a.dirs.State}).Box(box.ID).Load(); record == nil || record.Agent == agent.None {
		return nil
	}
	return func(prompt string) error {
		err := a.send(ctx, l, box.ID, prompt, false)
		if err != nil {
			fmt.Fprint(a.Out, ui.Escape(prompt))
			return err
		}
		a.Say("sent your comments to the agent in box %s", box.Name)
		return nil
	}
}

func (c *reviewCmd) list(ctx context.Context, a *app, l *launcher.Launcher) error {
	files, err := staged.List(ctx, l, c.Box)
	if err != nil {
		return err
	}
	if c.JSON {
		return ui.JSON(a.Streams, files)
	}
	out := bufio.NewWriter(a.Out)
	for _, file := range files {
		if file.After != nil && file.After.Type == "folder" || file.After == nil && file.Before.Type == "folder" {
			file.Path += "/"
		}
		fmt.Fprintf(out, "%-8s  %s\n", file.Change, ui.EscapeLine(file.Path))
	}
	return out.Flush()
}

// read prints a staged file. A pipe gets the bytes as they are, and a terminal gets escaped text.
func (c *reviewCmd) read(ctx context.Context, a *app, l *launcher.Launcher) error {
	const maxShown = 16 << 20
	file, err := staged.Read(ctx, l, c.Box, c.Read)
	if err != nil {
		return err
	}
	defer file.Close()
	if !a.ToTerminal() {
		_, err = io.Copy(a.Out, file)
		return err
	}
	content, err := io.ReadAll(io.LimitReader(file, maxShown))
	fmt.Fprint(a.Out, ui.Escape(string(content)))
	if len(content) == maxShown {
		a.Warn("only the first 16 MiB are shown; redirect the output to get the whole file")
	}
	return err
}
