package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"agentbox/internal/backend"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

const program = "kubectl"

// kubectl speaks to one namespace. It uses the API's own paths, which spares each call kubectl's discovery and validation.
type kubectl struct {
	Settings
	runner proc.Runner
}

func (k kubectl) command(args ...string) proc.Command {
	if k.Context != "" {
		args = slices.Concat([]string{"--context=" + k.Context}, args)
	}
	return proc.Command{Name: program, Args: args, Env: append(os.Environ(), "KUBECONFIG="+k.kubeconfig)}
}

// hint returns a command that the user can paste.
func (k kubectl) hint(args ...string) string {
	return ui.Quote(slices.Concat([]string{program, "--context", k.Context, "--namespace", k.Namespace}, args)...)
}

func (k kubectl) path(resource string) string {
	return "/api/v1/namespaces/" + k.Namespace + "/" + resource
}

func (k kubectl) policiesPath() string {
	return "/apis/networking.k8s.io/v1/namespaces/" + k.Namespace + "/networkpolicies"
}

func withQuery(path, key, value string) string {
	return path + "?" + key + "=" + url.QueryEscape(value)
}

// call makes one request. Verb is get, create or delete.
func (k kubectl) call(ctx context.Context, verb, path string, body []byte) ([]byte, error) {
	bounded, cancel := context.WithTimeoutCause(ctx, 30*time.Second, errors.New("no answer within 30 seconds"))
	defer cancel()
	command := k.command(verb, "--raw", path)
	if body != nil {
		command.Args, command.Stdin = append(command.Args, "--filename=-"), bytes.NewReader(body)
	}
	out, err := k.runner.Output(bounded, command)
	return []byte(out), k.explain(ctx, err)
}

func list[T any](ctx context.Context, k kubectl, path string) ([]T, error) {
	var answer struct{ Items []T }
	out, err := k.call(ctx, "get", path, nil)
	if err == nil {
		err = json.Unmarshal(out, &answer)
	}
	return answer.Items, err
}

func create[T any](ctx context.Context, k kubectl, path string, object T) (created T, err error) {
	body, err := json.Marshal(object)
	if err != nil {
		return created, err
	}
	out, err := k.call(ctx, "create", path, body)
	if err == nil {
		err = json.Unmarshal(out, &created)
	}
	return created, err
}

// execArgs keeps standard input open only where it is wanted.
func (k kubectl) execArgs(pod, container string, hasInput bool, command []string) []string {
	args := []string{"--namespace=" + k.Namespace, "exec", "--container=" + container}
	if hasInput {
		args = append(args, "--stdin")
	}
	return slices.Concat(args, []string{pod, "--"}, command)
}

// exec fails with a *proc.ExitError if the command itself has.
func (k kubectl) exec(ctx context.Context, pod, container string, command []string, stdin io.Reader, stdout io.Writer) error {
	call := k.command(k.execArgs(pod, container, stdin != nil, command)...)
	call.Stdin, call.Stdout = stdin, stdout
	err := k.runner.Run(ctx, call)
	const highestWithoutSignal = 128
	exit, exited := errors.AsType[*proc.ExitError](err)
	if exited && exit.Status <= highestWithoutSignal && strings.Contains(exit.Stderr, "command terminated with exit code") {
		return err
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	return temporary(ui.Fail("the connection to Pod %s has ended: %s", pod, lastLine(err)).Hint("see `%s`", k.hint("describe", "pod", pod)))
}

func lastLine(err error) string {
	text := strings.TrimSpace(err.Error())
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// temporaryFault is a failure that may be gone at the next try, so a task waits instead of failing.
type temporaryFault struct{ error }

func (t temporaryFault) Unwrap() error      { return t.error }
func (temporaryFault) Is(target error) bool { return target == runtime.ErrNotWorking }

func temporary(problem *ui.Problem) error { return temporaryFault{problem} }

var (
	errNotFound = errors.New("does not have that")
	errQuota    = errors.New("has no room in its quota")
)

// explain gives the cluster's reason with a hint. Kubectl reports a reason only as text.
func (k kubectl) explain(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	said := lastLine(err)
	says := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(err.Error(), word) })
	}
	switch {
	case says("context was not found", `context "`+k.Context+`" does not exist`):
		return ui.Fail("kubectl's context %s %w", k.Context, backend.ErrGone).
			Hint("add that context again, or abandon the work on that cluster with `agentbox rm --force BOX`")
	case says("exceeded quota"):
		return ui.Fail("%s %w: %s", k.Place(), errQuota, said).Hint("lower --cpus or --memory, or see `%s`", k.hint("describe", "quota"))
	case says("cannot get", "cannot list", "cannot create", "cannot delete"): // an API server also says this for a moment after its start
		return temporary(ui.Fail("you lack a permission in %s: %s", k.Place(), said).Hint(roleHint))
	case says("RuntimeClass"):
		return ui.Fail("%s refuses the Pod: %s", k.Place(), said).Hint("--oci-runtime takes a name from `%s`", k.hint("get", "runtimeclasses"))
	case says("(NotFound)"):
		return ui.Fail("%s %w: %s", k.Context, errNotFound, said).Hint("choose a --namespace from `%s`", k.hint("get", "namespaces"))
	case says("(Forbidden)", "(BadRequest)", "(Invalid)", " is invalid", "denied the request"):
		return ui.Fail("%s refuses the Pod: %v", k.Place(), err).Hint("check --cpus, --memory and --pod-template against the namespace's rules")
	}
	return temporary(ui.Fail("cannot reach %s: %s", k.Context, said).Hint("check the network and your login with `%s`", k.hint("get", "pods")))
}
