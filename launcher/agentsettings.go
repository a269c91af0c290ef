package launcher

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

const settingsSnapshot = "agent-settings.json"

func (b *box) watcher(of agent.Agent) agent.Watcher {
	return agent.Watcher{Agent: of, Home: b.Dirs.Home, Dir: filepath.Join(b.Dirs.State, "agent-settings")}
}

// reportSettingsChanges tells the user what the host's copy of the agent would now run.
func (b *box) reportSettingsChanges() {
	const maxFiles, maxLines, maxWidth = 20, 20, 300
	path := b.folder.Path(settingsSnapshot)
	if !disk.Exists(path) {
		return
	}
	before, readErr := agent.ReadSnapshot(path)
	if !errors.Is(readErr, ui.ErrNewerFormat) {
		defer os.Remove(path)
	}
	watched, err := agent.Lookup(b.record.Agent)
	var changes []agent.Change
	keepDir := filepath.Join(b.Dirs.State, "earlier-settings", time.Now().Format("2006-01-02T150405")+"-"+disk.RandomName()[:4])
	if err = errors.Join(readErr, err); err == nil {
		changes, err = b.watcher(watched).Changes(before, keepDir)
	}
	if err != nil {
		b.Streams.Warn("cannot tell whether %s's hooks, plugins or MCP servers changed: %v", b.record.Agent, err)
	}
	if len(changes) > 0 {
		b.Streams.Warn("%s's hook, plugin or MCP settings changed during the session; they also apply outside the box", watched.Name)
	}
	for _, change := range changes[:min(len(changes), maxFiles)] {
		b.Streams.Detail("%s %s", change.Verb, change.Path)
		for _, line := range change.Lines[:min(len(change.Lines), maxLines)] {
			b.Streams.Detail("  %.*s", maxWidth, line)
		}
		if more := len(change.Lines) - maxLines; more > 0 {
			b.Streams.Detail("  and %s more", ui.Count(more, "line"))
		}
		if change.Earlier != "" {
			b.Streams.Detail("  earlier copy: %s", change.Earlier)
		}
	}
	if more := changes[min(len(changes), maxFiles):]; len(more) > 0 {
		b.Streams.Detail("and %s more", ui.Count(len(more), "file"))
		if slices.ContainsFunc(more, func(change agent.Change) bool { return change.Earlier != "" }) {
			b.Streams.Detail("  earlier copies: %s", keepDir)
		}
	}
}

// snapshotSettings notes those settings before a session.
func (b *box) snapshotSettings(of agent.Agent) error {
	if len(of.Folders) == 0 {
		return nil
	}
	snapshot, err := b.watcher(of).Snapshot()
	if err != nil {
		b.Streams.Warn("changes to %s's hooks, plugins and MCP servers will not be reported: %v", of.Name, err)
		return nil
	}
	return disk.WriteJSON(b.folder.Path(settingsSnapshot), snapshot)
}
