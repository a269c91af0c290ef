package workspace

import (
	"context"
	"errors"
	"slices"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/gateway"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
)

// maxReasons is how many files, and how many commits, a refusal names.
const maxReasons = 20

// Unsaved lists the box's commits that no branch of the user's has.
func (*checkout) Unsaved(ctx context.Context, b *box.Box) ([]string, error) {
	if b.LostRepository(ctx) && b.Git.HasCommits() {
		return []string{"its repository is gone or has moved, and the box has commits"}, nil
	}
	if b.Git.Main() == nil || b.LostRepository(ctx) {
		return nil, nil
	}
	unmerged, err := b.Git.Unmerged(ctx, "", b.Host.BoxBranches(b.Record.Repository))
	return ui.Shorten(unmerged, maxReasons), err
}

// refuseRemoval is ExplainUnsaved for a box with git. HowToSave is the step to take unless something else comes first.
func refuseRemoval(ctx context.Context, b *box.Box, reasons []string, howToSave string) error {
	unreadable, _ := errors.AsType[*ui.Problem](b.Git.CheckReadable(ctx))
	switch {
	case b.Busy():
		howToSave = "end it with `agentbox stop " + b.Argument() + "`"
	case b.LostRepository(ctx):
		howToSave = "if you have moved the repository, run agentbox there"
	case unreadable != nil && errors.Is(unreadable, boxgit.ErrUnreadable):
		howToSave = unreadable.Fix
	}
	return ui.Fail("box %s has work that is saved nowhere else:\n%s", b.Record.Name, strings.Join(reasons, "\n")).
		Hint("%s; or add --force, which keeps every commit, and the uncommitted files for a week", howToSave)
}

// Remove leaves the files, and gives the box's commits references that outlast it.
func (*checkout) Remove(ctx context.Context, b *box.Box) error {
	return withRepository(ctx, b, func(bool) error { return releaseGit(ctx, b, "", false) })
}

// withRepository calls remove with the repository's lock held. If the repository is lost, it first rescues the box's commits.
func withRepository(ctx context.Context, b *box.Box, remove func(lost bool) error) error {
	lost := b.LostRepository(ctx)
	if lost {
		if err := b.Rescue(ctx); err != nil {
			return err
		}
	}
	release, err := b.Host.LockRepository(ctx, b.Record.Repository)
	if err != nil {
		return err
	}
	defer release()
	return remove(lost)
}

func releaseGit(ctx context.Context, b *box.Box, deletedBranch string, deletesFiles bool) error {
	notes, err := b.Git.Release(ctx, deletedBranch, deletesFiles)
	b.Streams.Tell(notes, nil)
	return errors.Join(err, b.Git.Save())
}

// startCommand is LaunchCommand for a box that `agentbox start` launches in dir.
func startCommand(b *box.Box, dir string, kindFlags, more []string) string {
	record := b.Record
	words := append([]string{"agentbox", "start", record.Name, "--agent", record.Agent}, kindFlags...)
	if record.Stage == nil && record.Safe {
		words = append(words, "--safe")
	}
	if record.Stage == nil && record.Net != "" && record.Net != gateway.ModeHost {
		words = append(words, "--net", record.Net)
	}
	return commandIn(b, dir, slices.Concat(words, recordedFlags(b), more))
}

func commandIn(b *box.Box, dir string, words []string) string {
	if dir == b.Host.Dir {
		return ui.Quote(words...)
	}
	return ui.Quote("cd", dir) + " && " + ui.Quote(words...)
}

// recordedFlags falls back on the paths that git hides, for a record from before the flags were recorded.
func recordedFlags(b *box.Box) (flags []string) {
	if len(b.Record.Flags) > 0 {
		return b.Record.Flags
	}
	if g, err := b.OpenGit(); err == nil && g.Main() != nil && g.Main().Private != nil {
		for _, name := range g.Main().Private.Hidden {
			flags = append(flags, "--block-folder="+name)
		}
	}
	return flags
}
