package pullrequest

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"agentbox/internal/forge"
	"agentbox/internal/git"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/spec"
)

// StartFrom fetches a pull request, and returns a launch that makes its new branch there. A dry run fetches nothing.
func (h Handler) StartFrom(ctx context.Context, number int, launch spec.Request) (spec.Request, error) {
	launch.Name = cmp.Or(launch.Name, fmt.Sprintf("pr-%d", number))
	gitDir, err := h.checkNewBranch(ctx, launch.Name)
	if err != nil {
		return launch, err
	}
	remotes, err := h.readRemotes(ctx, gitDir)
	if err != nil {
		return launch, err
	}
	own, err := remotes.pushRemote("", "")
	if err != nil {
		return launch, err
	}
	target := remotes.target(own)
	client := forge.For(h.Host.Runner, target.Repository)
	if err := client.CheckLogin(ctx); err != nil {
		return launch, err
	}
	request, err := client.Get(ctx, number)
	if errors.Is(err, forge.ErrNotFound) {
		err = ui.Fail("%s has no pull request %d that you can see", target.Repository, number).Hint("take the number from the end of its address")
	}
	if err != nil {
		return launch, err
	}
	if err := h.fetch(ctx, remotes, target, request); err != nil {
		return launch, err
	}
	if request.State != forge.Open {
		h.Streams.Warn("pull request %d is %s, so `agentbox pr` would open a new one", number, request.State)
	}
	if remotes.of(target.At(request.Head.Path)) == nil && !launch.Safe {
		h.Streams.Warn("pull request %d comes from a fork, so a stranger's files can influence the agent and your set-up script; "+
			"add --safe to limit that", number)
	}
	launch.From = request.Commit
	launch.PullRequest = &forge.Start{
		Tracked: forge.Tracked{Repository: target.Repository, StartedAt: request.Commit}, Base: target.trackingRef(request.Base),
	}
	launch.PullRequest.Tracked.Note(request)
	return launch, nil
}

// checkNewBranch returns the git dir of the current repository.
func (h Handler) checkNewBranch(ctx context.Context, branch string) (string, error) {
	project, err := h.FindProject(ctx)
	if err != nil {
		return "", err
	}
	if project.Repo == nil {
		problem := ui.Fail("%s is %w", project.Dir, git.ErrNotRepository).Hint("run this in a clone of the request's repository")
		problem.Status = ui.StatusNotRepository
		return "", problem
	}
	if err := git.CheckBranchName(branch); err != nil {
		return "", err
	}
	tip, err := project.Repo.Commit(ctx, git.Heads+branch)
	if tip != "" {
		err = ui.Fail("branch %s exists, and --from-pr makes a new one", branch).
			Hint("choose another name, or continue on that branch: `agentbox start %s`", ui.Quote(branch))
	}
	return project.Repo.CommonDir, err
}

// fetch gets the request's commits, which git checks as a stranger's, and brings the remote's base branch up to date.
func (h Handler) fetch(ctx context.Context, remotes remotes, target *remote, request *forge.Request) error {
	if err := git.CheckBranchName(request.Base); err != nil {
		return err
	}
	if h.DryRun {
		h.Streams.Say("would fetch %s and %s from %s", request.Ref, request.Base, target.name)
		return nil
	}
	defer h.Streams.SayIfSlow("fetching pull request %d", request.Number)()
	g := h.gitIn(remotes.gitDir).With("-c", "fetch.fsckObjects=true")
	args := []string{"fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--no-auto-gc", "--", target.name}
	if err := g.Run(ctx, append(args, request.Ref, "+"+git.Heads+request.Base+":"+target.trackingRef(request.Base))...); err != nil {
		return ui.Fail("cannot fetch pull request %d: %w", request.Number, err).
			Hint("try it yourself with `%s`", remotes.gitCommand("fetch", target.name, request.Ref))
	}
	if commit, _ := g.Commit(ctx, request.Commit); commit == "" || commit != request.Commit {
		return ui.Fail("pull request %d has changed while it was fetched", request.Number).Hint("run the same command again")
	}
	return nil
}
