package launcher

import (
	"context"
	"strings"

	"agentbox/devcontainer"
	"agentbox/internal/state"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
)

// reviewEdits finds the project's configurations, as they were before any edit by a box that the user has not accepted.
func (l *Launcher) reviewEdits(ctx context.Context, in *inputs, project string) (found []string, stored func(string) string, err error) {
	watch, err := trust.OpenWatch(l.Dirs.State, project)
	if err != nil {
		return nil, nil, err
	}
	edited, accept := watch.Pending(), in.TrustDevcontainer
	if len(edited) > 0 && !accept && !l.DryRun && l.Streams.CanAsk() {
		l.Streams.Say("these changed while a box was working in this folder:")
		l.Streams.List(edited, len(edited))
		answer, err := l.Streams.Choose(ctx, "use them as they are now?", "no", "yes")
		if accept = answer == "yes"; err != nil {
			return nil, nil, err
		}
	}
	if len(edited) > 0 && !accept {
		in.edited = edited
		in.note("not using what changed in %s while a box was working here; --trust-devcontainer accepts it", strings.Join(ui.Shorten(edited, 5), ", "))
		found, stored = watch.Before()
		return found, stored, nil
	}
	if len(edited) > 0 && !l.DryRun {
		err = watch.Accept(ctx)
	}
	return devcontainer.Find(project), nil, err
}

// watchEdits notes that a run can write the user's own devcontainer files. RunID is empty for a session.
func (b *box) watchEdits(ctx context.Context, runID, chosen string) error {
	if b.record.Kind != state.InPlace {
		return nil
	}
	watch, err := trust.OpenWatch(b.Dirs.State, b.record.Workspace)
	if err != nil {
		return err
	}
	return watch.Begin(ctx, b.folder.ID+"/"+runID, chosen)
}

// endWatch ends a run's watch or, without an id, all of the box's.
func (b *box) endWatch(ctx context.Context, runID string) {
	if b.record.Kind != state.InPlace {
		return
	}
	watch, err := trust.OpenWatch(b.Dirs.State, b.record.Workspace)
	if err == nil {
		err = watch.End(ctx, b.folder.ID+"/"+runID)
	}
	if err != nil {
		b.Streams.Report(err)
	}
}
