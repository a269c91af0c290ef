// Package remote moves a box's files to a backend on another machine, and back.
//
// There, each folder of the plan is a volume that lasts for one session. The volumes are filled before the session and
// read after it, so the rest of agentbox sees an ordinary box that has ended.
package remote

import (
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/backend"
	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/driver"
	"agentbox/internal/image"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/services"
	"agentbox/runtime"
)

// runScript runs a helper that has the box's volumes where the box has them.
func runScript(ctx context.Context, b *box.Box, spec runtime.Spec, stdin io.Reader, stdout io.Writer) error {
	remote := b.Record.Container.Remote
	for _, volume := range remote.Volumes {
		spec.Mounts = append(spec.Mounts, runtime.Mount{Type: "volume", Source: volume.Name, Target: volume.Target})
	}
	return box.Helper{Backend: b.Backend, Image: remote.Helper, User: remote.User}.Run(ctx, spec, stdin, stdout, nil)
}

// DropGitDir is the operation that leaves the box without a private git dir, so that it gets a new one with just the branch.
type DropGitDir struct{ apply.HostOnly }

func (DropGitDir) Describe() []string { return nil }

func (DropGitDir) Apply(_ context.Context, t *apply.Target) error {
	g, err := t.Box.OpenGit()
	if err != nil {
		return err
	}
	var warnings []string
	err = g.DropPrivateDirs(&warnings)
	t.Box.Streams.Tell(nil, warnings)
	return err
}

// Send is the operation that fills the volumes. The branch goes as the pack in the inbox, and is checked out over there.
type Send struct {
	// Places are the repositories in the workspace.
	Places  []boxgit.Place
	Machine string
}

func (s Send) Describe() []string { return []string{"send the branch to " + s.Machine} }

func (s Send) Apply(ctx context.Context, t *apply.Target) error {
	b, remote := t.Box, t.Box.Record.Container.Remote
	if uncommitted, err := b.Git.Uncommitted(ctx); err != nil || len(uncommitted) > 0 {
		return errors.Join(err, ui.Fail("the worktree %s has uncommitted changes, which would not go to the other machine", b.Record.Workspace).
			Hint("commit them"))
	}
	helper, err := box.BuiltInHelper(ctx, t.Builder)
	if err != nil {
		return err
	}
	remote.Helper, remote.Tips = helper.Image, b.Git.Agreed()
	// What a killed attempt has left must not mix with this one.
	if err := errors.Join(b.Save(), b.Backend.RemoveAll(ctx, backend.Volume, remote.Names())); err != nil {
		return err
	}
	unpack := "set -e; tar -xpf - -C / --no-same-owner\n"
	for _, volume := range remote.Volumes {
		unpack += ui.Quote("chown", "-R", remote.User.String(), volume.Target) + "\n"
	}
	checkOut := "set -e\n"
	for _, place := range s.Places {
		tree := ui.Quote(path.Join(remote.Workdir, place.Path))
		checkOut += "mkdir -p " + tree + "; cd " + tree + "; echo gitdir: " + path.Join(boxgit.BoxDirs, place.Key()) + " >.git\n"
		checkOut += "git checkout-index --all --force --index\n"
	}
	uid, gid, _ := strings.Cut(remote.User.String(), ":")
	script := unpack + ui.Quote("setpriv", "--reuid", uid, "--regid", gid, "--clear-groups", image.Bash, "-c", checkOut)

	reader, writer := io.Pipe()
	packed := make(chan error, 1)
	go func() { packed <- errors.Join(disk.Pack(writer, remote.Folders(false)), writer.Close()) }()
	b.Streams.Say("sending the branch to %s", s.Machine)
	err = runScript(ctx, b, runtime.Spec{AsRoot: true, Entry: image.Script(script)}, reader, nil)
	if err = errors.Join(err, reader.Close(), <-packed); err != nil {
		return ui.Fail("cannot send the branch to %s: %w", s.Machine, err)
	}
	return nil
}

// Fetch brings back the outbox and the conversation. Only commits travel, so it first commits the uncommitted work over there.
func Fetch(ctx context.Context, b *box.Box, run mailbox.Run) error {
	remote := b.Record.Container.Remote
	g, err := b.OpenGit()
	if err = errors.Join(err, b.NeedBackend(ctx)); err != nil || remote.Fetched || remote.Helper == "" {
		return err
	}
	machine := b.Backend.Capabilities().Elsewhere
	if there, err := b.Backend.Existing(ctx, backend.Volume, remote.Names()); err != nil || len(there) < len(remote.Volumes) {
		b.Streams.Warn("the box's volumes on %s are gone", machine)
		g.MayHaveCommits = g.MayHaveCommits && err != nil
		return errors.Join(err, g.Save())
	}
	folders := remote.Folders(true)
	script := "agentbox_in=" + mailbox.Inbox + " agentbox_out=" + mailbox.Outbox + " agentbox_run=" + run.ID + "\n"
	script += ". $agentbox_in/git.sh\nagentbox_git_begin main\n"
	for _, repo := range slices.Backward(g.Repos) {
		gitDir := path.Join(boxgit.BoxDirs, repo.Key())
		script += "(cd " + ui.Quote(path.Join(remote.Workdir, repo.Path)) + " && dir=" + gitDir + " && agentbox_git add --all &&\n" +
			"{ agentbox_git diff --cached --quiet || agentbox_git commit --quiet -m 'Commit the loose work'; }) >&2 || exit\n"
		folders[path.Join(gitDir, "lfs")] = filepath.Join(boxgit.PrivateDir(b.Folder, repo.Place), "lfs")
	}
	script += "agentbox_git_report >&2\ntar -cf - --ignore-failed-read -C /"
	for target := range folders {
		script += " " + ui.Quote(target[1:])
	}
	if err := unpackOutput(ctx, b, script, folders); err != nil {
		return ui.Fail("cannot fetch the work of box %s from %s: %w", b.Record.Name, machine, err).
			Hint("it is in the volumes agentbox-%s-* there, and the next command on the box tries again", b.Host.EngineID(b.Record.ID))
	}
	remote.Fetched = true
	return b.Save()
}

// unpackOutput runs a script that prints a tar archive, and unpacks that into folders.
func unpackOutput(ctx context.Context, b *box.Box, script string, folders map[string]string) error {
	const maxSize, maxPadding = 8 << 30, 1 << 20
	reader, writer := io.Pipe()
	unpacked := make(chan error, 1)
	go func() {
		err := disk.Unpack(io.LimitReader(reader, maxSize), folders)
		if err == nil {
			_, _ = io.CopyN(io.Discard, reader, maxPadding)
		}
		_ = reader.Close()
		unpacked <- err
	}()
	err := runScript(ctx, b, runtime.Spec{Hardened: true, Entry: image.Script(script)}, nil, writer)
	return errors.Join(err, writer.Close(), <-unpacked)
}

// MakeLocal turns the box into one of this machine, once its commits have been collected.
func MakeLocal(ctx context.Context, b *box.Box) {
	if b.CollectErr != nil || b.Git == nil || b.Backend == nil {
		return
	}
	var warnings []string
	if err := errors.Join(b.Git.CheckOut(ctx, b.Record.Container.Remote.Tips), b.Git.DropPrivateDirs(&warnings)); err != nil {
		warnings = append(warnings, "the branch has the work, but the files in "+b.Record.Workspace+" do not: "+err.Error())
	}
	if err := services.Remove(ctx, b); err != nil {
		warnings = append(warnings, err.Error())
	} else {
		b.Record.Owned = nil
	}
	b.Streams.Tell(nil, warnings)
	b.Record.Engine, b.Backend = b.Backend.Name(), nil
}

// RelayTranscript keeps the local outbox's copy of the transcript up to date, for those who watch. Fetch brings the whole file.
func RelayTranscript(ctx context.Context, b *box.Box) (stop func()) {
	file, err := os.Create(filepath.Join(b.Folder.Outbox(), driver.TranscriptFile))
	if err != nil {
		return func() {}
	}
	defer file.Close()
	if b.NeedBackend(ctx) != nil {
		return func() {}
	}
	tail := []string{"tail", "-c", "+1", "-F", path.Join(mailbox.Outbox, driver.TranscriptFile)}
	client, err := b.Backend.Connect(ctx, backend.Exec{Container: b.Record.Container.Name, Command: tail}, proc.Command{Stdout: file})
	if err != nil {
		return func() {}
	}
	return func() {
		client.Kill()
		_, _ = client.Wait()
	}
}
