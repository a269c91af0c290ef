package session

import (
	"context"
	"os"
	"time"

	"agentbox/internal/disk"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
	"agentbox/runtime"
)

// Refresh collects a live box's new commits and counts its changed files, for a process that has no user to talk to.
// It gives way to any command that is using the box, and reports whether it has got its turn.
func Refresh(ctx context.Context, host *box.Host, id string) (done bool) {
	impatient, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	host.Background = true
	b, err := host.Open(impatient, id)
	if err != nil {
		return false
	}
	defer b.Unlock()
	if b.Record == nil || b.Record.Session == nil || mailbox.SessionRun(b.Folder, b.Record.Session).Ended() {
		return true
	}
	if b.IsRemote() || b.Record.Import != nil { // git may look at an imported workspace only after a check of its tripwire
		return true
	}
	g, err := b.OpenGit()
	if err != nil || g.Main() == nil {
		return true
	}
	if g.RefsChanged() && b.NeedBackend(ctx) == nil {
		collectForLater(ctx, b)
	}
	b.Unlock()        // counting takes long in a large workspace
	g.ReadOnly = true // the user's own git must not find the index locked
	_, _ = g.Uncommitted(ctx)
	return ctx.Err() != nil || saveCount(ctx, b, g.Dirty, g.Changed)
}

// patience is how long a background process waits for a box's lock.
const patience = 20 * time.Millisecond

// saveCount notes the uncommitted files for ls, and reports whether it has got its turn.
func saveCount(ctx context.Context, b *box.Box, dirty bool, changed int) bool {
	impatient, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if b.Lock(impatient) != nil {
		return false
	}
	if b.Record == nil || b.Record.Session == nil {
		return true
	}
	if g, err := b.OpenGit(); err == nil {
		g.Dirty, g.Changed = dirty, changed
		_ = g.Save()
	}
	return true
}

// collectForLater leaves what there is to say of the commits for the user's next command on the box. A failure is left out, since that
// command collects again.
func collectForLater(ctx context.Context, b *box.Box) {
	said, err := os.CreateTemp(b.Folder.Dir, "saying-")
	if err != nil {
		return
	}
	defer os.Remove(said.Name())
	defer said.Close()
	b.Streams.Err, b.WillSummarize = said, true
	b.Container = &runtime.Container{Name: b.Record.Container.Name, Running: true}
	b.Git.Unattended = true
	b.RestoreGitFiles()
	warnings, _ := os.ReadFile(said.Name())
	b.CollectCommits(ctx, box.Collection{})
	if b.CollectErr == nil {
		warnings, _ = os.ReadFile(said.Name())
	}
	if len(warnings) > 0 {
		earlier, _ := os.ReadFile(b.Folder.Path(box.UnsaidFile))
		_ = disk.Write(b.Folder.Path(box.UnsaidFile), append(earlier[:min(len(earlier), 64<<10)], warnings...), 0o600)
	}
}
