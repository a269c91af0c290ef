// Package converse is `agentbox send`, `wait` and `logs`: a conversation with a box's agent, without joining its screen.
package converse

import (
	"cmp"
	"context"
	"time"

	"agentbox/internal/activity"
	"agentbox/internal/keeper"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/execute"
	"agentbox/launcher/internal/list"
	"agentbox/launcher/internal/network"
	"agentbox/launcher/internal/session"
)

// Send gives a live box's agent its next prompt. For a box without a session, the error is an execute.Ended.
func Send(ctx context.Context, boxes session.Boxes, name string, prompt keeper.Prompt) error {
	b, err := boxes.OpenNamed(ctx, name)
	if err != nil {
		return err
	}
	defer b.Unlock()
	if !b.Live() {
		return execute.NewEnded(b)
	}
	return session.Send(ctx, b, prompt)
}

// waiter follows one box.
type waiter struct {
	boxes  session.Boxes
	record *state.Record
	// nextInspection is when the backend may be asked again.
	nextInspection time.Time
}

// Wait returns the boxes that have stopped working, once all have, or with onlyFirst once any has. If ctx ends first, it returns those so
// far together with the cause.
func Wait(ctx context.Context, boxes session.Boxes, names []string, onlyFirst bool) (stopped []list.Status, err error) {
	records, err := boxes.FindEach(ctx, names)
	if err != nil {
		return nil, err
	}
	var waiters []*waiter
	for _, record := range records {
		waiters = append(waiters, &waiter{boxes: boxes, record: record})
	}
	for {
		var working []*waiter
		for _, w := range waiters {
			status, err := w.check(ctx)
			if err != nil {
				return stopped, err
			}
			if status == nil {
				working = append(working, w)
			} else {
				stopped = append(stopped, *status)
			}
		}
		waiters = working
		if len(waiters) == 0 || onlyFirst && len(stopped) > 0 {
			return stopped, nil
		}
		if !proc.Sleep(ctx, 50*time.Millisecond) {
			return stopped, context.Cause(ctx)
		}
	}
}

// check returns nil while the box works.
func (w *waiter) check(ctx context.Context) (*list.Status, error) {
	b := w.boxes.Peek(w.record.ID, w.record)
	// A shell at its prompt, like an imported box that is only kept up, would never stop by itself.
	if current := w.record.Session; current != nil && (current.Shell || current.Purpose == state.Idle) {
		if status := list.One(ctx, b.Host, w.record.ID); status.IsLive() {
			status.Activity.Message = cmp.Or(status.Activity.Message, "the box is running no agent or command to wait for")
			return &status, nil
		}
	}
	if files := b.Supervisor(); files.Running() && !files.Activity().Final {
		// Before its first turn an agent is starting, and a command that is no agent has no turns.
		stored := files.Activity()
		hasNoTurns := stored.Silent || stored.Turns+stored.Sent == 0
		isUnclear := stored.State == activity.Unknown && (hasNoTurns || time.Since(stored.Since) < 5*time.Second)
		if stored.State == activity.Working || isUnclear {
			return nil, nil
		}
		status := list.One(ctx, b.Host, w.record.ID)
		status.Activity = stored.Activity
		return &status, nil
	}
	if time.Now().Before(w.nextInspection) {
		return nil, nil
	}
	w.nextInspection = time.Now().Add(time.Second)
	if live, err := w.reconnect(ctx); live || err != nil {
		return nil, err
	}
	return new(list.One(ctx, b.Host, w.record.ID)), nil
}

// reconnect closes a session that has ended, and gives one that goes on a supervisor if it has lost its own.
func (w *waiter) reconnect(ctx context.Context) (live bool, err error) {
	var b *box.Box
	if b, err = w.boxes.OpenExisting(ctx, w.record); err != nil {
		return false, err
	}
	defer b.Unlock()
	if !b.Live() {
		return false, nil
	}
	_, err = network.Restore(ctx, b)
	return true, err
}
