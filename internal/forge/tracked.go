package forge

import (
	"context"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/internal/ui"
)

const (
	trackedVersion = 1
	trackedFile    = "pull-request.json"
)

// Summary is a request as `ls` shows it.
type Summary struct {
	Number int    `json:"number"`
	URL    string `json:"url"`
	State  State  `json:"state"`
	Draft  bool   `json:"draft"`
	// Commit is the request's tip. Checks is empty if the checks of that commit have not been read yet.
	Commit string `json:"commit"`
	Checks Result `json:"checks"`
	// AsOf is when the forge said this.
	AsOf time.Time `json:"as_of"`
}

// Tracked is what a box remembers of its request. Hold the box's lock while changing it.
type Tracked struct {
	Version int `json:"version"`
	Summary
	Repository Repository `json:"repository"`
	// StartedAt is the request's commit from which the box was made, or "". Somebody else may have written that commit.
	StartedAt string `json:"started_at,omitempty"`
	// Pushed is the last commit that agentbox has pushed.
	Pushed string `json:"pushed,omitempty"`
	// Receipt is true if the user has asked for a receipt, which each push then renews.
	Receipt bool `json:"receipt,omitempty"`
	// SentComments are the ids of the comments that the agent has been given, and that nobody can mark as resolved.
	SentComments []string `json:"sent_comments,omitempty"`
}

// Start is a request from which a new box is to be made.
type Start struct {
	Tracked Tracked
	// Base is the remote-tracking reference of the request's base branch.
	Base string
}

// Note takes over what the forge has just said of the request.
func (t *Tracked) Note(request *Request) {
	summary := Summary{Number: request.Number, URL: request.URL, State: request.State, Draft: request.Draft, Commit: request.Commit, AsOf: time.Now()}
	if request.Commit == t.Commit {
		summary.Checks = t.Checks
	}
	t.Summary = summary
}

// Load returns nil for a box that has no request.
func Load(box state.Box) (*Tracked, error) {
	path := box.Path(trackedFile)
	damaged := ui.Fail("%s is damaged", path).Hint("delete it, and `agentbox pr` looks for the request again: `%s`", ui.Quote("rm", path))
	return disk.ReadStored[*Tracked](path, trackedVersion, disk.UnlessMissing(damaged))
}

// Save replaces what the box remembers.
func (t *Tracked) Save(box state.Box) error {
	t.Version = trackedVersion
	return disk.WriteJSON(box.Path(trackedFile), t)
}

// Change locks a box and changes what it remembers, unless the box has been removed or has another request by now.
func Change(ctx context.Context, box state.Box, number int, change func(*Tracked)) error {
	release, err := box.Lock(ctx, func() {})
	if err != nil {
		return err
	}
	defer release()
	tracked, err := Load(box)
	if tracked == nil || tracked.Number != number {
		return err
	}
	change(tracked)
	return tracked.Save(box)
}
