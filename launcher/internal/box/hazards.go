package box

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/hazard"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
)

// ReportHazards names the files that have changed since a run began and can make the host run a program.
// It moves new nested repositories aside. Ended is zero if it is not known when the run ended.
func (b *Box) ReportHazards(ctx context.Context, began, ended time.Time) {
	const maxNamed = 15
	g, err := b.OpenGit()
	if err != nil {
		return
	}
	if unchecked := b.Record.Unchecked; !unchecked.IsZero() && unchecked.Before(began) {
		began = unchecked
	}
	if _, err := os.Lstat(b.Record.Workspace); err != nil {
		b.Record.Unchecked = began
		return
	}
	b.Record.Unchecked = time.Time{}
	scan := hazard.Scan{Dir: b.Record.Workspace, Since: began, HooksDir: g.HooksDir(ctx), Skip: b.recorded().Covered}
	var lines []string
	for _, finding := range scan.Run() {
		if g.IsOwnWorktree(finding.Path) {
			continue
		}
		// In the user's own folder, a repository from after the run is the user's.
		madeByUser := b.Record.Kind == state.InPlace && !finding.Made.Before(ended.Add(time.Second))
		if finding.Made.IsZero() || madeByUser {
			lines = append(lines, finding.Path+": "+finding.What)
			continue
		}
		nested := filepath.Join(scan.Dir, finding.Path)
		place, err := disk.MoveAside(nested, g.AsideDirs(), "nested-git")
		if err != nil {
			lines = append([]string{finding.Path + ": " + finding.What + ", which cannot be moved aside: " + err.Error()}, lines...)
			continue
		}
		b.Streams.Warn("moved the nested repository %s aside, because its config could make your git run a program", ui.EscapeLine(finding.Path))
		b.Streams.Detail("put it back:  %s", ui.Quote("mv", place, nested))
	}
	if len(lines) > 0 {
		b.Streams.Warn("these changed in the session, and can make your git, editor or shell run a program:")
		b.Streams.List(lines, maxNamed)
	}
}

// RestoreGitFiles undoes what a box has done to the .git files of its checkouts. Mounts cover those files, but on a file
// system that ignores letter case the box reaches them under another spelling.
func (b *Box) RestoreGitFiles() {
	if b.Record == nil || b.Record.Container == nil || b.Host.DryRun {
		return
	}
	g, err := b.OpenGit()
	if err != nil {
		return
	}
	for _, repo := range g.Repos {
		checkout := filepath.Join(b.Record.Workspace, repo.Path)
		if !disk.IsDir(repo.GitDir) || !disk.IsDir(checkout) || disk.Real(checkout) != checkout || worktree.PointsTo(checkout, repo.GitDir) {
			continue
		}
		pointer := filepath.Join(checkout, ".git")
		linked := repo.GitDir != repo.CommonDir && git.CheckoutOf(repo.GitDir) == checkout
		// The user may have taken a submodule's files away, or have a git dir of their own there.
		submodule := repo.Path != "." && disk.Exists(pointer)
		if disk.Real(pointer) == repo.GitDir || !linked && !submodule {
			continue
		}
		if err := worktree.WritePointer(checkout, repo.GitDir, g.AsideDirs()); err != nil {
			b.Streams.Warn("%s was changed in the session, and cannot be restored: %v; do not run git in that folder", pointer, err)
		} else {
			b.Streams.Warn("%s was changed in the session, which could have misled your git; it is restored", pointer)
		}
	}
}
