// Package forge reads and writes pull requests on GitHub and GitLab, through the user's own gh or glab.
// It also stores what is known of a box's request. All texts that it returns were written by other people.
package forge

import (
	"context"
	"errors"
	"io"

	"agentbox/internal/proc"
)

// Client works on the pull requests of one repository.
type Client interface {
	// CheckLogin fails if the user's program is missing or not logged in.
	CheckLogin(ctx context.Context) error
	DefaultBranch(ctx context.Context) (string, error)
	// CheckBranch fails with ErrNotFound if the repository has no such branch.
	CheckBranch(ctx context.Context, name string) error

	Get(ctx context.Context, number int) (*Request, error)
	// Find returns the open request from a branch, or nil.
	Find(ctx context.Context, head Head) (*Request, error)
	// Create opens a request with the Head, Base, Title, Body and Draft of wanted.
	Create(ctx context.Context, wanted Request) (*Request, error)
	// Update changes the Title, Body and Base in which wanted differs from current.
	Update(ctx context.Context, current, wanted Request) (*Request, error)

	// Checks returns those of a request from Get.
	Checks(ctx context.Context, request *Request) ([]Check, error)
	// WriteLog writes the log of a check that has one.
	WriteLog(ctx context.Context, check Check, out io.Writer) error
	// Comments leaves out resolved threads. Complete is false if the request has more than were read.
	Comments(ctx context.Context, number int) (comments []Comment, complete bool, err error)
	// CanWrite reports whether an author may push to the repository.
	CanWrite(ctx context.Context, author Author) (bool, error)
}

// For returns the client for a repository.
func For(runner proc.Runner, repository Repository) Client {
	if repository.Kind == GitLab {
		return gitLab{api{runner, repository}}
	}
	return gitHub{api{runner, repository}}
}

// ErrNotFound is in the error for something that does not exist, or that the user may not see.
var ErrNotFound = errors.New("not found")

// State says whether a request is open.
type State string

// The states of a request.
const (
	Open   State = "open"
	Merged State = "merged"
	Closed State = "closed"
)

// Head is the branch that a request proposes.
type Head struct {
	// Path is that of the branch's repository, which may be a fork. It is empty if the fork is gone.
	Path   string `json:"path"`
	Branch string `json:"branch"`
}

// Request is a pull request, which GitLab calls a merge request.
type Request struct {
	Number            int
	URL               string
	State             State
	Draft             bool
	Title, Body, Base string
	Head              Head
	// Commit is the tip of Head, and Ref the reference by which the request's own repository serves it.
	Commit, Ref string

	pipeline *gitLabPipeline
}

// Result is how a check, or all checks together, have gone.
type Result string

// The results. NoChecks is only for all checks together.
const (
	Passed   Result = "passed"
	Failed   Result = "failed"
	Pending  Result = "pending"
	NoChecks Result = "none"
)

// Check is one job or status of a commit.
type Check struct {
	Name, Summary, URL string
	Result             Result

	logPath string
}

// HasLog is false for a check that runs on another service.
func (c Check) HasLog() bool { return c.logPath != "" }

// Overall is Failed as soon as one check has failed, and Passed only once all have passed.
func Overall(checks []Check) Result {
	overall := NoChecks
	for _, check := range checks {
		if check.Result == Failed {
			return Failed
		}
		if overall != Pending {
			overall = check.Result
		}
	}
	return overall
}

// Author wrote a comment.
type Author struct {
	Name string
	// IsUser is true for the account that is logged in.
	IsUser bool

	// account names the author to the API. It is empty for a bot or a deleted account.
	account string
	isOwner bool
}

// Comment is a comment on a request, or the text of a review.
type Comment struct {
	ID     string
	Author Author
	Body   string
	// Path and Line are set for a comment on the code.
	Path string
	Line int
	// Resolvable is true if the comment is in a thread that people mark as resolved.
	Resolvable bool
}

// changed returns nil for a text that stays as it is.
func changed(current, wanted string) *string {
	if current == wanted {
		return nil
	}
	return &wanted
}
