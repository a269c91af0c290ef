// Package cli is the command line: its grammar, and one file per command.
package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/gate"
	"agentbox/internal/git"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

// app is what a command is given.
type app struct {
	ui.Streams
	grammar       grammar
	model         *kong.Node
	dirs          config.Dirs
	containerfile string
	signals       <-chan syscall.Signal
	// tail is the words after --.
	tail []string
	// assignments are the flags in force, for a command that takes session flags.
	assignments []assignment
	// status is the exit status if the command returns no error.
	status int
	// ownStatuses is true for a command whose statuses above 1 have other meanings than the usual.
	ownStatuses bool
}

// Main runs one command line and returns the exit status.
func Main(args []string, streams ui.Streams, containerfile string) int {
	ctx, signals := proc.WatchSignals()
	proc.EndIfStuck(func() { streams.Say("interrupted") })
	a := &app{Streams: streams, containerfile: containerfile, signals: signals}
	err := a.run(ctx, args)
	if err == nil {
		return a.status
	}
	if interrupted, ok := errors.AsType[proc.Interrupted](errors.Join(err, context.Cause(ctx))); ok {
		a.Say("interrupted")
		return interrupted.Status()
	}
	if status := a.Report(a.dirs.Explain(err)); !a.ownStatuses {
		return status
	}
	return ui.StatusFailure
}

func (a *app) run(ctx context.Context, args []string) error {
	parsed, err := a.parse(ctx, args)
	if parsed == nil {
		return err
	}
	parsed.BindTo(ctx, (*context.Context)(nil))
	if err := parsed.BindToProvider(a.launcher); err != nil {
		return err
	}
	return parsed.Run(a)
}

// parse returns nothing to run if it has printed help.
func (a *app) parse(ctx context.Context, args []string) (parsed *kong.Context, err error) {
	whole := args
	args, a.tail = cutTail(args)
	if slices.Equal(args, []string{"--version"}) {
		args = []string{"version"}
	}
	named := args
	if slices.Contains(args, "--complete") { // the words typed so far follow the --
		named = whole
	}
	parser := newParser(&a.grammar, named)
	a.model = parser.Model.Node

	// A mistake in the flags is reported below, once it is known which command they are for.
	first, _ := flagsOf(cmp.Or(child(a.model, "start"), a.model)).scan(args, commandLine)
	if at := first.firstWord; at < 0 || args[at] != "gate" {
		gate.StepAside()
	}
	if at := first.firstWord; at >= 0 && takesCommand(args[at]) {
		args, a.tail = flagsOf(child(a.model, args[at])).cutCommand(whole[at+1:])
		args, a.ownStatuses = slices.Concat(whole[:at+1], args), whole[at] == "try"
	}
	wantsHelp := slices.Contains(args, "--help") || slices.Contains(args, "-h")
	command := child(a.model, "start")
	if at := first.firstWord; at >= 0 && isReserved(args[at]) {
		word := args[at]
		if !wantsHelp && word != "start" && (word != "task" && word != "gate" || at == len(args)-1) && !slices.Contains(args, "--complete") && !slices.ContainsFunc(args[at+1:], isImport) {
			a.hintAtBranch(ctx, word)
		}
		command, args = descend(a.model, slices.Concat(args[at:at+1], args[:at], args[at+1:]))
		if command.Name == visitWord {
			args = append([]string{word}, args...)
		}
	} else if wantsHelp {
		command = a.model
	}
	if wantsHelp {
		return nil, a.printHelp(command)
	}

	if a.dirs, err = config.FindDirs(); err != nil {
		return nil, err
	}
	if args, err = a.withDefaults(command, args); err != nil {
		return nil, err
	}
	parsed, err = parser.Parse(append(commandPath(command), args...))
	if _, isStray := errors.AsType[*kong.ParseError](err); isStray && command.Name == "exec" && len(a.tail) == 0 && a.given("sh") == "" {
		return nil, execUsage()
	} else if err != nil {
		return nil, ui.Usage("%w", err).Hint("see `%s`", ui.Quote(append([]string{"agentbox", "help"}, commandPath(command)...)...))
	}
	if len(a.tail) > 0 && !takesCommand(command.Name) && !slices.Contains(takeTails, strings.Join(commandPath(command), " ")) {
		return nil, ui.Usage("%s takes no words after --", command.Name).Hint("to run a command in a box, use `agentbox exec [BOX] -- COMMAND`")
	}
	return parsed, nil
}

var takeTails = []string{"start", "exec", "completion", "auth login", "deps", visitWord, "task run", "task submit", "gate check", "gate run", "gate mcp"}

// descend follows command words as far as they go, and returns the other words.
func descend(node *kong.Node, words []string) (*kong.Node, []string) {
	var rest []string
	for i, word := range words {
		if next := child(node, word); next != nil {
			node = next
		} else if word == "" || word[0] != '-' {
			return node, append(rest, words[i:]...)
		} else {
			rest = append(rest, word)
		}
	}
	return node, rest
}

func commandPath(node *kong.Node) []string {
	if node.Parent == nil {
		return nil
	}
	return append(commandPath(node.Parent), node.Name)
}

// withDefaults merges in the flags from default-flags and the environment.
func (a *app) withDefaults(command *kong.Node, args []string) ([]string, error) {
	flags := flagsOf(command)
	layered := flagsOf(a.model)
	var fromFile []assignment
	given, err := flags.scan(args, commandLine)
	inTask := commandPath(command)[0] == "task"
	if session, _ := flags.long("no-git-worktree"); session != nil && err == nil && !inTask {
		layered = flags.layered()
		fromFile, err = layered.fromFile(a.dirs.Setting(config.FlagsFile))
	}
	if err != nil {
		return nil, err
	}
	fromEnvironment, err := layered.fromEnvironment()
	// A default mount or variable must not land beside untrusted code.
	untrusted := takesCommand(command.Name) || command.Name == "import" || command.Name == visitWord || inTask
	if err == nil && (command.Name == "login" || command.Name == "logout" || untrusted) {
		fromEnvironment, err = a.sessionDefaults(flags)
	}
	if err != nil {
		return nil, err
	}
	defaults := slices.Concat(fromFile, fromEnvironment)
	a.assignments = effective(slices.Concat(defaults, given.assignments))
	if untrusted || command.Name == "start" && slices.ContainsFunc(a.assignments, func(given assignment) bool { return given.token() == "--staged=true" }) {
		harmless := []string{"podman", "docker", "agent", "staged", "verbose", "dry-run"}
		if inTask {
			harmless = slices.DeleteFunc(harmless, func(name string) bool { return name == "staged" })
		} else if command.Name == "start" { // an agent is no less confined than in the user's other sessions
			harmless = append(harmless, "block-folder", "strict", "memory", "cpus", "oci-runtime")
		}
		defaults = slices.DeleteFunc(effective(defaults), func(given assignment) bool {
			return !slices.Contains(harmless, given.flag.Name) && (given.token() != "--net=none" || command.Name == visitWord || inTask)
		})
		a.assignments = effective(slices.Concat(defaults, given.assignments))
	}
	var tokens []string
	for _, assignment := range a.assignments {
		tokens = append(tokens, assignment.token())
	}
	return append(tokens, given.rest...), nil
}

// sessionDefaults returns what a session would take from default-flags and the environment, as far as flags has the same.
func (a *app) sessionDefaults(flags flagSet) ([]assignment, error) {
	session := flagsOf(child(a.model, "start")).layered()
	fromFile, fileErr := session.fromFile(a.dirs.Setting(config.FlagsFile))
	fromEnvironment, err := session.fromEnvironment()
	var shared []assignment
	for _, given := range slices.Concat(fromFile, fromEnvironment) {
		if given.flag, _ = flags.long(given.flag.Name); given.flag != nil {
			shared = append(shared, given)
		}
	}
	return shared, errors.Join(fileErr, err)
}

// given returns a flag's value if it is on the command line.
func (a *app) given(name string) (value string) {
	for _, assignment := range a.assignments {
		if assignment.flag.Name == name && assignment.origin == commandLine {
			value = assignment.value
		}
	}
	return value
}

func (a *app) hintAtBranch(ctx context.Context, word string) {
	if id, _ := git.In(proc.Runner{}, "").Commit(ctx, git.Heads+word); id != "" {
		a.Say("%s is a command; for the branch of that name, run `agentbox start %s`", word, ui.Quote(word))
	}
}

func (a *app) runner() proc.Runner {
	if a.grammar.Verbose {
		return proc.Runner{Trace: a.Err}
	}
	return proc.Runner{}
}

func (a *app) launcher() (*launcher.Launcher, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, ui.Fail("cannot tell the current folder: %w", err).Hint("change to a folder that exists")
	}
	return &launcher.Launcher{
		Streams: a.Streams, Runner: a.runner(), Dirs: a.dirs, Dir: disk.Real(dir), Containerfile: a.containerfile,
		Signals: a.signals, Verbose: a.grammar.Verbose, DryRun: a.grammar.DryRun,
	}, nil
}
