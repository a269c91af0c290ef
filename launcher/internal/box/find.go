package box

import (
	"context"
	"errors"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/lists"
	"agentbox/internal/state"
	"agentbox/internal/ui"
)

// Scope is the boxes as seen from the current folder.
type Scope struct {
	All, Project []*state.Record
	InProject    bool
	// incomplete is true if a record could not be read, so that a box may be missing from the lists.
	incomplete bool
}

// near returns the project's boxes or, outside any project, all boxes.
func (s Scope) near() []*state.Record {
	if s.InProject {
		return s.Project
	}
	return s.All
}

// Listed returns the boxes that `ls` shows. The imported ones belong to no project, and are always among them.
func (s Scope) Listed() []*state.Record {
	return lists.Union(s.near(), lists.Filter(s.All, func(r *state.Record) bool { return r.Import != nil })...)
}

// Scope reads all records. Boxes whose repository has moved here follow it.
func (h *Host) Scope(ctx context.Context) (s Scope, err error) {
	var unreadable []error
	s.All, unreadable = h.Store().Records()
	s.incomplete = len(unreadable) > 0
	for _, err := range unreadable {
		h.Streams.WarnError(err)
	}
	slices.SortFunc(s.All, func(a, b *state.Record) int {
		return slices.Compare([]string{a.Project, a.Name, a.ID}, []string{b.Project, b.Name, b.ID})
	})
	if name := h.ImportAround(); name != "" { // git is not asked here, as it could meet a planted repository
		s.Project = lists.Filter(s.All, func(r *state.Record) bool { return r.ID == state.ImportID(name) })
		s.InProject = true
		return s, nil
	}
	repo, err := h.Discover(ctx, h.Dir)
	if err != nil && !errors.Is(err, git.ErrNotRepository) {
		return s, err
	}
	h.gatherMoved(ctx, repo, s.All)
	s.Project = lists.Filter(s.All, func(r *state.Record) bool {
		return repo != nil && r.Repository == repo.CommonDir || r.Repository == "" && disk.IsWithin(r.Workspace, h.Dir)
	})
	s.InProject = repo != nil || len(s.Project) > 0
	return s, nil
}

// Find resolves a BOX argument, which may be empty.
func (h *Host) Find(ctx context.Context, name string) (*state.Record, error) {
	if name == "." {
		name = ""
	}
	imported, notImported := h.FindImported(name)
	if notImported == nil && strings.HasPrefix(name, "@") {
		return imported, nil
	}
	scope, err := h.Scope(ctx)
	if err != nil {
		return nil, err
	}
	candidates := h.candidates(scope, name)
	switch {
	case len(candidates) == 1:
		return candidates[0], nil
	case len(candidates) > 1:
		return nil, ui.Usage("which box?\n%s", Describe(candidates)).Hint("name one, by its name or its id")
	case notImported == nil || strings.HasPrefix(name, "@"):
		return imported, notImported
	case name == "" && len(scope.Listed()) > 0:
		return nil, ui.Usage("this folder is not a box's worktree; these boxes exist:\n%s", Describe(scope.Listed())).Hint("name one")
	case name == "":
		return nil, ui.Fail("there is no box here").Hint("start one with `agentbox BRANCH`")
	case scope.incomplete:
		return nil, ui.Fail("cannot find box %s among the records that can be read", name).Hint("it may be a box that a warning above names")
	}
	return nil, ui.Fail("there is no box %s here", name).Hint("`agentbox ls --all` lists every box")
}

// candidates returns the boxes that a name may mean. A box whose folder holds the current one goes before the others.
func (h *Host) candidates(scope Scope, name string) []*state.Record {
	found := scope.Project
	if name != "" {
		found = lists.Filter(scope.near(), func(r *state.Record) bool { return r.Name == name })
	}
	if name != "" && len(found) == 0 {
		found = lists.Filter(scope.All, func(r *state.Record) bool { return r.ID == name || r.Container != nil && r.Container.Name == name })
	}
	here := lists.Filter(found, func(r *state.Record) bool { return r.Kind == state.Worktree && disk.IsWithin(r.Workspace, h.Dir) })
	if len(here) == 1 {
		return here
	}
	allStaged := !slices.ContainsFunc(found, func(r *state.Record) bool { return r.Stage == nil })
	if here := h.StagedHere(found); allStaged && len(here) > 0 {
		return here // each checkout has its own
	}
	return found
}

// FindEach resolves several BOX arguments. No argument means the current folder's box.
func (h *Host) FindEach(ctx context.Context, names []string) ([]*state.Record, error) {
	if len(names) == 0 {
		names = []string{""}
	}
	var records []*state.Record
	for _, name := range names {
		record, err := h.Find(ctx, name)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(records, func(other *state.Record) bool { return other.ID == record.ID }) {
			records = append(records, record)
		}
	}
	return records, nil
}

// FindImported takes a name with or without its @. Within an imported box's folder, the name may be empty.
func (h *Host) FindImported(name string) (*state.Record, error) {
	if name == "" {
		name = h.ImportAround()
	}
	if name == "" {
		return nil, ui.Usage("which imported box?").Hint("name it as @NAME; `agentbox ls` lists them")
	}
	record, err := h.Store().Box(state.ImportID(name)).Load()
	if err == nil && (record == nil || record.Import == nil) {
		return nil, ui.Fail("there is no imported box @%s", strings.TrimPrefix(name, "@")).
			Hint("`agentbox ls` lists them, and `agentbox import URL` makes one")
	}
	return record, err
}

// StagedHere returns the staged boxes of the innermost project around the current folder.
func (h *Host) StagedHere(records []*state.Record) (here []*state.Record) {
	for _, record := range records {
		switch {
		case record.Stage == nil || !disk.IsWithin(record.Workspace, h.Dir):
		case len(here) == 0 || len(record.Workspace) > len(here[0].Workspace):
			here = []*state.Record{record}
		case record.Workspace == here[0].Workspace:
			here = append(here, record)
		}
	}
	return here
}

// Describe lists boxes for a user who has to choose one.
func Describe(records []*state.Record) string {
	return strings.Join(lists.Map(records, func(r *state.Record) string { return r.Name + "  (id " + r.ID + ", " + r.Workspace + ")" }), "\n")
}
