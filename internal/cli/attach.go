package cli

import (
	"cmp"
	"context"

	"agentbox/internal/activity"
	"agentbox/internal/tty"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

// boxArg is the BOX argument of the commands that work on one box.
type boxArg struct {
	Box string `arg:"" optional:"" complete:"boxes" help:"a box's branch, name or id; the current folder's box if left out"`
}

// requiredBoxArg is the BOX argument of the laterVerbs, each of which names a branch if no BOX follows.
type requiredBoxArg struct {
	Box string `arg:"" complete:"boxes" help:"a box's branch, name or id, or . for the current folder's box"`
}

type attachCmd struct {
	boxArg
	Next bool `help:"choose the box whose agent has waited longest for you"`
	All  bool `help:"with --next, choose among the boxes of every project"`
}

func (attachCmd) description() string {
	return "To leave again and keep the agent running, press " + tty.DetachKeys + "."
}

func (attachCmd) Help() string { return "agentbox attach fix-login\nagentbox attach --next" }

func (c *attachCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) (err error) {
	switch {
	case c.Next && c.Box != "":
		return ui.Usage("--next chooses the box, so it cannot go with a box's name").Hint("leave out one of them")
	case c.All && !c.Next:
		return ui.Usage("--all needs --next").Hint("run `agentbox attach --next --all`")
	case c.Next:
		if c.Box, err = nextBox(ctx, l, c.All); err != nil {
			return err
		}
	}
	a.status, err = l.Attach(ctx, c.Box)
	return err
}

// nextBox returns the id of the box that has waited longest for an answer or, if none waits, of the one whose turn has been over longest.
func nextBox(ctx context.Context, l *launcher.Launcher, all bool) (string, error) {
	boxes, err := l.ListByNeed(ctx, all)
	for _, box := range boxes {
		if box.State == "detached" && box.Activity.State.Urgency() <= activity.Done.Urgency() {
			return box.ID, nil
		}
	}
	return "", cmp.Or(err, error(ui.Fail("no box is waiting for you").Hint("see `agentbox ls`")))
}
