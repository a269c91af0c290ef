// Package session follows what runs in a box, from the call that starts it to the summary at its end.
package session

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/layout"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/remote"
	"agentbox/launcher/internal/services"
	"agentbox/launcher/internal/workspace"
)

// Boxes finds boxes, and opens them with their state brought up to date. The managing commands start from it.
type Boxes struct{ *box.Host }

// OpenNamed opens the box that a BOX argument means.
func (s Boxes) OpenNamed(ctx context.Context, name string) (*box.Box, error) {
	record, err := s.Find(ctx, name)
	if err != nil {
		return nil, err
	}
	return s.OpenExisting(ctx, record)
}

// OpenExisting locks a box, mends what an accident has left, and inspects its container.
func (s Boxes) OpenExisting(ctx context.Context, record *state.Record) (*box.Box, error) {
	b, err := s.Open(ctx, record.ID)
	if err != nil {
		return nil, err
	}
	if b.Record == nil {
		b.Unlock()
		return nil, ui.Fail("box %s has just been removed", record.Name)
	}
	if err = workspace.Of(b).Repair(ctx, b); err == nil {
		b.RestoreGitFiles()
		err = Inspect(ctx, b)
	}
	if err != nil {
		b.Unlock()
		return nil, err
	}
	return b, nil
}

// OpenWork is OpenExisting with the git state open and all commits collected, also those of a session that still runs.
func (s Boxes) OpenWork(ctx context.Context, record *state.Record) (*box.Box, error) {
	b, err := s.OpenExisting(ctx, record)
	if err != nil {
		return nil, err
	}
	if _, err = b.OpenGit(); err == nil && b.Git.Main() == nil {
		err = workspace.Of(b).AdoptGit(ctx, b)
	}
	if err == nil {
		err = workspace.Of(b).Guard(ctx, b)
	}
	if err != nil {
		b.Unlock()
		return nil, err
	}
	if b.Live() && !s.DryRun {
		b.CollectCommits(ctx, box.Collection{})
	}
	return b, nil
}

// GiveUpRemote is remote.GiveUp for a box that could not be opened.
func (s Boxes) GiveUpRemote(ctx context.Context, record *state.Record, failure error) bool {
	b, err := s.Open(ctx, record.ID)
	if err != nil {
		return false
	}
	defer b.Unlock()
	return b.Record != nil && !s.DryRun && remote.GiveUp(ctx, b, failure)
}

// OpenNamedWork is OpenGitWork for a BOX argument.
func (s Boxes) OpenNamedWork(ctx context.Context, name string) (*box.Box, error) {
	record, err := s.Find(ctx, name)
	if err != nil {
		return nil, err
	}
	return s.OpenGitWork(ctx, record)
}

// OpenGitWork is OpenWork, except that it refuses a staged box, whose work is not in git.
func (s Boxes) OpenGitWork(ctx context.Context, record *state.Record) (*box.Box, error) {
	if record.Stage != nil {
		return nil, ui.Fail("box %s is staged, so it has no branch or folder of its own", record.Name).
			Hint("see its changes with `agentbox review %s`", s.Peek(record.ID, record).Argument())
	}
	return s.OpenWork(ctx, record)
}

// Inspect asks the backend about the box's container, if the record expects one. It closes a session that has ended unseen.
func Inspect(ctx context.Context, b *box.Box) error {
	b.Container = nil
	if b.Record == nil {
		return nil
	}
	if b.Record.Container == nil {
		return finishEarlierWork(ctx, b)
	}
	unprepared := abandonKilledLaunch(b)
	if err := b.FindContainer(ctx); err != nil || b.Live() && !unprepared || b.Host.DryRun {
		return err
	}
	if b.Container != nil && (!b.Record.Container.Keep || unprepared) {
		if err := b.Backend.Remove(ctx, b.Container.Name); err != nil {
			return err
		}
		b.Container = nil
	}
	return Close(ctx, b)
}

// abandonKilledLaunch abandons the hold on the box's session, and reports whether there was one. A launch keeps the box's lock until
// it has released its hold. So a hold that remains is from a killed launch, whose new container has never been ready for use.
func abandonKilledLaunch(b *box.Box) bool {
	if b.Record.Session == nil || b.Host.DryRun {
		return false
	}
	run := mailbox.SessionRun(b.Folder, b.Record.Session)
	if !run.IsHeld() {
		return false
	}
	run.AbandonHold()
	return true
}

// finishEarlierWork collects commits that could not be collected before, and stops the services of a launch that was killed.
func finishEarlierWork(ctx context.Context, b *box.Box) error {
	if _, err := b.OpenGit(); err != nil || b.Host.DryRun {
		return err
	}
	b.CollectCommits(ctx, box.Collection{Final: true})
	if !slices.ContainsFunc(b.Record.Owned, func(owned state.Owned) bool { return owned.Running }) {
		return nil
	}
	services.Stop(ctx, b)
	return b.Save()
}

// NotRunning is the error for a command that needs the box's session or container.
func NotRunning(b *box.Box) error {
	ended := ""
	if b.Record.ExitStatus != nil {
		ended = fmt.Sprintf("; its last session ended with status %d", *b.Record.ExitStatus)
	}
	problem := ui.Fail("box %s is not running%s", b.Record.Name, ended).Hint("start it with `%s`", workspace.Of(b).LaunchCommand(b))
	if stage := b.Record.Stage; stage == nil || stage.Purpose == state.StagedSession {
		problem.Fix += "; add --no-autostart for a shell"
	}
	return problem
}

// CheckKeptPlace refuses to start a kept container whose mounts name the project's old place.
func CheckKeptPlace(b *box.Box) error {
	kept := b.Record.Container
	if kept.MadeFor == "" || kept.MadeFor == b.Record.Workspace {
		return nil
	}
	return ui.Fail("box %s has a kept container that mounts the project's old place, %s", b.Record.Name, kept.MadeFor).
		Hint("replace the container, which deletes its files outside the project, with `%s && %s`",
			ui.Quote(b.Record.Engine, "rm", "-f", kept.Name), workspace.Of(b).LaunchCommand(b))
}

// CheckKeptPaths is CheckKeptPlace, and also refuses a link on the path of a mount. Each start follows those paths anew.
func CheckKeptPaths(b *box.Box) error {
	if err := CheckKeptPlace(b); err != nil {
		return err
	}
	if err := agents.CheckKeptExtras(b.Record, layout.Disk{}); err != nil {
		return err
	}
	links := lists.Filter(b.Record.Container.Direct, func(name string) bool { return disk.HasLink(b.Record.Workspace, name) })
	if len(links) == 0 {
		return nil
	}
	return ui.Fail("box %s mounts %s, and there is a link in its place now", b.Record.Name, strings.Join(slices.Compact(links), ", ")).
		Hint("remove the link, or " + box.RebuildHint)
}
