// Package activity tells what an agent is doing, from its hooks and its screen.
package activity

import (
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"agentbox/internal/ui"
)

// State is what an agent is doing.
type State string

// The states, in the order in which they need the user.
const (
	// Waiting means that the agent needs an answer: to a permission, a question, a dialog or the gate.
	Waiting State = "waiting"
	Failed  State = "failed"
	// Done means that its turn is over.
	Done    State = "done"
	Working State = "working"
	// Unknown means that neither its hooks nor its screen tell.
	Unknown State = "unknown"
)

var states = []State{Waiting, Failed, Done, Working, Unknown}

// Urgency is lowest for the state that needs the user most.
func (s State) Urgency() int { return slices.Index(states, s) }

// Activity is a state, with the agent's last message or question.
type Activity struct {
	State   State     `json:"state"`
	Since   time.Time `json:"since,omitzero"`
	Message string    `json:"message"`
}

// maxMessage is the most bytes that a message keeps.
const maxMessage = 2000

// Checked makes what a box has said into a known state and a message of bounded length. The message still has to be escaped.
func (a Activity) Checked() Activity {
	if !slices.Contains(states, a.State) {
		a.State = Unknown
	}
	if len(a.Message) > maxMessage {
		a.Message = a.Message[:maxMessage] + "…"
	}
	a.Message = strings.TrimSpace(strings.ToValidUTF8(a.Message, ""))
	return a
}

// Line returns the message as one escaped line of at most that many columns.
func (a Activity) Line(columns int) string {
	return ansi.Truncate(ui.EscapeInvisible(ui.EscapeLine(strings.Join(strings.Fields(a.Message), " "))), columns, "…")
}
