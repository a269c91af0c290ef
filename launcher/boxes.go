package launcher

import (
	"context"
	"errors"
	"io"

	"agentbox/internal/agent"
	"agentbox/internal/gateway"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/launcher/internal/execute"
	"agentbox/launcher/internal/export"
	"agentbox/launcher/internal/hosts"
	"agentbox/launcher/internal/list"
	"agentbox/launcher/internal/merge"
	"agentbox/launcher/internal/recall"
	"agentbox/launcher/internal/remove"
	"agentbox/launcher/internal/sshhost"
	"agentbox/launcher/internal/stop"
)

type (
	// Status is one box as `ls` shows it.
	Status = list.Status
	// Execution is a command for a box that exists.
	Execution = execute.Execution
	// Memory is how to launch a box again as it was.
	Memory = recall.Memory
	// MergeOptions shape a merge.
	MergeOptions = merge.Options
	// RemoveOptions choose the boxes to remove, and how.
	RemoveOptions = remove.Options
)

// List returns this project's boxes. With all, or outside any project, it returns every box.
func (l *Launcher) List(ctx context.Context, all bool) ([]Status, error) {
	return list.List(ctx, l.host(), all)
}

// Names returns the names of the boxes that List would show, without asking an engine.
func (l *Launcher) Names(ctx context.Context) []string {
	scope, _ := l.host().Scope(ctx)
	return lists.Map(scope.Listed(), func(record *state.Record) string { return record.Name })
}

// Path returns the folder of a box's files.
func (l *Launcher) Path(ctx context.Context, name string) (string, error) {
	record, err := l.host().Find(ctx, name)
	if err != nil {
		return "", err
	}
	return record.Workspace, nil
}

// SSHHost is a box as ssh and editors see it.
type SSHHost = sshhost.Host

// SSHHost finds a box by a BOX argument, or by its name as an SSH host.
func (l *Launcher) SSHHost(ctx context.Context, name string) (SSHHost, error) {
	return sshhost.Find(ctx, l.host(), name)
}

// UsersCheckout returns the folder whose project files count, or "" if the current folder is not in a project of the user's.
func (l *Launcher) UsersCheckout(ctx context.Context) string {
	project, err := l.host().FindProject(ctx)
	if err != nil {
		return ""
	}
	return project.UsersCheckout()
}

// Recall returns how a branch's box was last launched, or nil if the project has no such box.
func (l *Launcher) Recall(ctx context.Context, branch string) (*Memory, error) {
	return recall.Branch(ctx, l.boxes(), branch)
}

// EndedBox returns how to launch the box for which Execute has failed with err, if that box only needs to be started. Otherwise it returns nil.
func EndedBox(err error) *Memory {
	if ended, ok := errors.AsType[execute.Ended](err); ok {
		return recall.Of(ended.Record)
	}
	return nil
}

// Attach joins a box's running session and returns its exit status.
func (l *Launcher) Attach(ctx context.Context, name string) (int, error) {
	return l.boxes().Attach(ctx, name)
}

// Exec runs a command in a running or kept box, in its session's environment, and returns its exit status.
func (l *Launcher) Exec(ctx context.Context, name string, command []string) (int, error) {
	return l.Execute(ctx, name, Execution{Command: command})
}

// Execute is Exec with more choices. It starts an imported box that is down.
func (l *Launcher) Execute(ctx context.Context, name string, e Execution) (int, error) {
	startImported := func(ctx context.Context, name string) error {
		_, err := l.Launch(ctx, Request{Name: name, Agent: agent.None, Visit: &state.ImportedLaunch{Purpose: state.Idle}})
		return err
	}
	return execute.Handler{Boxes: l.boxes(), StartImported: startImported}.Execute(ctx, name, e)
}

// Stop ends the sessions of the named boxes or, with all, of every box that List shows. Worktrees
// and kept containers stay. It goes on after a box that it cannot stop.
func (l *Launcher) Stop(ctx context.Context, names []string, all bool) error {
	return stop.Handler{Boxes: l.boxes(), Streams: l.Streams}.Stop(ctx, names, all)
}

// Diff writes all of a box's work against its base, with options for git diff-tree.
func (l *Launcher) Diff(ctx context.Context, name string, out io.Writer, options ...string) error {
	return export.Handler{Open: l.boxes().OpenNamedWork}.Diff(ctx, name, out, options...)
}

// Export writes a box's work as a "zip", "patch" or "bundle". File may be "-" for standard output,
// or empty for a new file in the current folder.
func (l *Launcher) Export(ctx context.Context, name, format, file string) error {
	return export.Handler{Open: l.boxes().OpenNamedWork}.Export(ctx, name, format, file)
}

// Merge merges a box's branch into the branch of the current folder.
func (l *Launcher) Merge(ctx context.Context, name string, options MergeOptions) error {
	return l.MergeEach(ctx, nil, []string{name}, options)
}

// MergeEach is Merge for several boxes in turn. With a command line it can also verify and resolve. It goes on after a box that fails.
func (l *Launcher) MergeEach(ctx context.Context, commandLine CommandLine, names []string, options MergeOptions) error {
	return merge.Handler{Runner: l.errands(commandLine)}.Merge(ctx, names, options)
}

// Remove removes boxes. It goes on after one that it refuses, and then returns failed.
func (l *Launcher) Remove(ctx context.Context, names []string, options RemoveOptions) (failed bool, err error) {
	return remove.Handler{Boxes: l.boxes(), Streams: l.Streams}.Remove(ctx, names, options)
}

// The lists that Allow can add to.
const (
	ListUser     = hosts.ListUser
	ListAgent    = hosts.ListAgent
	ListCommands = hosts.ListCommands
)

// Allow adds hosts to a list, for running boxes too. Without a list named, it takes those that this
// project's boxes use, or both of the project's if that does not tell.
func (l *Launcher) Allow(ctx context.Context, names []string, list string) error {
	return hosts.Allow(ctx, l.host(), names, list)
}

// Contacts passes on what a box has contacted so far. With follow it goes on with each new contact, until its gateway ends.
func (l *Launcher) Contacts(ctx context.Context, name string, follow bool, show func([]gateway.Contact) error) error {
	return hosts.Contacts(ctx, l.host(), name, follow, show)
}
