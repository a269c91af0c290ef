package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"agentbox/internal/activity"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type checkpointsCmd struct {
	requiredBoxArg
	JSON bool `help:"print JSON"`
}

func (checkpointsCmd) description() string {
	return "agentbox saves a box's files, committed or not, while the agent works. Each saved state is a checkpoint, which `agentbox undo` " +
		"can restore."
}

func (checkpointsCmd) Help() string {
	return "agentbox checkpoints fix-login\nagentbox diff fix-login --since 4"
}

func (c *checkpointsCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	listing, err := l.Checkpoints(ctx, c.Box)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return ui.JSON(a.Streams, listing)
	case len(listing.Checkpoints) == 0:
		a.Say("this box has no checkpoint yet; its next session saves the first")
		return nil
	}
	rows := [][]string{{"N", "TIME", "WHEN", "COMMIT", "CHANGE", "PROMPT"}}
	for i, saved := range listing.Checkpoints {
		change := noValue
		if i > 0 && saved.Commit != listing.Checkpoints[i-1].Commit {
			change = "only the commit"
		}
		if saved.Change.Files > 0 {
			change = fmt.Sprintf("%s +%d -%d", ui.Count(saved.Change.Files, "file"), saved.Change.Added, saved.Change.Deleted)
		}
		rows = append(rows, []string{
			strconv.Itoa(saved.Number), clockTime(saved.Time), string(saved.Reason), fmt.Sprintf("%.7s", saved.Commit), change,
			cmp.Or(activity.Activity{Message: saved.Prompt}.Line(50), noValue),
		})
	}
	if err := a.Table(withoutEmptyColumns(rows)); err != nil {
		return err
	}
	leftOut := listing.Checkpoints[len(listing.Checkpoints)-1].LeftOut
	leftOut = append(leftOut, lists.Map(listing.Blocked, func(path string) string { return path + " (blocked)" })...)
	leftOut = append(leftOut, lists.Map(listing.Ignored, func(path string) string { return path + " (git ignores it)" })...)
	if len(leftOut) > 0 {
		a.Say("the checkpoints do not include these paths:")
		a.List(leftOut, 10)
	}
	if listing.Removed {
		a.Say("the box has been removed; `agentbox undo %s` brings it back", ui.Quote(c.Box))
	}
	return nil
}

// clockTime names the day only if that is not today.
func clockTime(when time.Time) string {
	when = when.Local()
	if when.Format(time.DateOnly) == time.Now().Format(time.DateOnly) {
		return when.Format(time.TimeOnly)
	}
	return when.Format("Jan 2 15:04")
}

type undoCmd struct {
	requiredBoxArg
	Number *int     `arg:"" optional:"" name:"n" help:"the checkpoint's number; if left out, the last checkpoint that differs from the present state"`
	Path   []string `placeholder:"PATH" sep:"none" complete:"paths" help:"restore only this file or folder, and leave the branch as it is; can be repeated"`
}

func (undoCmd) description() string {
	return "`agentbox checkpoints BOX` lists the checkpoints. agentbox saves the present state first, so a second undo reverses the first."
}

func (undoCmd) Help() string {
	return "agentbox undo fix-login\nagentbox undo fix-login 4\nagentbox undo fix-login --path src/login.js"
}

func (c *undoCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	return l.Undo(ctx, a.relauncher(l), c.Box, launcher.UndoOptions{Number: c.Number, Paths: c.Path})
}

type forkCmd struct {
	requiredBoxArg
	New string `arg:"" help:"the new box's branch"`
	At  *int   `placeholder:"N" help:"take the commits and files of checkpoint N instead of the present ones"`
}

func (forkCmd) description() string {
	return "The new box has the same commits, files, settings and conversation. Files that git ignores are not copied."
}

func (forkCmd) Help() string {
	return "agentbox fork fix-login other-way\nagentbox fork fix-login other-way --at 4"
}

func (c *forkCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	return l.Fork(ctx, a.relauncher(l), c.Box, c.New, c.At)
}
