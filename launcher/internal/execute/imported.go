package execute

import (
	"context"
	"errors"

	"agentbox/internal/state"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/session"
	"agentbox/launcher/internal/workspace"
	"agentbox/runtime"
)

// executeInImported starts the box if it is down. A live supervisor proves that the container is running, so the
// backend is asked only if the command then fails to start.
func (h Handler) executeInImported(ctx context.Context, record *state.Record, e Execution) (int, error) {
	try := func(trustSupervisor bool) (int, error) {
		c, err := h.openImported(ctx, record, trustSupervisor)
		if err != nil {
			return 0, err
		}
		defer c.box.Unlock()
		c.Execution, c.run = e, mailbox.NewRun(c.box.Folder)
		return c.execute(ctx)
	}
	status, err := try(true)
	if errors.Is(err, errNotStarted) {
		return try(false)
	}
	return status, err
}

// openImported returns a command with just its box, which is running unless this is a dry run.
func (h Handler) openImported(ctx context.Context, record *state.Record, trustSupervisor bool) (c command, err error) {
	if c.box, err = h.Boxes.Open(ctx, record.ID); err != nil {
		return c, err
	}
	b := c.box
	if trustSupervisor && b.HasGateway() && b.Supervisor().Running() {
		b.Container = &runtime.Container{Name: b.Record.Container.Name, Running: true}
		b.Backend, err = b.Host.ChooseBackend(ctx, b.Record.Engine)
	}
	if err == nil && !b.Live() {
		err = session.Inspect(ctx, b)
	}
	if err == nil && b.Live() && !b.Host.DryRun {
		c.syncGit, err = followHostGit(ctx, b)
	}
	if err == nil && b.Record != nil && (b.Live() || b.Host.DryRun) {
		return c, nil
	}
	b.Unlock()
	if err != nil {
		return c, err
	}
	if err := h.StartImported(ctx, record.Name); err != nil {
		return c, err
	}
	if b, err = h.Boxes.OpenExisting(ctx, record); err == nil && b.Container == nil {
		defer b.Unlock()
		return c, session.NotRunning(b)
	}
	return command{box: b}, err
}

// followHostGit readies the box's git for what the user has done with their own git in the workspace, since the
// box stays up between commands. It reports whether the next command has to bring the box's git up to date.
func followHostGit(ctx context.Context, b *box.Box) (sync bool, err error) {
	g, err := b.OpenGit()
	if err != nil || g.Main() == nil || g.Main().Private == nil {
		return false, err
	}
	moved, switched := g.HostChanged(ctx)
	needsNewGitDir := switched || g.Main().Private.Broken
	if needsNewGitDir && b.Record.Session.Purpose == state.Idle {
		b.Streams.Say("restarting box %s, as it needs a new git dir", b.Record.Name)
		if err := b.StopContainer(ctx); err != nil {
			return false, err
		}
		return false, session.Inspect(ctx, b)
	}
	if needsNewGitDir || !moved {
		return false, nil
	}
	b.CollectCommits(ctx, box.Collection{})
	if b.CollectErr != nil {
		return false, nil //nolint:nilerr // CollectCommits has reported the failure
	}
	_, err = g.Prepare(ctx, workspace.ImportedGitSetup(b.Record))
	return err == nil, err
}
