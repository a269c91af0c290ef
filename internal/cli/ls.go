package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"agentbox/internal/activity"
	"agentbox/internal/forge"
	"agentbox/internal/supervisor"
	"agentbox/internal/ui"
	"agentbox/internal/watchui"
	"agentbox/launcher"
)

type lsCmd struct {
	All   bool `help:"list the boxes of every project"`
	Watch bool `short:"w" xor:"form" help:"show a live screen, from which you can answer and manage the boxes"`
	JSON  bool `xor:"form" help:"print JSON"`
}

func (lsCmd) description() string {
	return "AHEAD counts a box's own commits, and DIRTY its files with uncommitted changes. BEHIND counts the commits of its base branch " +
		"that the box lacks. CONFLICTS names the branches and boxes that its commits would conflict with."
}

func (lsCmd) Help() string {
	return `agentbox ls
agentbox ls --watch
agentbox ls --all`
}

func (c *lsCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	if c.Watch && !a.Interactive() {
		return ui.Fail("--watch needs a terminal").Hint("in a script, use `agentbox wait --any BOX…` and `agentbox ls --json`")
	}
	if c.Watch {
		return watchui.Run(ctx, l, c.All)
	}
	boxes, err := l.List(ctx, c.All)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return ui.JSON(a.Streams, boxes)
	case len(boxes) == 0:
		a.Say("no boxes here; start one with `agentbox BRANCH`")
		return nil
	}
	rows := [][]string{{"BOX", "AGENT", "STATE", "AHEAD", "DIRTY", "AGE", "ACTIVITY", "BEHIND", "CONFLICTS", "PR", "PORTS", "PATH"}}
	for _, box := range boxes {
		rows = append(rows, []string{
			box.Name, box.Agent, box.State, strconv.Itoa(box.Ahead), describeChanges(box), ui.Age(box.Created),
			describeActivity(box.Activity), describeBehind(box), describeConflicts(box), describePullRequest(box.PullRequest),
			supervisor.DescribePorts(box.Ports), box.Workspace,
		})
	}
	if err := a.Table(withoutEmptyColumns(rows)); err != nil {
		return err
	}
	a.sayWhoNeedsUser(boxes)
	return nil
}

// sayWhoNeedsUser adds the question or the last message of each live agent that has stopped working.
func (a *app) sayWhoNeedsUser(boxes []launcher.Status) {
	for _, box := range boxes {
		if box.IsLive() && box.Activity.State.Urgency() <= activity.Done.Urgency() && box.Activity.Message != "" {
			a.Say("%s (%s): %s", box.Name, box.Activity.State, box.Activity.Line(120))
		}
	}
}

func describeActivity(current activity.Activity) string {
	if current.State == activity.Unknown || current.Since.IsZero() {
		return string(current.State)
	}
	return string(current.State) + " " + ui.Age(current.Since)
}

func describeChanges(box launcher.Status) string {
	if box.Changed > 0 {
		return ui.Count(box.Changed, "file")
	}
	return yesNo(box.Dirty)
}

func describeBehind(box launcher.Status) string {
	if box.Behind == 0 {
		return noValue
	}
	return strconv.Itoa(box.Behind)
}

func describeConflicts(box launcher.Status) string {
	switch {
	case box.Unfinished != "":
		return "in a " + box.Unfinished
	case box.Conflicts == nil && box.Ahead > 0 && box.Branch != "":
		return "unchecked"
	case box.Conflicts == nil:
		return noValue
	case box.Conflicts.Base:
		return strings.Join(append([]string{box.Base}, box.Conflicts.Boxes...), ",")
	}
	return cmp.Or(strings.Join(box.Conflicts.Boxes, ","), noValue)
}

// describePullRequest includes the age of the information only for an open pull request, since a closed one no longer changes.
func describePullRequest(request *forge.Summary) string {
	switch {
	case request == nil:
		return noValue
	case request.State != forge.Open:
		return fmt.Sprintf("#%d %s", request.Number, request.State)
	}
	text := fmt.Sprintf("#%d open", request.Number)
	if request.Draft {
		text = fmt.Sprintf("#%d draft", request.Number)
	}
	if request.Checks != "" && request.Checks != forge.NoChecks {
		text += ", checks " + string(request.Checks)
	}
	return text + " (" + ui.Age(request.AsOf) + " ago)"
}
