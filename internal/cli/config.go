package cli

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"agentbox/configs"
	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/gate"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type configCmd struct {
	Path configPathCmd `cmd:"" help:"print the path of the settings folder"`
	Init configInitCmd `cmd:"" help:"create the missing settings files from commented templates"`
	Show configShowCmd `cmd:"" help:"show each setting and where it came from"`
	Edit configEditCmd `cmd:"" help:"open a settings file in your editor"`

	TrustLink configTrustLinkCmd `cmd:"" help:"confirm that you made a symbolic link in an agent's settings folder"`
}

func (configCmd) description() string {
	return "A flag on the command line overrides an AGENTBOX_* environment variable. That overrides the project's .agentbox/default-flags, " +
		"which overrides your own default-flags file."
}

func (configCmd) Help() string {
	return `agentbox config edit
agentbox config show
agentbox config init --project`
}

type configPathCmd struct {
	JSON bool `help:"print JSON, with the cache and state folders too"`
}

func (configPathCmd) Help() string { return `ls "$(agentbox config path)"` }

func (c *configPathCmd) Run(a *app) error {
	if c.JSON {
		return ui.JSON(a.Streams, a.dirs)
	}
	_, err := fmt.Fprintln(a.Out, a.dirs.Settings)
	return err
}

type configInitCmd struct {
	Project bool `help:"create this project's .agentbox/default-flags and .agentbox/setup.sh instead of your own files"`
}

func (configInitCmd) Help() string { return "agentbox config init\nagentbox config init --project" }

func (c *configInitCmd) Run(ctx context.Context, a *app) error {
	if c.Project {
		return a.initProject(ctx)
	}
	for _, name := range templateNames() {
		if err := a.writeTemplate(name); err != nil {
			return err
		}
	}
	return nil
}

func templateNames() []string {
	names, _ := fs.Glob(configs.Templates, "*")
	return names
}

func editableNames() []string { return append(templateNames(), trust.UserList, gate.RulesFile) }

// writeTemplate creates a settings file from its template. A file without a template is created empty.
func (a *app) writeTemplate(name string) error {
	template, _ := configs.Templates.ReadFile(name)
	return a.createIfMissing(a.dirs.Setting(name), string(template), 0o600)
}

// createIfMissing writes a file unless it exists, and tells the user what it did.
func (a *app) createIfMissing(path, text string, mode fs.FileMode) error {
	switch {
	case disk.Exists(path):
		a.Say("kept %s", path)
	case a.grammar.DryRun:
		a.Say("would write %s", path)
	default:
		if err := disk.Write(path, []byte(text), mode); err != nil {
			return err
		}
		a.Say("wrote %s", path)
	}
	return nil
}

type configEditCmd struct {
	File string `arg:"" optional:"" complete:"settings" help:"default-flags (the default), auto_envs.conf, default_mounts.conf, pre_start.sh, allow or gate-rules"`
}

func (configEditCmd) Help() string {
	return `agentbox config edit
agentbox config edit pre_start.sh`
}

func (c *configEditCmd) Run(ctx context.Context, a *app) error {
	name := cmp.Or(c.File, config.FlagsFile)
	if !slices.Contains(editableNames(), name) {
		return ui.Usage("%q is not a settings file", name).Hint("choose one of %s", strings.Join(editableNames(), ", "))
	}
	path := a.dirs.Setting(name)
	editor := cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"))
	if editor == "" && !a.Interactive() {
		return ui.Fail("there is no terminal to edit in").Hint("set EDITOR, or edit %s yourself", path)
	}
	if !disk.Exists(path) {
		if err := a.writeTemplate(name); err != nil {
			return err
		}
	}
	if a.grammar.DryRun {
		a.Say("would edit %s", path)
		return nil
	}
	// Ctrl-C belongs to the editor, so ctx must not end it. But only a program with a cancellable context stays on the terminal, so
	// the editor gets a context that is not cancelled while it runs.
	editing, done := context.WithCancel(context.WithoutCancel(ctx))
	defer done()
	defer proc.Protect()()
	err := a.runner().Run(editing, proc.Command{
		Name: "sh", Args: []string{"-c", cmp.Or(editor, "vi") + ` "$1"`, "editor", path}, Stdin: a.In, Stdout: a.Out, Stderr: a.Err,
	})
	if err != nil {
		return ui.Fail("the editor failed: %w", err).Hint("set EDITOR, or edit %s yourself", path)
	}
	return nil
}

type configTrustLinkCmd struct {
	Links []string `arg:"" name:"link" complete:"paths" help:"a symbolic link that agentbox has warned you about"`
}

func (configTrustLinkCmd) description() string {
	return "Boxes get the targets of the links in an agent's folder, such as ~/.claude. A box could plant a link there to get at your files, " +
		"so agentbox ignores a link that a box may have made until you confirm it."
}

func (configTrustLinkCmd) Help() string { return "agentbox config trust-link ~/.claude/skills/review" }

func (c *configTrustLinkCmd) Run(l *launcher.Launcher) error { return l.TrustLinks(c.Links) }

type configShowCmd struct {
	Flags   sessionFlags `embed:""`
	Cluster clusterFlags `embed:""`
	JSON    bool         `help:"print JSON"`
}

func (configShowCmd) Help() string { return "agentbox config show" }

// setting is a row of `config show`. It never holds the value of an environment variable, which may be secret.
type setting struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Origin string `json:"origin"`
}

// builtIn is the origin of a setting that nobody has set.
const builtIn = "built-in"

func (c *configShowCmd) Run(ctx context.Context, a *app, l *launcher.Launcher, parsed *kong.Context) error {
	checkout := l.UsersCheckout(ctx)
	verify, err := a.verifySetting(checkout)
	if err != nil {
		return err
	}
	fromFiles, err := a.fileSettings(l.Dir)
	if err != nil {
		return err
	}
	settings := slices.Concat(a.flagSettings(parsed.Selected()), []setting{verify}, fromFiles)
	if script := filepath.Join(checkout, config.SetUpFile); checkout != "" && disk.Exists(script) {
		settings = append(settings, setting{filepath.Base(script), "present", script})
	}
	if c.JSON {
		return ui.JSON(a.Streams, settings)
	}
	rows := [][]string{{"SETTING", "VALUE", "FROM"}}
	for _, one := range settings {
		rows = append(rows, []string{one.Name, cmp.Or(one.Value, noValue), one.Origin})
	}
	return a.Table(rows)
}

// flagSettings returns a row for each value of the flags that can have defaults.
func (a *app) flagSettings(command *kong.Node) (settings []setting) {
	for _, flag := range flagSet(slices.Concat(command.Flags, a.model.Flags)).layered() {
		values := lists.Filter(a.assignments, func(given assignment) bool { return given.flag.Name == flag.Name })
		if len(values) == 0 {
			settings = append(settings, setting{flag.Name, builtInValue(flag), builtIn})
		}
		for _, given := range values {
			if hasEnvValue(given) {
				name, _, _ := strings.Cut(given.value, "=")
				given.value = name + "=(hidden)"
			}
			settings = append(settings, setting{flag.Name, given.value, given.origin})
		}
	}
	return settings
}

func builtInValue(flag *kong.Flag) string {
	switch {
	case flag.IsBool():
		return "false"
	case flag.Name == "agent":
		return agent.Default
	case flag.Name == "history":
		return "1"
	}
	return ""
}

func (a *app) fileSettings(cwd string) (settings []setting, err error) {
	names, err := a.dirs.ForwardedNames()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if _, set := os.LookupEnv(name.Text); !set {
			name.Text += " (not set, skipped)"
		}
		settings = append(settings, setting{"env", name.Text, name.Place})
	}
	mounts, err := a.dirs.DefaultMounts(cwd)
	if err != nil {
		return nil, err
	}
	for _, mount := range mounts {
		text := mount.String()
		if mount.Missing() {
			text += " (missing, skipped)"
		}
		settings = append(settings, setting{"mount", text, mount.Origin})
	}
	for _, name := range []string{config.PreStartFile, agent.FilesDir, config.SkillsDir, config.WorkflowsDir, config.Containerfile} {
		if path := a.dirs.Setting(name); disk.Exists(path) {
			settings = append(settings, setting{name, "present", path})
		}
	}
	return settings, nil
}
