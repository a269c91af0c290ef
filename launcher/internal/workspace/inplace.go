package workspace

import (
	"cmp"
	"context"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/layout"
	"agentbox/launcher/internal/spec"
)

// inPlace is the user's own folder, by --no-git-worktree.
type inPlace struct{ checkout }

func (*inPlace) Identify(ctx context.Context, r *spec.Resolver) error {
	if err := r.FindProject(ctx); err != nil {
		return err
	}
	if r.Project.InGitDir() {
		return insideGitDir(r.Project).Hint("change to a checkout, or leave out --no-git-worktree")
	}
	if r.Flags.From != "" {
		r.Messages.Note("--from has no effect with --no-git-worktree")
	}
	r.Box.Kind, r.Box.Name, r.Box.Workspace = state.InPlace, cmp.Or(r.Flags.Name, state.InPlace), r.Project.Dir
	r.Box.ID = r.Boxes.LocateID(ctx, r.Project.Repo, state.InPlaceID(r.Box.Workspace, r.Box.Name))
	r.Defaults.NearestDevcontainer = true
	return git.CheckBranchName(r.Box.Name)
}

func insideGitDir(project box.Project) *ui.Problem {
	return ui.Fail("%s is part of the repository's git dir, which no box may see", project.Dir)
}

func (w *inPlace) Admit(ctx context.Context, b *box.Box, s *spec.Spec) (Admission, error) {
	return Admission{}, w.checkGitIsIdle(ctx, b, s, s.Box.Workspace)
}

func (w *inPlace) Snapshot(b *box.Box, s *spec.Spec) Snapshot {
	snapshot := w.checkout.Snapshot(b, s)
	snapshot.Direct = true
	return snapshot
}

func (w *inPlace) Hide(in Input, l *layout.Layout) {
	l.Shared = true
	w.checkout.Hide(in, l)
}

func (*inPlace) Provision(in Input) []apply.Operation {
	if in.Repo == nil || !disk.IsWithin(in.Path, in.Repo.Root) {
		return nil
	}
	return []apply.Operation{ignoreWorktrees{repo: in.Repo}}
}

func (*inPlace) Prepare(in Input, container Planned) []apply.Operation {
	operations := []apply.Operation{watchEdits{devcontainer: container.Devcontainer}}
	if len(in.Places) == 0 {
		return operations
	}
	setup := gitSetup(in, container)
	setup.InPlace = true
	return append(operations, prepareGit{setup: setup})
}

func (*inPlace) WatchExec(ctx context.Context, b *box.Box, runID string) (func(), error) {
	stop := func() { endWatch(context.WithoutCancel(ctx), b, runID) }
	return stop, beginWatch(ctx, b, runID, b.Record.Container.Devcontainer)
}

func (*inPlace) EndWatches(ctx context.Context, b *box.Box) { endWatch(ctx, b, "") }

func (*inPlace) LaunchCommand(b *box.Box, more ...string) string {
	return startCommand(b, b.Record.Workspace, []string{"--no-git-worktree"}, more)
}

func (*inPlace) ExplainUnsaved(ctx context.Context, b *box.Box, reasons []string) error {
	return refuseRemoval(ctx, b, reasons, "merge each listed reference with `git merge`")
}
