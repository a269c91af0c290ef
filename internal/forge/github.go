package forge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"agentbox/internal/proc"
)

type gitHub struct{ api }

func (g gitHub) path(format string, args ...any) string {
	return "repos/" + g.Path + fmt.Sprintf(format, args...)
}

type gitHubPull struct {
	Number             int
	URL                string `json:"html_url"`
	State, Title, Body string
	Draft              bool
	MergedAt           string `json:"merged_at"`
	Head, Base         struct {
		Ref, SHA string
		Repo     struct {
			FullName string `json:"full_name"`
		}
	}
}

func (g gitHub) request(pull gitHubPull, err error) (*Request, error) {
	if err != nil {
		return nil, err
	}
	request := &Request{
		Number: pull.Number, URL: pull.URL, State: Closed, Draft: pull.Draft, Title: pull.Title, Body: pull.Body, Base: pull.Base.Ref,
		Head: Head{Path: pull.Head.Repo.FullName, Branch: pull.Head.Ref}, Commit: pull.Head.SHA, Ref: fmt.Sprintf("refs/pull/%d/head", pull.Number),
	}
	if pull.Head.Repo == pull.Base.Repo { // the remote may still have the repository's name from before a move
		request.Head.Path = g.Path
	}
	if pull.State == "open" {
		request.State = Open
	} else if pull.MergedAt != "" {
		request.State = Merged
	}
	return request, nil
}

func (g gitHub) DefaultBranch(ctx context.Context) (string, error) {
	repository, err := get[struct {
		DefaultBranch string `json:"default_branch"`
	}](ctx, g.api, g.path(""))
	return repository.DefaultBranch, err
}

func (g gitHub) CheckBranch(ctx context.Context, name string) error {
	_, err := get[struct{}](ctx, g.api, g.path("/branches/%s", url.PathEscape(name)))
	return err
}

func (g gitHub) Get(ctx context.Context, number int) (*Request, error) {
	return g.request(get[gitHubPull](ctx, g.api, g.path("/pulls/%d", number)))
}

// label is GitHub's name for a branch that may be in a fork.
func label(head Head) string {
	owner, _, _ := strings.Cut(head.Path, "/")
	return owner + ":" + head.Branch
}

func (g gitHub) Find(ctx context.Context, head Head) (*Request, error) {
	pulls, err := get[[]gitHubPull](ctx, g.api, g.path("/pulls?state=open&head=%s", url.QueryEscape(label(head))))
	for _, pull := range pulls {
		if request, _ := g.request(pull, nil); request.Head.Branch == head.Branch && strings.EqualFold(request.Head.Path, head.Path) {
			return request, nil
		}
	}
	return nil, err
}

type gitHubChange struct {
	Title *string `json:"title,omitempty"`
	Body  *string `json:"body,omitempty"`
	Base  *string `json:"base,omitempty"`
	Head  string  `json:"head,omitempty"`
	Draft bool    `json:"draft,omitempty"`
}

func (g gitHub) Create(ctx context.Context, wanted Request) (*Request, error) {
	change := gitHubChange{Title: &wanted.Title, Body: &wanted.Body, Base: &wanted.Base, Head: label(wanted.Head), Draft: wanted.Draft}
	return g.request(send[gitHubPull](ctx, g.api, "POST", g.path("/pulls"), change))
}

func (g gitHub) Update(ctx context.Context, current, wanted Request) (*Request, error) {
	change := gitHubChange{
		Title: changed(current.Title, wanted.Title), Body: changed(current.Body, wanted.Body), Base: changed(current.Base, wanted.Base),
	}
	return g.request(send[gitHubPull](ctx, g.api, "PATCH", g.path("/pulls/%d", current.Number), change))
}

type gitHubCheckRun struct {
	ID               int64
	Name, Conclusion string
	URL              string `json:"html_url"`
	App              struct{ Slug string }
	Output           struct{ Title, Summary string }
}

type gitHubStatus struct {
	Context, State, Description string
	URL                         string `json:"target_url"`
}

// gitHubResult reads the conclusion of a check run, or the state of a status.
func gitHubResult(word string) Result {
	switch word {
	case "success", "neutral", "skipped":
		return Passed
	case "", "pending", "action_required":
		return Pending
	}
	return Failed
}

// Checks joins GitHub's two kinds of check: the check runs, and the older statuses.
func (g gitHub) Checks(ctx context.Context, request *Request) (checks []Check, err error) {
	commit := g.path("/commits/%s", url.PathEscape(request.Commit))
	runs, err := pages[struct {
		Runs []gitHubCheckRun `json:"check_runs"`
	}](ctx, g.api, commit+"/check-runs")
	if err != nil {
		return nil, err
	}
	for _, page := range runs {
		for _, run := range page.Runs {
			summary := strings.TrimSpace(run.Output.Title + "\n" + run.Output.Summary)
			check := Check{Name: run.Name, Summary: summary, URL: run.URL, Result: gitHubResult(run.Conclusion)}
			if run.App.Slug == "github-actions" { // a job has the id of its check run
				check.logPath = g.path("/actions/jobs/%d/logs", run.ID)
			}
			checks = append(checks, check)
		}
	}
	statuses, err := pages[struct{ Statuses []gitHubStatus }](ctx, g.api, commit+"/status")
	for _, page := range statuses {
		for _, status := range page.Statuses {
			checks = append(checks, Check{Name: status.Context, Summary: status.Description, URL: status.URL, Result: gitHubResult(status.State)})
		}
	}
	return checks, err
}

// WriteLog tries twice. A new gh prints a coloured log only with a flag that an older gh does not know.
func (g gitHub) WriteLog(ctx context.Context, check Check, out io.Writer) error {
	err := g.run(ctx, nil, out, check.logPath, "--allow-escape-sequences")
	if exit, exited := errors.AsType[*proc.ExitError](err); exited && strings.Contains(exit.Stderr, "unknown flag") {
		err = g.run(ctx, nil, out, check.logPath)
	}
	return g.explain(err, nil)
}

// commentsQuery is in GraphQL, because the REST API does not say which threads are resolved.
const commentsQuery = `query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviews(last: 100) { totalCount nodes { ...text state } }
    comments(last: 100) { totalCount nodes { ...text isMinimized } }
    reviewThreads(last: 100) { totalCount nodes { isResolved path line comments(first: 50) { totalCount nodes { ...text isMinimized state } } } }
  } }
}
fragment text on Comment { id body viewerDidAuthor authorAssociation author { __typename login } }`

type gitHubList[T any] struct {
	TotalCount int
	Nodes      []T
}

func (l gitHubList[T]) isComplete() bool { return l.TotalCount <= len(l.Nodes) }

type gitHubComment struct {
	ID, Body, State, AuthorAssociation string
	ViewerDidAuthor, IsMinimized       bool
	Author                             struct {
		Type  string `json:"__typename"`
		Login string
	}
}

type gitHubDiscussion struct {
	Reviews, Comments gitHubList[gitHubComment]
	ReviewThreads     gitHubList[struct {
		IsResolved bool
		Path       string
		Line       int
		Comments   gitHubList[gitHubComment]
	}]
}

func (g gitHub) Comments(ctx context.Context, number int) (comments []Comment, complete bool, err error) {
	var question struct {
		Query     string `json:"query"`
		Variables struct {
			Owner  string `json:"owner"`
			Name   string `json:"name"`
			Number int    `json:"number"`
		} `json:"variables"`
	}
	question.Query, question.Variables.Number = commentsQuery, number
	question.Variables.Owner, question.Variables.Name, _ = strings.Cut(g.Path, "/")
	answer, err := send[struct {
		Data struct {
			Repository struct{ PullRequest gitHubDiscussion }
		}
	}](ctx, g.api, "POST", "graphql", question)
	discussion := answer.Data.Repository.PullRequest
	complete = discussion.Reviews.isComplete() && discussion.Comments.isComplete() && discussion.ReviewThreads.isComplete()
	for _, thread := range discussion.ReviewThreads.Nodes {
		if !thread.IsResolved {
			comments = append(comments, visibleComments(thread.Comments.Nodes, Comment{Path: thread.Path, Line: thread.Line, Resolvable: true})...)
			complete = complete && thread.Comments.isComplete()
		}
	}
	return append(comments, visibleComments(slices.Concat(discussion.Reviews.Nodes, discussion.Comments.Nodes), Comment{})...), complete, err
}

// visibleComments leaves out what is hidden, dismissed or not yet submitted. Place has what the comments share.
func visibleComments(nodes []gitHubComment, place Comment) (comments []Comment) {
	for _, node := range nodes {
		if node.IsMinimized || node.State == "PENDING" || node.State == "DISMISSED" || strings.TrimSpace(node.Body) == "" {
			continue
		}
		comment := place
		comment.ID, comment.Body = node.ID, node.Body
		comment.Author = Author{Name: node.Author.Login, IsUser: node.ViewerDidAuthor, isOwner: node.AuthorAssociation == "OWNER"}
		if node.Author.Type == "User" { // a bot can have the same login as a person
			comment.Author.account = node.Author.Login
		}
		comments = append(comments, comment)
	}
	return comments
}

// CanWrite does not go by the associations MEMBER and COLLABORATOR, which people who may only read have too.
func (g gitHub) CanWrite(ctx context.Context, author Author) (bool, error) {
	if author.isOwner || author.account == "" {
		return author.isOwner, nil
	}
	rights, err := get[struct{ Permission string }](ctx, g.api, g.path("/collaborators/%s/permission", url.PathEscape(author.account)))
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return rights.Permission == "admin" || rights.Permission == "write", err
}
