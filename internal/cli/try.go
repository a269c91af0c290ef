package cli

import (
	"context"
	"errors"

	"agentbox/internal/reviewui"
	"agentbox/internal/staged"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

// runFlags are the flags of try and serve. These commands take only the few defaults that harmlessDefaults lists.
type runFlags struct {
	Name          string     `placeholder:"NAME" help:"name the box, to have several in one project"`
	Preset        string     `placeholder:"NAME[:VERSION]" complete:"presets" help:"${presets}; by default what the command and project need"`
	Image         string     `placeholder:"REF|PATH" complete:"paths" help:"use this image or Dockerfile"`
	Apt           []string   `sep:"none" placeholder:"PACKAGE" help:"add a Debian package to the image"`
	Rebuild       bool       `negatable:"" help:"build the image afresh"`
	MinReleaseAge releaseAge `default:"7" placeholder:"DAYS" help:"make npm and composer pass over younger releases (default 7)"`

	Env          []string `short:"e" sep:"none" placeholder:"NAME[=VALUE]" help:"pass a variable, which the command can read"`
	BlockFolder  []string `sep:"none" placeholder:"PATH" complete:"paths" help:"hide a folder or file from the box"`
	Secret       []string `sep:"none" placeholder:"NAME@HOST" help:"give the box a placeholder that works at HOST alone"`
	ComposerAuth bool     `negatable:"" help:"do that for composer's auth.json"`
	NPMAuth      bool     `name:"npm-auth" negatable:"" help:"do that for the logins in ~/.npmrc"`

	Strict         bool     `negatable:"" help:"use neither your allowlist nor the project's"`
	Learn          bool     `negatable:"" help:"run with an open network, and record the hosts"`
	Allow          []string `sep:"none" placeholder:"HOST" help:"add a host to the allowlist"`
	AllowLocal     []string `sep:"none" placeholder:"HOST:PORT" help:"open one port of a private or loopback address"`
	TrustAllowlist bool     `negatable:"" help:"allow what is new in the project's allowlist"`
	Port           []string `short:"p" sep:"none" placeholder:"[HOST:]BOX" help:"publish a port on 127.0.0.1"`
	With           []string `sep:"none" placeholder:"postgres|redis" help:"start that service beside the box"`

	Limits        limitFlags `embed:""`
	KeepContainer bool       `negatable:"" help:"keep the container, for shell and exec"`
}

func (f runFlags) run(command []string) staged.Run {
	return staged.Run{
		Name: f.Name, Command: command, Preset: f.Preset, Image: f.Image, Apt: f.Apt, Rebuild: f.Rebuild, MinReleaseAge: f.MinReleaseAge.Duration,
		Env: f.Env, Blocked: f.BlockFolder, Secrets: f.Secret, ComposerAuth: f.ComposerAuth, NPMAuth: f.NPMAuth,
		Strict: f.Strict, Learn: f.Learn, Allow: f.Allow, AllowLocal: f.AllowLocal, TrustAllowlist: f.TrustAllowlist, Ports: f.Port, With: f.With,
		Engine: f.Limits.engine(), OCIRuntime: f.Limits.OCIRuntime, Memory: int64(f.Limits.Memory), CPUs: float64(f.Limits.CPUs), Keep: f.KeepContainer,
	}
}

type tryCmd struct {
	JSON      bool     `help:"print a report and stage the change, instead of showing the review"`
	Flags     runFlags `embed:""`
	NoOverlay bool     `negatable:"overlay" help:"copy the project, even where an overlay mount works"`
}

func (tryCmd) Help() string {
	return "agentbox try npm install left-pad\nagentbox try --json composer update && agentbox apply"
}

func (c *tryCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) (err error) {
	run := c.Flags.run(a.tail)
	run.Copy = c.NoOverlay
	switch {
	case len(a.tail) == 0:
		return ui.Usage("try needs a command").Hint("for example `agentbox try npm install`")
	case c.JSON && run.Learn:
		return ui.Usage("--json enforces the allowlist, so it cannot go with --learn").
			Hint("add a blocked host with `agentbox net allow HOST`, and run it again")
	case l.DryRun:
		return a.showPlan(ctx, l, run.Request(state.Try, !c.JSON), c.JSON)
	case !c.JSON && !a.Interactive():
		return ui.Fail("the review needs a terminal").
			Hint("add --json before the command, which stages the change for `agentbox apply` or `agentbox discard`")
	case !c.JSON:
		a.status, err = staged.Try(ctx, l, run, reviewui.On(a.Streams))
		return err
	}
	report, status, err := staged.Stage(ctx, l, run)
	a.status = status
	if report.Version == 0 {
		return err
	}
	return errors.Join(ui.JSON(a.Streams, report), err)
}
