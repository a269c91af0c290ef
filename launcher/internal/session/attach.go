package session

import (
	"context"

	"agentbox/internal/backend"
	"agentbox/internal/state"
	"agentbox/internal/tty"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/network"
)

// Attach joins the running session of the box that a BOX argument means, and returns its exit status.
func (s Boxes) Attach(ctx context.Context, name string) (int, error) {
	b, err := s.OpenNamed(ctx, name)
	if err != nil {
		return 0, err
	}
	defer b.Unlock()
	if !b.Live() {
		SayWorktree(b.Streams, b.Record.Identity)
		return 0, NotRunning(b)
	}
	if s.DryRun {
		b.Streams.Say("would join box %s", b.Record.Name)
		return 0, nil
	}
	return attach(ctx, b)
}

func attach(ctx context.Context, b *box.Box) (int, error) {
	if _, err := network.Restore(ctx, b); err != nil {
		return 0, err
	}
	name, argument := b.Record.Name, b.Argument()
	const useExec = "run a command in it with `agentbox exec %s -- COMMAND`"
	switch {
	case b.Record.Session.Purpose == state.Idle:
		return 0, ui.Fail("box %s is up, but no agent is running in it", name).Hint("open a shell with `agentbox shell %s`", argument)
	case !b.Streams.Interactive():
		return 0, ui.Fail("joining box %s needs a terminal", name).Hint(useExec, argument)
	case !b.Record.Session.Main || !b.Record.Container.Terminal:
		return 0, ui.Fail("the session in box %s has no terminal of its own to join", name).Hint(useExec, argument)
	}
	detach, err := b.Folder.MarkAttached()
	if err != nil {
		return 0, err
	}
	defer detach()
	b.Streams.Say("joining box %s; %s leaves it running", name, tty.DetachKeys)
	c := Connection{
		Run: mailbox.SessionRun(b.Folder, b.Record.Session), Call: backend.Attach{Container: b.Container.Name},
		Container: b.Container.Name, Terminal: true, Rejoin: true,
	}
	c.view = openView(b, c.Run)
	outcome, err := Follow(ctx, b, c, b.Unlock)
	if err != nil {
		return 0, err
	}
	detach()
	return finish(ctx, b, c, outcome)
}
