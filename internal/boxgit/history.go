package boxgit

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/lists"
)

// History is how many generations of its branch a box sees. The zero value is the default: the tip alone.
type History int

// The values that are not a count.
const (
	NoGit      History = -1
	AllHistory History = math.MaxInt32
)

// UnmarshalText reads a number, "all" or "none".
func (h *History) UnmarshalText(text []byte) error {
	switch count, err := strconv.ParseInt(string(text), 10, 32); {
	case string(text) == "none":
		*h = NoGit
	case string(text) == "all":
		*h = AllHistory
	case err == nil && count >= 1:
		*h = History(count - 1)
	default:
		return errors.New(strconv.Quote(string(text)) + " is not all, none, or a number of commits from 1")
	}
	return nil
}

// MarshalText is the reverse of UnmarshalText.
func (h History) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

func (h History) String() string {
	switch h {
	case NoGit:
		return "none"
	case AllHistory:
		return "all"
	}
	return strconv.Itoa(int(h) + 1)
}

// commit is a commit's id, followed by its parents'.
type commit []string

func (b *Box) commits(ctx context.Context, repo *Repo, revisions []string, options ...string) ([]commit, error) {
	lines, err := b.objects(repo).Lines(ctx, revisions, slices.Concat([]string{"rev-list", "--parents", "--stdin"}, options)...)
	commits := make([]commit, len(lines))
	for i, line := range lines {
		commits[i] = strings.Fields(line)
	}
	return commits, err
}

// commitSet is the commits that a box is to get.
type commitSet struct {
	commits []string
	// shallow are the commits whose parents the box does not get.
	shallow []string
}

// generations picks tip and its ancestors, as far as history allows.
func (b *Box) generations(ctx context.Context, repo *Repo, tip string, history History) (g commitSet, err error) {
	seen := map[string]bool{tip: true}
	for depth, level := History(0), []string{tip}; len(level) > 0; depth++ {
		var options []string
		if history != AllHistory {
			options = []string{"--no-walk"}
		}
		commits, err := b.commits(ctx, repo, level, options...)
		if err != nil {
			return g, err
		}
		level = nil
		for _, c := range commits {
			g.commits = append(g.commits, c[0])
			if depth == history && len(c) > 1 {
				g.shallow = append(g.shallow, c[0])
			}
			for _, parent := range c[1:] {
				if depth < history && history != AllHistory && !seen[parent] {
					seen[parent] = true
					level = append(level, parent)
				}
			}
		}
	}
	g.shallow = append(g.shallow, shallowOnHost(repo, g.commits)...)
	return g, nil
}

// shallowOnHost returns those of the commits at which the host's own history is cut off. Git lists no parents for them.
func shallowOnHost(repo *Repo, commits []string) []string {
	text, _ := os.ReadFile(filepath.Join(repo.CommonDir, "shallow"))
	return lists.Filter(strings.Fields(string(text)), func(id string) bool { return slices.Contains(commits, id) })
}

// since picks the commits that were added to the branch after agreed. It stops at a merge, whose
// other side is another branch's history. Linked is false if the branch was rewritten instead.
func (b *Box) since(ctx context.Context, repo *Repo, agreed, tip string) (g commitSet, linked bool, err error) {
	if !b.objects(repo).IsAncestor(ctx, agreed, tip) {
		return g, false, nil
	}
	commits, err := b.commits(ctx, repo, []string{tip, "^" + agreed}, "--first-parent")
	for _, c := range commits {
		g.commits = append(g.commits, c[0])
		if len(c) > 2 {
			g.shallow = []string{c[0]}
			break
		}
	}
	return g, true, err
}

// lacking returns those of the commits that the box has neither been given nor made itself.
func (b *Box) lacking(ctx context.Context, repo *Repo, commits []string) ([]string, error) {
	commits = lists.Without(commits, repo.Private.Known)
	if len(commits) == 0 {
		return nil, nil
	}
	store := b.objects(repo).WithEnv("GIT_OBJECT_DIRECTORY="+b.store(repo, "objects"), "GIT_ALTERNATE_OBJECT_DIRECTORIES=")
	// With this option, a partial clone's git does not fetch what is missing.
	present, err := store.Lines(ctx, commits, "rev-list", "--no-walk", "--ignore-missing", "--missing=allow-any", "--stdin")
	return lists.Without(commits, present), err
}

// above picks the commits that lead from floor to the tips, and floor itself if the box lacks that. With firstParent, it leaves out
// the other side of each merge.
func (b *Box) above(ctx context.Context, repo *Repo, floor string, tips []string, firstParent bool) (g commitSet, err error) {
	var options []string
	if firstParent {
		options = []string{"--first-parent"}
	}
	commits, err := b.commits(ctx, repo, append(git.Excluding(floor), tips...), options...)
	if err != nil {
		return g, err
	}
	var parents []string
	for _, c := range commits {
		g.commits, parents = append(g.commits, c[0]), append(parents, c[1:]...)
	}
	isPicked := set(g.commits)
	lacking, err := b.lacking(ctx, repo, lists.Filter(union(parents, []string{floor}), func(id string) bool { return !isPicked[id] }))
	if err != nil {
		return g, err
	}
	// Git can only hide all of a commit's parents. So a merge keeps its link to floor only if the box gets its other parent too.
	edges := lists.Filter(lacking, func(id string) bool {
		return id == floor || !firstParent && slices.ContainsFunc(commits, func(c commit) bool { return len(c) > 2 && slices.Contains(c[1:], id) })
	})
	isLacking := set(lists.Without(lacking, edges))
	for _, c := range commits {
		if slices.ContainsFunc(c[1:], func(parent string) bool { return isLacking[parent] }) {
			g.shallow = append(g.shallow, c[0])
		}
	}
	g.commits = append(g.commits, edges...)
	g.shallow = slices.Concat(g.shallow, edges, shallowOnHost(repo, g.commits))
	return g, nil
}

// copyToStore puts commits, and the given extra objects, in the box's read-only object store.
func (b *Box) copyToStore(ctx context.Context, repo *Repo, g commitSet, extra []string, tip string) error {
	private := repo.Private
	var listed []string
	if len(g.commits) > 0 {
		// What the box has is left out. A partial clone's missing files stay missing, not fetched.
		input := g.commits
		if private.Floor != "" {
			input = append(slices.Clone(input), "^"+repo.Agreed+"^{tree}")
		}
		var err error
		if listed, err = b.objects(repo).Lines(ctx, input, "rev-list", "--objects", "--no-walk", "--missing=print", "--stdin"); err != nil {
			return err
		}
	}
	listed, err := b.withoutHidden(ctx, repo, append(listed, extra...), tip)
	if err != nil {
		return err
	}
	var ids []string
	for _, line := range listed {
		if line[0] == '?' {
			private.Partial = true
		} else {
			id, _, _ := strings.Cut(line, " ")
			ids = append(ids, id)
		}
	}
	tags, annotated, err := b.tagsInto(ctx, repo, g.commits)
	if err != nil {
		return err
	}
	if err := b.writePack(ctx, repo, ids, annotated); err != nil {
		return err
	}
	private.recordShallow(g)
	return errors.Join(b.giveTags(repo, tags), b.linkLFSToStore(ctx, repo, ids))
}

// writePack adds a pack of the objects to the box's store. If the box lacks some file contents, every pack there
// is marked as a promisor pack, so that git accepts the gaps.
func (b *Box) writePack(ctx context.Context, repo *Repo, ids []string, withTags bool) error {
	packs := b.store(repo, "objects", "pack")
	if err := os.MkdirAll(packs, 0o700); err != nil {
		return err
	}
	if len(ids) > 0 {
		// With the store as the object folder, the temporary pack is made on the store's file system.
		objects := writingTo(b.objects(repo), repo, b.store(repo, "objects"))
		args := []string{"pack-objects", "--quiet", "--window=0", "--delta-base-offset"}
		if withTags {
			args = append(args, "--include-tag")
		}
		if _, err := objects.Lines(ctx, ids, append(args, filepath.Join(packs, "pack"))...); err != nil {
			return err
		}
	}
	if !repo.Private.Partial {
		return nil
	}
	for _, file := range disk.List(packs) {
		if name, isPack := strings.CutSuffix(file, ".pack"); isPack {
			if err := disk.Write(name+".promisor", nil, 0o600); err != nil {
				return err
			}
		}
	}
	return nil
}

// recordShallow updates Shallow and Deepened after the box has been given more commits.
func (p *Private) recordShallow(g commitSet) {
	given, shallow := set(g.commits), set(g.shallow)
	for _, id := range p.Shallow {
		if given[id] && !shallow[id] {
			p.Deepened = append(p.Deepened, id)
		} else {
			shallow[id] = true
		}
	}
	p.Shallow = lists.Filter(union(p.Shallow, g.shallow), func(id string) bool { return shallow[id] })
	p.Deepened = lists.Filter(union(p.Deepened), func(id string) bool { return !shallow[id] })
}

// withoutHidden drops the contents of the hidden paths from lines of "id path". Their trees stay:
// git cannot commit without them.
func (b *Box) withoutHidden(ctx context.Context, repo *Repo, listed []string, tip string) ([]string, error) {
	hidden := repo.Private.Hidden
	if len(hidden) == 0 || len(listed) == 0 {
		return listed, nil
	}
	objects := b.objects(repo)
	// An object is listed under one path only, and the same content may also be at a path that is not hidden.
	visible := map[string]bool{}
	if tip != "" {
		entries, err := objects.Fields(ctx, "ls-tree", "-r", "-z", tip)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if head, path, _ := strings.Cut(entry, "\t"); !under(hidden, path) {
				visible[strings.Fields(head)[2]] = true
			}
		}
	}
	var suspects []string
	for _, line := range listed {
		if id, path, _ := strings.Cut(line, " "); path != "" && !visible[id] && under(hidden, path) {
			suspects = append(suspects, id)
		}
	}
	kinds, err := objects.Lines(ctx, suspects, "cat-file", "--batch-check=%(objecttype) %(objectname)")
	blobs := set(kinds)
	for i, line := range listed {
		if id, _, _ := strings.Cut(line, " "); blobs["blob "+id] {
			listed[i] = "?" + id
		}
	}
	return listed, err
}

// under reports whether path is one of the folders or files, or lies below one.
func under(paths []string, path string) bool {
	return slices.ContainsFunc(paths, func(dir string) bool { return dir == "." || path == dir || strings.HasPrefix(path, dir+"/") })
}

// combine joins two sets. A commit is shallow only if neither brings its parents.
func combine(since, deep commitSet) commitSet {
	whole := func(g commitSet, id string) bool {
		return slices.Contains(g.commits, id) && !slices.Contains(g.shallow, id)
	}
	return commitSet{
		commits: union(since.commits, deep.commits),
		shallow: slices.DeleteFunc(union(since.shallow, deep.shallow), func(id string) bool { return whole(since, id) || whole(deep, id) }),
	}
}
