package boxgit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"agentbox/internal/git"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
)

const refsFolder = "refs/agentbox/"

// Kind is why commits are under the box's references and not on its branch.
type Kind string

// The kinds. Dropped commits were given up in the box, so they alone do not count as unmerged work.
const (
	Diverged  Kind = "diverged"
	Rewritten Kind = "rewritten"
	Busy      Kind = "busy"
	Branch    Kind = "branch"
	Tag       Kind = "tag"
	Stash     Kind = "stash"
	Detached  Kind = "detached"
	Dropped   Kind = "dropped"
	// Staged is a commit that agentbox makes of the box's index. It is deleted when the index changes.
	Staged Kind = "staged"
)

// Kept is a reference that holds commits which are not on the box's branch.
type Kept struct {
	Kind Kind `json:"kind"`
	// Name is the branch's or tag's name in the box.
	Name string `json:"name,omitempty"`
	Ref  string `json:"ref"`
	ID   string `json:"id"`
	// Unsaid is true until the user has been told of it.
	Unsaid bool `json:"unsaid,omitempty"`
}

// Describe says what is kept, and the command that gets it, to run in the given checkout.
func (k Kept) Describe(checkout string) (what, command string) {
	git := "git -C " + ui.Quote(checkout)
	branch := git + " branch " + ui.Quote(strings.ReplaceAll(strings.TrimPrefix(k.Ref, refsFolder), "/", "-"), k.Ref)
	switch k.Kind {
	case Diverged:
		// The checkout has the box's files, which a merge would not overwrite and a stash would hide.
		commitFiles := git + " add -A && " + git + " commit --allow-empty -m 'Add the files as the box left them'"
		return "the box's commits, because " + k.Name + " has also changed on the host", commitFiles + " && " + git + " merge --no-edit " + ui.Quote(k.Ref)
	case Rewritten:
		return "the box's commits, because they rewrite a commit from your repository; their changes are still in the worktree", branch
	case Busy:
		return "the box's commits, because " + k.Name + " is no longer checked out in the worktree, or is in the middle of a merge or rebase", branch
	case Branch:
		return "the box's branch " + k.Name, branch
	case Tag:
		return "the box's tag " + k.Name, git + " tag -- " + ui.Quote(k.Name, k.Ref)
	case Stash:
		return "a stash", git + " stash apply " + ui.Quote(k.Ref)
	case Detached:
		return "commits on a detached HEAD", branch
	}
	return "commits that were amended or reset away", branch
}

// gone reports whether the box has since dropped this stash, left this HEAD or deleted this branch.
func (k Kept) gone(entries []entry) bool {
	return slices.Contains([]Kind{Stash, Detached, Branch, Staged}, k.Kind) && !slices.ContainsFunc(entries, func(e entry) bool {
		return k.Kind == Branch && strings.TrimPrefix(e.name, git.Heads) == k.Name || e.id == k.ID && e.name == string(k.Kind)
	})
}

func (r *Repo) keeps(kind Kind, id string) bool {
	return slices.ContainsFunc(r.Kept, func(k Kept) bool { return k.ID == id && k.Kind == kind })
}

// refWord makes any text into one harmless part of a reference's name.
func refWord(text string) string {
	word := strings.Map(func(r rune) rune {
		if r == '_' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '-'
	}, text)
	return strings.TrimLeft(word[:min(len(word), 60)], "-")
}

// transaction gathers changes to the host's references, to make them in one call.
type transaction struct {
	box      *Box
	repo     *Repo
	commands []string
	kept     []Kept
	added    []Kept
	// atRisk are commits that the changes may leave without a reference.
	atRisk []string
}

func (b *Box) newTransaction(repo *Repo) *transaction {
	return &transaction{box: b, repo: repo, kept: slices.Clone(repo.Kept)}
}

// keep adds a reference to the object id. The reference is named after the commit, so that none is ever written over.
func (t *transaction) keep(kind Kind, name, id, commit string) {
	if slices.ContainsFunc(t.kept, func(k Kept) bool {
		// A tip that the host's branch did not take becomes a branch in the box at its next start.
		wasRefused := slices.Contains([]Kind{Diverged, Rewritten, Busy}, k.Kind)
		return k.ID == id && (k.Kind == kind && k.Name == name || kind == Branch && wasRefused)
	}) {
		return
	}
	label := strings.Join(nonEmpty(string(kind), refWord(name), git.ShortID(commit)), "-")
	if kind == Tag {
		label += "-" + git.ShortID(id)[:4]
	}
	// The reference to an earlier tip of the same branch or tag is deleted.
	t.kept = slices.DeleteFunc(t.kept, func(k Kept) bool {
		superseded := k.Kind == kind && k.Name == name && (kind == Branch || kind == Tag) && k.Ref != t.box.Prefix+label
		if superseded {
			t.commands = append(t.commands, "delete "+k.Ref)
			t.atRisk = append(t.atRisk, k.ID)
		}
		return superseded
	})
	kept := Kept{Kind: kind, Name: name, Ref: t.box.Prefix + label, ID: id}
	if command := "update " + kept.Ref + " " + id; !slices.Contains(t.commands, command) {
		t.commands = append(t.commands, command)
		t.kept = append(t.kept, kept)
		t.added = append(t.added, kept)
	}
}

// moveBranch fails the transaction unless the branch is still at from. If that is "", the branch must not exist.
func (t *transaction) moveBranch(from, to string) {
	expected := cmp.Or(from, strings.Repeat("0", len(to)))
	t.commands = append(t.commands, "option no-deref", fmt.Sprintf("update %s %s %s", t.repo.Ref, to, expected))
	t.setPin(to)
}

func (t *transaction) setPin(id string) {
	t.commands = append(t.commands, "update "+t.box.Pin()+" "+id)
	t.atRisk = append(t.atRisk, t.repo.Agreed)
}

// dropGone deals with kept references that the box no longer has. A Staged one is deleted, and any other becomes Dropped.
func (t *transaction) dropGone(entries []entry) {
	t.kept = slices.DeleteFunc(t.kept, func(kept Kept) bool {
		outdated := kept.Kind == Staged && kept.gone(entries)
		if outdated {
			t.commands = append(t.commands, "delete "+kept.Ref)
		}
		return outdated
	})
	for i, kept := range t.kept {
		if kept.gone(entries) {
			t.kept[i].Kind, t.kept[i].Unsaid = Dropped, false
		}
	}
}

// keepOthers keeps the tags, stashes and other branches that the box has beside its own branch.
func (t *transaction) keepOthers(ctx context.Context, entries []entry, tip string) error {
	t.dropGone(entries)
	var named []string
	for _, e := range entries {
		t.atRisk = append(t.atRisk, e.commit)
		if e.name != "reflog" && e.commit != tip {
			named = append(named, e.commit)
		}
	}
	offBranch := map[string]bool{}
	if len(named) > 0 {
		commits, err := t.box.commits(ctx, t.repo, append(named, git.Excluding(tip)...))
		if err != nil {
			return err
		}
		for _, c := range commits {
			offBranch[c[0]] = true
		}
	}
	for _, e := range entries {
		name, isTag := strings.CutPrefix(e.name, "refs/tags/")
		switch {
		case isTag:
			t.keep(Tag, name, e.id, e.commit)
		case !offBranch[e.commit] || e.name == t.repo.Ref:
		case e.name == git.Heads+"before-host-"+git.ShortID(e.id): // git.sh made this branch, for a tip that is kept already
		case e.name == string(Stash), e.name == string(Staged), e.name == string(Detached) && t.repo.Ref != detached:
			t.keep(Kind(e.name), "", e.id, e.commit)
		case strings.HasPrefix(e.name, "refs/"):
			t.keep(Branch, strings.TrimPrefix(e.name, git.Heads), e.id, e.commit)
		}
	}
	return nil
}

// commit first keeps each commit at risk that nothing else would hold, and then makes the changes.
func (t *transaction) commit(ctx context.Context, tip string) error {
	held := []string{tip}
	for _, kept := range t.kept {
		if kept.Kind == Staged { // this reference will be deleted, so it protects no commit
			t.atRisk = slices.DeleteFunc(t.atRisk, func(id string) bool { return id == kept.ID })
		} else {
			held = append(held, kept.ID)
		}
	}
	if atRisk := lists.Without(union(t.atRisk), held); len(atRisk) > 0 {
		// The box's own branch is left out of --branches: it may be about to move.
		commits, err := t.box.commits(ctx, t.repo, append(atRisk, git.Excluding(held...)...),
			"--ignore-missing", "--not", "--exclude="+t.repo.Branch(), "--branches")
		if err != nil {
			return err
		}
		isParent := map[string]bool{}
		for _, c := range commits {
			for _, parent := range c[1:] {
				isParent[parent] = true
			}
		}
		for _, c := range commits {
			if !isParent[c[0]] {
				t.keep(Dropped, "", c[0], c[0])
			}
		}
	}
	if len(t.commands) > 0 {
		if _, err := t.box.objects(t.repo).Lines(ctx, t.commands, "update-ref", "-m", "agentbox: from the box", "--stdin"); err != nil {
			return fmt.Errorf("cannot update the references: %w", err)
		}
	}
	t.repo.Kept = t.kept
	return nil
}

// pin makes tip the agreed commit, and protects it from git gc, because the box builds on it whatever becomes of the branch.
func (b *Box) pin(ctx context.Context, repo *Repo, tip string) error {
	if tip == repo.Agreed || tip == "" {
		repo.Agreed = tip
		return nil
	}
	t := b.newTransaction(repo)
	t.setPin(tip)
	if err := t.commit(ctx, tip); err != nil {
		return err
	}
	repo.Agreed = tip
	return nil
}
