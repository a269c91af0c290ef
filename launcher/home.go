package launcher

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/hazard"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// bringHome takes in the commits that a run reported. If there is no such run or no report, it asks
// the box for one. Final is true if nothing can commit in the box any more.
//
// A failure is reported, not returned: the commits stay in the box, and the next command tries again.
func (b *box) bringHome(ctx context.Context, runID string, final bool) {
	defer proc.Protect()()
	ctx = context.WithoutCancel(ctx)
	g, err := b.openGit()
	if err != nil {
		b.Streams.Report(err)
		return
	}
	if b.rests() && disk.Exists(b.idleMark()) {
		g.Unseen = g.Unseen || slices.ContainsFunc(g.Repos, func(repo *boxgit.Repo) bool { return repo.Private != nil })
	}
	if !g.Unseen || b.isRemote() && b.live() {
		return
	}
	err = boxgit.ErrNoReport
	if runID != "" {
		err = b.takeReport(ctx, runID, final)
	}
	if errors.Is(err, boxgit.ErrNoReport) {
		r := run{folder: b.folder, id: disk.RandomName()}
		if err = b.askForReport(ctx, r); err == nil {
			err = b.takeReport(ctx, r.id, final)
		}
		r.discard()
	}
	if errors.Is(err, boxgit.ErrNoReport) && disk.IsFull(b.folder.Dir) {
		err = fmt.Errorf("%w: %w", err, syscall.ENOSPC)
	}
	g.Unseen, b.stranded = err != nil || !final, err
	if err = errors.Join(err, g.Save()); err != nil {
		b.Streams.Report(g.Explain(err))
	}
}

func (b *box) takeReport(ctx context.Context, runID string, final bool) error {
	arrivals, err := b.git.ComeHome(ctx, runID)
	b.git.Unseen = err != nil || !final
	// Saved before the report goes, so that a kill in between costs nothing.
	if err = errors.Join(err, b.git.Save()); err == nil {
		b.git.DropReport(runID)
	}
	for _, arrival := range arrivals {
		if !b.rescuing {
			b.sayArrival(arrival)
		}
	}
	return err
}

func (b *box) sayArrival(arrival boxgit.Arrival) {
	const maxDropped = 3
	where, dropped := "", 0
	if arrival.Repo.Path != "." {
		where = " in submodule " + arrival.Repo.Path
	}
	if arrival.Destroyed {
		b.Streams.Warn("the box has deleted its own git dir%s, and with it any commit that had not come home yet", where)
		b.Streams.Detail("its files are still in %s, and the next launch makes a new git dir", b.record.Workspace)
	}
	if arrival.Moved && where != "" {
		b.Streams.Say("the box's commits%s have come home", where)
	} else if arrival.Moved && !b.summing {
		b.Streams.Say("the box's commits are now on %s", arrival.Repo.Branch())
	}
	checkout := filepath.Join(b.record.Workspace, arrival.Repo.Path)
	for _, kept := range arrival.Kept {
		if kept.Kind == boxgit.Dropped {
			if dropped++; dropped > maxDropped {
				continue
			}
		}
		what, command := kept.Describe(checkout)
		b.Streams.Say("kept%s: %s", where, what)
		b.Streams.Detail("get it:  %s", command)
	}
	if dropped > maxDropped {
		b.Streams.Detail("and %d more like it:  git for-each-ref %s", dropped-maxDropped, ui.Quote(b.git.Prefix))
	}
	for _, link := range arrival.Gitlinks {
		b.Streams.Warn("%s is a new gitlink: your git obeys the config of any repository that is put there", ui.EscapeLine(path.Join(arrival.Repo.Path, link)))
	}
}

// askForReport has the entry script report and do nothing else: in the box's container if that
// runs, and otherwise in a throwaway one that sees only the private git dirs.
func (b *box) askForReport(ctx context.Context, r run) (err error) {
	if err := r.post(order{}); err != nil {
		return err
	}
	if b.container != nil && b.container.Running && b.callBeside(ctx, b.container.Name, r.entry()...) == nil {
		return nil
	}
	if err := b.needEngine(ctx); err != nil {
		return err
	}
	builder, err := b.plainBuilder(b.engine)
	if err != nil {
		return err
	}
	spec := runtime.Spec{Image: b.record.Image, User: builder.User, Network: "none", Entry: r.entry(), Mounts: []runtime.Mount{
		{Source: b.folder.Inbox(), Target: boxInbox, ReadOnly: true}, {Source: b.folder.Outbox(), Target: boxOutbox},
	}}
	for _, repo := range b.git.Repos {
		if repo.Private != nil {
			spec.Mounts = append(spec.Mounts, runtime.Mount{Source: boxgit.PrivateDir(b.folder, repo.Place), Target: path.Join(boxgit.BoxDirs, repo.Key())})
		}
	}
	if found, err := b.engine.FindImage(ctx, spec.Image); err != nil {
		return err
	} else if found == nil {
		builtIn, err := builder.EnsureBuiltIn(ctx)
		if err != nil {
			return err
		}
		spec.Image = builtIn.Tag
	}
	var output strings.Builder
	if b.engine.RunHelper(ctx, spec, nil, &output, &output) != nil {
		return ui.Fail("%s", strings.TrimSpace(output.String()))
	}
	return nil
}

// nameHazards looks at what has changed in the workspace since a run began, and moves new nested
// repositories aside. Ended is zero if it is not known when the run ended.
func (b *box) nameHazards(ctx context.Context, began, ended time.Time) {
	const maxNamed = 15
	if b.record.Import != nil {
		if err := b.checkWire(ctx); err != nil {
			b.Streams.Report(err)
		}
		return
	}
	g, err := b.openGit()
	if err != nil || b.record.Stage != nil {
		return
	}
	if unchecked := b.record.Unchecked; !unchecked.IsZero() && unchecked.Before(began) {
		began = unchecked
	}
	if _, err := os.Lstat(b.record.Workspace); err != nil {
		b.record.Unchecked = began
		return
	}
	b.record.Unchecked = time.Time{}
	scan := hazard.Scan{Dir: b.record.Workspace, Since: began, HooksDir: g.HooksDir(ctx)}
	if b.record.Container != nil {
		scan.Skip = b.record.Container.Covered
	}
	var lines []string
	for _, finding := range scan.Run() {
		// In the user's own folder, a repository from after the run is the user's.
		theirs := b.record.Kind == state.InPlace && !finding.Made.Before(ended.Add(time.Second))
		if g.IsOwnWorktree(finding.Path) {
			continue
		}
		if finding.Made.IsZero() || theirs {
			lines = append(lines, finding.Path+": "+finding.What)
		} else if place, err := disk.MoveAside(filepath.Join(scan.Dir, finding.Path), g.Aside(), "nested-git"); err != nil {
			lines = append([]string{finding.Path + ": " + finding.What + ", which cannot be moved aside: " + err.Error()}, lines...)
		} else {
			b.Streams.Warn("moved the nested repository %s aside, as your git would obey its config", ui.EscapeLine(finding.Path))
			b.Streams.Detail("put it back:  %s", ui.Quote("mv", place, filepath.Join(scan.Dir, finding.Path)))
		}
	}
	if len(lines) > 0 {
		b.Streams.Warn("these changed in the session, and can make your git, editor or shell run a program:")
		b.Streams.List(lines, maxNamed)
	}
}

// summarize says what the box has to show, where it is, and what to do next.
func (b *box) summarize(ctx context.Context) {
	const maxListed = 5
	stage := b.record.Stage
	if stage != nil {
		defer b.sayPending()
	}
	if b.networked && (stage == nil || stage.Purpose != state.Try) { // its review has the hosts
		defer b.offerHosts(ctx, b.sumUpNetwork())
	}
	g, err := b.openGit()
	if err != nil || g.Main() == nil {
		b.sayWorkspace(b.record.Identity)
		return
	}
	commits, changed, commitsErr := g.Committed(ctx)
	loose, looseErr := g.Loose(ctx)
	if err := errors.Join(commitsErr, looseErr, g.Save()); err != nil {
		b.Streams.Caution(fmt.Errorf("cannot sum up the box's work: %w", err))
	}
	if len(commits) > 0 {
		_, place, _ := g.Work(ctx)
		b.Streams.Say("%s on %s, changing %s", ui.Count(len(commits), "commit"), place, ui.Count(len(changed), "file"))
		b.Streams.List(commits, maxListed)
	}
	if len(loose) > 0 {
		b.Streams.Say("%s with uncommitted changes", ui.Count(len(loose), "file"))
		b.Streams.List(loose, maxListed)
	}
	b.sayWorkspace(b.record.Identity)
	if len(commits)+len(loose) > 0 {
		name := b.argument()
		b.Streams.Detail("see it:     agentbox diff %s", name)
		if b.record.Kind == state.Worktree {
			b.Streams.Detail("take it:    agentbox merge %s", name)
			b.Streams.Detail("remove it:  agentbox rm %s", name)
		} else if b.record.Import != nil {
			b.Streams.Detail("take it:    agentbox export %s --patch", name)
		}
	}
}
