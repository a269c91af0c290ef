package launcher

import (
	"context"

	"agentbox/launcher/internal/pullrequest"
)

// PullRequestOptions shape a pull request.
type PullRequestOptions = pullrequest.Options

// PullRequest pushes a box's commits, and opens or updates its pull request.
func (l *Launcher) PullRequest(ctx context.Context, name string, options PullRequestOptions) (*pullrequest.Result, error) {
	return pullrequest.Handler{Runner: l.errands(nil)}.Publish(ctx, name, options)
}

// FixPullRequest gives a box's agent the failed checks and the comments of its pull request. With everyone, strangers' comments count too.
func (l *Launcher) FixPullRequest(ctx context.Context, commandLine CommandLine, name string, everyone bool) (*pullrequest.Fix, error) {
	return pullrequest.Handler{Runner: l.errands(commandLine)}.Fix(ctx, name, everyone)
}

// FromPullRequest fetches a pull request, and returns a request whose new branch starts there.
func (l *Launcher) FromPullRequest(ctx context.Context, number int, request Request) (Request, error) {
	return pullrequest.Handler{Runner: l.errands(nil)}.StartFrom(ctx, number, request)
}
