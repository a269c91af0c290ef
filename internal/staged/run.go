package staged

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

// The exit statuses of try, beside 0 and agentbox's own failure.
const (
	StatusCommandFailed = 2
	StatusFindings      = 3
)

// Run is a command to run on a layer. It is stored with its box, less the values in Env.
type Run struct {
	Name    string   `json:"name,omitempty"`
	Command []string `json:"command"`

	Preset        string        `json:"preset,omitempty"`
	Image         string        `json:"image,omitempty"`
	Rebuild       bool          `json:"-"`
	MinReleaseAge time.Duration `json:"min_release_age"`
	Copy          bool          `json:"copy,omitempty"`

	Env          []string `json:"env,omitempty"`
	Blocked      []string `json:"blocked,omitempty"`
	Apt          []string `json:"apt,omitempty"`
	ComposerAuth bool     `json:"composer_auth,omitempty"`
	NPMAuth      bool     `json:"npm_auth,omitempty"`
	Secrets      []string `json:"secrets,omitempty"`

	Strict         bool     `json:"strict,omitempty"`
	Learn          bool     `json:"-"`
	TrustAllowlist bool     `json:"-"`
	Allow          []string `json:"allow,omitempty"`
	AllowLocal     []string `json:"allow_local,omitempty"`
	Ports          []string `json:"ports,omitempty"`
	With           []string `json:"with,omitempty"`

	Engine     string  `json:"engine,omitempty"`
	OCIRuntime string  `json:"oci_runtime,omitempty"`
	Memory     int64   `json:"memory,omitempty"`
	CPUs       float64 `json:"cpus,omitempty"`
	Keep       bool    `json:"keep,omitempty"`
	Detach     bool    `json:"-"`
}

// Request returns the launch request for a run. If observe is true, a project without an allowlist gets an open network.
func (r Run) Request(purpose string, observe bool) launcher.Request {
	stored := r
	stored.Env = nil
	for _, text := range r.Env {
		name, _, _ := strings.Cut(text, "=")
		stored.Env = append(stored.Env, name)
	}
	again, _ := json.Marshal(stored)
	return launcher.Request{
		Name: r.Name, Args: r.Command, Agent: agent.None, Preset: r.Preset, Image: r.Image, Apt: r.Apt, Rebuild: r.Rebuild,
		Env: r.Env, Blocked: r.Blocked, ComposerAuth: r.ComposerAuth, NPMAuth: r.NPMAuth, Secrets: r.Secrets,
		Strict: r.Strict, Learn: r.Learn, TrustAllowlist: r.TrustAllowlist, Allow: r.Allow, AllowLocal: r.AllowLocal, Ports: r.Ports, With: r.With,
		Engine: r.Engine, OCIRuntime: r.OCIRuntime, Memory: r.Memory, CPUs: r.CPUs, Keep: r.Keep, Detach: r.Detach,
		Staging: &state.Staging{Purpose: purpose, Observe: observe, Copy: r.Copy, MinReleaseAge: r.MinReleaseAge, Again: again},
	}
}

// launch runs the request and opens its change. The change is nil after an error, or if the user has left the box running.
func launch(ctx context.Context, l *launcher.Launcher, request launcher.Request) (c *change, status int, err error) {
	if status, err = l.Launch(ctx, request); err != nil || request.Detach {
		return nil, status, err
	}
	c, err = open(context.WithoutCancel(ctx), l, request.Staging.BoxID)
	running, isRunning := errors.AsType[stillRunningError](err)
	// The box is not locked between a run's end and its review, so another run may have taken its place.
	if own := request.Staging.Run; own != "" && (isRunning && running.run != own || c != nil && c.Record.Stage.Run != own) {
		if c != nil {
			c.Close()
		}
		return nil, status, ui.Fail("another run in the same box has replaced this one's change").Hint("run it again, with a --name of its own")
	}
	if isRunning {
		return nil, status, nil
	}
	return c, status, err
}

// Stage runs a command under the project's list, and leaves its change pending unless it fails.
func Stage(ctx context.Context, l *launcher.Launcher, run Run) (report Report, status int, err error) {
	quiet := *l
	quiet.Streams.Out = l.Streams.Err
	c, _, err := launch(ctx, &quiet, run.Request(state.Try, false))
	if err != nil {
		return report, 0, err
	}
	if c == nil {
		return report, 0, ui.Fail("the command goes on in the background, so there is no report yet").
			Hint("`agentbox review --json` gives it afterwards")
	}
	defer c.Close()
	if ctx.Err() != nil {
		return report, 0, errors.Join(context.Cause(ctx), c.drop(ctx, state.Failed, true))
	}
	if err := c.read(ctx); err != nil {
		return report, 0, err
	}
	report = c.report()
	switch {
	case c.failed():
		report.Pending = nil
		l.Streams.Say("%s, so nothing is staged", c.failure())
		return report, StatusCommandFailed, c.drop(ctx, state.Failed, true)
	case len(report.Findings) > 0:
		l.Streams.Say("staged, with findings: %s", strings.Join(report.Findings, ", "))
		return report, StatusFindings, nil
	}
	l.Streams.Say("staged; `agentbox apply %[1]s` copies the change to your project, and `agentbox discard %[1]s` drops it", c.name())
	return report, 0, nil
}

// Try runs a command, and has the user decide about its change.
func Try(ctx context.Context, l *launcher.Launcher, run Run, screen Screen) (int, error) {
	return try(ctx, l, run, screen, true)
}

func try(ctx context.Context, l *launcher.Launcher, run Run, screen Screen, observe bool) (int, error) {
	c, status, err := launch(ctx, l, run.Request(state.Try, observe))
	if c == nil {
		return status, err
	}
	if ctx.Err() != nil {
		defer c.Close()
		return 0, errors.Join(context.Cause(ctx), c.drop(ctx, state.Failed, true))
	}
	return reviewer{l: l, screen: screen, run: &run, fresh: true}.review(ctx, c)
}

// Session runs an agent, and copies its work out. It returns the agent's exit status.
func Session(ctx context.Context, l *launcher.Launcher, request launcher.Request) (int, error) {
	c, status, err := launch(ctx, l, request)
	if c == nil {
		return status, err
	}
	defer c.Close()
	if c.Record.ExitStatus == nil || ctx.Err() != nil {
		l.Streams.Say("the session was cut short, so its work stays pending; see `agentbox review %s`", c.name())
		return status, nil
	}
	if err = errors.Join(c.Freeze(ctx), c.read(ctx)); err == nil {
		_, err = c.apply(ctx, ApplyOptions{})
	}
	if errors.Is(err, errLeftPending) {
		l.Streams.Say("%v; see `agentbox review %s`", err, c.name())
		return status, nil
	}
	return status, err
}

// Serve runs a dev stack, and returns its exit status.
func Serve(ctx context.Context, l *launcher.Launcher, run Run) (int, error) {
	c, status, err := launch(ctx, l, run.Request(state.Serve, true))
	if c == nil {
		return status, err
	}
	defer c.Close()
	return status, c.drop(ctx, state.Discarded, true)
}
