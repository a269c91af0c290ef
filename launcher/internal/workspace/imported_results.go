package workspace

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/internal/tripwire"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
)

// Tripwire returns the tripwire of an imported box.
func Tripwire(id state.Identity) tripwire.Wire { return tripwire.Wire{Dir: filepath.Dir(id.Workspace)} }

func checkTripwire(ctx context.Context, b *box.Box) error {
	if b.Host.DryRun || !disk.IsDir(b.Record.Workspace) {
		return nil
	}
	err := Tripwire(b.Record.Identity).Check(ctx)
	SayCaught(b.Streams, b.Record.Identity, b.Supervisor())
	return err
}

// SayCaught tells the user, once, what an imported box's tripwire has caught, and whether it has stopped the box.
func SayCaught(streams ui.Streams, id state.Identity, files supervisor.Files) {
	if caught := Tripwire(id).NewCatches(); len(caught) > 0 {
		streams.Warn("the tripwire has moved these from the workspace to %s:", Tripwire(id).Quarantine())
		streams.List(tripwire.Describe(caught), 15)
		streams.Detail("if one is yours:  agentbox promote %s --file PATH", id.Name)
	}
	if reason := files.TakeHaltReason(); reason != "" {
		streams.Warn("box %s was stopped, because %s", id.Name, reason)
	}
}

func (*imported) Guard(ctx context.Context, b *box.Box) error { return checkTripwire(ctx, b) }

func (*imported) ReportChanges(ctx context.Context, b *box.Box, _, _ time.Time) {
	if err := checkTripwire(ctx, b); err != nil {
		b.Streams.Report(err)
	}
}

// PrepareExec gives the command the box's variables again, as a value may have changed since the box came up.
// The value of a secret stays outside.
func (*imported) PrepareExec(ctx context.Context, b *box.Box, gateway supervisor.Config, request *mailbox.Request) ([]string, error) {
	request.Env, request.StartGuest, request.SkipGitReport = nil, nil, true
	env := lists.Filter(b.Record.Import.Settings.Env, func(text string) bool {
		name, _, _ := strings.Cut(text, "=")
		return !slices.ContainsFunc(gateway.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	})
	return env, checkTripwire(ctx, b)
}

// WatchExec tells of the tripwire's catches while the command runs.
func (*imported) WatchExec(_ context.Context, b *box.Box, _ string) (func(), error) {
	streams, id, files, done := b.Streams, b.Record.Identity, b.Supervisor(), make(chan struct{})
	streams.Raw = streams.Interactive()
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(250 * time.Millisecond):
				SayCaught(streams, id, files)
			}
		}
	}()
	return func() { done <- struct{}{} }, nil
}

func (*imported) LaunchCommand(b *box.Box, more ...string) string {
	return ui.Quote(append([]string{"agentbox", b.Record.Name, "--agent", b.Record.Agent}, more...)...)
}

func (*imported) Ending(*box.Box) Ending {
	return Ending{NextSteps: []string{"export it:  agentbox export %s --patch"}}
}

// ImportedGitSetup describes the git of an imported box, outside a launch.
func ImportedGitSetup(record *state.Record) boxgit.Setup {
	setup := boxgit.Setup{
		Name: record.Name, Places: importedPlaces(record.Identity), History: boxgit.AllHistory,
		Workdir: PathInBox(record.Workspace), Base: record.Import.Base,
	}
	if record.Container != nil {
		setup.Mounted = record.Container.Covered
	}
	return setup
}

// AdoptGit starts the git state, without a private git dir.
func (*imported) AdoptGit(ctx context.Context, b *box.Box) error {
	g, err := b.OpenGit()
	if err != nil || b.Host.DryRun || !disk.IsDir(b.Record.Repository) {
		return err
	}
	setup := ImportedGitSetup(b.Record)
	setup.History = boxgit.NoGit
	_, err = g.Prepare(ctx, setup)
	return err
}

func (*imported) Unsaved(ctx context.Context, b *box.Box) (reasons []string, err error) {
	if !disk.IsDir(b.Record.Workspace) {
		return nil, nil
	}
	if err := b.NeedGit(ctx); err != nil {
		return nil, err
	}
	uncommitted, uncommittedErr := b.Git.Unsaved(ctx)
	commits, err := b.Git.Unexported(ctx)
	for _, name := range ui.Shorten(uncommitted, maxReasons) {
		reasons = append(reasons, "uncommitted "+name)
	}
	for _, commit := range ui.Shorten(commits, maxReasons) {
		reasons = append(reasons, "unexported commit "+commit)
	}
	return reasons, errors.Join(uncommittedErr, err)
}

func (*imported) ExplainUnsaved(ctx context.Context, b *box.Box, reasons []string) error {
	name := b.Argument()
	return refuseRemoval(ctx, b, reasons, "commit it, and run `agentbox export "+name+" --bundle` or `agentbox promote "+name+" --to DIR`")
}

// Remove keeps what exists nowhere else: commits, and what the tripwire took, which may be the user's.
func (*imported) Remove(ctx context.Context, b *box.Box) error {
	wire := Tripwire(b.Record.Identity)
	keep := func(path, suffix, what string) error {
		place, err := disk.MoveAside(path, []string{filepath.Join(b.Host.Dirs.State, "moved")}, strings.TrimPrefix(b.Record.Name, "@")+suffix)
		if err == nil {
			b.Streams.Say("%s now in %s", what, place)
		}
		return err
	}
	if _, err := b.OpenGit(); err != nil {
		return err
	}
	if commits, err := b.Git.Unexported(ctx); disk.IsDir(b.Record.Repository) && (err != nil || len(commits) > 0) {
		if err := keep(b.Record.Repository, ".git", "its unexported commits are"); err != nil {
			return err
		}
	}
	if private := b.Folder.Path("git"); b.Git.MayHaveCommits && disk.IsDir(private) {
		if err := keep(private, "-private-git", "commits that were not copied out of the box are"); err != nil {
			return err
		}
	}
	if err := disk.RemoveAll(filepath.Join(wire.Quarantine(), tripwire.Imported)); err != nil {
		return err
	}
	if len(wire.List()) > 0 {
		if err := keep(wire.Quarantine(), "-quarantine", "what the tripwire caught is"); err != nil {
			return err
		}
	}
	return disk.RemoveAll(wire.Dir)
}
