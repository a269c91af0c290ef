package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
)

// headless starts the agent anew for each turn.
type headless struct{ *driver }

func (headless) close() {}

func (h headless) turn(ctx context.Context, prompt string) error {
	began, err := h.runAgent(ctx, prompt)
	if err != nil && !began && h.Resume && ctx.Err() == nil && h.Turns == 1 {
		h.note("agentbox", "there is no conversation to resume, so a new one begins")
		h.Resume = false
		_, err = h.runAgent(ctx, prompt)
	}
	h.Resume = true
	return err
}

// runAgent runs the agent once. began is true if the agent got as far as a conversation.
func (h headless) runAgent(ctx context.Context, prompt string) (began bool, err error) {
	args := h.args
	var env []string
	if h.Agent.Name != agent.None {
		if args, env, err = h.Agent.Unattended(agent.Turn{Resume: h.Resume, Model: h.Model, Args: h.args}); err != nil {
			return false, err
		}
	}
	stream := &stream{driver: h.driver}
	stderr := &ui.Tail{Limit: maxOutput}
	stdout := &lines{each: stream.take}
	err = proc.Runner{}.Run(ctx, proc.Command{
		Name: h.program[0], Args: slices.Concat(h.program[1:], args), Env: append(os.Environ(), env...),
		Stdin: strings.NewReader(prompt), Stdout: stdout, Stderr: stderr, OwnSession: true, WithGroup: true,
	})
	stream.take(stdout.partial)
	stream.flush()
	h.note("stderr", stderr.String())
	if exit, ok := errors.AsType[*proc.ExitError](err); ok {
		lines := strings.Split(stderr.String(), "\n")
		lastLines := strings.Join(lines[max(0, len(lines)-3):], "\n")
		err = errors.New(cmp.Or(stream.failure, fmt.Sprintf("exit status %d: %s", exit.Status, cmp.Or(lastLines, h.lastMessage))))
	} else if err == nil && stream.failure != "" {
		err = errors.New(stream.failure)
	}
	return stream.began || h.Agent.Name == agent.None, err
}
