package boxgit

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
)

// This file gives a box names for the commits that it has: its base branch, and tags.

// Name is a reference that the host has given a box.
type Name struct {
	Ref string `json:"ref"`
	ID  string `json:"id"`
}

// BaseName is the short name of the branch from which the box's branch was made.
func (b *Box) BaseName() string {
	return strings.TrimPrefix(strings.TrimPrefix(b.Parent, git.Heads), git.Remotes)
}

// namedBase is empty if the box has no name for its base.
func (r *Repo) namedBase() Name {
	if r.Private == nil || len(r.Private.Bases) == 0 {
		return Name{}
	}
	return r.Private.Bases[len(r.Private.Bases)-1]
}

// nameBase has the name of the base branch point at a commit that the box has.
func (b *Box) nameBase(repo *Repo, commit string) {
	name, private := Name{Ref: b.Parent, ID: commit}, repo.Private
	if commit == "" || !b.hasBaseBranch(repo) || repo.namedBase() == name {
		return
	}
	private.Bases = append(lists.Without(private.Bases, []Name{name}), name)
	private.Known = union(private.Known, []string{commit})
	private.renewUpdate()
}

func (b *Box) hasBaseBranch(repo *Repo) bool {
	return repo.Path == "." && git.IsBranch(b.Parent) && b.Parent != repo.Ref
}

// sharedWithBase returns the newest commit that tip and the base branch have in common, or "".
func (b *Box) sharedWithBase(ctx context.Context, repo *Repo, tip string) string {
	if tip == "" || !b.hasBaseBranch(repo) {
		return ""
	}
	base, _ := b.commitOf(ctx, repo, b.Parent)
	if base == tip || base == "" {
		return base
	}
	shared, _ := b.objects(repo).Output(ctx, "merge-base", base, tip)
	return shared
}

// tagsInto returns the host's tags that point at one of the commits. Annotated is true if any of them is an object of its own.
func (b *Box) tagsInto(ctx context.Context, repo *Repo, commits []string) (tags []Name, annotated bool, err error) {
	in := func(name string) string { return filepath.Join(repo.CommonDir, name) }
	if len(commits) == 0 || len(disk.List(in("refs/tags"))) == 0 && !disk.Exists(in("packed-refs")) && !disk.Exists(in("reftable")) {
		return nil, false, nil
	}
	lines, err := b.objects(repo).Lines(ctx, nil, "show-ref", "--tags", "--dereference")
	if _, refused := errors.AsType[*proc.ExitError](err); refused { // there is no tag, or a broken one
		return nil, false, nil
	}
	wanted := set(commits)
	var last Name
	for _, line := range lines {
		id, ref, _ := strings.Cut(line, " ")
		isPeeled := strings.HasSuffix(ref, "^{}")
		if !isPeeled {
			last = Name{Ref: ref, ID: id}
		}
		if wanted[id] {
			tags, annotated = append(tags, last), annotated || isPeeled
		}
	}
	return tags, annotated, err
}

// tagsFile, in a store, lists the tags that the box has been given, as git's packed-refs does.
const tagsFile = "tags"

func (b *Box) givenTags(repo *Repo) (tags []Name) {
	text, _ := os.ReadFile(b.store(repo, tagsFile))
	for line := range strings.Lines(string(text)) {
		id, ref, _ := strings.Cut(strings.TrimSpace(line), " ")
		tags = append(tags, Name{Ref: ref, ID: id})
	}
	return tags
}

func formatNames(names []Name) string {
	return strings.Join(lists.Map(names, func(name Name) string { return name.ID + " " + name.Ref + "\n" }), "")
}

// giveTags adds tags whose objects are in the store.
func (b *Box) giveTags(repo *Repo, tags []Name) error {
	given := b.givenTags(repo)
	isGiven := set(lists.Map(given, func(tag Name) string { return tag.Ref }))
	tags = lists.Filter(tags, func(tag Name) bool { return !isGiven[tag.Ref] })
	if len(tags) == 0 {
		return nil
	}
	repo.Private.renewUpdate().Tags = true
	return disk.Write(b.store(repo, tagsFile), []byte(formatNames(append(given, tags...))), 0o600)
}

// withoutGiven drops the references that are still as the host gave them, since those are not the box's work.
func (b *Box) withoutGiven(repo *Repo, entries []entry) []entry {
	given := map[Name]bool{}
	for _, name := range append(b.givenTags(repo), repo.Private.Bases...) {
		given[name] = true
	}
	return slices.DeleteFunc(entries, func(e entry) bool { return given[Name{Ref: e.name, ID: e.id}] })
}
