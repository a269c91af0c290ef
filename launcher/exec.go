package launcher

import (
	"cmp"
	"context"
	"errors"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/runtime"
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

// Exec runs a command in a running or kept box, in its session's environment, and returns its exit status.
func (l *Launcher) Exec(ctx context.Context, name string, command []string) (int, error) {
	return l.Execute(ctx, name, Execution{Command: command})
}

// Execute is Exec with more choices. It starts an imported box that is down.
func (l *Launcher) Execute(ctx context.Context, name string, e Execution) (int, error) {
	record, err := l.find(ctx, name)
	if err != nil {
		return 0, err
	}
	for onTrust := true; ; onTrust = false {
		open := l.openExisting
		if record.Import != nil {
			open = func(ctx context.Context, record *state.Record) (*box, error) { return l.openUp(ctx, record, onTrust) }
		}
		b, err := open(ctx, record)
		if err != nil {
			return 0, err
		}
		status, err := b.execute(ctx, e)
		b.close()
		if _, unstarted := errors.AsType[startFailure](err); !unstarted || !onTrust || record.Import == nil {
			return status, err
		}
	}
}

// openUp opens an imported box that runs. OnTrust takes its supervisor's being there for the engine's word.
func (l *Launcher) openUp(ctx context.Context, record *state.Record, onTrust bool) (*box, error) {
	b, err := l.open(ctx, record.ID)
	if err != nil {
		return nil, err
	}
	if onTrust && b.hasGateway() && b.gatewayFiles().Running() {
		b.container = &runtime.Container{Name: b.record.Container.Name, Running: true}
		b.engine, err = l.chooseEngine(ctx, b.record.Engine)
	}
	if err == nil && !b.live() {
		err = b.look(ctx)
	}
	if err == nil && b.live() && !l.DryRun {
		err = b.followHost(ctx)
	}
	if err == nil && (b.live() || l.DryRun) && b.record != nil {
		return b, nil
	}
	if b.close(); err == nil {
		_, err = l.Launch(ctx, Request{Name: record.Name, Agent: agent.None, Visit: &state.Visit{Purpose: state.Idle}})
	}
	if err != nil {
		return nil, err
	}
	return l.openExisting(ctx, record)
}

// followHost readies the box's git for what the user has done in the workspace's, since the box stays up between commands.
func (b *box) followHost(ctx context.Context) error {
	g, err := b.openGit()
	if err != nil || g.Main() == nil || g.Main().Private == nil {
		return err
	}
	moved, switched := g.HostChanged(ctx)
	switch {
	case (switched || g.Main().Private.Broken) && b.record.Session.Purpose == state.Idle:
		b.Streams.Say("restarting box %s, as it needs a new git dir", b.record.Name)
		if err := b.engine.Stop(ctx, b.container.Name, stopGrace); err != nil {
			return err
		}
		return b.look(ctx)
	case !moved || switched || g.Main().Private.Broken:
		return nil
	}
	if b.bringHome(ctx, "", false); b.stranded != nil {
		return nil //nolint:nilerr // bringHome has reported it
	}
	_, err = g.Prepare(ctx, b.importSetup())
	b.syncing = err == nil
	return err
}

const endedInSuffix = ".dir"

// words is the command line. A script finds no trace of the wrapping in its arguments.
func (e Execution) words(r run) []string {
	words := e.Command
	if len(words) == 0 && e.EndedIn == nil {
		words = []string{"bash", "-c", e.Script}
	} else if len(words) == 0 {
		note := "builtin pwd -P 2>/dev/null >|" + path.Join(boxOutbox, r.id+endedInSuffix)
		words = []string{"bash", "-c", "trap " + ui.Quote(note) + ` EXIT; eval "shift; $1"`, "bash", e.Script}
	}
	if e.Background {
		return append([]string{image.Bash, "-c", `set -m; "$@" </dev/null &>/dev/null &`, "bash"}, words...)
	}
	return words
}

// changeDir is a script that goes there from the workspace's root.
func changeDir(workspace, dir string) string {
	if relative, inside := disk.Within(workspace, disk.Real(dir)); inside && path.IsAbs(dir) {
		dir = relative
	}
	if dir == "" || dir == "." {
		return ""
	} else if !path.IsAbs(dir) {
		dir = "./" + dir
	}
	return "cd " + ui.Quote(dir) + " 2>/dev/null || { echo " + ui.Quote("error: the box has no folder "+ui.EscapeLine(dir)) + " >&2; exit 1; }\n"
}

// ready starts what a command needs of a container that may have been stopped, and returns its order.
func (b *box) ready(ctx context.Context, e Execution) (o order, err error) {
	if !b.container.Running {
		if err := cmp.Or(b.checkKeptConsent(b.record, nil), b.checkKeptLinks()); err != nil {
			return o, err
		}
		if err := b.wakeServices(ctx); err != nil {
			return o, err
		}
	}
	if err := b.startIdle(ctx); err != nil {
		return o, err
	}
	network, err := b.restoreGateway(ctx)
	if err != nil {
		return o, err
	}
	// Env is used only if the container has been restarted, and so forgotten its session's.
	o = order{
		env: append(config.Forward("", b.record.Forwarded...), gatewayVariables(network)...), guest: holdCommand(&network),
		setUp: changeDir(b.record.Workspace, e.Dir), sync: b.syncing,
	}
	named := e.Env
	switch imported := b.record.Import; {
	case imported != nil:
		// A value may have changed since the box came up. A secret's must stay outside.
		named = append(filter(imported.Settings.Env, func(text string) bool { return !standsIn(network, text) }), named...)
		o.env, o.guest, o.unreported, err = nil, nil, true, b.checkWire(ctx)
	case b.record.Stage != nil:
		if b.layer().Forget(); !b.record.Pending() {
			b.Streams.Warn("what you change here cannot be applied: %s", b.record.Stage.Closed)
		}
	default:
		o.preStart, err = b.readPreStart()
	}
	for _, text := range named {
		if variable, set, parseErr := config.ParseVariable(text, literalOrigin); set {
			o.extra = append(o.extra, variable)
		} else {
			err = cmp.Or(err, parseErr)
		}
	}
	return o, err
}

func (b *box) execute(ctx context.Context, e Execution) (int, error) {
	imported := b.record.Import != nil
	switch {
	case b.container == nil && (!imported || !b.DryRun):
		return 0, b.notRunning()
	case b.isRemote():
		return 0, ui.Fail("box %s runs on another machine", b.record.Name).Hint("follow it with `agentbox task logs -f %s`", ui.Quote(b.record.Name))
	case b.live() && b.record.Session.Purpose == state.Deps:
		return 0, b.busyWithDeps()
	}
	if err := b.checkWorkspaceExists(); err != nil {
		return 0, err
	}
	r := run{folder: b.folder, id: disk.RandomName(), program: "bash"}
	if len(e.Command) > 0 {
		r.program = e.Command[0]
	}
	if b.DryRun && b.container == nil {
		b.Streams.Say("would start box %s, and run in it: %s", b.record.Name, ui.Quote(e.words(r)...))
		return 0, nil
	} else if b.DryRun {
		b.Streams.Say("would run in %s: %s", b.container.Name, ui.Quote(e.words(r)...))
		return 0, nil
	}
	o, err := b.ready(ctx, e)
	if err != nil {
		return 0, err
	}
	allowPause := b.putOffPause(ctx)
	defer allowPause()
	c := client{run: r, container: b.container.Name, terminal: b.Streams.Interactive() && !e.Background, onBegin: func() { allowPause(); b.unlock() }}
	c.args, o.command = b.engine.ExecArgs(c.container, c.terminal, r.entry()...), e.words(r)
	defer r.discard()
	if err := b.watchEdits(ctx, r.id, b.record.Container.Devcontainer); err != nil {
		return 0, err
	}
	defer b.endWatch(context.WithoutCancel(ctx), r.id)
	began, besideSession := time.Now(), b.live()
	if err := r.post(b.order(o)); err != nil {
		return 0, err
	}
	stopTelling := b.tellCatches()
	result, err := b.follow(ctx, c)
	allowPause()
	if stopTelling(); err != nil {
		return 0, err
	}
	if !result.begun {
		return 0, startFailure{ui.Fail("cannot run a command in box %s: %s", b.record.Name, result.complaint).Hint("see `agentbox ls`")}
	}
	ctx = context.WithoutCancel(ctx)
	status, ended := r.status()
	if !ended {
		b.sendSignal(ctx, c.container, r, syscall.SIGTERM)
		return max(result.status, ui.StatusFailure), b.checkWire(ctx)
	}
	if !besideSession { // else that is done when the session ends
		b.reclaim(ctx, began)
		b.nameHazards(ctx, began, time.Now())
	}
	if err := b.checkWire(ctx); err != nil {
		return 0, err
	}
	if !imported {
		b.catchUp(ctx, r.id)
	} else if g, err := b.openGit(); err == nil && g.TakeStir() {
		b.catchUp(ctx, "")
	}
	if e.EndedIn != nil {
		*e.EndedIn = b.endedIn(r)
	}
	return b.explainEarlyEnd(r, status), nil
}

// putOffPause is for the start of an exec, since only an imported box is ever paused.
func (b *box) putOffPause(ctx context.Context) (release func()) {
	if b.record == nil || b.record.Import == nil {
		return func() {}
	}
	return b.gatewayFiles().PutOffPause(ctx)
}

// callBeside runs a short command of agentbox's own in a container.
func (b *box) callBeside(ctx context.Context, container string, command ...string) error {
	defer b.putOffPause(ctx)()
	return b.engine.Call(ctx, b.engine.ExecArgs(container, false, command...))
}

func (b *box) endedIn(r run) string {
	text, _ := disk.ReadUntrusted(b.folder.Outbox(), r.id+endedInSuffix, 4096)
	relative, inside := disk.Within(stagedPath(b.record.Workspace), strings.TrimSuffix(string(text), "\n"))
	if dir := filepath.Join(b.record.Workspace, relative); inside && disk.IsDir(dir) && !hasLink(b.record.Workspace, relative) && !strings.Contains("/"+relative+"/", "/.git/") {
		return dir
	}
	return ""
}
