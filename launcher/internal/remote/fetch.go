package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/internal/backend"
	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/services"
	"agentbox/runtime"
)

// A script's output ends with endMark, because a client may report success for a connection that was cut.
const (
	endMark      = "agentbox-end"
	printEndMark = "printf " + endMark + "\n"
)

var errCutOff = fmt.Errorf("the connection was cut, as if the backend were %w", runtime.ErrNotWorking)

// scriptStart gives a script the functions of git.sh, for a run's report.
func scriptStart(runID string) string {
	return "agentbox_in=" + mailbox.Inbox + " agentbox_out=" + mailbox.Outbox + " agentbox_run=" + runID + "\n. $agentbox_in/git.sh\n"
}

// returning maps the folders that come back to their places on this machine.
func returning(b *box.Box) map[string]string {
	folders := b.Record.Container.Remote.Folders(true)
	for _, repo := range b.Git.Repos {
		folders[path.Join(boxgit.BoxDirs, repo.Key(), "lfs")] = filepath.Join(boxgit.PrivateDir(b.Folder, repo.Place), "lfs")
	}
	return folders
}

// printArchive returns the end of a script that prints folders as a tar archive. More are further words for tar, as the shell reads them.
func printArchive(folders map[string]string, more string) string {
	script := "cd /; wanted=()\n"
	for target := range folders {
		script += "[[ ! -e " + ui.Quote(target) + " ]] || wanted+=(" + ui.Quote(target[1:]) + ")\n"
	}
	// Status 1 means that a file has changed meanwhile.
	return script + `tar -cf - --ignore-failed-read "${wanted[@]}" ` + more + " || (($? == 1)) || exit\n" + printEndMark
}

// Fetch brings back the outbox and the conversation. Only commits travel, so it first commits the uncommitted work over there.
func Fetch(ctx context.Context, b *box.Box, run mailbox.Run) error {
	remote := b.Record.Container.Remote
	g, err := b.OpenGit()
	if err = errors.Join(err, b.NeedBackend(ctx)); err != nil || remote.Fetched {
		return err
	}
	there, machine := volumesOf(b), b.Backend.Capabilities().Elsewhere
	exist, err := there.exist(ctx)
	if err != nil {
		return err
	}
	if isFilled := remote.Helper != ""; !exist || !isFilled {
		if isFilled {
			b.Streams.Warn("the box's files in %s are gone; the commits that had already reached your repository stay there", machine)
		}
		g.MayHaveCommits = false
		return g.Save()
	}
	script := scriptStart(run.ID) + "agentbox_git_begin main\n"
	for _, repo := range slices.Backward(g.Repos) {
		script += "(cd " + ui.Quote(path.Join(remote.Workdir, repo.Path)) + " && dir=" + path.Join(boxgit.BoxDirs, repo.Key()) +
			" || exit\nagentbox_git add --all --ignore-errors\n" +
			"{ agentbox_git diff --cached --quiet || agentbox_git commit --quiet -m 'Commit the loose work'; }) >&2 || exit\n"
	}
	folders := returning(b)
	script += "agentbox_git_report >&2\n" + printArchive(folders, "")
	if err := unpackOutput(b, folders, func(out io.Writer) error { return there.run(ctx, script, out) }); err != nil {
		return ui.Fail("cannot fetch the work of box %s from %s: %w", b.Record.Name, machine, err).
			Hint("it stays there, and the next command on the box tries again")
	}
	remote.Fetched = true
	return b.Save()
}

// CollectLive collects the commits of a box that is running, and the conversation that has led to them. The box must be locked,
// with its git state open.
func CollectLive(ctx context.Context, b *box.Box) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute) // the user's commands wait for the box's lock meanwhile
	defer cancel()
	runID := disk.RandomName()
	// The box's inbox is read-only, so the report reads from another folder which commits the host has by now.
	script := scriptStart(runID) + "agentbox_in=$(mktemp -d /dev/shm/.agentbox.XXXXXX)\n" +
		`trap 'rm -rf "$agentbox_in" "$agentbox_out/$agentbox_run".*' EXIT` + "\n"
	for _, repo := range b.Git.Repos {
		if repo.Private != nil {
			dir := "$agentbox_in/git/" + repo.Key()
			script += "mkdir -p " + dir + "; echo " + strings.Join(b.Git.KnownObjects(repo), " ") + " >" + dir + "/known\n"
		}
	}
	folders := returning(b)
	delete(folders, mailbox.Outbox) // the session's status must not arrive before its work
	script += "agentbox_git_report >&2\n" + printArchive(folders, `"${agentbox_out#/}/$agentbox_run".*`)
	reports, err := os.MkdirTemp(b.Folder.Dir, "report-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(reports)
	folders[mailbox.Outbox] = reports
	if err := unpackOutput(b, folders, func(out io.Writer) error { return runInBox(ctx, b, script, out) }); err != nil {
		return err
	}
	defer b.Git.DropReport(runID)
	for _, file := range disk.List(reports) {
		if name := filepath.Base(file); strings.HasPrefix(name, runID+".") {
			_ = os.Rename(file, filepath.Join(b.Folder.Outbox(), name))
		}
	}
	b.CollectCommits(ctx, box.Collection{RunID: runID})
	return errors.Join(b.CollectErr, checkOut(ctx, b), b.Save())
}

func runInBox(ctx context.Context, b *box.Box, script string, out io.Writer) error {
	call := backend.Exec{Container: b.Record.Container.Name, Command: image.Script(`eval "$(cat)"`)}
	client, err := b.Backend.Connect(ctx, call, proc.Command{Stdin: strings.NewReader(script), Stdout: out})
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, client.Kill)()
	_, err = client.Wait()
	return err
}

// unpackOutput runs a script that ends with printArchive, and unpacks that archive into folders. It unpacks nothing of an archive that
// is not whole, since a task's result must never arrive without its work.
func unpackOutput(b *box.Box, folders map[string]string, run func(out io.Writer) error) error {
	const maxSize = 8 << 30
	archive, err := os.CreateTemp(b.Folder.Dir, "archive-")
	if err != nil {
		return err
	}
	defer archive.Close()
	if err := os.Remove(archive.Name()); err != nil {
		return err
	}
	reader, writer := io.Pipe()
	ran := make(chan error, 1)
	go func() { ran <- errors.Join(run(writer), writer.Close()) }()
	size, err := io.Copy(archive, io.LimitReader(reader, maxSize))
	_ = reader.Close()
	if size == maxSize {
		err = errors.New("it is larger than the limit of 8 GiB")
	}
	if err = cmp.Or(err, <-ran); err != nil {
		return err
	}
	end := make([]byte, len(endMark))
	_, _ = archive.ReadAt(end, size-int64(len(end)))
	if string(end) != endMark {
		return errCutOff
	}
	return disk.Unpack(io.NewSectionReader(archive, 0, size), folders)
}

// checkOut brings the worktree's files up to the commits that have been collected.
func checkOut(ctx context.Context, b *box.Box) error {
	remote := b.Record.Container.Remote
	err := b.Git.CheckOut(ctx, remote.Tips)
	if err == nil {
		remote.Tips = b.Git.Agreed()
	}
	return err
}

// MakeLocal turns the box into one of this machine, once its commits have been collected.
func MakeLocal(ctx context.Context, b *box.Box) {
	if b.CollectErr != nil || b.Git == nil || b.Backend == nil {
		return
	}
	var warnings []string
	if err := errors.Join(checkOut(ctx, b), b.Git.DropPrivateDirs(&warnings)); err != nil {
		warnings = append(warnings, "the branch has the work, but the files in "+b.Record.Workspace+" do not: "+err.Error())
	}
	if err := services.Remove(ctx, b); err != nil {
		warnings = append(warnings, err.Error())
	} else {
		b.Record.Owned = nil
	}
	b.Streams.Tell(nil, warnings)
	b.Record.Engine, b.Backend = backend.BuilderOf(b.Backend).Name(), nil
}

// ErrNotCollected is in the error for a box whose work has been fetched, and cannot be taken into the repository.
var ErrNotCollected = errors.New("its last commits have not reached your repository")

// GiveUp makes a box one of this machine without its work from the other, if failure shows that this work cannot be had.
// It reports whether it has.
func GiveUp(ctx context.Context, b *box.Box, failure error) bool {
	if !b.IsRemote() || !errors.Is(failure, backend.ErrGone) && !errors.Is(failure, ErrNotCollected) {
		return false
	}
	g, err := b.OpenGit()
	if err != nil {
		return false
	}
	b.Streams.Warn("giving up what box %s has on another machine: %v", b.Record.Name, failure)
	b.Supervisor().Stop()
	_ = services.Remove(ctx, b)
	g.MayHaveCommits = false
	b.Record.Container, b.Record.Session, b.Record.Owned, b.Record.Engine = nil, nil, nil, ""
	return errors.Join(g.Save(), b.Save()) == nil
}
