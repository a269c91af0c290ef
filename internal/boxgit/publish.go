package boxgit

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"agentbox/internal/git"
)

// This file is the git side of `agentbox pr`.

// Message is a commit's message. The box wrote it, so it is not trusted.
type Message struct{ Commit, Subject, Body string }

// Messages returns those of the commits up to tip that are the box's own, the oldest first and without merges. Upstream is the
// base branch on the remote. Unpublished counts the commits below them that no remote has, and that a push would take along.
func (b *Box) Messages(ctx context.Context, tip, upstream string) (messages []Message, unpublished int, err error) {
	repo := b.Main()
	objects := b.objects(repo)
	var bases []string
	for _, ref := range nonEmpty(b.Parent, upstream) {
		commit, _ := objects.Commit(ctx, ref)
		bases = append(bases, nonEmpty(commit)...)
	}
	if len(bases) == 0 {
		bases = nonEmpty(repo.Base)
	}
	args := []string{"rev-list", "--reverse", "--topo-order", "--no-merges", "--no-commit-header", "--format=%x00%H%n%s%n%b", tip}
	records, err := objects.Fields(ctx, append(append(args, git.Excluding(bases...)...), "--")...)
	for _, record := range records {
		var message Message
		message.Commit, record, _ = strings.Cut(record, "\n")
		message.Subject, message.Body, _ = strings.Cut(record, "\n")
		messages = append(messages, message)
	}
	if shared, _ := objects.Output(ctx, append([]string{"merge-base", tip}, bases...)...); shared != "" {
		below, _ := objects.Lines(ctx, nil, "rev-list", shared, "--not", "--remotes", "--")
		unpublished = len(below)
	}
	return messages, unpublished, err
}

// Publication asks for a commit of the box to become the tip of a branch on a remote.
type Publication struct {
	// Remote is a remote's name, or an address without credentials.
	Remote, Branch, Commit string
	// Earlier are commits that the box's branch is known to have had.
	Earlier []string
	// TrustedBase is set if somebody else wrote the commit at which the box began. The Git LFS server is then read from this revision.
	TrustedBase string
}

// Errors of PlanPublication.
var (
	ErrRemoteAhead   = errors.New("has commits that the box lacks")
	ErrOthersCommits = errors.New("has commits by other people that the push would drop")
)

// PlanPublication asks the remote where its branch is, and returns nil if it is at the commit already.
//
// The push replaces commits only if the box's branch has had them, and if each is the user's own or has its change in the new
// history too. A lease then keeps it from replacing anything that arrives later.
func (b *Box) PlanPublication(ctx context.Context, wanted Publication) (*Push, error) {
	repo, ref := b.Main(), git.Heads+wanted.Branch
	p, err := b.newPush(ctx, wanted.Remote, wanted.Commit)
	if err != nil {
		return nil, err
	}
	if p.lfs != nil && wanted.TrustedBase != "" {
		*p.lfs, _ = p.git.Output(ctx, "cat-file", "blob", wanted.TrustedBase+":.lfsconfig")
	}
	listed, err := p.git.Lines(ctx, nil, "ls-remote", "--", wanted.Remote, ref)
	if err != nil {
		return nil, err
	}
	var theirs string
	for _, line := range listed {
		if id, name, _ := strings.Cut(line, "\t"); name == ref && git.IsObjectID(id) {
			theirs = id
		}
	}
	p.Args = []string{"push", "--", wanted.Remote, wanted.Commit + ":" + ref}
	switch {
	case theirs == wanted.Commit:
		return nil, nil
	case theirs == "" || p.git.IsAncestor(ctx, theirs, wanted.Commit):
		return &p, nil
	}
	if err := b.mayReplace(ctx, repo, theirs, wanted); err != nil {
		return nil, err
	}
	p.Args, p.Replaces = []string{"push", "--force-with-lease=" + ref + ":" + theirs, "--", wanted.Remote, wanted.Commit + ":" + ref}, theirs
	return &p, nil
}

// mayReplace does not go by the remote-tracking branch, which any fetch moves over commits that nobody here has looked at.
func (b *Box) mayReplace(ctx context.Context, repo *Repo, theirs string, wanted Publication) error {
	objects := b.objects(repo)
	if commit, _ := objects.Commit(ctx, theirs); commit == "" {
		return ErrRemoteAhead
	}
	had, _ := objects.Lines(ctx, nil, "rev-list", "--walk-reflogs", repo.Ref, "--")
	known := git.Excluding(union(had, wanted.Earlier, []string{wanted.Commit})...)
	unseen, err := objects.Lines(ctx, append(known, theirs), "rev-list", "--max-count=1", "--ignore-missing", "--stdin")
	if err != nil {
		return err
	}
	if len(unseen) > 0 {
		return ErrRemoteAhead
	}
	ident, _ := objects.Output(ctx, "var", "GIT_AUTHOR_IDENT")
	dropped, err := objects.Lines(ctx, nil,
		"rev-list", "--left-only", "--cherry-pick", "--no-merges", "--no-commit-header", "--format=%h <%ae>", theirs+"..."+wanted.Commit, "--")
	for _, line := range dropped {
		if _, address, _ := strings.Cut(line, " "); !strings.Contains(strings.ToLower(ident), strings.ToLower(address)) {
			return fmt.Errorf("%w, such as %.100s", ErrOthersCommits, line)
		}
	}
	return err
}
