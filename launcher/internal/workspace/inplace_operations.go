package workspace

import (
	"context"

	"agentbox/internal/trust"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
)

// watchEdits notes that the session can write the user's own devcontainer files, so that the next launch asks before it obeys them.
type watchEdits struct {
	apply.HostOnly
	devcontainer string
}

func (watchEdits) Describe() []string { return nil }

func (w watchEdits) Apply(ctx context.Context, t *apply.Target) error {
	t.OnFailure(func(ctx context.Context) error {
		endWatch(ctx, t.Box, "")
		return nil
	})
	return beginWatch(ctx, t.Box, "", w.devcontainer)
}

// beginWatch takes an empty runID for a session.
func beginWatch(ctx context.Context, b *box.Box, runID, devcontainer string) error {
	watch, err := trust.OpenWatch(b.Host.Dirs.State, b.Record.Workspace)
	if err != nil {
		return err
	}
	return watch.Begin(ctx, b.Folder.ID+"/"+runID, devcontainer)
}

// endWatch ends a run's watch or, with an empty runID, all watches of the box.
func endWatch(ctx context.Context, b *box.Box, runID string) {
	watch, err := trust.OpenWatch(b.Host.Dirs.State, b.Record.Workspace)
	if err == nil {
		err = watch.End(ctx, b.Folder.ID+"/"+runID)
	}
	if err != nil {
		b.Streams.Report(err)
	}
}
