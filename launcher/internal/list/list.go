// Package list is `agentbox ls`.
package list

import (
	"context"
	"maps"
	"slices"
	"time"

	"agentbox/internal/activity"
	"agentbox/internal/backend"
	"agentbox/internal/boxgit"
	"agentbox/internal/forge"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
	"agentbox/launcher/internal/session"
	"agentbox/launcher/internal/workspace"
	"agentbox/runtime"
)

// Status is one box as `ls` shows it.
type Status struct {
	state.Identity
	// Branch is empty for a box that has no worktree.
	Branch string `json:"branch"`
	Agent  string `json:"agent"`
	// State is running, detached, kept, pending (a staged change), ended, or unknown if its engine does not answer.
	State string `json:"state"`
	// Ahead counts its commits that the branch which it started from lacks.
	Ahead int `json:"ahead"`
	// Behind counts the commits of that branch that the box lacks, and Base is the branch's name.
	Behind int    `json:"behind"`
	Base   string `json:"base"`
	// Conflicts is nil if they have not been checked.
	Conflicts *Conflicts `json:"conflicts"`
	// Unfinished is the rebase, merge or pick that the box's git is in the middle of, or "".
	Unfinished string `json:"unfinished"`
	// Dirty is whether it had uncommitted changes when last seen.
	Dirty bool `json:"dirty"`
	// Changed is the number of those paths.
	Changed int `json:"changed"`
	// Activity is what its agent is doing or, once the session has ended, how that went.
	Activity activity.Activity `json:"activity"`
	// ExitStatus is that of the last session, if known.
	ExitStatus *int      `json:"exit_status"`
	Engine     string    `json:"engine"`
	Container  string    `json:"container"`
	Created    time.Time `json:"created"`
	Started    time.Time `json:"started"`
	// Ports are those of the box that are on the user's loopback now, or nil. The pointer keeps a Status comparable, as it was released.
	Ports *[]supervisor.Port `json:"ports,omitempty"`
	// PullRequest is the box's request as it was last seen, or nil.
	PullRequest *forge.Summary `json:"pull_request"`
}

// lister asks each backend at most once.
type lister struct {
	host     *box.Host
	backends map[string]containerList
}

type containerList struct {
	containers []runtime.Container
	failed     bool
}

// List returns this project's boxes. With all, or outside any project, it returns every box.
func List(ctx context.Context, host *box.Host, all bool) ([]Status, error) {
	records, err := listed(ctx, host, all)
	if err != nil {
		return nil, err
	}
	statuses, indexOf := describeAll(ctx, host, records)
	countChanges(ctx, statuses, indexOf)
	compare(ctx, host, statuses, indexOf)
	addPullRequests(host, statuses)
	return statuses, nil
}

// addPullRequests reads only what is stored. A later `ls` shows the result of the refresh that it starts.
func addPullRequests(host *box.Host, statuses []Status) {
	for i, status := range statuses {
		tracked, err := forge.Load(host.Store().Box(status.ID))
		if err != nil {
			host.Streams.WarnError(err)
		}
		if tracked == nil {
			continue
		}
		statuses[i].PullRequest = &tracked.Summary
		if !host.DryRun {
			tracked.RefreshInBackground(host.Runner, host.Store(), status.ID)
		}
	}
}

// ByNeed is List with the boxes that need the user first. It does not count changed files afresh, so it can be called at each change.
func ByNeed(ctx context.Context, host *box.Host, all bool) ([]Status, error) {
	records, err := listed(ctx, host, all)
	statuses, _ := describeAll(ctx, host, records)
	sortByNeed(statuses)
	return statuses, err
}

// One describes a box. One that has been removed has only its id.
func One(ctx context.Context, host *box.Host, id string) Status {
	record, _ := host.Store().Box(id).Load()
	if record == nil {
		return Status{Identity: state.Identity{ID: id}, State: "ended", Activity: activity.Activity{State: activity.Unknown}}
	}
	statuses, _ := describeAll(ctx, host, []*state.Record{record})
	return statuses[0]
}

func listed(ctx context.Context, host *box.Host, all bool) ([]*state.Record, error) {
	scope, err := host.Scope(ctx)
	if all {
		return scope.All, err
	}
	return scope.Listed(), err
}

// describeAll also returns where each box's git state is in the list.
func describeAll(ctx context.Context, host *box.Host, records []*state.Record) ([]Status, map[*boxgit.Box]int) {
	l := lister{host: host, backends: map[string]containerList{}}
	statuses, indexOf := []Status{}, map[*boxgit.Box]int{}
	for i, record := range records {
		status, g := l.describe(ctx, record)
		statuses = append(statuses, status)
		if g != nil {
			indexOf[g] = i
		}
	}
	for g, count := range boxgit.Ahead(ctx, slices.Collect(maps.Keys(indexOf))) {
		statuses[indexOf[g]].Ahead = count
	}
	return statuses, indexOf
}

// describe fills in all but Ahead. It also returns the box's git state, if that can be read.
func (l lister) describe(ctx context.Context, record *state.Record) (Status, *boxgit.Box) {
	status := Status{
		Identity: record.Identity, Agent: record.Agent, State: "ended", Engine: record.Engine, Created: record.Created, Started: record.Started,
	}
	if record.Kind == state.Worktree {
		status.Branch = record.Name
	}
	b := l.host.Peek(record.ID, record)
	if record.Container != nil {
		status.State, status.Container = stateOf(b, l.containersOf(ctx, b))
	}
	if status.State == "ended" && record.Session != nil {
		record = l.closeEnded(ctx, b)
	}
	if status.State == "ended" && record.Pending() {
		status.State = "pending"
	}
	b.Record, status.ExitStatus = record, record.ExitStatus
	status.Activity = activityOf(b, status)
	if ports := b.Supervisor().Published(); len(ports) > 0 {
		status.Ports = &ports
	}
	if record.Import != nil && !l.host.DryRun {
		workspace.SayCaught(b.Streams, record.Identity, b.Supervisor())
	}
	g, err := l.host.ReadGit(record)
	if err != nil {
		b.Streams.WarnError(err)
		return status, nil
	}
	if g.MayHaveCommits && record.Container == nil && record.Session == nil {
		b.Streams.Warn("box %s may have commits that have not reached your repository; `agentbox diff %s` copies them", record.Name, b.Argument())
	}
	status.Dirty, status.Changed = g.Dirty || record.Pending(), g.Changed
	if main := g.Main(); main != nil {
		status.Base, status.Unfinished = g.BaseName(), string(g.OperationInBox(main))
	}
	return status, g
}

// containersOf does not ask the backend while a box's supervisor hears from its keeper, which proves that the container is running.
func (l lister) containersOf(ctx context.Context, b *box.Box) containerList {
	if files := b.Supervisor(); files.HearsKeeper() {
		return containerList{containers: []runtime.Container{{Name: b.Record.Container.Name, Box: b.Record.ID, Running: true}}}
	}
	return l.containersOn(ctx, b.Record.Engine)
}

func (l lister) containersOn(ctx context.Context, reference string) containerList {
	list, asked := l.backends[reference]
	if asked || !l.host.Backends.Installed(reference) {
		return list
	}
	chosen, err := l.host.ChooseBackend(ctx, reference)
	if err == nil && chosen.Reference() != reference { // the boxes are on this machine, and the backend has been pointed elsewhere
		err = backend.NeedSharedFiles(chosen)
	}
	if err == nil {
		list.containers, err = chosen.Containers(ctx, runtime.LabelState+"="+l.host.StateLabel())
	}
	if err != nil {
		list.failed = true
		l.host.Streams.WarnError(err)
	}
	l.backends[reference] = list
	return list
}

// stateOf also sets the box's Container.
func stateOf(b *box.Box, list containerList) (word, container string) {
	if list.failed {
		return "unknown", b.Record.Container.Name
	}
	at := slices.IndexFunc(list.containers, func(c runtime.Container) bool { return c.Box == b.Record.ID })
	if at < 0 {
		return "ended", ""
	}
	b.Container = &list.containers[at]
	switch live := b.Live(); {
	case !live && b.Record.Container.Keep:
		return "kept", b.Container.Name
	case !live:
		return "ended", ""
	case b.Folder.Attached() || b.Record.Session.Purpose == state.Idle:
		return "running", b.Container.Name
	}
	return "detached", b.Container.Name
}

// closeEnded closes a session that has ended unseen, if that needs no wait for the box's lock. It returns the current record.
func (l lister) closeEnded(ctx context.Context, seen *box.Box) *state.Record {
	run := mailbox.SessionRun(seen.Folder, seen.Record.Session)
	if !run.Ended() || l.host.DryRun {
		return seen.Record
	}
	impatient, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	b, err := l.host.Open(impatient, seen.Record.ID)
	if err != nil {
		return seen.Record
	}
	defer b.Unlock()
	if b.Record == nil || b.Record.Session == nil || b.Record.Session.Run != run.ID {
		return seen.Record
	}
	b.Streams.Say("the session of box %s has ended", b.Record.Name)
	if seen.Container != nil { // podman leaves the container when its conmon has died
		err = session.Inspect(ctx, b)
	} else {
		err = session.Close(ctx, b)
	}
	if err != nil {
		b.Streams.WarnError(err)
	}
	return b.Record
}
