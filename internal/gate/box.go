package gate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"agentbox/internal/approval"
	"agentbox/internal/audit"
	"agentbox/internal/gateway"
	"agentbox/internal/policy"
	"agentbox/internal/supervisor"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

// These limits hold for one session, so that a box cannot wear the user down with questions.
const (
	maxQuestions = 100
	maxDenials   = 2
)

// boxGate decides on a box's requests. It runs on the host, in the box's supervisor.
type boxGate struct {
	supervisor.Gate
	launcher    *launcher.Launcher
	approvals   approval.Client
	masker      policy.Masker
	id, project string
	asks        asker
	pushing     sync.Mutex

	mu        sync.Mutex
	questions int
	asking    map[gateway.Destination]*question
	denials   map[string]int
}

// asker is told of each question to the user, and returns the function to call when that is answered. It may be nil.
type asker func(question string) (answered func())

func (tell asker) ask(ctx context.Context, approvals approval.Client, request approval.Request) approval.Answer {
	if tell != nil {
		defer tell(request.Command)()
	}
	return approvals.Ask(ctx, request)
}

// question is shared by the connections that wait for one host.
type question struct {
	answered chan struct{}
	refusal  error
}

// ForBox returns the function with which a supervisor makes its box's gate.
func ForBox(streams ui.Streams, containerfile string) supervisor.NewGate {
	return func(start supervisor.StartRequest, settings supervisor.Config, asking func(string) func()) supervisor.Approver {
		return &boxGate{
			Gate:      *settings.Gate,
			launcher:  &launcher.Launcher{Streams: streams, Dirs: start.Dirs, Dir: "/", Containerfile: containerfile},
			approvals: approval.In(start.Dirs),
			asks:      asking,
			masker:    policy.NewMasker(os.Environ()),
			id:        start.BoxID,
			project:   settings.ProjectList,
			asking:    map[gateway.Destination]*question{},
			denials:   map[string]int{},
		}
	}
}

func (b *boxGate) request(kind, text, reason string) approval.Request {
	action := newAction(kind, text, b.Folder, policy.Decision{Bucket: policy.Approve, Reason: reason})
	action.Box = ui.EscapeInvisible(b.Box)
	return approval.Request{Action: action}
}

// FilterMCP judges the box's calls as `gate mcp` does, with the box's folder as the workspace.
func (b *boxGate) FilterMCP(ctx context.Context, connection supervisor.MCPConnection) error {
	g := Gate{Streams: b.launcher.Streams, Dirs: b.approvals.Dirs, dir: connection.Dir, workspace: b.Folder, masker: b.masker, box: b.Box, asks: b.asks}
	return g.filterMCP(ctx, connection)
}

// countQuestion fails once the session has asked too often. The caller must hold b.mu.
func (b *boxGate) countQuestion() error {
	b.questions++
	if b.questions > maxQuestions {
		return fmt.Errorf("this session has asked the user %d times, which is the limit", maxQuestions)
	}
	return nil
}

// Admit holds a connection until the user has answered.
func (b *boxGate) Admit(ctx context.Context, d gateway.Destination) error {
	if !b.approvals.CanAsk(ctx) {
		return gateway.ErrNotAsked
	}
	q, first, err := b.join(d)
	if err != nil {
		return err
	}
	if first {
		answer := b.askAbout(ctx, d)
		if !answer.Approved {
			q.refusal = errors.New(answer.Why)
		}
		b.mu.Lock()
		delete(b.asking, d)
		// A question that did not reach the user does not count as a denial.
		if !answer.Approved && answer.By != approval.ByLimit && answer.By != approval.ByFault {
			b.denials[d.Host]++
		}
		b.mu.Unlock()
		close(q.answered)
	}
	<-q.answered
	return q.refusal
}

// join returns the open question about a destination. If there was none, first is true and the caller has to ask it.
func (b *boxGate) join(d gateway.Destination) (q *question, first bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if q := b.asking[d]; q != nil {
		return q, false, nil
	}
	if b.denials[d.Host] >= maxDenials {
		return nil, false, errors.New("the user has been asked about this host twice already")
	}
	if err := b.countQuestion(); err != nil {
		return nil, false, err
	}
	b.asking[d] = &question{answered: make(chan struct{})}
	return b.asking[d], true, nil
}

func (b *boxGate) askAbout(ctx context.Context, d gateway.Destination) approval.Answer {
	request := b.request(audit.Host, "connect to "+d.String(), "that host is "+gateway.ReasonUnlisted)
	request.OffersAlways = b.project != ""
	answer := b.asks.ask(ctx, b.approvals, request)
	if answer.Approved && answer.Always {
		list, err := trust.OpenProjectList(b.approvals.Dirs.State, b.project)
		if err == nil {
			err = list.Approve(ctx, []gateway.Rule{gateway.RuleFor(d)})
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, d, "is approved for this time only, because the approval cannot be saved:", err)
		}
	}
	return answer
}
