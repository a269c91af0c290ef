package boxgit

import (
	"context"
	"slices"
	"strings"

	"agentbox/internal/git"
)

// BoxBranches are the branches that agentbox made for a repository's boxes. That one of them has a commit, here or
// on a remote, does not make it saved, as they may go as well. One value serves all the boxes of an `rm`.
type BoxBranches struct {
	names map[string]bool
	// refs are read once. Release looks afresh, so a branch that has gone since costs no commit.
	refs []git.Ref
}

// NewBoxBranches takes the names of the branches.
func NewBoxBranches(names []string) *BoxBranches { return &BoxBranches{names: set(names)} }

// Leave notes that a branch's box has been removed, and perhaps the branch with it.
func (r *BoxBranches) Leave(branch string, deleted bool) {
	delete(r.names, branch)
	if deleted {
		r.refs = slices.DeleteFunc(r.refs, func(ref git.Ref) bool { return ref.Name == git.Heads+branch })
	}
}

// holders returns the tips of the branches that are neither boxBranches nor own.
func (r *BoxBranches) holders(ctx context.Context, objects git.Git, own string) (ids []string, err error) {
	if r.refs == nil {
		if r.refs, err = objects.Refs(ctx, git.Heads, "refs/remotes/"); err != nil {
			r.refs = nil
			return nil, err
		}
	}
	for _, ref := range r.refs {
		name, local := strings.CutPrefix(ref.Name, git.Heads)
		rival := local && (name == own || r.names[name])
		// A remote's own name may hold slashes too.
		for rest, more := strings.TrimPrefix(name, "refs/remotes/"), !local; more && !rival; {
			_, rest, more = strings.Cut(rest, "/")
			rival = more && (rest == own || r.names[rest])
		}
		if !rival {
			ids = append(ids, ref.ID)
		}
	}
	return ids, nil
}
