package agents

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
)

// SnapshotFile holds the agent's hooks, plugins and MCP servers as they were before the box's session.
func SnapshotFile(b *box.Box) string { return b.Folder.Path("agent-settings.json") }

func watcher(b *box.Box, of agent.Agent) agent.Watcher {
	return agent.Watcher{Agent: of, Home: b.Host.Dirs.Home, Dir: filepath.Join(b.Host.Dirs.State, "agent-settings")}
}

// SnapshotSettings is the operation that writes SnapshotFile, for a box that shares the user's own agent folders.
type SnapshotSettings struct {
	apply.HostOnly
	Agent agent.Agent
}

func (SnapshotSettings) Describe() []string { return nil }

func (s SnapshotSettings) Apply(_ context.Context, t *apply.Target) error {
	snapshot, err := watcher(t.Box, s.Agent).Snapshot()
	if err != nil {
		t.Box.Streams.Warn("changes to %s's hooks, plugins and MCP servers will not be reported: %v", s.Agent.Name, err)
		return nil
	}
	return disk.WriteJSON(SnapshotFile(t.Box), snapshot)
}

// ReportSettingsChanges tells the user what the host's copy of the agent would run that it did not before the session.
func ReportSettingsChanges(b *box.Box) {
	const maxFiles = 20
	if !disk.Exists(SnapshotFile(b)) {
		return
	}
	before, readErr := agent.ReadSnapshot(SnapshotFile(b))
	if !errors.Is(readErr, ui.ErrNewerFormat) {
		defer os.Remove(SnapshotFile(b))
	}
	watched, err := agent.Lookup(b.Host.Dirs, b.Record.Agent)
	var changes []agent.Change
	keepDir := filepath.Join(b.Host.Dirs.State, "earlier-settings", time.Now().Format("2006-01-02T150405")+"-"+disk.RandomName()[:4])
	if err = errors.Join(readErr, err); err == nil {
		changes, err = watcher(b, watched).Changes(before, keepDir)
	}
	if err != nil {
		b.Streams.Warn("cannot tell whether %s's hooks, plugins or MCP servers changed: %v", b.Record.Agent, err)
	}
	if len(changes) > 0 {
		b.Streams.Warn("%s's hook, plugin or MCP settings changed during the session; they also apply outside the box", watched.Name)
	}
	shown := min(len(changes), maxFiles)
	for _, change := range changes[:shown] {
		sayChange(b.Streams, change)
	}
	if more := changes[shown:]; len(more) > 0 {
		b.Streams.Detail("and %s more", ui.Count(len(more), "file"))
		if slices.ContainsFunc(more, func(change agent.Change) bool { return change.Earlier != "" }) {
			b.Streams.Detail("  earlier copies: %s", keepDir)
		}
	}
}

func sayChange(streams ui.Streams, change agent.Change) {
	const maxLines, maxWidth = 20, 300
	streams.Detail("%s %s", change.Verb, change.Path)
	for _, line := range change.Lines[:min(len(change.Lines), maxLines)] {
		streams.Detail("  %.*s", maxWidth, line)
	}
	if more := len(change.Lines) - maxLines; more > 0 {
		streams.Detail("  and %s more", ui.Count(more, "line"))
	}
	if change.Earlier != "" {
		streams.Detail("  earlier copy: %s", change.Earlier)
	}
}
