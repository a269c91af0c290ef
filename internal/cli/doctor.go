package cli

import (
	"context"
	"slices"
	"strings"

	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type doctorCmd struct {
	Flags   sessionFlags `embed:""`
	Cluster clusterFlags `embed:""`
	JSON    bool         `help:"print JSON"`
}

func (doctorCmd) description() string {
	return "Give the flags of the session that you want to check. The exit status is 1 if a check fails."
}

func (doctorCmd) Help() string {
	return `agentbox doctor
agentbox doctor --agent codex --docker
agentbox doctor --kubernetes --registry registry.example.com/team`
}

// request returns the launch to check: a session, or a task if the command line names a cluster. A cluster in the defaults is
// ignored, since sessions never run there.
func (c *doctorCmd) request(ctx context.Context, a *app, l *launcher.Launcher) (launcher.Request, error) {
	session := c.Flags.request()
	c.Cluster.Kubernetes.isOn = c.Cluster.Kubernetes.isOn && a.given("kubernetes") != ""
	settings, err := c.Cluster.settings(ctx, a, l, session.Engine)
	if err != nil || settings == nil {
		return session, err
	}
	return launcher.Request{
		Engine: settings.Reference(), Job: &state.Job{}, Agent: session.Agent, Args: []string{"true"},
		Image: session.Image, Preset: session.Preset, Apt: session.Apt, Devcontainer: session.Devcontainer, NoDevcontainer: session.NoDevcontainer,
		OCIRuntime: session.OCIRuntime, Memory: session.Memory, CPUs: session.CPUs,
	}, nil
}

func (c *doctorCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	request, err := c.request(ctx, a, l)
	if err != nil {
		return err
	}
	checks := l.Doctor(ctx, request)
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
