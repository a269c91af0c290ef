// Package approval asks the user whether an action may go ahead. The daemon holds the requests, and a phone or a terminal answers them.
package approval

import (
	"context"
	"errors"
	"time"

	"agentbox/internal/audit"
	"agentbox/internal/config"
	"agentbox/internal/daemon"
)

// Request is an action that waits for the user's answer.
type Request struct {
	audit.Action
	// OffersAlways is true if the user may approve the action for the future too.
	OffersAlways bool      `json:"offers_always"`
	Expires      time.Time `json:"expires"`
	// Trouble is why the phone cannot be asked at the moment.
	Trouble string `json:"phone_error,omitempty"`
}

// Answer is what became of a request. Its zero value denies.
type Answer struct {
	Approved, Always bool
	By               string
	// Why explains a denial.
	Why string
}

// These are the values of Answer.By, which says who or what decided.
const (
	ByPolicy   = "policy"
	ByPhone    = "phone"
	ByTerminal = "terminal"
	ByTimeout  = "timeout"
	ByLimit    = "limit"
	// ByCaller means that the caller gave up waiting. ByFault means that the daemon is down or cannot ask.
	ByCaller = "caller"
	ByFault  = "fault"
)

// reply answers the request whose id starts with ID.
type reply struct {
	ID               string
	Approved, Always bool
}

type none struct{}

const (
	opAsk      daemon.Op[Request, Answer]   = "gate ask"
	opPending  daemon.Op[none, []Request]   = "gate pending"
	opReply    daemon.Op[reply, Request]    = "gate reply"
	opAttend   daemon.Op[none, none]        = "gate attend"
	opAttended daemon.Op[none, bool]        = "gate attended"
	opSpooled  daemon.Op[none, none]        = "gate spooled"
	opRecord   daemon.Op[audit.Entry, none] = "gate record"
)

// Client reaches the daemon's queue of pending approvals.
type Client struct{ daemon.Client }

// In returns the client for these folders.
func In(dirs config.Dirs) Client { return Client{daemon.Client{Dirs: dirs}} }

// Record puts a decision in the audit log. A caller that cannot write there, as in an agent's own sandbox, has the daemon do it.
func (c Client) Record(e audit.Entry) error {
	first, err := audit.In(c.Dirs.State).Append(e)
	if err == nil {
		if first {
			opSpooled.Tell(c.Client, none{})
		}
		return nil
	}
	if _, relayErr := opRecord.Brief(c.Client, e); relayErr == nil {
		return nil
	}
	return err
}

// Ask waits for the answer to a request. The decision has been recorded in the audit log when Ask returns.
func (c Client) Ask(ctx context.Context, r Request) Answer {
	limited, cancel := context.WithTimeoutCause(ctx, MaxTimeout+10*time.Second, errors.New("the daemon does not answer"))
	defer cancel()
	answer, err := opAsk.Call(limited, c.Client, r)
	switch {
	case err == nil:
		return answer
	case ctx.Err() != nil:
		answer = withdrawn
	case errors.Is(err, daemon.ErrDown):
		answer = Answer{By: ByFault, Why: "agentbox's daemon is not running, so nobody can be asked; `agentbox task daemon start` starts it"}
	default:
		answer = Answer{By: ByFault, Why: "nobody can be asked: " + err.Error()}
	}
	_ = c.Record(r.Decided(false, answer.By))
	return answer
}

var withdrawn = Answer{By: ByCaller, Why: "the request was withdrawn"}

// CanAsk reports whether a phone is set up or a terminal is watching. For a phone it starts the daemon, unless the user has stopped the
// daemon.
func (c Client) CanAsk(ctx context.Context) bool {
	if settings, _ := Load(c.Dirs); settings.Phone != nil {
		return c.Ensure(ctx) == nil
	}
	attended, _ := opAttended.Brief(c.Client, none{})
	return attended
}

// Watch tells the daemon that a terminal is watching for requests. It blocks until ctx or the daemon ends.
func (c Client) Watch(ctx context.Context) { _, _ = opAttend.Call(ctx, c.Client, none{}) }

// Pending lists the requests, the oldest first.
func (c Client) Pending() ([]Request, error) {
	requests, err := opPending.Brief(c.Client, none{})
	if errors.Is(err, daemon.ErrDown) {
		err = nil
	}
	return append([]Request{}, requests...), err
}

// Reply answers from a terminal. The id may be cut short.
func (c Client) Reply(id string, approved, always bool) (Request, error) {
	request, err := opReply.Brief(c.Client, reply{id, approved, always})
	if errors.Is(err, daemon.ErrDown) {
		err = notWaiting(id)
	}
	return request, err
}
