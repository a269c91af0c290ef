// Package keeper runs a session's program on a terminal of its own, inside the box. It keeps that terminal's screen, so that any
// number of users can join and see it at once. It also follows the agent's activity, and types the prompts that are sent to it.
package keeper

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"time"

	"agentbox/internal/activity"
	"agentbox/internal/agent"
)

// TranscriptFile, in the outbox, has the conversations of all of a box's sessions as text.
const TranscriptFile = "conversation"

// Session is what the host leaves in the inbox for a keeper.
type Session struct {
	// Box is the name for the terminal's title.
	Box string
	// Agent is nil for any other command. ArgCount is how many of the command's last words are the agent's own arguments.
	Agent    *agent.Agent
	ArgCount int
	// Prompt is typed as soon as the agent takes one.
	Prompt string
	// Detached is true if nobody is at the container's own terminal.
	Detached bool
	// Task is true if the command drives the agent, and writes the transcript, itself.
	Task bool
}

// The operations of a keeper's socket. A client sends one Request as a line of JSON.
const (
	// opWatch is answered with a Status at each change.
	opWatch = "watch"
	// opLook is answered with a Picture at each change.
	opLook = "look"
	// opView is answered with the terminal's output, and followed by Input.
	opView = "view"
	// opSend is answered with a Receipt.
	opSend = "send"
	// opDetails is answered with Details.
	opDetails = "details"
	opHook    = "hook"
)

type request struct {
	Op     string
	Prompt Prompt         `json:",omitzero"`
	Event  activity.Event `json:",omitzero"`
	Size   Input          `json:",omitzero"`
}

// MaxPrompt is the most bytes that a prompt may have.
const MaxPrompt = 256 << 10

// Prompt is text for the agent. With Force it is typed at once, whatever the screen shows.
type Prompt struct {
	Text  string
	Force bool
}

// Receipt says what has become of a Prompt.
type Receipt struct {
	// Refusal is the activity that has kept the prompt from being accepted, or nil.
	Refusal *activity.Activity
	// Queued is true if the prompt waits for the end of a turn. Number is the value of Status.Sent that includes it.
	Queued bool
	Number int
}

// Status is what a keeper knows of its agent.
type Status struct {
	State   activity.State
	Message string
	// Turns counts the prompts that the agent has taken, and Sent those that the keeper has accepted for it.
	Turns, Sent int
	// Prompt is the start of the last prompt that is known.
	Prompt string
	// Unfocused is true if every terminal that shows the agent has said that the user is elsewhere.
	Unfocused bool
	// Typed is when a person last pressed a key, to the second.
	Typed time.Time
	// Output counts the seconds in which the program has printed anything.
	Output int
}

// Details is what a task's driver needs to know.
type Details struct {
	Status  Status
	Reading activity.Reading
	// Record is the agent's own file of the conversation, if a hook has named it.
	Record string
	// Screen is plain text.
	Screen string
}

// Picture is the screen's lines, with their colours.
type Picture struct{ Text string }

// Input is keys from a terminal, or its new size.
type Input struct {
	Keys          []byte `json:",omitempty"`
	Rows, Columns int    `json:",omitempty"`
}

// maxLine bounds a message in either direction. A task's prompt may have 1 MiB, and JSON can make a text six times as long.
const maxLine = 8 << 20

// readEach calls handle with each line of JSON, until that returns false or the stream ends.
func readEach[T any](lines *bufio.Scanner, handle func(T) bool) error {
	for lines.Scan() {
		var message T
		if err := json.Unmarshal(lines.Bytes(), &message); err != nil || !handle(message) {
			return err
		}
	}
	return errors.Join(lines.Err(), io.EOF)
}

func linesOf(stream io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, maxLine)
	return lines
}
