package devsetup

import (
	"context"
	"strings"

	"agentbox/devcontainer"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
)

// configFiles are a project's configurations, as they were before any edit by a box that the user has not accepted.
type configFiles struct {
	found []string
	// edited names the files with such edits, and stored gives the path of a file's earlier copy. Stored is nil without edits.
	edited []string
	stored func(path string) string
}

func reviewEdits(ctx context.Context, host *box.Host, options Options, messages *ui.Messages) (configFiles, error) {
	watch, err := trust.OpenWatch(host.Dirs.State, options.Project)
	if err != nil {
		return configFiles{}, err
	}
	edited, accept := watch.Pending(), options.Trust
	if len(edited) > 0 && !accept && !host.DryRun && host.Streams.CanAsk() {
		host.Streams.Say("these changed while a box was working in this folder:")
		host.Streams.List(edited, len(edited))
		answer, err := host.Streams.Choose(ctx, "use them as they are now?", "no", "yes")
		if err != nil {
			return configFiles{}, err
		}
		accept = answer == "yes"
	}
	if len(edited) > 0 && !accept {
		messages.Note("not using what changed in %s while a box was working here; --trust-devcontainer accepts it",
			strings.Join(ui.Shorten(edited, 5), ", "))
		found, stored := watch.Before()
		return configFiles{found: found, edited: edited, stored: stored}, nil
	}
	if len(edited) > 0 && !host.DryRun {
		err = watch.Accept(ctx)
	}
	return configFiles{found: devcontainer.Find(options.Project)}, err
}
