package forge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

type gitLab struct{ api }

func projectPath(path string) string { return "projects/" + url.PathEscape(path) }

func (g gitLab) path(format string, args ...any) string {
	return projectPath(g.Path) + fmt.Sprintf(format, args...)
}

type gitLabProject struct {
	ID            int64
	Path          string `json:"path_with_namespace"`
	DefaultBranch string `json:"default_branch"`
}

type gitLabPipeline struct {
	ID      int64
	Project int64 `json:"project_id"`
	Status  string
	URL     string `json:"web_url"`
}

type gitLabMerge struct {
	IID                            int
	URL                            string `json:"web_url"`
	State, Title, Description, SHA string
	Draft                          bool
	SourceBranch                   string          `json:"source_branch"`
	TargetBranch                   string          `json:"target_branch"`
	SourceProject                  int64           `json:"source_project_id"`
	TargetProject                  int64           `json:"target_project_id"`
	Pipeline                       *gitLabPipeline `json:"head_pipeline"`
}

// draftPrefix in its title is what makes a request a draft.
const draftPrefix = "Draft: "

// request asks for the path of a fork, which GitLab names only by its id.
func (g gitLab) request(ctx context.Context, merge gitLabMerge) (*Request, error) {
	request := &Request{
		Number: merge.IID, URL: merge.URL, State: Open, Draft: merge.Draft, Title: merge.Title, Body: merge.Description, Base: merge.TargetBranch,
		Head: Head{Path: g.Path, Branch: merge.SourceBranch}, Commit: merge.SHA, Ref: fmt.Sprintf("refs/merge-requests/%d/head", merge.IID),
		pipeline: merge.Pipeline,
	}
	if state := State(merge.State); state == Merged || state == Closed {
		request.State = state
	}
	if merge.SourceProject == merge.TargetProject {
		return request, nil
	}
	fork, err := get[gitLabProject](ctx, g.api, fmt.Sprintf("projects/%d", merge.SourceProject))
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	request.Head.Path = fork.Path
	return request, nil
}

func (g gitLab) DefaultBranch(ctx context.Context) (string, error) {
	project, err := get[gitLabProject](ctx, g.api, g.path(""))
	return project.DefaultBranch, err
}

func (g gitLab) CheckBranch(ctx context.Context, name string) error {
	_, err := get[struct{}](ctx, g.api, g.path("/repository/branches/%s", url.PathEscape(name)))
	return err
}

func (g gitLab) Get(ctx context.Context, number int) (*Request, error) {
	merge, err := get[gitLabMerge](ctx, g.api, g.path("/merge_requests/%d", number))
	if err != nil {
		return nil, err
	}
	return g.request(ctx, merge)
}

func (g gitLab) Find(ctx context.Context, head Head) (*Request, error) {
	merges, err := get[[]gitLabMerge](ctx, g.api, g.path("/merge_requests?state=opened&per_page=100&source_branch=%s", url.QueryEscape(head.Branch)))
	for _, merge := range merges {
		if request, err := g.request(ctx, merge); err != nil || strings.EqualFold(request.Head.Path, head.Path) {
			return request, err
		}
	}
	return nil, err
}

type gitLabChange struct {
	Title         *string `json:"title,omitempty"`
	Description   *string `json:"description,omitempty"`
	TargetBranch  *string `json:"target_branch,omitempty"`
	SourceBranch  string  `json:"source_branch,omitempty"`
	TargetProject int64   `json:"target_project_id,omitempty"`
}

func (g gitLab) change(ctx context.Context, method, path string, change gitLabChange) (*Request, error) {
	merge, err := send[gitLabMerge](ctx, g.api, method, path, change)
	if err != nil {
		return nil, err
	}
	return g.request(ctx, merge)
}

func gitLabTitle(request Request) string {
	if request.Draft && !strings.HasPrefix(request.Title, draftPrefix) {
		return draftPrefix + request.Title
	}
	return request.Title
}

func (g gitLab) Create(ctx context.Context, wanted Request) (*Request, error) {
	target, err := get[gitLabProject](ctx, g.api, g.path(""))
	if err != nil {
		return nil, err
	}
	return g.change(ctx, "POST", projectPath(wanted.Head.Path)+"/merge_requests", gitLabChange{
		Title: new(gitLabTitle(wanted)), Description: &wanted.Body, TargetBranch: &wanted.Base, SourceBranch: wanted.Head.Branch, TargetProject: target.ID,
	})
}

func (g gitLab) Update(ctx context.Context, current, wanted Request) (*Request, error) {
	change := gitLabChange{Description: changed(current.Body, wanted.Body), TargetBranch: changed(current.Base, wanted.Base)}
	if wanted.Title != current.Title {
		change.Title = new(gitLabTitle(wanted))
	}
	return g.change(ctx, "PUT", g.path("/merge_requests/%d", current.Number), change)
}

type gitLabJob struct {
	ID           int64
	Name, Status string
	URL          string `json:"web_url"`
	AllowFailure bool   `json:"allow_failure"`
	Reason       string `json:"failure_reason"`
}

func gitLabResult(status string) Result {
	switch status {
	case "success", "skipped":
		return Passed
	case "failed", "canceled":
		return Failed
	}
	return Pending
}

// Checks returns the jobs that have failed. If there are none, the whole pipeline is the one check.
func (g gitLab) Checks(ctx context.Context, request *Request) (checks []Check, err error) {
	pipeline := request.pipeline
	if pipeline == nil {
		return nil, nil
	}
	jobs, err := pages[[]gitLabJob](ctx, g.api, fmt.Sprintf("projects/%d/pipelines/%d/jobs", pipeline.Project, pipeline.ID))
	for _, job := range slices.Concat(jobs...) {
		if job.Status == "failed" && !job.AllowFailure {
			logPath := fmt.Sprintf("projects/%d/jobs/%d/trace", pipeline.Project, job.ID)
			checks = append(checks, Check{Name: job.Name, Summary: job.Reason, URL: job.URL, Result: Failed, logPath: logPath})
		}
	}
	if len(checks) == 0 {
		checks = []Check{{Name: "pipeline", Summary: pipeline.Status, URL: pipeline.URL, Result: gitLabResult(pipeline.Status)}}
	}
	return checks, err
}

func (g gitLab) WriteLog(ctx context.Context, check Check, out io.Writer) error {
	return g.explain(g.run(ctx, nil, out, check.logPath), nil)
}

type gitLabUser struct {
	ID       int64
	Username string
}

type gitLabNote struct {
	ID                                     int64
	Body                                   string
	Author                                 gitLabUser
	System, Internal, Resolvable, Resolved bool
	Position                               struct {
		Path string `json:"new_path"`
		Line int    `json:"new_line"`
	}
}

// Comments leaves out internal notes too, since the agent could repeat them in a public commit.
func (g gitLab) Comments(ctx context.Context, number int) (comments []Comment, complete bool, err error) {
	user, err := get[gitLabUser](ctx, g.api, "user")
	if err != nil {
		return nil, false, err
	}
	discussions, err := pages[[]struct{ Notes []gitLabNote }](ctx, g.api, g.path("/merge_requests/%d/discussions", number))
	for _, discussion := range slices.Concat(discussions...) {
		for _, note := range discussion.Notes {
			if note.System || note.Internal || note.Resolved {
				continue
			}
			comments = append(comments, Comment{
				ID: strconv.FormatInt(note.ID, 10), Body: note.Body, Path: note.Position.Path, Line: note.Position.Line, Resolvable: note.Resolvable,
				Author: Author{Name: note.Author.Username, IsUser: note.Author.ID == user.ID, account: strconv.FormatInt(note.Author.ID, 10)},
			})
		}
	}
	return comments, true, err
}

func (g gitLab) CanWrite(ctx context.Context, author Author) (bool, error) {
	const developer = 30
	member, err := get[struct {
		Level int `json:"access_level"`
	}](ctx, g.api, g.path("/members/all/%s", author.account))
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return member.Level >= developer, err
}
