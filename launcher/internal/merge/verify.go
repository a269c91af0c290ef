package merge

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/spec"
)

// verify runs the command on the candidate's result, in a throwaway box with the settings of the box that is merged.
// If the command fails, the error is a setback.
func (l *landing) verify(ctx context.Context, c *candidate) error {
	l.Streams.Say("verifying %s merged into %s: %s", c.name, c.target.branch, l.Verify)
	temporary, err := l.newThrowaway(l.repo.CommonDir, c.ref)
	if err != nil {
		return err
	}
	defer l.removeThrowaway(ctx, temporary)
	if err := l.repo.Run(ctx, "update-ref", c.ref, c.result); err != nil {
		return err
	}
	out, finish, err := relayOutput(l.Streams.Out)
	if err != nil {
		return err
	}
	result, err := l.Launch(ctx, l.record, []string{"bash", "-c", "exec 2>&1; " + l.Verify}, out, func(request *spec.Request) {
		request.Name, request.From, request.InPlace, request.Keep = temporary.name(), c.result, false, false
		// The box may have been safe by a setting that has changed since.
		request.Safe = request.Safe || l.record.Safe
		// The box itself may be using its ports.
		request.Ports, request.AutoPorts = nil, new(false)
	})
	output := finish()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return err
	}
	verified := state.Verified{Commit: c.tip, Command: l.Verify, Passed: result.Status == 0, Time: time.Now()}
	if err := l.Store().Box(l.record.ID).SaveVerified(verified); err != nil {
		l.Streams.Warn("cannot store the result for `pr --receipt`: %v", err)
	}
	if verified.Passed {
		return nil
	}
	problem := ui.Fail("%s is not merged: together with %s, it fails the --verify command with status %d", c.name, c.target.branch, result.Status).
		Hint("your checkout is untouched; run `agentbox sync %s`, fix the failure in the box, and merge again", c.argument)
	if c.hasAgent {
		problem.Fix += "; or add --resolve to have its agent do that"
	}
	return &setback{error: problem, candidate: c, failure: &failure{status: result.Status, output: output}}
}

// maxOutput is how many bytes of a command's output are kept for the agent.
const maxOutput = 3000

// relayOutput returns a file for a box's output, which is then shown with its control characters spelled out.
// Finish closes the file, and returns the end of that output.
func relayOutput(shown io.Writer) (out *os.File, finish func() string, err error) {
	in, out, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	end := &ui.Tail{Limit: maxOutput}
	var relaying sync.WaitGroup
	relaying.Go(func() {
		reader := bufio.NewReaderSize(in, 64<<10)
		for {
			line, err := reader.ReadSlice('\n')
			_, _ = io.WriteString(shown, ui.Escape(strings.Replace(string(line), "\r\n", "\n", 1)))
			_, _ = end.Write(line)
			if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
				return
			}
		}
	})
	return out, func() string {
		_ = out.Close()
		// The output is complete by now, but the engine's client may keep the pipe open while it removes the container.
		_ = in.SetReadDeadline(time.Now().Add(5 * time.Second))
		relaying.Wait()
		_ = in.Close()
		return end.String()
	}, nil
}
