package forge

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"agentbox/internal/proc"
	"agentbox/internal/ui"
)

const callTimeout = 2 * time.Minute

// api makes calls by `gh api` or `glab api`, which take the same flags. Texts go in as JSON on standard input, so none can be a flag.
type api struct {
	runner proc.Runner
	Repository
}

func (a api) program() string {
	if a.Kind == GitLab {
		return "glab"
	}
	return "gh"
}

// environment names the host by a variable, because --hostname takes no port.
func (a api) environment() []string {
	// These would lead the program to a repository, or change its output.
	dropped := []string{"GIT_DIR", "GIT_WORK_TREE", "GH_REPO", "GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "GLAB_DEBUG", "GLAB_DEBUG_HTTP", "DEBUG"}
	env := append(proc.Environ(func(name string) bool { return slices.Contains(dropped, name) }), "NO_COLOR=1")
	if a.Kind == GitLab {
		return append(env, "GITLAB_HOST="+a.Host, "GLAB_CHECK_UPDATE=false")
	}
	return append(env, "GH_HOST="+a.Host, "GH_NO_UPDATE_NOTIFIER=1")
}

// run starts the program in the root folder. In a checkout it would run git, on files that a box may have written.
func (a api) run(ctx context.Context, in io.Reader, out io.Writer, args ...string) error {
	if !proc.Installed(a.program()) {
		page := "https://cli.github.com"
		if a.Kind == GitLab {
			page = "https://gitlab.com/gitlab-org/cli"
		}
		return ui.Fail("%s is not on PATH, and pull requests on %s need it", a.program(), a.Host).Hint("install it from %s", page)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, ui.Fail("%s has not answered %s in time", a.Host, a.program()))
	defer cancel()
	err := a.runner.Run(ctx, proc.Command{
		Name: a.program(), Args: append([]string{"api"}, args...), Dir: "/", Env: a.environment(), Stdin: in, Stdout: out,
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// explain turns the program's failure into an error for the user. Answer is what the server has sent with it.
func (a api) explain(err error, answer []byte) error {
	const ghNeedsLogin = 4
	exit, exited := errors.AsType[*proc.ExitError](err)
	switch {
	case !exited:
		return err
	case a.Kind == GitHub && exit.Status == ghNeedsLogin, strings.Contains(exit.Stderr, "HTTP 401"):
		return ui.Fail("%s is not logged in to %s", a.program(), a.Host).Hint("run `%s`", ui.Quote(a.program(), "auth", "login", "--hostname", a.Host))
	case strings.Contains(exit.Stderr, "HTTP 404"):
		return ui.Fail("%s was %w", a.Repository, ErrNotFound).Hint("see which account is in use: `%s`", a.statusCommand())
	}
	var details struct{ Errors []struct{ Message string } }
	_ = json.Unmarshal(answer, &details)
	said := strings.Fields(exit.Stderr)
	for _, detail := range details.Errors {
		if !strings.Contains(exit.Stderr, detail.Message) {
			said = append(said, detail.Message)
		}
	}
	return ui.Fail("a call to %s has failed: %.500s", a.Host, strings.Join(said, " ")).
		Hint("if the cause is the network or your permissions, see `%s`", a.statusCommand())
}

func (a api) statusCommand() string {
	return ui.Quote(a.program(), "auth", "status", "--hostname", a.Host)
}

// CheckLogin asks who the user is, since a public repository answers other questions without a login.
func (a api) CheckLogin(ctx context.Context) error {
	err := a.run(ctx, nil, nil, "user")
	if exit, exited := errors.AsType[*proc.ExitError](err); exited && strings.Contains(exit.Stderr, "HTTP 403") {
		return nil // an app's token belongs to no user
	}
	return a.explain(err, nil)
}

// documents returns each JSON document that a call prints. With --paginate there may be one for each page.
func documents[T any](ctx context.Context, a api, in io.Reader, args ...string) (all []T, err error) {
	var out bytes.Buffer
	if err := a.run(ctx, in, &out, args...); err != nil {
		return nil, a.explain(err, out.Bytes())
	}
	for decoder := json.NewDecoder(&out); err == nil && (decoder.More() || len(all) == 0); {
		var one T
		err = decoder.Decode(&one)
		all = append(all, one)
	}
	if err != nil {
		return nil, ui.Fail("%s gave an answer that does not look like one from %s: %w", a.Host, a.Kind, err).Hint("see `%s`", a.statusCommand())
	}
	return all, nil
}

func first[T any](all []T, err error) (one T, _ error) {
	if err != nil {
		return one, err
	}
	return all[0], nil
}

func get[T any](ctx context.Context, a api, path string) (T, error) {
	return first(documents[T](ctx, a, nil, path))
}

func pages[T any](ctx context.Context, a api, path string) ([]T, error) {
	return documents[T](ctx, a, nil, path+"?per_page=100", "--paginate")
}

func send[T, Body any](ctx context.Context, a api, method, path string, body Body) (answer T, err error) {
	text, err := json.Marshal(body)
	if err != nil {
		return answer, err
	}
	return first(documents[T](ctx, a, bytes.NewReader(text), path, "--method", method, "--header", "Content-Type: application/json", "--input", "-"))
}
