package launcher

import (
	"context"
	"fmt"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/internal/tty"
	"agentbox/internal/ui"
)

// openNamed opens the box that a BOX argument means, and looks at its container.
func (l *Launcher) openNamed(ctx context.Context, name string) (*box, error) {
	record, err := l.find(ctx, name)
	if err != nil {
		return nil, err
	}
	return l.openExisting(ctx, record)
}

func (l *Launcher) openExisting(ctx context.Context, record *state.Record) (*box, error) {
	b, err := l.open(ctx, record.ID)
	if err != nil {
		return nil, err
	}
	if err = b.clearHalfMade(ctx); err == nil {
		b.restorePointers()
		err = b.look(ctx)
	}
	if err == nil && b.record == nil {
		err = ui.Fail("box %s has just been removed", record.Name)
	}
	if err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

func (b *box) notRunning() error {
	ended := ""
	if b.record.ExitStatus != nil {
		ended = fmt.Sprintf("; its last session ended with status %d", *b.record.ExitStatus)
	}
	problem := ui.Fail("box %s is not running%s", b.record.Name, ended).Hint("start it with `%s`", b.launchCommand())
	if stage := b.record.Stage; stage == nil || stage.Purpose == state.StagedSession {
		problem.Fix += "; add --no-autostart for a shell"
	}
	return problem
}

func (b *box) checkWorkspaceExists() error {
	if disk.IsDir(b.record.Workspace) {
		return nil
	}
	return ui.Fail("the folder of box %s, %s, is gone", b.record.Name, b.record.Workspace).
		Hint("end it with `agentbox stop %s`, and launch it again", b.argument())
}

// Attach joins a box's running session and returns its exit status.
func (l *Launcher) Attach(ctx context.Context, name string) (int, error) {
	b, err := l.openNamed(ctx, name)
	if err != nil {
		return 0, err
	}
	defer b.close()
	if !b.live() {
		b.sayWorkspace(b.record.Identity)
		return 0, b.notRunning()
	} else if l.DryRun {
		l.Streams.Say("would join box %s", b.record.Name)
		return 0, nil
	}
	return b.attach(ctx)
}

func (b *box) attach(ctx context.Context) (int, error) {
	if _, err := b.restoreGateway(ctx); err != nil {
		return 0, err
	}
	useExec := "run a command in it with `agentbox exec " + b.argument() + " -- COMMAND`"
	if b.record.Session.Purpose == state.Idle {
		return 0, ui.Fail("box %s is up, but no agent is running in it", b.record.Name).Hint("open a shell with `agentbox shell %s`", b.argument())
	}
	if !b.Streams.Interactive() {
		return 0, ui.Fail("joining box %s needs a terminal", b.record.Name).Hint("%s", useExec)
	}
	if !b.record.Session.Main || !b.record.Container.Terminal {
		return 0, ui.Fail("the session in box %s has no terminal of its own to join", b.record.Name).Hint("%s", useExec)
	}
	detach, err := b.folder.MarkAttached()
	if err != nil {
		return 0, err
	}
	defer detach()
	b.Streams.Say("joining box %s; %s leaves it running", b.record.Name, tty.DetachKeys)
	c := client{
		run: run{folder: b.folder, id: b.record.Session.Run, main: true}, container: b.container.Name,
		args: b.engine.AttachArgs(b.container.Name), terminal: true, rejoin: true, onBegin: b.unlock,
	}
	result, err := b.follow(ctx, c)
	if err != nil {
		return 0, err
	}
	detach()
	return b.finish(ctx, c, result)
}

// Stop ends the sessions of the named boxes or, with all, of every box that List shows. Worktrees
// and kept containers stay. It goes on after a box that it cannot stop.
func (l *Launcher) Stop(ctx context.Context, names []string, all bool) error {
	records, err := l.findEach(ctx, names, all)
	if err != nil {
		return err
	}
	if all {
		records = filter(records, func(record *state.Record) bool { return record.Container != nil })
	}
	if len(records) == 0 {
		l.Streams.Say("no box is running here")
	}
	var failed []string
	for _, record := range records {
		b, err := l.openExisting(ctx, record)
		if err == nil {
			err = b.stop(ctx)
			b.close()
		}
		if err != nil && (len(records) == 1 || ctx.Err() != nil) {
			return err
		} else if err != nil {
			l.Streams.Report(err)
			failed = append(failed, record.Name)
		}
	}
	if len(failed) > 0 {
		return ui.Fail("these boxes may still be running: %s", strings.Join(failed, ", "))
	}
	return nil
}

func (b *box) stop(ctx context.Context) error {
	switch {
	case b.container == nil || !b.container.Running:
		b.Streams.Say("box %s is not running", b.record.Name)
		return nil
	case b.DryRun:
		b.Streams.Say("would stop box %s", b.record.Name)
		return nil
	}
	if err := b.engine.Stop(ctx, b.container.Name, stopGrace); err != nil {
		return ui.Fail("cannot stop box %s: %w", b.record.Name, err)
	}
	b.Streams.Say("stopped box %s", b.record.Name)
	b.summing = true
	if err := b.look(ctx); err != nil {
		return err
	}
	b.summarize(ctx)
	return nil
}
