package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/guestfiles"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type sshCmd struct {
	requiredBoxArg
	Stdio  bool `help:"act as the box's SSH server on standard input and output; ssh runs this as its ProxyCommand"`
	Config bool `help:"print the lines to add to ~/.ssh/config"`
}

func (sshCmd) description() string {
	return "Add the lines that --config prints to ~/.ssh/config once. After that, every box is an SSH host with the name BOX.agentbox."
}

func (sshCmd) Help() string {
	return `agentbox ssh fix-login --config >>~/.ssh/config
ssh fix-login.agentbox`
}

func (c *sshCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	host, err := l.SSHHost(ctx, c.Box)
	switch {
	case err != nil:
		return err
	case c.Config == c.Stdio:
		return ui.Usage("ssh needs either --config or --stdio").
			Hint("run `%s` once, and then `ssh %s`", addSSHConfig(c.Box), host.HostName)
	case c.Config:
		a.Say("once these lines are in ~/.ssh/config, `ssh %s` connects to this box; they work for all other boxes too", host.HostName)
		if options, err := a.sshOptions(ctx, host); err == nil && forwardsSecrets(options) {
			a.Warn("your ssh settings forward your keys or your display to every host, so these lines must go at the top of the file")
		}
		_, err = fmt.Fprint(a.Out, sshConfig())
		return err
	case host.Unreachable != nil:
		return host.Unreachable
	case a.sshForwardsSecrets(ctx, c.Box, host):
		return errForwardsSecrets()
	case a.Interactive():
		return ui.Usage("--stdio is for ssh, and not for a terminal").Hint("open a shell with `agentbox shell %s`", host.ID)
	}
	return a.execute(ctx, l, host.ID, launcher.Execution{Command: []string{guestfiles.SSHServer}})
}

// sshOptions asks ssh what it would do for the box's host name. ssh uses the first value that it finds for an option, so an
// earlier block in the user's file can override agentbox's.
func (a *app) sshOptions(ctx context.Context, host launcher.SSHHost) ([]string, error) {
	output, err := a.runner().Output(ctx, proc.Command{Name: "ssh", Args: []string{"-G", host.HostName}})
	return strings.Split(output, "\n"), err
}

// sshForwardsSecrets checks a connection that has come through the block of sshConfig.
func (a *app) sshForwardsSecrets(ctx context.Context, argument string, host launcher.SSHHost) bool {
	if !strings.HasSuffix(argument, ".agentbox") {
		return false
	}
	options, err := a.sshOptions(ctx, host)
	return err == nil && knowsBoxes(options) && forwardsSecrets(options)
}

func knowsBoxes(options []string) bool {
	return slices.ContainsFunc(options, func(line string) bool {
		return strings.HasPrefix(line, "proxycommand ") && strings.HasSuffix(line, " --stdio")
	})
}

func forwardsSecrets(options []string) bool {
	return !slices.Contains(options, "forwardagent no") || slices.Contains(options, "forwardx11 yes")
}

func errForwardsSecrets() error {
	return ui.Fail("your ssh settings would forward your keys or your display to the box").
		Hint("move the block for *.agentbox to the top of ~/.ssh/config")
}

func addSSHConfig(box string) string {
	return "mkdir -p ~/.ssh && agentbox ssh " + ui.Quote(box) + " --config >>~/.ssh/config"
}

// sshConfig returns one block for all boxes. It turns off the check of the host key, which is new for each connection. The check is
// not needed, because the ProxyCommand connects straight to the box.
func sshConfig() string {
	program, _ := os.Executable()
	if onPath := proc.Find("agentbox"); onPath != "" && disk.Real(onPath) == disk.Real(program) { // this path survives an upgrade
		program = onPath
	}
	return fmt.Sprintf(`
Host *.agentbox
  ProxyCommand %s ssh '%%n' --stdio
  StrictHostKeyChecking no
  UserKnownHostsFile /dev/null
  LogLevel ERROR
  ForwardAgent no
  ForwardX11 no
`, strings.ReplaceAll(ui.QuotePOSIX(program), "%", "%%"))
}
