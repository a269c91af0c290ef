package cli

import (
	"context"
	"os"
	"syscall"

	"agentbox/internal/ui"
	"agentbox/launcher"
)

type execCmd struct {
	boxArg
	// Stray catches a command that lacks its --, for a better error than kong's.
	Stray []string `arg:"" optional:"" hidden:""`
	Cwd   string   `placeholder:"DIR" help:"run in this folder, relative to the project's root"`
	Sh    string   `placeholder:"STRING" help:"run this line with bash instead of a command after --"`
	Env   []string `short:"e" sep:"none" placeholder:"NAME[=VALUE]" help:"set an environment variable for this command; NAME alone passes your own value"`
	// ReportDir makes exec write the folder in which the --sh script has ended to descriptor 3. The hook of --agent-on-host uses it.
	ReportDir bool `hidden:""`
}

func (execCmd) description() string {
	return "If the box's session has ended, agentbox starts the box with its last flags, for this command only."
}

func (execCmd) Help() string {
	return "agentbox exec fix-login -- npm test\nagentbox exec @task --cwd server --sh 'npm test | tail'"
}

func (c *execCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	if len(c.Stray) > 0 || (len(a.tail) == 0) == (c.Sh == "") {
		return execUsage()
	}
	execution := launcher.Execution{Command: a.tail, Script: c.Sh, Dir: c.Cwd, Env: c.Env}
	if c.ReportDir {
		const descriptor = 3
		syscall.CloseOnExec(descriptor) // a supervisor would hold it open, and with it the caller's shell
		execution.EndedIn = new(string)
		defer func() { _, _ = os.NewFile(descriptor, "report").WriteString(*execution.EndedIn) }()
	}
	return a.execute(ctx, l, c.Box, execution)
}

func execUsage() error {
	return ui.Usage("exec needs its command after --, or else --sh").Hint("write `agentbox exec [BOX] -- COMMAND`")
}
