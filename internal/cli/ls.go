package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"agentbox/internal/lists"
	"agentbox/internal/supervisor"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type lsCmd struct {
	All  bool `help:"list the boxes of every project"`
	JSON bool `help:"print JSON"`
}

func (lsCmd) Help() string { return "agentbox ls --all" }

func (c *lsCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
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
	rows := [][]string{{"BOX", "AGENT", "STATE", "AHEAD", "DIRTY", "AGE", "PORTS", "PATH"}}
	anyPorts := false
	for _, box := range boxes {
		rows = append(rows, []string{
			box.Name, box.Agent, box.State, strconv.Itoa(box.Ahead), yesNo(box.Dirty), age(time.Since(box.Created)), describePorts(box.Ports), box.Workspace,
		})
		anyPorts = anyPorts || box.Ports != nil
	}
	if !anyPorts {
		rows = withoutColumn(rows, "PORTS")
	}
	return a.Table(rows)
}

func withoutColumn(rows [][]string, heading string) [][]string {
	at := slices.Index(rows[0], heading)
	return lists.Map(rows, func(row []string) []string { return slices.Delete(row, at, at+1) })
}

// describePorts gives the user's port, and after an arrow the box's if that differs.
func describePorts(ports *[]supervisor.Port) string {
	if ports == nil {
		return "-"
	}
	described := lists.Map(*ports, func(port supervisor.Port) string {
		if port.Host == port.Box {
			return strconv.Itoa(port.Host)
		}
		return fmt.Sprint(port.Host, "->", port.Box)
	})
	return strings.Join(described, ",")
}

func age(since time.Duration) string {
	switch {
	case since < time.Minute:
		return fmt.Sprintf("%ds", int(max(since, 0).Seconds()))
	case since < time.Hour:
		return fmt.Sprintf("%dm", int(since.Minutes()))
	case since < 48*time.Hour:
		return fmt.Sprintf("%dh", int(since.Hours()))
	}
	return fmt.Sprintf("%dd", int(since.Hours()/24))
}
