package session

import (
	"bytes"
	"context"
	"os"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/supervisor"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/remote"
	"agentbox/runtime"
)

// Refresh does what is due for a live box, in a process that has no user to talk to.
// It gives way to any command that is using the box, and reports whether it has got its turn.
func Refresh(ctx context.Context, host *box.Host, id string, due supervisor.Due) (done bool) {
	host.Background = true
	b := host.Peek(id, nil)
	defer b.Unlock()
	if due.Checkpoint != "" {
		return saveInBackground(ctx, b, due)
	}
	if !tryLock(ctx, b) {
		return false
	}
	if hasLiveGit(b) && b.NeedBackend(ctx) == nil {
		b.Container = &runtime.Container{Name: b.Record.Container.Name, Running: true}
		sayLater(b, func() (worthSaying bool) { return exchangeCommits(ctx, b) })
	}
	return true
}

func tryLock(ctx context.Context, b *box.Box) bool {
	impatient, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	return b.Lock(impatient) == nil
}

// hasLiveGit opens the git state of a box whose session goes on.
func hasLiveGit(b *box.Box) bool {
	if b.Record == nil || b.Record.Session == nil || mailbox.SessionRun(b.Folder, b.Record.Session).Ended() {
		return false
	}
	g, err := b.OpenGit()
	return err == nil && g.Main() != nil
}

// exchangeCommits collects the box's new commits, and gives it the user's. A failure is not worth saying, since the user's next
// command collects again.
func exchangeCommits(ctx context.Context, b *box.Box) (worthSaying bool) {
	b.WillSummarize, b.Git.Unattended = true, true
	if b.IsRemote() {
		return remote.CollectLive(ctx, b) == nil
	}
	if b.Git.RefsChanged() {
		b.CollectCommits(ctx, box.Collection{})
	}
	return b.CollectErr == nil && b.Deliver(ctx) == nil
}

// saveInBackground takes the box's lock only to note the uncommitted files for ls, since saving can take long.
func saveInBackground(ctx context.Context, b *box.Box, due supervisor.Due) (done bool) {
	b.Record, _ = b.Folder.Load()
	if !hasLiveGit(b) || b.IsRemote() {
		return true
	}
	b.Git.ReadOnly = true // the user's own git must not find the index locked
	_, saveErr := b.SaveCheckpoint(ctx, due.Checkpoint, due.Prompt)
	dirty, changed := b.Git.Dirty, b.Git.Changed
	if ctx.Err() != nil || !tryLock(ctx, b) {
		return false
	}
	if !hasLiveGit(b) {
		return true
	}
	sayLater(b, func() bool {
		b.WarnOfCheckpoint(saveErr)
		return true
	})
	if b.Git.Dirty != dirty || b.Git.Changed != changed {
		b.Git.Dirty, b.Git.Changed = dirty, changed
		_ = b.Git.Save()
	}
	return true
}

// sayLater leaves the messages of work for the user's next command on the box, unless they are waiting there already.
func sayLater(b *box.Box, work func() (worthSaying bool)) {
	said, err := os.CreateTemp(b.Folder.Dir, "saying-")
	if err != nil {
		return
	}
	defer os.Remove(said.Name())
	defer said.Close()
	b.Streams.Err = said
	b.RestoreGitFiles()
	messages, _ := os.ReadFile(said.Name())
	if work() {
		messages, _ = os.ReadFile(said.Name())
	}
	if earlier, _ := os.ReadFile(b.Folder.Path(box.UnsaidFile)); !bytes.Contains(earlier, messages) {
		_ = disk.Write(b.Folder.Path(box.UnsaidFile), append(earlier[:min(len(earlier), 64<<10)], messages...), 0o600)
	}
}
