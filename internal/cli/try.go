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
	Name          string     `placeholder:"NAME" help:"name the box, so that one project can have several"`
	Preset        string     `group:"image" placeholder:"NAME[:VERSION]" complete:"presets" help:"choose the toolchain instead of detecting it from the command and the project: ${presets}"`
	Image         string     `group:"image" placeholder:"REF|PATH" complete:"paths" help:"use this image, or build this Dockerfile"`
	Apt           []string   `group:"image" sep:"none" placeholder:"PACKAGE" help:"add a Debian package to the image"`
	Rebuild       bool       `group:"image" negatable:"" help:"build the image again without the cache"`
	MinReleaseAge releaseAge `default:"7" placeholder:"DAYS" help:"make npm and composer skip package releases that are newer than this (default 7)"`

	Env         []string `group:"host" short:"e" sep:"none" placeholder:"NAME[=VALUE]" help:"set an environment variable, which the command can read; NAME alone passes your own value"`
	BlockFolder []string `group:"host" sep:"none" placeholder:"PATH" complete:"paths" help:"hide a folder or file from the box"`
	secretFlags
	allowlistFlags
	serviceFlags

	Limits        limitFlags `embed:""`
	KeepContainer bool       `group:"container" negatable:"" help:"keep the container afterwards, so that you can enter it with shell or exec"`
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
	JSON      bool     `help:"print a JSON report and leave the change pending, instead of showing the review"`
	Flags     runFlags `embed:""`
	NoOverlay bool     `negatable:"overlay" help:"make a full copy of the project instead of using an overlay mount"`
}

func (tryCmd) description() string {
	return "The command runs in a box. When it ends, a review shows the files that it changed and the hosts that it contacted. Your project " +
		"does not change until you approve. You can also leave the change pending, for `agentbox apply` or `agentbox discard`.\nPut " +
		"agentbox's flags before COMMAND. Everything after COMMAND belongs to that command."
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
			Hint("add --json before the command, which leaves the change pending for `agentbox apply` or `agentbox discard`")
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
