package gateway

import (
	"context"
	"errors"
	"net"
)

// Gate asks the user about what the policy does not allow by itself.
type Gate interface {
	// Admit returns nil once a destination is approved, and otherwise says why not.
	Admit(ctx context.Context, d Destination) error
	ServePush(ctx context.Context, client net.Conn)
}

// ErrNotAsked is Admit's answer when there is nobody to ask.
var ErrNotAsked = errors.New("nobody can be asked")

// ReasonApproved is for a contact that a Gate has admitted.
const ReasonApproved = "approved by the user"

// approvedKey holds the destination of an approved tunnel, so that the requests within it do not ask again.
type approvedKey struct{}

// askGate asks the user about a destination that is not on the allowlist. The user is asked about the name alone: nothing is
// resolved before the answer.
func (g *Gateway) askGate(ctx context.Context, d Destination, refusal decision) decision {
	if g.Gate == nil || g.Policy.Strict || refusal.reason != ReasonUnlisted || isLocalName(d.Host) {
		return refusal
	}
	var err error
	if ctx.Value(approvedKey{}) != d {
		err = g.Gate.Admit(ctx, d)
	}
	if err == nil {
		return decision{allowed: true, reason: ReasonApproved}
	}
	if !errors.Is(err, ErrNotAsked) {
		refusal.reason += ", and " + err.Error()
	}
	return refusal
}
