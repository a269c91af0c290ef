// Package remote moves a box's files to a backend on another machine, and back.
//
// There, each folder of the plan is a volume that lasts for one session. The volumes are filled before the session and
// read after it, so the rest of agentbox sees an ordinary box that has ended.
package remote

import (
	"context"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/guestfiles"
	"agentbox/internal/image"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/mailbox"
	"agentbox/runtime"
)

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

// AddPrograms is the operation that puts the guest and the agent into the image, for a backend that has no lasting volume for them.
type AddPrograms struct {
	Guest guestfiles.Files
	Agent *image.AgentInstall
}

func (AddPrograms) Describe() []string {
	return []string{"add agentbox and the agent to the image, unless that has been done"}
}

func (a AddPrograms) Apply(ctx context.Context, t *apply.Target) (err error) {
	if err = a.Guest.Install(); err == nil {
		t.Image, err = t.Builder.WithPrograms(ctx, t.Image, a.Guest.Dir, a.Agent)
	}
	return err
}

// Send is the operation that fills the volumes. The branch goes as the pack in the inbox, and is checked out over there.
type Send struct {
	// Places are the repositories in the workspace.
	Places    []boxgit.Place
	Machine   string
	Container runtime.Spec
	// Links maps a path in a volume to the folder of the image that it is to lead to.
	Links map[string]string
}

func (s Send) Describe() []string { return []string{"send the branch to " + s.Machine} }

func (s Send) Apply(ctx context.Context, t *apply.Target) error {
	b, remote := t.Box, t.Box.Record.Container.Remote
	if uncommitted, err := b.Git.Uncommitted(ctx); err != nil || len(uncommitted) > 0 {
		return errors.Join(err, ui.Fail("the worktree %s has uncommitted changes, which would not go to the other machine", b.Record.Workspace).
			Hint("commit them"))
	}
	there := volumesOf(b)
	helper, err := there.create(ctx, t, s.Container)
	if err != nil {
		return err
	}
	reader, writer := io.Pipe()
	packed := make(chan error, 1)
	go func() { packed <- errors.Join(disk.Pack(writer, remote.Folders(false)), writer.Close()) }()
	b.Streams.Say("sending the branch to %s", s.Machine)
	var answer strings.Builder
	err = there.fill(ctx, "set -e; tar -xpf - -C / --no-same-owner\n", s.script(remote.Workdir, remote.Targets()), reader, &answer)
	_ = reader.Close()
	if packErr := <-packed; !errors.Is(packErr, io.ErrClosedPipe) {
		err = errors.Join(packErr, err)
	}
	if err == nil && !strings.HasSuffix(answer.String(), endMark) {
		err = errCutOff
	}
	if err != nil {
		return ui.Fail("cannot send the branch to %s: %w", s.Machine, err)
	}
	remote.Helper, remote.Tips = helper, b.Git.Agreed()
	return b.Save()
}

// script completes the folders that have been unpacked, and checks the branch out.
func (s Send) script(workdir string, folders []string) string {
	script := "set -e\n" + ui.Quote(append([]string{"mkdir", "-p"}, folders...)...) + "\n"
	for _, link := range slices.Sorted(maps.Keys(s.Links)) { // outside the volumes, the image has the link itself
		script += ui.Quote("test", "-e", link) + " || " + ui.Quote("ln", "-s", s.Links[link], link) + "\n"
	}
	// The top of a volume may belong to root, and git would then refuse to work there.
	script += "printf '[safe]\\n\\tdirectory = *\\n' >>" + path.Join(mailbox.Inbox, "git/main/system-config") + "\n"
	for _, place := range s.Places {
		tree, gitDir := ui.Quote(path.Join(workdir, place.Path)), path.Join(boxgit.BoxDirs, place.Key())
		script += "mkdir -p " + tree + "; cd " + tree + "; echo gitdir: " + gitDir + " >.git\n"
		script += "git --git-dir=" + gitDir + " checkout-index --all --force --index\n"
	}
	return script + printEndMark
}
