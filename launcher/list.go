package launcher

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/state"
	"agentbox/internal/ui"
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
	// Dirty is whether it had uncommitted changes when last seen.
	Dirty bool `json:"dirty"`
	// ExitStatus is that of the last session, if known.
	ExitStatus *int      `json:"exit_status"`
	Engine     string    `json:"engine"`
	Container  string    `json:"container"`
	Created    time.Time `json:"created"`
	Started    time.Time `json:"started"`
}

// List returns this project's boxes. With all, or outside any project, it returns every box.
func (l *Launcher) List(ctx context.Context, all bool) ([]Status, error) {
	scope, err := l.scope(ctx)
	if err != nil {
		return nil, err
	}
	records := scope.listed()
	if all {
		records = scope.all
	}
	engines := map[string]containerList{}
	statuses := []Status{}
	gits := map[*boxgit.Box]int{}
	for _, record := range records {
		status := Status{
			Identity: record.Identity, Agent: record.Agent, State: "ended", Engine: record.Engine,
			Created: record.Created, Started: record.Started,
		}
		if record.Kind == state.Worktree {
			status.Branch = record.Name
		}
		if record.Container != nil {
			if _, asked := engines[record.Engine]; !asked {
				engines[record.Engine] = l.listContainers(ctx, record.Engine)
			}
			status.State, status.Container = l.stateOf(record, engines[record.Engine])
		}
		if status.State == "ended" && record.Session != nil {
			lingers := slices.ContainsFunc(engines[record.Engine].containers, func(c runtime.Container) bool { return c.Box == record.ID })
			record = l.settleIfReported(ctx, record, lingers)
		}
		status.ExitStatus = record.ExitStatus
		if g, err := boxgit.Open(l.Runner, l.store().Box(record.ID), record.Workspace); err != nil {
			l.Streams.Caution(err)
		} else {
			if g.Unseen && record.Container == nil && record.Session == nil {
				name := (&box{Launcher: l, record: record}).argument()
				l.Streams.Warn("box %s may have commits that have not come home; `agentbox diff %s` brings them", record.Name, name)
			}
			gits[g], status.Dirty = len(statuses), g.Dirty || record.Pending()
		}
		if record.Import != nil && !l.DryRun {
			(&box{Launcher: l, folder: l.store().Box(record.ID)}).sayCaught(l.Streams, record.Identity)
		}
		if status.State == "ended" && record.Pending() {
			status.State = "pending"
		}
		statuses = append(statuses, status)
	}
	for g, count := range boxgit.Ahead(ctx, slices.Collect(maps.Keys(gits))) {
		statuses[gits[g]].Ahead = count
	}
	return statuses, nil
}

// settleIfReported deals with a session that has ended unseen, if that needs neither the engine nor
// a wait for the box's lock. It returns the current record.
func (l *Launcher) settleIfReported(ctx context.Context, record *state.Record, lingers bool) *state.Record {
	session := record.Session.Run
	if _, ended := (run{folder: l.store().Box(record.ID), id: session}).status(); !ended || l.DryRun {
		return record
	}
	impatient, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	b, err := l.open(impatient, record.ID)
	if err != nil {
		return record
	}
	defer b.close()
	if b.record == nil || b.record.Session == nil || b.record.Session.Run != session {
		return record
	}
	l.Streams.Say("the session of box %s has ended", record.Name)
	if lingers { // as podman's does when its conmon has died
		err = b.look(ctx)
	} else {
		err = b.settle(ctx, false)
	}
	if err != nil {
		l.Streams.Caution(err)
	}
	return b.record
}

type containerList struct {
	containers []runtime.Container
	failed     bool
}

func (l *Launcher) listContainers(ctx context.Context, name string) (list containerList) {
	if !runtime.Installed(name) {
		return list
	}
	engine, err := l.chooseEngine(ctx, name)
	if err == nil && engine.Reference() != name { // these boxes are on this machine
		err = needLocal(engine)
	}
	if err == nil {
		list.containers, err = engine.Containers(ctx, runtime.LabelState+"="+l.stateLabel())
	}
	if list.failed = err != nil; list.failed {
		l.Streams.Caution(err)
	}
	return list
}

func (l *Launcher) stateOf(record *state.Record, list containerList) (word, container string) {
	folder := l.store().Box(record.ID)
	i := slices.IndexFunc(list.containers, func(c runtime.Container) bool { return c.Box == record.ID })
	switch {
	case list.failed:
		return "unknown", record.Container.Name
	case i < 0:
		return "ended", ""
	case !isLive(folder, record, &list.containers[i]):
		if record.Container.Keep {
			return "kept", list.containers[i].Name
		}
		return "ended", ""
	case folder.Attached() || record.Session.Purpose == state.Idle:
		return "running", list.containers[i].Name
	}
	return "detached", list.containers[i].Name
}

// Names returns the names of the boxes that List would show, without asking an engine.
func (l *Launcher) Names(ctx context.Context) []string {
	scope, _ := l.scope(ctx)
	var names []string
	for _, record := range scope.listed() {
		names = append(names, record.Name)
	}
	return names
}

// scope is the boxes as seen from the current folder.
type scope struct {
	all, project []*state.Record
	inProject    bool
}

func (s scope) near() []*state.Record {
	if s.inProject {
		return s.project
	}
	return s.all
}

// listed adds the imported boxes, which belong to no project.
func (s scope) listed() []*state.Record {
	return union(s.near(), filter(s.all, func(r *state.Record) bool { return r.Import != nil })...)
}

func (l *Launcher) scope(ctx context.Context) (s scope, err error) {
	var unreadable []error
	s.all, unreadable = l.store().Records()
	for _, err := range unreadable {
		l.Streams.Caution(err)
	}
	slices.SortFunc(s.all, func(a, b *state.Record) int {
		return slices.Compare([]string{a.Project, a.Name, a.ID}, []string{b.Project, b.Name, b.ID})
	})
	if name := l.importAround(); name != "" { // where git could meet a planted repository
		s.project, s.inProject = filter(s.all, func(r *state.Record) bool { return r.ID == importID(name) }), true
		return s, nil
	}
	repo, err := l.discover(ctx)
	if err != nil && !errors.Is(err, git.ErrNotRepository) {
		return s, err
	}
	l.gatherMoved(ctx, repo, s.all)
	for _, record := range s.all {
		if _, inside := disk.Within(record.Workspace, l.Dir); repo != nil && record.Repository == repo.CommonDir || inside && record.Repository == "" {
			s.project = append(s.project, record)
		}
	}
	s.inProject = repo != nil || len(s.project) > 0
	return s, nil
}

// find resolves a BOX argument, which may be empty.
func (l *Launcher) find(ctx context.Context, name string) (*state.Record, error) {
	imported, notImported := l.findImported(name)
	if notImported == nil && strings.HasPrefix(name, "@") {
		return imported, nil
	}
	scope, err := l.scope(ctx)
	if err != nil {
		return nil, err
	}
	candidates := scope.project
	if name != "" {
		candidates = filter(scope.near(), func(r *state.Record) bool { return r.Name == name })
		if len(candidates) == 0 {
			candidates = filter(scope.all, func(r *state.Record) bool { return r.ID == name || r.Container != nil && r.Container.Name == name })
		}
	}
	if here := filter(candidates, func(r *state.Record) bool {
		_, inside := disk.Within(r.Workspace, l.Dir)
		return inside && r.Kind == state.Worktree
	}); len(here) == 1 {
		candidates = here
	}
	if here := l.stagedHere(candidates); len(here) > 0 && !slices.ContainsFunc(candidates, func(r *state.Record) bool { return r.Stage == nil }) {
		candidates = here // each checkout has its own
	}
	switch {
	case len(candidates) == 1:
		return candidates[0], nil
	case len(candidates) > 1:
		return nil, ui.Usage("which box?\n%s", describe(candidates)).Hint("name one, by its name or its id")
	case notImported == nil || strings.HasPrefix(name, "@"):
		return imported, notImported
	case name == "" && len(scope.listed()) > 0:
		return nil, ui.Usage("this folder has no box; there are\n%s", describe(scope.listed())).Hint("name one")
	case name == "":
		return nil, ui.Fail("there is no box here").Hint("start one with `agentbox BRANCH`")
	}
	return nil, ui.Fail("there is no box %s here", name).Hint("`agentbox ls --all` lists every box")
}

// findEach resolves several BOX arguments. With all it returns the boxes that List shows.
func (l *Launcher) findEach(ctx context.Context, names []string, all bool) ([]*state.Record, error) {
	if all {
		scope, err := l.scope(ctx)
		return scope.listed(), err
	}
	if len(names) == 0 {
		names = []string{""}
	}
	var records []*state.Record
	for _, name := range names {
		record, err := l.find(ctx, name)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(records, func(other *state.Record) bool { return other.ID == record.ID }) {
			records = append(records, record)
		}
	}
	return records, nil
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func describe(records []*state.Record) string {
	lines := make([]string, len(records))
	for i, record := range records {
		lines[i] = record.Name + "  (id " + record.ID + ", " + record.Workspace + ")"
	}
	return strings.Join(lines, "\n")
}
