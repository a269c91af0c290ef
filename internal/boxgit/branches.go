package boxgit

import (
	"context"
	"slices"
	"strings"

	"agentbox/internal/git"
)

// BoxBranches are the branches that agentbox made for a repository's boxes. A commit does not count as saved just because
// such a branch has it, here or on a remote, since that branch may be removed too. One value serves all the boxes of an `rm`.
type BoxBranches struct {
	names map[string]bool
	// refs are read once. Release reads the references again, so no commit is lost if a branch has been deleted since.
	refs []git.Ref
}

// NewBoxBranches takes the names of the branches.
func NewBoxBranches(names []string) *BoxBranches { return &BoxBranches{names: set(names)} }

// NoteRemoved notes that a branch's box has been removed, and perhaps the branch with it.
func (r *BoxBranches) NoteRemoved(branch string, deleted bool) {
	delete(r.names, branch)
	if deleted {
		r.refs = slices.DeleteFunc(r.refs, func(ref git.Ref) bool { return ref.Name == git.Heads+branch })
	}
}

// holders returns the tips of the local and remote branches that are neither a box's branch nor the branch named own.
func (r *BoxBranches) holders(ctx context.Context, objects git.Git, own string) (ids []string, err error) {
	if r.refs == nil {
		if r.refs, err = objects.Refs(ctx, git.Heads, git.Remotes); err != nil {
			r.refs = nil
			return nil, err
		}
	}
	for _, ref := range r.refs {
		if !r.belongsToBox(ref.Name, own) {
			ids = append(ids, ref.ID)
		}
	}
	return ids, nil
}

// belongsToBox reports whether a local or remote reference is a box's branch, or the branch named own.
func (r *BoxBranches) belongsToBox(ref, own string) bool {
	if name, local := strings.CutPrefix(ref, git.Heads); local {
		return name == own || r.names[name]
	}
	// A remote's own name may hold slashes too, so the branch's name may begin after any slash.
	parts := strings.Split(strings.TrimPrefix(ref, git.Remotes), "/")
	for i := 1; i < len(parts); i++ {
		if name := strings.Join(parts[i:], "/"); name == own || r.names[name] {
			return true
		}
	}
	return false
}
