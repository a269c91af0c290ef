package cli

import (
	"context"
	"slices"
	"strings"

	"agentbox/internal/ui"
	"agentbox/launcher"
)

type doctorCmd struct {
	Flags sessionFlags `embed:""`
	JSON  bool         `help:"print JSON"`
}

func (doctorCmd) Help() string { return "agentbox doctor --agent codex --docker" }

func (c *doctorCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	checks := l.Doctor(ctx, c.Flags.request())
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if slices.ContainsFunc(checks, func(check launcher.Check) bool { return check.Status == "fail" }) {
		a.status = ui.StatusFailure
	}
	if c.JSON {
		return ui.JSON(a.Streams, checks)
	}
	var rows [][]string
	for _, check := range checks {
		status, name := check.Status, check.Name
		for line := range strings.SplitSeq(check.Detail, "\n") {
			rows = append(rows, []string{status, name, line})
			status, name = "", ""
		}
		if check.Fix != "" {
			rows = append(rows, []string{"", "", "fix: " + check.Fix})
		}
	}
	return a.Table(rows)
}
