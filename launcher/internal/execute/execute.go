// Package execute is `agentbox exec` and `agentbox shell`: a command in a box, beside its session.
package execute

import (
	"context"
	"errors"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"agentbox/internal/backend"
	"agentbox/internal/checkpoint"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/devsetup"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/network"
	"agentbox/launcher/internal/services"
	"agentbox/launcher/internal/session"
	"agentbox/launcher/internal/workspace"
)

// Execution is a command for a box that exists.
type Execution struct {
	// Command is run as it is. Without one, bash runs Script.
	Command []string
	Script  string
	// Dir is a folder in the workspace, from its root or by its path on the host, or any other absolute path in the box.
	Dir string
	// Env is NAME or NAME=VALUE, for this command alone.
	Env []string
	// Background returns once the command has started, and drops its output.
	Background bool
	// EndedIn, if set, gets the folder on the host in which Script ended, provided that this is in the workspace.
	EndedIn *string
}

// Boxes finds and opens the box.
type Boxes interface {
	Find(ctx context.Context, name string) (*state.Record, error)
	Open(ctx context.Context, id string) (*box.Box, error)
	OpenExisting(ctx context.Context, record *state.Record) (*box.Box, error)
}

// Handler runs commands in boxes.
type Handler struct {
	Boxes Boxes
	// StartImported launches an imported box that is down, with an idle session.
	StartImported func(ctx context.Context, name string) error
}

// Execute runs a command in the environment of a box's session, and returns the command's exit status.
func (h Handler) Execute(ctx context.Context, name string, e Execution) (int, error) {
	record, err := h.Boxes.Find(ctx, name)
	if err != nil {
		return 0, err
	}
	if record.Import != nil {
		return h.executeInImported(ctx, record, e)
	}
	b, err := h.Boxes.OpenExisting(ctx, record)
	if err != nil {
		return 0, err
	}
	defer b.Unlock()
	if b.Container == nil {
		return 0, NewEnded(b)
	}
	return command{Execution: e, box: b, run: mailbox.NewRun(b.Folder)}.execute(ctx)
}

// Ended is the error for a box that has no container to run a command in.
type Ended struct {
	error
	Record *state.Record
}

// NewEnded returns the error for that box.
func NewEnded(b *box.Box) Ended { return Ended{Record: b.Record, error: session.NotRunning(b)} }

func (e Ended) Unwrap() error { return e.error }

// command is an Execution in a box that has been opened.
type command struct {
	Execution
	box *box.Box
	run mailbox.Run
	// syncGit brings the box's git up to date first.
	syncGit bool
}

// errNotStarted is in the error of a command that the box has not begun.
var errNotStarted = errors.New("cannot run a command")

func (c command) execute(ctx context.Context) (int, error) {
	b := c.box
	if err := c.check(); err != nil {
		return 0, err
	}
	if b.Host.DryRun && b.Container == nil {
		b.Streams.Say("would start box %s, and run in it: %s", b.Record.Name, ui.Quote(c.words()...))
		return 0, nil
	}
	if b.Host.DryRun {
		b.Streams.Say("would run in %s: %s", b.Container.Name, ui.Quote(c.words()...))
		return 0, nil
	}
	request, err := c.prepare(ctx)
	if err != nil {
		return 0, err
	}
	defer c.run.Discard()
	// The watch has to outlast ReclaimFiles, or it would overlook what root has hidden from the user.
	stopWatching, err := workspace.Of(b).WatchExec(ctx, b, c.run.ID)
	if err != nil {
		return 0, err
	}
	stopWatching = sync.OnceFunc(stopWatching)
	defer stopWatching()
	connection := c.connection()
	began, besideSession := time.Now(), b.Live()
	outcome, err := c.follow(ctx, connection, request)
	if err != nil {
		return 0, err
	}
	ctx = context.WithoutCancel(ctx)
	status, ended := c.run.Status()
	if ended && !besideSession { // otherwise this is done when the session ends
		session.ReclaimFiles(ctx, b, began)
		workspace.Of(b).ReportChanges(ctx, b, began, time.Now())
	}
	stopWatching()
	if !ended {
		return max(outcome.Status, ui.StatusFailure), workspace.Of(b).Guard(ctx, b)
	}
	if err := workspace.Of(b).Guard(ctx, b); err != nil {
		return 0, err
	}
	c.collectCommits(ctx, request)
	if !besideSession { // no supervisor has saved the command's work
		_, err := b.SaveCheckpoint(ctx, checkpoint.SessionEnded, "")
		b.WarnOfCheckpoint(err)
	}
	if c.EndedIn != nil {
		*c.EndedIn = c.lastDir()
	}
	return session.ExplainEarlyEnd(b, connection, status), nil
}

func (c command) check() error {
	b := c.box
	if b.IsRemote() {
		return ui.Fail("box %s runs on another machine", b.Record.Name).Hint("follow it with `agentbox task logs -f %s`", ui.Quote(b.Record.Name))
	}
	if b.Live() && b.Record.Session.Purpose == state.Deps {
		return workspace.BusyWithDeps(b)
	}
	return b.CheckWorkspaceExists()
}

// words is the command line. A script finds no trace of the wrapping in its arguments.
func (c command) words() []string {
	words := c.Command
	if len(words) == 0 && c.EndedIn == nil {
		words = []string{"bash", "-c", c.Script}
	} else if len(words) == 0 {
		noteDir := "builtin pwd -P 2>/dev/null >|" + c.run.PathInBox(mailbox.LastDirSuffix)
		words = []string{"bash", "-c", "trap " + ui.Quote(noteDir) + ` EXIT; eval "shift; $1"`, "bash", c.Script}
	}
	if c.Background {
		return append(image.Script(`set -m; "$@" </dev/null &>/dev/null &`, "bash"), words...)
	}
	return words
}

// prepare starts what the command needs of a container that may have been stopped, and returns the command's request.
func (c command) prepare(ctx context.Context) (request mailbox.Request, err error) {
	b := c.box
	if !b.Container.Running {
		if err := restart(ctx, b); err != nil {
			return request, err
		}
	}
	gateway, err := network.Restore(ctx, b)
	if err != nil {
		return request, err
	}
	dir := c.Dir
	if relative, inside := disk.Within(b.Record.Workspace, disk.Real(dir)); inside && path.IsAbs(dir) {
		dir = relative
	}
	request = mailbox.Request{
		Command: c.words(), SetUp: mailbox.ChangeDir(dir), SyncGit: c.syncGit, StartGuest: gateway.HoldCommand(),
		// The entry script uses Env only in a container that has been restarted, and so has forgotten its session's variables.
		Env: append(config.Forward("", b.Record.Forwarded...), network.Variables(gateway)...),
	}
	env, err := workspace.Of(b).PrepareExec(ctx, b, gateway, &request)
	if err != nil {
		return request, err
	}
	for _, text := range append(env, c.Env...) {
		variable, set, err := config.ParseVariable(text, "--env")
		if err != nil {
			return request, err
		}
		if set {
			request.ExtraEnv = append(request.ExtraEnv, variable)
		}
	}
	return request.OnTerminal(b.Streams.Out), nil
}

func restart(ctx context.Context, b *box.Box) error {
	if err := devsetup.CheckKeptConsent(b, nil); err != nil {
		return err
	}
	if err := session.CheckKeptPaths(b); err != nil {
		return err
	}
	if err := services.Restart(ctx, b); err != nil {
		return err
	}
	return b.StartIdle(ctx)
}

func (c command) connection() session.Connection {
	container, terminal := c.box.Container.Name, c.box.Streams.Interactive() && !c.Background
	connection := session.Connection{
		Run: c.run, Container: container, Terminal: terminal, Program: "bash",
		Call: backend.Exec{Container: container, Terminal: terminal, Command: c.run.Entry()},
	}
	if len(c.Command) > 0 {
		connection.Program = c.Command[0]
	}
	return connection
}

// follow runs the command. It ends a command whose connection has been lost.
func (c command) follow(ctx context.Context, connection session.Connection, request mailbox.Request) (outcome session.Outcome, err error) {
	b := c.box
	allowPause := b.BlockPause(ctx)
	defer allowPause()
	if err := c.run.Send(request); err != nil {
		return outcome, err
	}
	outcome, err = session.Follow(ctx, b, connection, func() {
		allowPause()
		b.Unlock()
	})
	if err != nil {
		return outcome, err
	}
	if !outcome.Begun {
		return outcome, ui.Fail("%w in box %s: %s", errNotStarted, b.Record.Name, outcome.Complaint).Hint("see `agentbox ls`")
	}
	if !c.run.Ended() {
		session.Signaller(b, connection, syscall.SIGTERM)(context.WithoutCancel(ctx))
	}
	return outcome, nil
}

// collectCommits takes the run's report or, if the run has made none, asks for one only if the box's references have changed.
func (c command) collectCommits(ctx context.Context, request mailbox.Request) {
	if !request.SkipGitReport {
		session.CollectWhileRunning(ctx, c.box, c.run.ID)
	} else if g, err := c.box.OpenGit(); err == nil && g.RefsChanged() {
		session.CollectWhileRunning(ctx, c.box, "")
	}
}

// lastDir returns the host's path of the folder in which the script has ended, or "" if that is no plain folder of the workspace.
func (c command) lastDir() string {
	root := c.box.Record.Workspace
	relative, inside := disk.Within(workspace.PathInBox(root), c.run.LastDir())
	dir := filepath.Join(root, relative)
	if !inside || !disk.IsDir(dir) || disk.HasLink(root, relative) || strings.Contains("/"+relative+"/", "/.git/") {
		return ""
	}
	return dir
}
