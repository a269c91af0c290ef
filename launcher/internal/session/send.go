package session

import (
	"context"
	"time"

	"agentbox/internal/activity"
	"agentbox/internal/keeper"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/network"
)

// Send gives a live box's agent its next prompt. The box's lock is released on the way.
func Send(ctx context.Context, b *box.Box, prompt keeper.Prompt) error {
	settings, err := network.Restore(ctx, b)
	if err != nil {
		return err
	}
	name, argument, files := b.Record.Name, b.Argument(), b.Supervisor()
	if !b.HasAgent() {
		return ui.Fail("box %s was started with --agent none, so it has no agent to send a prompt to", name).
			Hint("run a command in it with `agentbox exec %s -- COMMAND`", argument)
	}
	if settings.Keeper == nil || !settings.Keeper.Agent {
		return ui.Fail("the session in box %s is not an interactive agent, so it cannot be sent a prompt", name).
			Hint("end it with `agentbox stop %s`, and send the prompt again", argument)
	}
	if settings.Keeper.Task {
		return ui.Fail("box %s is running a task, which gets no further prompts", name).
			Hint("take it over with `agentbox attach %[1]s`, or first run `agentbox wait %[1]s`", argument)
	}
	if b.Host.DryRun {
		b.Streams.Say("would send the prompt to box %s", name)
		return nil
	}
	b.Unlock()
	receipt, err := deliver(ctx, b, prompt)
	switch refusal := receipt.Refusal; {
	case err != nil:
		return ui.Fail("the agent in box %s cannot be reached: %w", name, err).Hint("see `agentbox logs %s`", argument)
	case refusal == nil:
	case refusal.State == activity.Waiting:
		return ui.Fail("the agent in box %s waits for an answer, so nothing was typed: %s", name, refusal.Checked().Line(200)).
			Hint("answer it with `agentbox attach %s`", argument)
	case refusal.State == activity.Unknown:
		return ui.Fail("the agent in box %s may be showing a dialog, so nothing was typed", name).
			Hint("look at it with `agentbox attach %s`, or add --force", argument)
	default:
		return ui.Fail("box %s has too many prompts waiting already", name).Hint("run `agentbox wait %s` first", argument)
	}
	// A `wait` that follows must not find the activity from before this prompt.
	proc.Poll(ctx, 10*time.Millisecond, 5*time.Second, func() bool { return files.Activity().Sent >= receipt.Number })
	if receipt.Queued {
		b.Streams.Say("the agent in box %s is busy, and gets the prompt as soon as it is ready", name)
	}
	return nil
}

// deliver waits for a keeper that has yet to start. It never sends a prompt twice.
func deliver(ctx context.Context, b *box.Box, prompt keeper.Prompt) (keeper.Receipt, error) {
	files := b.Supervisor()
	defer b.Streams.SayIfSlow("waiting for the agent to start")()
	for !files.KeeperAnswers() {
		if !files.Running() || files.Activity().Final {
			return keeper.Receipt{}, ui.Fail("its session has ended")
		}
		if !proc.Sleep(ctx, 100*time.Millisecond) {
			return keeper.Receipt{}, context.Cause(ctx)
		}
	}
	client, err := files.DialKeeper()
	if err != nil {
		return keeper.Receipt{}, err
	}
	defer client.Close()
	_ = client.SetDeadline(time.Now().Add(time.Minute))
	return client.Send(prompt)
}
