package session

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/network"
	"agentbox/launcher/internal/services"
	"agentbox/runtime"
)

// RemoveContainer is the operation that removes the box's container, so that a new one can take its place.
type RemoveContainer struct {
	// EndsSession is true if a session runs in the container.
	EndsSession bool
}

func (r RemoveContainer) Describe() []string {
	if r.EndsSession {
		return []string{"stop the box, and all that runs in it"}
	}
	return []string{"remove the kept container"}
}

func (r RemoveContainer) Apply(ctx context.Context, t *apply.Target) error {
	b := t.Box
	owner, err := b.Host.ChooseBackend(ctx, b.Record.Engine) // the new container may get another backend
	if err != nil {
		return err
	}
	if r.EndsSession {
		b.Streams.Say("restarting box %s, which ends all that runs in it", b.Record.Name)
		if err := owner.Stop(ctx, b.Container.Name, box.StopGrace); err != nil {
			return err
		}
	} else {
		b.Streams.Say("removing the kept container %s", b.Container.Name)
	}
	if err := owner.Remove(ctx, b.Container.Name); err != nil {
		return err
	}
	b.Container = nil
	return Close(ctx, b)
}

// EraseBox is the operation that removes all that a box had before, and anything that a killed launch has left in its folder.
type EraseBox struct {
	apply.HostOnly
	// PendingCommand is the command whose change is still pending, if any.
	PendingCommand []string
}

func (e EraseBox) Describe() []string {
	if len(e.PendingCommand) == 0 {
		return nil
	}
	return []string{"drop the pending change"}
}

func (e EraseBox) Apply(ctx context.Context, t *apply.Target) error {
	b := t.Box
	if len(e.PendingCommand) > 0 {
		b.Streams.Say("dropping the pending change of %s", ui.Quote(e.PendingCommand...))
	}
	if b.Record != nil {
		if err := Erase(ctx, b); err != nil {
			return err
		}
	}
	b.Record, b.Git = nil, nil
	return b.RemoveTree(ctx, b.Folder.Dir, t.Image.Tag)
}

// OpenRecord is the operation that fills in the box's record for a session. Its undo takes back all that later
// operations do to the box's folder, and removes the containers that they make.
type OpenRecord struct {
	apply.HostOnly
	Identity                  state.Identity
	Agent, Engine, Image, Net string
	Safe                      bool
	Flags                     []string
	// LastLaunch replaces the one in the record, unless it is nil or the launch is OneOff.
	LastLaunch *state.LastLaunch
	OneOff     bool
	// Env are the session's variables. The record gets the names of those that come from the host.
	Env []config.Variable
	// KeptContainer is true if the session is to run in the box's kept container. Remote is true on another machine's backend.
	KeptContainer, Remote bool
}

func (OpenRecord) Describe() []string { return []string{"write the box's record and files"} }

func (o OpenRecord) Apply(_ context.Context, t *apply.Target) error {
	b := t.Box
	newFolder := t.NewFolder || !disk.Exists(b.Folder.Dir)
	gatewayBefore, gatewayErr := b.Supervisor().Load()
	_, settingsErr := agent.ReadSnapshot(agents.SnapshotFile(b))
	for _, err := range []error{gatewayErr, settingsErr} {
		if errors.Is(err, ui.ErrNewerFormat) {
			return err
		}
	}
	if b.Record == nil {
		b.Record = &state.Record{Created: time.Now()}
	}
	before := *b.Record
	t.OnFailure(func(ctx context.Context) error {
		o.removeContainer(ctx, b)
		b.Supervisor().Stop()
		if gatewayErr == nil {
			_ = b.Supervisor().Save(gatewayBefore)
		}
		return o.restore(ctx, b, before, newFolder)
	})

	record := b.Record
	record.Identity, record.RepositoryStamp = o.Identity, state.FolderStamp(o.Identity.Repository)
	record.Agent, record.Engine, record.Image, record.Net = o.Agent, o.Engine, o.Image, o.Net
	record.Safe, record.Flags, record.Started, record.Forwarded = o.Safe, o.Flags, time.Now(), nil
	if o.LastLaunch != nil && (record.LastLaunch == nil || !o.OneOff) {
		record.LastLaunch = o.LastLaunch
	}
	for _, variable := range o.Env {
		if variable.Value == os.Getenv(variable.Name) && variable.Origin != network.Origin {
			record.Forwarded = append(record.Forwarded, variable.Name)
		}
	}
	return nil
}

// removeContainer removes a new container that a failed start has left.
func (o OpenRecord) removeContainer(ctx context.Context, b *box.Box) {
	if o.KeptContainer {
		return
	}
	if b.Record.Container != nil {
		if found, _ := b.Backend.FindContainer(ctx, b.Record.Container.Name); b.Owns(found) && !found.Running {
			_ = b.Backend.Remove(ctx, found.Name)
		}
	}
	b.RemoveMountpoints()
}

// restore stops the services, and puts the earlier record back. A box that was new goes altogether.
func (o OpenRecord) restore(ctx context.Context, b *box.Box, before state.Record, newFolder bool) error {
	services.Stop(ctx, b)
	if newFolder || o.Remote {
		if err := services.Remove(ctx, b); err != nil {
			return err
		}
	}
	if newFolder {
		if b.Git != nil {
			b.Git.Unpin(ctx)
		}
		b.Record = nil
		return disk.RemoveAll(b.Folder.Dir)
	}
	_ = os.Remove(agents.SnapshotFile(b))
	before.Identity, before.Owned = o.Identity, b.Record.Owned
	b.Record = &before
	return b.Save()
}

// ResetOutbox is the operation that empties the outbox for a new container.
type ResetOutbox struct{ NewImage bool }

func (ResetOutbox) Describe() []string { return nil }

func (r ResetOutbox) Apply(_ context.Context, t *apply.Target) error {
	return mailbox.Reset(t.Box.Folder, r.NewImage)
}

// ClearOutbox is the operation that removes the outbox's files whose names start with Prefix.
type ClearOutbox struct{ Prefix string }

func (ClearOutbox) Describe() []string { return nil }

func (c ClearOutbox) Apply(_ context.Context, t *apply.Target) error {
	return mailbox.Clear(t.Box.Folder, func(name string) bool { return strings.HasPrefix(name, c.Prefix) })
}

// InboxFile is a file that a session needs in its inbox.
type InboxFile struct {
	Name    string
	Content []byte
	// CopyOf names a file of the host whose content to take instead, if that can be read.
	CopyOf string
	// Mode is 0 for a file that only the box's user reads.
	Mode fs.FileMode
}

// WriteFiles is the operation that writes the inbox, and makes all that the container's mounts need on the host.
type WriteFiles struct {
	apply.HostOnly
	Files []InboxFile
	// Remove names files or folders in the inbox that an earlier session may have had.
	Remove []string
	Mounts []runtime.Mount
}

func (WriteFiles) Describe() []string { return nil }

func (w WriteFiles) Apply(_ context.Context, t *apply.Target) error {
	inbox := t.Box.Folder.Inbox()
	errs := []error{os.MkdirAll(filepath.Join(inbox, mailbox.EmptyFolder), 0o700)}
	for _, name := range w.Remove {
		errs = append(errs, os.RemoveAll(filepath.Join(inbox, name)))
	}
	for _, file := range w.Files {
		errs = append(errs, file.write(inbox))
	}
	for _, mount := range w.Mounts {
		if disk.IsWithin(t.Box.Host.Dirs.State, mount.Source) && !disk.Exists(mount.Source) {
			errs = append(errs, os.MkdirAll(mount.Source, 0o700))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return t.Box.MakeMountpoints(w.Mounts)
}

func (f InboxFile) write(inbox string) (err error) {
	path := filepath.Join(inbox, f.Name)
	if f.CopyOf != "" {
		if f.Content, err = os.ReadFile(f.CopyOf); err != nil {
			return nil //nolint:nilerr // the box does without the file
		}
	}
	if err := disk.WriteIfChanged(path, f.Content); err != nil || f.Mode == 0 {
		return err
	}
	if dir := filepath.Dir(path); dir != inbox {
		err = os.Chmod(dir, 0o755)
	}
	return errors.Join(err, os.Chmod(path, f.Mode))
}
