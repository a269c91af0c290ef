// Package cli is the command line: its grammar, and one file per command.
package cli

import (
	"context"
	"errors"
	"path/filepath"
	"syscall"

	"github.com/alecthomas/kong"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

// app holds the parsed command line, and everything else that a command needs in order to run.
type app struct {
	ui.Streams
	grammar       grammar
	model         *kong.Node
	dirs          config.Dirs
	containerfile string
	signals       <-chan syscall.Signal
	// tail is the words after --.
	tail []string
	// assignments are the flags in force: those of the command line, and the defaults that they have not overridden.
	assignments []assignment
	// layers holds the flags of each source, before one source has overridden another.
	layers layers
	// dir replaces the current folder, if it is set.
	dir string
	// rule replaces the command's `defaults` tag, if it is set.
	rule string
	// consentHandled is true once this command has dealt with the project's flags that need consent, so that it asks and warns only once.
	consentHandled bool
	// firstWord is the first argument that is not a flag. It names a command or a branch.
	firstWord string
	// status is the exit status if the command returns no error.
	status int
	// ownStatuses is true for a command that gives the statuses above 1 its own meanings. Every error then exits with 1.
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
	status := a.Report(a.dirs.Explain(err))
	if !a.ownStatuses {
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

// given returns a flag's value if it is on the command line.
func (a *app) given(name string) string {
	return valueOf(lists.Filter(a.assignments, func(one assignment) bool { return one.origin == commandLine }), name)
}

// hintAtBranch tells the user how to start a branch that has the same name as the command they typed.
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
	dir, err := filepath.Abs(a.dir)
	if err != nil {
		return nil, ui.Fail("cannot find the current folder: %w", err).Hint("change to a folder that exists")
	}
	return &launcher.Launcher{
		Streams: a.Streams, Runner: a.runner(), Dirs: a.dirs, Dir: disk.Real(dir), Containerfile: a.containerfile,
		Signals: a.signals, Verbose: a.grammar.Verbose, DryRun: a.grammar.DryRun,
	}, nil
}
