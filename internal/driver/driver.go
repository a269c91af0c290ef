// Package driver takes an agent through a task, inside the box. The host enforces the timeout and handles rate limits.
package driver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"agentbox/internal/activity"
	"agentbox/internal/agent"
	"agentbox/internal/disk"
	"agentbox/internal/guestfiles"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
)

// Files in the outbox, which lies outside the project.
const (
	TranscriptFile = "task-transcript"
	DecisionsFile  = "task-decisions.md"
	ResultFile     = "task-result.json"
)

// MaxTranscript is how many bytes of an attempt's transcript the host keeps.
const MaxTranscript = 64 << 20

// Request is one attempt at a task.
type Request struct {
	Agent          agent.Agent
	Model, Prompt  string
	Screen, Resume bool
	// Verify is a shell command. Retries is how many of its failures go back to the agent.
	Verify  string
	Retries int
}

// Usage is what the agent has reported. Cost is nil if it gave none.
type Usage struct {
	InputTokens  int64    `json:"input_tokens"`
	CachedTokens int64    `json:"cached_tokens"`
	OutputTokens int64    `json:"output_tokens"`
	Cost         *float64 `json:"cost_usd,omitempty"`
}

// Plus returns the sum of two usages.
func (u Usage) Plus(more Usage) Usage {
	u.InputTokens += more.InputTokens
	u.CachedTokens += more.CachedTokens
	u.OutputTokens += more.OutputTokens
	if u.Cost == nil {
		u.Cost = more.Cost
	} else if more.Cost != nil {
		u.Cost = new(*u.Cost + *more.Cost)
	}
	return u
}

// Outcomes of an attempt.
const (
	Done        = "done"
	AgentFailed = "agent"
	Unverified  = "unverified"
	Stopped     = "stopped"
)

// Result is how an attempt went. It is written after each turn, and has an Outcome at the end unless the attempt was interrupted.
type Result struct {
	Outcome, Detail string
	// Shown is the end of the screen, if nothing else tells why the agent has failed. It may repeat the prompt.
	Shown string
	// Reset is when the agent has said that a limit ends.
	Reset                     time.Time
	Usage                     Usage
	Turns, FailedVerification int
}

// conversation is an agent in one of the two modes.
type conversation interface {
	// turn returns an error if the agent has failed.
	turn(ctx context.Context, prompt string) error
	close()
}

type driver struct {
	Request
	Result
	// program starts the agent, and args are the user's.
	program, args []string
	outbox        string
	transcript    io.Writer
	lastMessage   string
	keeper        keeperSocket
}

// Run makes one attempt at a task. Its arguments are the Request's file, the outbox, an interpreter that is used if it exists, and
// the agent with its arguments.
func Run(args []string) error {
	ctx, _ := proc.WatchSignals()
	d := &driver{outbox: args[1], program: args[3:4], args: args[4:], keeper: keeperSocket(guestfiles.SocketPath(guestfiles.KeeperSocket))}
	if disk.Exists(args[2]) {
		d.program = args[2:4]
	}
	request, requestErr := disk.ReadJSON[Request](args[0])
	transcript, fileErr := os.Create(filepath.Join(d.outbox, TranscriptFile))
	if err := errors.Join(requestErr, fileErr); err != nil {
		return err
	}
	d.Request = request
	d.transcript = transcript
	var c conversation = &screen{driver: d}
	if !d.Screen {
		c = headless{d}
		d.transcript = io.MultiWriter(transcript, os.Stdout)
	}
	d.Outcome, d.Detail = d.work(ctx, c)
	c.close()
	switch {
	case errors.Is(context.Cause(ctx), proc.Interrupted{Signal: syscall.SIGHUP}):
		// The container has lost its terminal, as when podman's conmon dies. Nobody has asked for a stop, so the attempt has no outcome.
		d.Outcome, d.Detail = "", ""
	case ctx.Err() != nil:
		d.Outcome, d.Detail = Stopped, ""
	}
	if err := errors.Join(d.addMissingSummary(), d.save()); err != nil || d.Outcome == Done {
		return err
	}
	return errors.New("the task is not done")
}

func (d *driver) save() error { return disk.WriteJSON(filepath.Join(d.outbox, ResultFile), d.Result) }

// note adds a passage to the transcript. Where no hook does so, it also makes the passage the box's last message.
func (d *driver) note(speaker, text string) {
	activity.WritePassage(d.transcript, speaker, text)
	text = strings.TrimSpace(text)
	switch {
	case text == "":
	case speaker == "verify":
		d.keeper.note("verify: " + text)
	case !d.Screen && (speaker == "agent" || speaker == "tool"):
		d.keeper.note(text)
	}
}

func (d *driver) work(ctx context.Context, c conversation) (outcome, detail string) {
	for prompt := d.Prompt; ; {
		d.note("prompt", prompt)
		d.Turns++
		if err := c.turn(ctx, prompt); err != nil {
			d.note("failed", err.Error())
			return AgentFailed, err.Error()
		}
		_ = d.save()
		if d.Verify == "" {
			return Done, ""
		}
		output, failure := d.verify(ctx)
		if failure == nil || ctx.Err() != nil {
			return Done, ""
		}
		d.FailedVerification++
		if d.FailedVerification > d.Retries {
			return Unverified, "--verify failed: " + failure.Error()
		}
		prompt = fmt.Sprintf("The check for this task has failed: %v. Fix the cause, not the check.\n\n"+
			"Its command:\n%s\n\nThe end of its output:\n%s", failure, d.Verify, output)
	}
}

func (d *driver) verify(ctx context.Context) (output string, failure error) {
	d.note("verify", d.Verify)
	end := ui.Tail{Limit: maxOutput}
	failure = proc.Runner{}.Run(ctx, proc.Command{
		Name: "bash", Args: []string{"-c", d.Verify}, Stdout: &end, Stderr: &end, OwnSession: true, WithGroup: true,
	})
	if exit, ok := errors.AsType[*proc.ExitError](failure); ok {
		failure = fmt.Errorf("exit status %d", exit.Status)
	}
	d.note("output", end.String())
	if failure == nil {
		d.note("verify", "passed")
	} else {
		d.note("verify", failure.Error())
	}
	return end.String(), failure
}

// addMissingSummary appends the agent's last message to the decisions file if the agent has written no summary there.
func (d *driver) addMissingSummary() error {
	file := filepath.Join(d.outbox, DecisionsFile)
	text, _ := os.ReadFile(file)
	if d.lastMessage == "" || strings.Contains(string(text), "## Summary") || d.Outcome != Done && d.Outcome != Unverified {
		return nil
	}
	return disk.Write(file, fmt.Appendf(text, "\n## Summary\n\n%s\n", d.lastMessage), 0o600)
}

// maxOutput is how many bytes of a program's output are kept.
const maxOutput = 8 << 10

// lines calls each for every whole line that is written to it. A line is cut off after 16 MiB.
type lines struct {
	each    func(line []byte)
	partial []byte
}

func (l *lines) Write(p []byte) (int, error) {
	const maxLine = 16 << 20
	for _, b := range p {
		if b == '\n' {
			l.each(l.partial)
			l.partial = l.partial[:0]
		} else if len(l.partial) < maxLine {
			l.partial = append(l.partial, b)
		}
	}
	return len(p), nil
}
