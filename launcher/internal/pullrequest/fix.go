package pullrequest

import (
	"context"
	"slices"

	"agentbox/internal/forge"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
)

// Fix is what `pr --fix` has sent, or would send.
type Fix struct {
	Number int    `json:"number"`
	URL    string `json:"url"`
	// FailedChecks and Comments count what is in the prompt. Untrusted counts the comments that are not, because of their authors.
	FailedChecks int `json:"failed_checks"`
	Comments     int `json:"comments"`
	Untrusted    int `json:"untrusted_comments"`
	// Prompt is empty if there is nothing to fix.
	Prompt string `json:"prompt"`
}

// Fix gives a box's agent the failed checks and the review comments of its request. With everyone, strangers' comments count too.
func (h Handler) Fix(ctx context.Context, name string, everyone bool) (*Fix, error) {
	record, err := h.findBox(ctx, name)
	if err != nil {
		return nil, err
	}
	s, err := h.open(ctx, record, "", false)
	if err != nil {
		return nil, err
	}
	p, err := s.gather(ctx, everyone)
	s.box.Unlock()
	if err != nil {
		return nil, err
	}
	fix := &Fix{Number: s.request.Number, URL: s.request.URL, FailedChecks: p.checks, Comments: len(p.comments), Untrusted: p.untrusted}
	if p.checks+len(p.comments) == 0 {
		h.Streams.Say("pull request %d has no failed check and no new comment to send (checks: %s)", fix.Number, p.overall)
		return fix, nil
	}
	fix.Prompt = p.String()
	what := ui.Count(fix.FailedChecks, "failed check") + " and " + ui.Count(fix.Comments, "comment")
	if h.DryRun {
		h.Streams.Say("would send %s to box %s", what, record.Name)
		return fix, nil
	}
	if err := h.CommandLine.Send(ctx, record.ID, fix.Prompt); err != nil {
		return nil, err
	}
	h.Streams.Say("sent %s to box %s; `agentbox pr %s` waits for the agent, and pushes its commits", what, record.Name, s.box.Argument())
	return fix, forge.Change(ctx, s.box.Folder, fix.Number, func(tracked *forge.Tracked) {
		for _, comment := range p.comments {
			if !comment.Resolvable {
				tracked.SentComments = lists.Union(tracked.SentComments, comment.ID)
			}
		}
	})
}

func (s *subject) gather(ctx context.Context, everyone bool) (p *prompt, err error) {
	if s.request == nil {
		return nil, ui.Fail("box %s has no open pull request", s.box.Record.Name).Hint("open one with `agentbox pr %s`", s.box.Argument())
	}
	if s.request, err = s.client.Get(ctx, s.request.Number); err != nil { // a request from a list may lack its checks
		return nil, err
	}
	checks, err := s.client.Checks(ctx, s.request)
	if err != nil {
		return nil, err
	}
	overall := forge.Overall(checks)
	s.tracked.Commit, s.tracked.Checks = s.request.Commit, overall
	if err := s.remember(s.request); err != nil {
		return nil, err
	}
	tip, _, _ := s.box.Git.Work(ctx)
	p = &prompt{request: s.request, overall: overall, isOtherCommit: tip != s.request.Commit}
	for _, check := range lists.Filter(checks, func(check forge.Check) bool { return check.Result == forge.Failed }) {
		log := ui.Tail{Limit: maxRawLog}
		if check.HasLog() && p.checks < maxLogs {
			if err := s.client.WriteLog(ctx, check, &log); err != nil {
				s.Streams.Warn("cannot read the log of check %.100s: %v", check.Name, err)
				log = ui.Tail{}
			}
		}
		p.addCheck(check, logExcerpt(log.String()))
	}
	if err := s.gatherComments(ctx, p, everyone); err != nil {
		return nil, err
	}
	if p.omitted > 0 {
		s.Streams.Warn("the prompt has no room for %s", ui.Count(p.omitted, "more item"))
	}
	return p, context.Cause(ctx)
}

func (s *subject) gatherComments(ctx context.Context, p *prompt, everyone bool) error {
	comments, complete, err := s.client.Comments(ctx, s.request.Number)
	if err != nil {
		return err
	}
	if !complete {
		s.Streams.Warn("the pull request has more comments than agentbox reads; see %s", s.request.URL)
	}
	rights := writeAccess{client: s.client, known: map[forge.Author]bool{}}
	for _, comment := range comments {
		switch {
		case slices.Contains(s.tracked.SentComments, comment.ID):
		case everyone || rights.has(ctx, comment.Author):
			p.addComment(comment)
		default:
			p.untrusted++
		}
	}
	if rights.err != nil {
		s.Streams.Warn("cannot check every author's access to the repository: %v", rights.err)
	}
	if p.untrusted > 0 {
		s.Streams.Say("left out %s by authors who are not known to have write access; read them at %s, and add --all-comments to send them",
			ui.Count(p.untrusted, "comment"), s.request.URL)
	}
	return nil
}

// writeAccess asks about each author once. An author about whom it cannot ask has no access.
type writeAccess struct {
	client forge.Client
	known  map[forge.Author]bool
	err    error
}

func (w *writeAccess) has(ctx context.Context, author forge.Author) bool {
	const maxAuthors = 50
	if allowed, asked := w.known[author]; asked || author.IsUser {
		return allowed || author.IsUser
	}
	if len(w.known) == maxAuthors {
		w.err = ui.Fail("there are more than %d", maxAuthors)
		return false
	}
	allowed, err := w.client.CanWrite(ctx, author)
	if err != nil {
		allowed, w.err = false, err
	}
	w.known[author] = allowed
	return allowed
}
