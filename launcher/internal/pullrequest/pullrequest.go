// Package pullrequest is `agentbox pr` and `--from-pr`.
package pullrequest

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/forge"
	"agentbox/internal/git"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/errand"
)

// Handler connects boxes with pull requests.
type Handler struct{ errand.Runner }

// subject is a box, with the places that its request concerns.
type subject struct {
	Handler
	box     *box.Box
	remotes remotes
	// target has the request, and client speaks to it.
	target *remote
	client forge.Client
	head   forge.Head
	// request is nil if there is no open one. Finished is the box's last request, if that is no longer open.
	request, finished *forge.Request
	// tracked is never nil. It has no Number until the box has a request.
	tracked *forge.Tracked
}

func (h Handler) findBox(ctx context.Context, name string) (*state.Record, error) {
	record, err := h.Find(ctx, name)
	if err == nil && record.Kind != state.Worktree {
		return nil, ui.Fail("box %s is %s, so it has no branch of its own for a pull request", record.Name, record.Kind).
			Hint("use git and gh or glab yourself")
	}
	return record, err
}

// open locks a box and finds its request. With anew, the request that the box remembers does not count.
func (h Handler) open(ctx context.Context, record *state.Record, remoteName string, anew bool) (*subject, error) {
	b, err := h.OpenWork(ctx, record)
	if err != nil {
		return nil, err
	}
	s := &subject{Handler: h, box: b}
	if err = cmp.Or(b.NeedGit(ctx), b.CollectErr); err == nil {
		err = s.locate(ctx, remoteName, anew)
	}
	if err != nil {
		b.Unlock()
		return nil, err
	}
	return s, nil
}

func (s *subject) locate(ctx context.Context, remoteName string, anew bool) (err error) {
	if s.remotes, err = s.readRemotes(ctx, s.box.Record.Repository); err != nil {
		return err
	}
	if s.tracked, err = forge.Load(s.box.Folder); err != nil {
		return err
	}
	s.tracked = cmp.Or(s.tracked, &forge.Tracked{})
	if target := s.remotes.of(s.tracked.Repository); s.tracked.Number > 0 && target != nil && !anew && remoteName == "" {
		target.Kind = s.tracked.Repository.Kind
		if err := s.connect(ctx, target); err != nil {
			return err
		}
		request, err := s.client.Get(ctx, s.tracked.Number)
		if err != nil {
			return err
		}
		if request.State == forge.Open {
			s.request, s.head = request, request.Head
			return nil
		}
		s.finished = request
	}
	own, err := s.remotes.pushRemote(remoteName, s.box.Record.Name)
	if err != nil {
		return err
	}
	if err := s.connect(ctx, s.remotes.target(own)); err != nil {
		return err
	}
	s.head = forge.Head{Path: own.Path, Branch: s.box.Record.Name}
	s.request, err = s.client.Find(ctx, s.head)
	return err
}

func (s *subject) connect(ctx context.Context, target *remote) error {
	s.target, s.client = target, forge.For(s.Host.Runner, target.Repository)
	return s.client.CheckLogin(ctx)
}

// remember makes a request the box's own.
func (s *subject) remember(request *forge.Request) error {
	if s.DryRun {
		return nil
	}
	if s.tracked.URL != request.URL {
		s.tracked.Checks, s.tracked.SentComments = "", nil
	}
	s.tracked.Repository = s.target.Repository
	s.tracked.Note(request)
	return s.tracked.Save(s.box.Folder)
}

// baseOnRemote returns the remote's name for the branch from which the box was made, or "".
func (s *subject) baseOnRemote() string {
	parent := s.box.Git.Parent
	if name, isLocal := strings.CutPrefix(parent, git.Heads); isLocal {
		if s.remotes.named(s.remotes.config.Get("branch."+name+".remote")) == nil {
			return name
		}
		return cmp.Or(strings.TrimPrefix(s.remotes.config.Get("branch."+name+".merge"), git.Heads), name)
	}
	for _, one := range s.remotes.all {
		if name, isThere := strings.CutPrefix(parent, one.trackingRef("")); isThere && name != "HEAD" {
			return name
		}
	}
	return ""
}

// destination returns the remote's name or, for a fork that has no remote here, the address to push to.
func (s *subject) destination() (string, error) {
	if known := s.remotes.of(s.target.At(s.head.Path)); known != nil {
		return known.name, nil
	}
	if address := forge.SiblingAddress(s.target.address, s.head.Path); address != "" {
		return address, nil
	}
	return "", ui.Fail("the fork behind %s is gone", s.request.URL).Hint("open a pull request of your own with `agentbox pr %s --new`", s.box.Argument())
}

// explainPush is for an error of planning or running the push to a destination.
func (s *subject) explainPush(ctx context.Context, err error, destination, commit string) error {
	place, ref := "branch "+s.head.Branch+" of "+s.head.Path, git.Heads+s.head.Branch
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, boxgit.ErrRemoteAhead), errors.Is(err, boxgit.ErrOthersCommits):
		pull := ui.Quote("git", "-C", s.box.Record.Workspace, "-c", "core.hooksPath=/dev/null", "pull", "--no-rebase", "--no-edit", destination, ref)
		return ui.Fail("%s %w, so nothing was pushed", place, err).Hint("check the box's files, and merge those commits with `%s`", pull)
	case s.request != nil && s.remotes.named(destination) == nil:
		return ui.Fail("cannot push to %s: %w", place, err).Hint("open a pull request of your own with `agentbox pr %s --new`", s.box.Argument())
	}
	return ui.Fail("cannot push to %s: %w", place, err).
		Hint("if git needs to ask for a password, push with `%s`", s.remotes.gitCommand("push", destination, commit+":"+ref))
}
