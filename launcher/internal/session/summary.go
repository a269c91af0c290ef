package session

import (
	"context"
	"errors"
	"fmt"

	"agentbox/internal/boxgit"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/network"
	"agentbox/launcher/internal/workspace"
)

// Summarize says what the box has contacted, what work it has and where, and what to do next.
func Summarize(ctx context.Context, b *box.Box) {
	ending := workspace.Of(b).Ending(b)
	if b.GatewayEnded && !ending.HideContacts {
		unlisted := network.Summarize(b)
		summarizeWork(ctx, b, ending.NextSteps)
		if !ending.HideOffer {
			network.OfferHosts(ctx, b, unlisted)
		}
	} else {
		summarizeWork(ctx, b, ending.NextSteps)
	}
	// The command that starts a staged session reviews its change itself, unless it no longer follows the session.
	if b.Record.Pending() && !b.Launched {
		b.Streams.Say("the box's changes have not been applied to the project yet")
		b.Streams.Detail("apply or discard them:  agentbox review %s", ui.Quote(b.Record.Name))
	}
}

func summarizeWork(ctx context.Context, b *box.Box, nextSteps []string) {
	const maxListed = 5
	g, err := b.OpenGit()
	if err != nil || g.Main() == nil {
		SayWorktree(b.Streams, b.Record.Identity)
		return
	}
	commits, changed, commitsErr := g.Committed(ctx)
	var uncommittedErr error
	if b.Surveyed == nil {
		b.Surveyed, uncommittedErr = g.Survey(ctx)
	}
	uncommitted := boxgit.DescribeChanges(b.Surveyed)
	if err := errors.Join(commitsErr, uncommittedErr, g.Save()); err != nil {
		b.Streams.WarnError(fmt.Errorf("cannot summarize the box's work: %w", err))
	}
	if len(commits) > 0 {
		_, place, _ := g.Work(ctx)
		b.Streams.Say("%s on %s, changing %s", ui.Count(len(commits), "commit"), place, ui.Count(len(changed), "file"))
		b.Streams.List(commits, maxListed)
	}
	if len(uncommitted) > 0 {
		b.Streams.Say("%s with uncommitted changes", ui.Count(len(uncommitted), "file"))
		b.Streams.List(uncommitted, maxListed)
	}
	SayWorktree(b.Streams, b.Record.Identity)
	if len(commits)+len(uncommitted) == 0 {
		return
	}
	name := b.Argument()
	b.Streams.Detail("see it:     agentbox diff %s", name)
	for _, step := range nextSteps {
		b.Streams.Detail(step, name)
	}
}

// SayRunning tells the user how to get back to a session that goes on.
func SayRunning(b *box.Box) { sayInBackground(b, "box %s keeps running in container %s") }

// sayStarted is SayRunning for a session that was started with --detach. Its command may end at any moment.
func sayStarted(b *box.Box) { sayInBackground(b, "started box %s in the background, in container %s") }

// sayInBackground takes a format for the names of the box and of its container.
func sayInBackground(b *box.Box, format string) {
	name := b.Argument()
	if b.Launched && b.Record.Job != nil && b.Record.Job.Run == b.Record.Session.Run {
		b.Streams.Say("the agent is at work; `agentbox attach %s` shows it", name)
		return
	}
	b.Streams.Say(format, b.Record.Name, b.Record.Container.Name)
	if linkOf(b).Keeper != nil {
		b.Streams.Detail("read it:  agentbox logs %s", name)
	}
	b.Streams.Detail("join it:  agentbox attach %s", name)
	b.Streams.Detail("end it:   agentbox stop %s", name)
	SayWorktree(b.Streams, b.Record.Identity)
}

// SayWorktree says where the box's worktree is, if it has one.
func SayWorktree(streams ui.Streams, id state.Identity) {
	if id.Kind == state.Worktree {
		streams.Say("worktree: %s", id.Workspace)
	}
}
