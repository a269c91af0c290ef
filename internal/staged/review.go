package staged

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"agentbox/internal/changes"
	"agentbox/internal/gateway"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

// Review is what the screen shows.
type Review struct {
	Title string
	// Banner is empty unless the command failed.
	Banner string
	// Approval and Quitting are the labels of the approve and quit keys. Approval is empty if there is nothing to approve.
	Approval, Quitting string
	// Partial is true if files can be left out, and Repeatable if the command can be run again.
	Partial, Repeatable bool
	// TakesComments is true if there is an agent to send comments to.
	TakesComments bool
	// Observed is true if the network was open.
	Observed bool

	Groups []Group
	Items  []Item
	Hosts  []Host
	Writes []Write
	// NetworkNote and OutsideNote say what those lists lack.
	NetworkNote, OutsideNote string
}

// Group is an expected file or folder.
type Group struct {
	FileGroup
	Items []Item
}

// Item is one changed path.
type Item struct {
	Path, Verb, Note string
	// Refused is true if it cannot be applied.
	Refused bool
	// Detail is called only for what is on the screen.
	Detail func() (summary, hunks string)
}

// Action is how the user left the screen.
type Action int

// The actions.
const (
	Later Action = iota
	Quit
	Approve
	Repeat
)

// Decision is what the user made of a review.
type Decision struct {
	Action Action
	// Trusted are allowlist rules, and Without the paths to leave out.
	Trusted, Without []string
	// Comments are to be sent to the agent.
	Comments []Comment
}

// Screen shows a review.
type Screen func(context.Context, Review) (Decision, error)

type reviewer struct {
	l      *launcher.Launcher
	screen Screen
	// run is nil for an agent's work.
	run *Run
	// fresh is true right after the run. Quitting the review then drops the change.
	fresh bool
}

// Reopen shows a pending change.
func Reopen(ctx context.Context, l *launcher.Launcher, name string, screen Screen) (int, error) {
	c, err := open(ctx, l, name)
	if err != nil {
		return 0, err
	}
	r := reviewer{l: l, screen: screen}
	_ = json.Unmarshal(c.stage().Again, &r.run)
	status, err := r.review(ctx, c)
	if status == StatusCommandFailed { // The run itself has already reported that failure.
		status = 0
	}
	return status, err
}

func (c *change) failure() string {
	if c.Record.ExitStatus == nil {
		return "the command was killed"
	}
	return fmt.Sprint("the command failed with status ", *c.Record.ExitStatus)
}

func (c *change) item(change changes.Change, note string) Item {
	return Item{Path: change.Path, Verb: change.Verb(), Note: note, Refused: change.Refused != "", Detail: func() (string, string) {
		hunks, instead := c.Layer.Diff(change)
		return change.Summary(), hunks + instead
	}}
}

func (r reviewer) describe(c *change) Review {
	review := Review{
		Title: ui.Quote(c.stage().Command...), Approval: "approve", Quitting: "close", Partial: true, Repeatable: r.run != nil,
		Observed: c.stage().Observed, Hosts: c.hosts,
	}
	if r.fresh {
		review.Quitting = "abort"
	}
	if c.isSession() {
		review.Title = "box " + c.Record.Name + " (" + c.Record.Agent + ")"
	}
	if c.failed() {
		review.Banner = c.failure()
	}
	groups, findings := c.Layer.Sort(c.list)
	for _, finding := range findings {
		review.Items = append(review.Items, c.item(finding.Change, finding.Note))
	}
	for _, group := range groups {
		shown := Group{FileGroup: sumUp(group)}
		for _, change := range group.Changes {
			if change.New != nil && !change.New.IsDir() || change.Old != nil && !change.Old.IsDir() {
				shown.Items = append(shown.Items, c.item(change, ""))
			}
		}
		review.Groups = append(review.Groups, shown)
	}
	var whole bool
	review.Writes, whole = c.outside()
	if !whole {
		review.OutsideNote = "This list is incomplete, because the box did not finish writing it."
	}
	return review
}

// review shows the change, carries out the user's decision, and closes c. The box is unlocked while the screen is up, so review
// then checks that the change is still the one that was shown.
func (r reviewer) review(ctx context.Context, c *change) (status int, err error) {
	defer func() { c.Close() }()
	if err := c.read(ctx); err != nil {
		return 0, err
	}
	if c.failed() {
		status = StatusCommandFailed
	}
	review := r.describe(c)
	notable := slices.ContainsFunc(review.Writes, func(w Write) bool { return w.Expected == "" }) || review.OutsideNote != "" ||
		slices.ContainsFunc(c.hosts, func(h Host) bool { return h.Class == Blocked || h.Class == Unexpected })
	if r.fresh && len(c.list) == 0 && !c.failed() && !notable {
		r.l.Streams.Say("the command changed nothing, and reached no unexpected host")
		return 0, c.drop(ctx, state.Discarded, true)
	}
	c.Close()
	decision, err := r.screen(ctx, review)
	if err != nil || decision.Action == Later || decision.Action == Quit && !r.fresh {
		r.l.Streams.Say("the change stays pending; `agentbox review %s` shows it again", c.name())
		return status, err
	}
	shown := c
	now, err := open(ctx, r.l, c.Record.ID)
	if err != nil {
		return 0, err
	}
	c = now
	if c.stage().Run != shown.stage().Run {
		return 0, ui.Fail("another run has replaced the change that you looked at").Hint("see `agentbox review %s`", c.name())
	}
	if decision.Action == Quit {
		r.l.Streams.Say("aborted; the project is unchanged")
		return status, c.drop(ctx, state.Discarded, true)
	}
	if err := errors.Join(c.Freeze(ctx), c.read(ctx)); err != nil {
		return 0, err
	}
	if !slices.EqualFunc(c.list, shown.list, func(a, b changes.Change) bool { return a.Path == b.Path && reflect.DeepEqual(a.New, b.New) }) {
		return 0, ui.Fail("the box's files changed while you were reviewing them").Hint("see `agentbox review %s`", c.name())
	}
	return r.carryOut(ctx, c, decision, status)
}

// carryOut trusts the hosts that the user has marked. It then applies the change or runs the command again, which it also does
// if an approved run has reached a host that is still untrusted.
func (r reviewer) carryOut(ctx context.Context, c *change, decision Decision, status int) (int, error) {
	if err := c.Trust(ctx, gateway.MustParseRules(decision.Trusted...)); err != nil {
		return 0, err
	}
	c.hosts = hostsOf(r.l, c.Record.ID, c.stage().Observed)
	untrusted := c.untrusted()
	if r.run == nil || decision.Action == Approve && len(untrusted) == 0 {
		_, err := c.apply(ctx, ApplyOptions{Without: decision.Without})
		return status, err
	}
	if len(untrusted) > 0 {
		r.l.Streams.Say("running it again without %s", strings.Join(ui.Shorten(untrusted, 5), ", "))
	} else {
		r.l.Streams.Say("running it again with only the allowed hosts")
	}
	there := *r.l
	there.Dir = c.stage().Dir
	run := *r.run
	run.Learn = false
	run.Rebuild = false
	if err := c.drop(ctx, state.Discarded, false); err != nil {
		return 0, err
	}
	c.Close()
	return try(ctx, &there, run, r.screen, false)
}
