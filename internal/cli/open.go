package cli

import (
	"context"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/lists"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type openCmd struct {
	requiredBoxArg
	InBox  bool   `help:"connect VS Code, Cursor or Zed to the box over SSH, so that the editor uses the box's tools"`
	Editor string `placeholder:"COMMAND" help:"the editor to run; the default is the first of $VISUAL, code, cursor, zed and $EDITOR that you have"`
}

func (openCmd) Help() string {
	return "agentbox open fix-login\nagentbox open fix-login --in-box --editor zed"
}

// remoteEditors are the programs of the editors that can work over SSH, in the order in which they are looked for.
var remoteEditors = []string{"code", "cursor", "zed", "zeditor", "code-insiders", "codium", "windsurf"}

func (c *openCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	host, err := l.SSHHost(ctx, c.Box)
	if err != nil {
		return err
	}
	editor, err := c.chooseEditor()
	if err != nil {
		return err
	}
	args := []string{host.Workspace}
	if c.InBox {
		if err := a.checkSSHConfig(ctx, host); err != nil {
			return err
		}
		args = remoteFolder(editor, host)
	}
	if a.grammar.DryRun {
		a.Say("would run %s %s", editor, ui.Quote(args...))
		return nil
	}
	if c.InBox && host.Confined {
		a.Warn("an editor trusts the box that it connects to, so the box could use the editor to bypass its network limits and reach this machine")
	}
	// As with git, the editor is a shell command.
	return a.runner().Become(proc.Command{Name: "/bin/sh", Args: slices.Concat([]string{"-c", editor + ` "$@"`, "sh"}, args), Env: os.Environ()})
}

func programOf(editor string) string {
	program, _, _ := strings.Cut(strings.TrimSpace(editor), " -")
	return filepath.Base(strings.Trim(program, `'"`))
}

func (c *openCmd) chooseEditor() (string, error) {
	fits := func(editor string) bool {
		return editor != "" && (!c.InBox || slices.Contains(remoteEditors, programOf(editor)))
	}
	candidates := []string{c.Editor}
	if c.Editor == "" {
		candidates = slices.Concat([]string{os.Getenv("VISUAL")}, lists.Filter(remoteEditors, proc.Installed), []string{os.Getenv("EDITOR")})
	}
	if at := slices.IndexFunc(candidates, fits); at >= 0 {
		return candidates[at], nil
	}
	if c.InBox {
		return "", ui.Fail("--in-box needs one of these editors: %s", strings.Join(remoteEditors, ", ")).
			Hint("put its command on PATH, or connect any other editor with `agentbox ssh %s --config`", ui.Quote(c.Box))
	}
	return "", ui.Fail("no editor was found").Hint("name one, as in `agentbox open %s --editor vim`", ui.Quote(c.Box))
}

func remoteFolder(editor string, host launcher.SSHHost) []string {
	if strings.HasPrefix(programOf(editor), "zed") {
		return []string{(&url.URL{Scheme: "ssh", Host: host.HostName, Path: host.Workdir}).String()}
	}
	return []string{"--folder-uri", "vscode-remote://ssh-remote+" + host.HostName + (&url.URL{Path: host.Workdir}).EscapedPath()}
}

func (a *app) checkSSHConfig(ctx context.Context, host launcher.SSHHost) error {
	options, err := a.sshOptions(ctx, host)
	switch {
	case host.Unreachable != nil:
		return host.Unreachable
	case err != nil:
		return ui.Fail("--in-box needs ssh: %w", err).Hint("install OpenSSH's client, or fix ~/.ssh/config")
	case !knowsBoxes(options):
		return ui.Fail("ssh does not know the host %s yet", host.HostName).Hint("run `%s` once", addSSHConfig(host.ID))
	case forwardsSecrets(options):
		return errForwardsSecrets()
	}
	return nil
}
