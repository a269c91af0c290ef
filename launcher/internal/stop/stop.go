// Package stop is `agentbox stop`.
package stop

import (
	"context"
	"strings"

	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/session"
)

// Boxes finds and opens the boxes to stop.
type Boxes interface {
	Scope(ctx context.Context) (box.Scope, error)
	FindEach(ctx context.Context, names []string) ([]*state.Record, error)
	OpenExisting(ctx context.Context, record *state.Record) (*box.Box, error)
}

// Handler stops boxes.
type Handler struct {
	Boxes   Boxes
	Streams ui.Streams
}

// Stop ends the sessions of the named boxes or, with all, of every box that ls shows. It goes on after a box that it cannot stop.
func (h Handler) Stop(ctx context.Context, names []string, all bool) error {
	records, err := h.choose(ctx, names, all)
	if err != nil {
		return err
	}
	if len(records) == 0 {
		h.Streams.Say("no box is running here")
	}
	var failed []string
	for _, record := range records {
		err := h.stop(ctx, record)
		if err != nil && (len(records) == 1 || ctx.Err() != nil) {
			return err
		}
		if err != nil {
			h.Streams.Report(err)
			failed = append(failed, record.Name)
		}
	}
	if len(failed) > 0 {
		return ui.Fail("these boxes may still be running: %s", strings.Join(failed, ", "))
	}
	return nil
}

func (h Handler) choose(ctx context.Context, names []string, all bool) ([]*state.Record, error) {
	if !all {
		return h.Boxes.FindEach(ctx, names)
	}
	scope, err := h.Boxes.Scope(ctx)
	return lists.Filter(scope.Listed(), func(record *state.Record) bool { return record.Container != nil }), err
}

func (h Handler) stop(ctx context.Context, record *state.Record) error {
	b, err := h.Boxes.OpenExisting(ctx, record)
	if err != nil {
		return err
	}
	defer b.Unlock()
	switch {
	case b.Container == nil || !b.Container.Running:
		h.Streams.Say("box %s is not running", record.Name)
		return nil
	case b.Host.DryRun:
		h.Streams.Say("would stop box %s", record.Name)
		return nil
	}
	if err := b.StopContainer(ctx); err != nil {
		return ui.Fail("cannot stop box %s: %w", record.Name, err)
	}
	h.Streams.Say("stopped box %s", record.Name)
	b.WillSummarize = true
	if err := session.Inspect(ctx, b); err != nil {
		return err
	}
	session.Summarize(ctx, b)
	return nil
}
