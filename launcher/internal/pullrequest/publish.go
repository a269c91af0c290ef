package pullrequest

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/forge"
	"agentbox/internal/git"
	"agentbox/internal/ui"
)

// Options shape a request. What is empty or nil stays as the request has it, or has its default in a new one.
type Options struct {
	Title, Base, Remote string
	Body                *string
	Receipt             *bool
	// Draft is only for a new request. New leaves the request that the box remembers alone.
	Draft, New bool
	// TaskVerdict returns the state of the last task in a box, or "".
	TaskVerdict func(boxID string) (string, error)
}

// Result is what `pr` has done, or would do. In a dry run a new request has no Number or URL.
type Result struct {
	Number int    `json:"number"`
	URL    string `json:"url"`
	Title  string `json:"title"`
	Body   string `json:"body"`
	Base   string `json:"base"`
	Branch string `json:"branch"`
	Commit string `json:"commit"`
	Draft  bool   `json:"draft"`
	// Created is false if the request existed, and Pushed if the remote had the commit already.
	Created bool `json:"created"`
	Pushed  bool `json:"pushed"`
	// Uncommitted lists the box's work that is not in the request.
	Uncommitted []string `json:"uncommitted"`
}

// Publish pushes a box's work, and opens or updates its request. All that can be checked is checked before the push.
func (h Handler) Publish(ctx context.Context, name string, options Options) (*Result, error) {
	record, err := h.findBox(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := h.AwaitTurn(ctx, record); err != nil {
		return nil, err
	}
	s, err := h.open(ctx, record, options.Remote, options.New)
	if err != nil {
		return nil, err
	}
	defer s.box.Unlock()
	tip, uncommitted, err := s.readWork(ctx)
	if err != nil {
		return nil, err
	}
	wanted, err := s.compose(ctx, tip, options)
	if err != nil {
		return nil, err
	}
	pushed, err := s.push(ctx, tip)
	if err != nil {
		return nil, err
	}
	request, err := s.submit(ctx, wanted)
	if err != nil {
		return nil, err
	}
	return &Result{
		Number: request.Number, URL: request.URL, Title: request.Title, Body: request.Body, Base: request.Base, Branch: s.head.Branch, Commit: tip,
		Draft: request.Draft, Created: s.request == nil, Pushed: pushed, Uncommitted: append([]string{}, uncommitted...),
	}, nil
}

// readWork returns the commit to propose, and warns of the work that is not in it.
func (s *subject) readWork(ctx context.Context) (tip string, uncommitted []string, err error) {
	g, name := s.box.Git, s.box.Record.Name
	if err := g.CheckBranch(ctx); err != nil {
		return "", nil, err
	}
	if operation := g.OperationInBox(g.Main()); operation != "" {
		return "", nil, ui.Fail("box %s is in the middle of a %s", name, operation).Hint("finish or abort it in `agentbox shell %s`", s.box.Argument())
	}
	if tip, _, err = g.Work(ctx); err != nil {
		return "", nil, err
	}
	if s.finished != nil && s.finished.State == forge.Merged && s.finished.Commit == tip {
		if err := s.remember(s.finished); err != nil {
			return "", nil, err
		}
		return "", nil, ui.Fail("%s is merged, and box %s has no newer commit", s.finished.URL, name).
			Hint("once your checkout has the merge, remove the box with `agentbox rm %s`", s.box.Argument())
	}
	uncommitted, err = g.Uncommitted(ctx)
	if len(uncommitted) > 0 {
		s.Streams.Warn("box %s has uncommitted work, which is not pushed:", name)
		s.Streams.List(uncommitted, 10)
	}
	return tip, uncommitted, err
}

// compose returns the request as it is to be.
func (s *subject) compose(ctx context.Context, tip string, options Options) (wanted forge.Request, err error) {
	wanted = forge.Request{Head: s.head, Draft: options.Draft}
	if s.request != nil {
		wanted = *s.request
	}
	if options.Draft && !wanted.Draft {
		s.Streams.Warn("--draft applies only to a new pull request, and %s exists already", wanted.URL)
	}
	if s.request == nil || options.Base != "" {
		if wanted.Base, err = s.chooseBase(ctx, options.Base); err != nil {
			return wanted, err
		}
	}
	messages, unpublished, err := s.box.Git.Messages(ctx, tip, s.target.trackingRef(wanted.Base))
	switch {
	case err != nil:
		return wanted, err
	case s.request == nil && len(messages) == 0:
		return wanted, ui.Fail("box %s has no commits that its base lacks", s.box.Record.Name).
			Hint("see its work with `agentbox diff %s`, and commit that first", s.box.Argument())
	case s.request == nil:
		wanted.Title, wanted.Body = titleFrom(messages), commitsSection.set("", describeCommits(messages))
	case commitsSection.isIn(wanted.Body) && len(messages) > 0:
		wanted.Body = commitsSection.set(wanted.Body, describeCommits(messages))
	}
	if unpublished > 0 {
		s.Streams.Warn("the push also publishes %s that the box started from, and that no remote has yet", ui.Count(unpublished, "commit"))
	}
	wanted.Title, wanted.Commit = cmp.Or(options.Title, wanted.Title), tip
	if options.Body != nil {
		wanted.Body = *options.Body
	}
	wanted.Body, err = s.withReceipt(ctx, wanted.Body, tip, options)
	if err == nil && len([]rune(wanted.Body)) > maxBody {
		err = ui.Fail("the description is longer than the limit of %d characters", maxBody).Hint("give a shorter one with --body-file")
	}
	return wanted, err
}

func (s *subject) chooseBase(ctx context.Context, chosen string) (string, error) {
	usual, err := s.client.DefaultBranch(ctx)
	if err != nil {
		return "", err
	}
	base := cmp.Or(chosen, s.baseOnRemote(), usual)
	if s.request == nil && s.head.Path == s.target.Path && (s.head.Branch == base || s.head.Branch == usual) {
		return "", ui.Fail("a push of box %s would change %s directly, without a pull request", s.box.Record.Name, s.head.Branch).
			Hint("put its work on another branch: `agentbox fork %s %s`", s.box.Argument(), ui.Quote(s.head.Branch+"-proposal"))
	}
	if err = s.client.CheckBranch(ctx, base); errors.Is(err, forge.ErrNotFound) {
		err = ui.Fail("%s has no branch %s to merge into", s.target.Repository, base).
			Hint("push that branch first, or run `agentbox pr %s --base %s`", s.box.Argument(), ui.Quote(usual))
	}
	return base, err
}

// push reports whether the remote lacked the commit.
func (s *subject) push(ctx context.Context, tip string) (bool, error) {
	destination, err := s.destination()
	if err != nil {
		return false, err
	}
	if err := git.CheckBranchName(s.head.Branch); err != nil {
		return false, err
	}
	publication := boxgit.Publication{
		Remote: destination, Branch: s.head.Branch, Commit: tip, Earlier: []string{s.tracked.Pushed, s.tracked.StartedAt},
	}
	if s.tracked.StartedAt != "" {
		publication.TrustedBase = s.box.Git.Parent
	}
	push, err := s.box.Git.PlanPublication(ctx, publication)
	if err != nil {
		return false, s.explainPush(ctx, err, destination, tip)
	}
	s.tracked.Pushed = tip
	if push == nil {
		return false, nil
	}
	what := git.ShortID(tip) + " to branch " + s.head.Branch + " of " + strings.Join(push.URLs, " and ")
	if push.Replaces != "" {
		what += ", in place of " + git.ShortID(push.Replaces)
	}
	if s.DryRun {
		s.Streams.Say("would push %s", what)
		return true, nil
	}
	done := s.Streams.SayIfSlow("pushing")
	said, err := push.Run(ctx)
	done()
	if err != nil {
		s.Streams.List(strings.FieldsFunc(said, func(r rune) bool { return r == '\n' }), 20)
		return false, s.explainPush(ctx, err, destination, tip)
	}
	s.Streams.Say("pushed %s", what)
	return true, nil
}

// submit opens or updates the request, and returns it as it then is.
func (s *subject) submit(ctx context.Context, wanted forge.Request) (request *forge.Request, err error) {
	current := s.request
	switch {
	case current != nil && current.Title == wanted.Title && current.Body == wanted.Body && current.Base == wanted.Base:
		s.Streams.Say("pull request %d keeps its title and description", current.Number)
		request = &wanted
	case s.DryRun && current == nil:
		s.Streams.Say("would open a pull request into %s of %s: %s", wanted.Base, s.target.Repository, wanted.Title)
		return &wanted, nil
	case s.DryRun:
		s.Streams.Say("would update pull request %d: %s", current.Number, wanted.Title)
		return &wanted, nil
	case current == nil:
		if request, err = s.client.Create(ctx, wanted); err == nil {
			s.Streams.Say("opened pull request %d: %s", request.Number, request.Title)
		}
	default:
		if request, err = s.client.Update(ctx, *current, wanted); err == nil {
			s.Streams.Say("updated pull request %d: %s", request.Number, request.Title)
		}
	}
	if err != nil {
		s.Streams.Say("the branch is pushed; run the same command again to retry the pull request")
		return nil, err
	}
	request.Commit = wanted.Commit // the forge may not have noticed the push yet
	return request, s.remember(request)
}
