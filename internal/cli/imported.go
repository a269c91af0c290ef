package cli

import (
	"cmp"
	"context"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/quarantine"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

// importWord stands in the grammar for every first word that starts with @.
const importWord = "@NAME"

// importedCmd is `agentbox @NAME`. It takes only the few defaults that alwaysHarmless lists.
type importedCmd struct {
	Name string `arg:"" hidden:""`

	Net        string   `group:"network" placeholder:"MODE" help:"what the box can reach: none (the default), allowlist, or open (any public address)"`
	Allow      []string `group:"network" sep:"none" placeholder:"HOST" help:"let the box reach this host, and also the package registries"`
	AllowLocal []string `group:"network" sep:"none" placeholder:"HOST:PORT" help:"let the box reach one port on your machine or on a private network"`
	serviceFlags
	Env    []string `group:"host" short:"e" sep:"none" placeholder:"NAME[=VALUE]" help:"set an environment variable, which the repository's code can read; NAME alone passes your own value"`
	Secret []string `group:"secrets" sep:"none" placeholder:"NAME@HOST" help:"let the box use your environment variable NAME, but only in requests to HOST"`

	Preset  string     `group:"image" placeholder:"NAME[:VERSION]" complete:"presets" help:"choose the toolchain instead of detecting it from the project: ${presets}"`
	Image   string     `group:"image" placeholder:"REF|PATH" complete:"paths" help:"use this image, or build a Dockerfile of your own"`
	Apt     []string   `group:"image" sep:"none" placeholder:"PACKAGE" help:"add a Debian package to the image"`
	Limits  limitFlags `embed:""`
	Reset   bool       `help:"forget the flags that the box remembers from earlier commands"`
	Rebuild bool       `group:"image" negatable:"" help:"build the image again without the cache"`

	Agent                      string `group:"agent" short:"a" placeholder:"NAME" complete:"agents" help:"run this agent inside the box: ${agents}"`
	AgentOnHost                bool   `group:"agent" negatable:"" help:"run your own Claude Code on your machine, and have its shell commands run in the box"`
	AllowMCP                   bool   `group:"agent" name:"allow-mcp" negatable:"" help:"with --agent-on-host, also start your MCP servers"`
	DangerouslySkipPermissions bool   `group:"agent" negatable:"" help:"let the agent act without asking for your permission"`
	NoAutostart                bool   `group:"agent" negatable:"autostart" help:"run a shell, or the command after --, instead of an agent"`
	RefreshCache               bool   `group:"agent" negatable:"" help:"update the agent to its latest release before it starts"`
	Detach                     bool   `negatable:"" help:"run the agent or the command in the background"`
	JSON                       bool   `help:"with --dry-run, print the plan as JSON"`
}

func (importedCmd) description() string {
	return "NAME is the name of a repository that `agentbox import` has cloned. Its box runs until you stop it.\nThe box remembers the flags " +
		"for its network, ports, services, variables, secrets, image and limits. Later flags add to the earlier ones until you pass " +
		"--reset. New flags restart the box."
}

func (importedCmd) Help() string {
	return "agentbox @task --with postgres -p 3000\nagentbox @task --net open --no-autostart -- npm run dev\nagentbox @task --agent-on-host"
}

// agentInBox names the agent to run in the box. Unlike a session, an imported box has no default agent: one runs only if the
// user names it, or gives flags that are meant for an agent.
func (c *importedCmd) agentInBox(tail []string) string {
	switch {
	case c.AgentOnHost || c.NoAutostart:
		return agent.None
	case c.DangerouslySkipPermissions || c.RefreshCache || len(tail) > 0 && strings.HasPrefix(tail[0], "-"):
		return cmp.Or(c.Agent, agent.Default)
	}
	return cmp.Or(c.Agent, agent.None)
}

func (c *importedCmd) request(l *launcher.Launcher, tail []string) (launcher.Request, error) {
	importedLaunch := &state.ImportedLaunch{Purpose: state.Idle, Reset: c.Reset, Given: state.ImportSettings{
		Net: c.Net, Allow: c.Allow, AllowLocal: c.AllowLocal, Ports: c.Port, Env: c.Env, Secrets: c.Secret,
		With: strings.FieldsFunc(strings.Join(c.With, ","), func(r rune) bool { return r == ',' }), Preset: c.Preset, Image: c.Image, Apt: c.Apt,
		Memory: int64(c.Limits.Memory), CPUs: float64(c.Limits.CPUs), OCIRuntime: c.Limits.OCIRuntime,
	}}
	request := launcher.Request{Name: c.Name, Visit: importedLaunch, Agent: c.agentInBox(tail), Engine: c.Limits.engine(), Rebuild: c.Rebuild}
	if request.Agent != agent.None {
		importedLaunch.Purpose = state.AgentInside
		request.Args = tail
		request.Detach = c.Detach
		request.SkipPermissions = c.DangerouslySkipPermissions
		request.RefreshCache = c.RefreshCache
	}
	switch {
	case c.JSON && !l.DryRun:
		return request, ui.Usage("--json needs --dry-run").Hint("`agentbox ls --json` describes the box")
	case c.AllowMCP && !c.AgentOnHost:
		return request, ui.Usage("--allow-mcp needs --agent-on-host").Hint("add --agent-on-host, or leave out --allow-mcp")
	case c.AgentOnHost && (c.Detach || c.NoAutostart):
		return request, ui.Usage("--agent-on-host cannot go with --detach or --no-autostart").Hint("leave out one of them")
	}
	return request, quarantine.CheckSettings(l, &importedLaunch.Given)
}

func (c *importedCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	request, err := c.request(l, a.tail)
	if err != nil {
		return err
	}
	if c.AgentOnHost {
		return c.runOnHost(ctx, a, l, request)
	}
	command := a.tail
	if len(command) == 0 && !c.Detach && a.Interactive() && (c.NoAutostart || a.given("agent") == agent.None) {
		command = []string{"bash"}
	}
	if request.Agent != agent.None {
		command = nil
	}
	if l.DryRun {
		if err := a.showPlan(ctx, l, request, c.JSON); err != nil || len(command) == 0 {
			return err
		}
	} else {
		a.status, err = l.Launch(ctx, request)
		if err != nil || a.status != 0 || request.Agent != agent.None {
			return err
		}
	}
	if len(command) == 0 {
		return quarantine.SayRunning(l, c.Name)
	}
	a.status, err = l.Execute(ctx, c.Name, launcher.Execution{Command: command, Background: c.Detach})
	return err
}

func (c *importedCmd) runOnHost(ctx context.Context, a *app, l *launcher.Launcher, request launcher.Request) error {
	if named := a.given("agent"); named != "" && named != agent.Default {
		return ui.Usage("--agent-on-host works only with Claude Code, because it relies on that agent's hooks").
			Hint("run %s inside the box, without that flag", named)
	}
	command, err := quarantine.OnHost{Args: a.tail, AllowMCP: c.AllowMCP, SkipPermissions: c.DangerouslySkipPermissions}.Command(l, c.Name)
	if err != nil {
		return err
	}
	if l.DryRun {
		defer a.Say("would then run on your machine: %s", ui.Quote(append([]string{command.Name}, command.Args...)...))
		return a.showPlan(ctx, l, request, c.JSON)
	}
	if a.status, err = l.Launch(ctx, request); err != nil || a.status != 0 {
		return err
	}
	a.Say("starting your Claude Code; its commands run in box %s, which stays up until `agentbox stop %[1]s`", c.Name)
	return l.Runner.Become(command)
}
