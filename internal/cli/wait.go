package cli

import (
	"context"
	"errors"
	"slices"

	"agentbox/internal/activity"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type waitCmd struct {
	Boxes   []string `arg:"" complete:"boxes" help:"the boxes to wait for, by branch, name or id, or . for the current folder's box"`
	Any     bool     `help:"return as soon as one of the agents has stopped working"`
	Timeout duration `placeholder:"TIME" help:"give up after this long, such as 90s or 30m"`
	JSON    bool     `help:"print JSON"`
}

func (waitCmd) description() string {
	return "The exit status is 0 if the agents are done, and 1 if one has failed. It is 2 if one needs an answer or agentbox cannot tell " +
		"what it is doing, and 124 if --timeout has passed."
}

func (waitCmd) Help() string { return "agentbox wait fix-login && agentbox diff fix-login" }

// The exit statuses of wait, besides 0 for boxes that are all done and 1 for one that has failed.
const (
	statusNeedsUser = 2
	statusTimeout   = 124
)

var errWaitTimedOut = errors.New("the time is up")

func (c *waitCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	if c.Timeout.Duration > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, c.Timeout.Duration, errWaitTimedOut)
		defer cancel()
	}
	stopped, err := l.Wait(ctx, c.Boxes, c.Any)
	has := func(states ...activity.State) bool {
		return slices.ContainsFunc(stopped, func(box launcher.Status) bool { return slices.Contains(states, box.Activity.State) })
	}
	switch {
	case err != nil && errors.Is(context.Cause(ctx), errWaitTimedOut):
		a.Say("still working after %s", c.Timeout.Duration)
		a.status = statusTimeout
	case err != nil:
		return err
	case has(activity.Failed):
		a.status = ui.StatusFailure
	case has(activity.Waiting, activity.Unknown):
		a.status = statusNeedsUser
	}
	if c.JSON {
		return ui.JSON(a.Streams, append([]launcher.Status{}, stopped...))
	}
	var rows [][]string
	for _, box := range stopped {
		rows = append(rows, []string{box.Name, string(box.Activity.State), box.Activity.Line(200)})
	}
	return a.Table(rows)
}
