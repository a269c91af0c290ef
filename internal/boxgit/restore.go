package boxgit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/lists"
)

// This file has what it takes of git to put a workspace back as it was.

// Tree returns the mode and id of each file in a commit, which may be "". It leaves out submodules.
func (b *Box) Tree(ctx context.Context, repo *Repo, commit string) (map[string]string, error) {
	files := map[string]string{}
	if commit == "" {
		return files, nil
	}
	entries, err := b.objects(repo).Fields(ctx, "ls-tree", "-r", "-z", commit)
	for _, entry := range entries {
		if object, name, _ := strings.Cut(entry, "\t"); !strings.HasPrefix(object, gitlinkMode) {
			files[name] = object
		}
	}
	return files, err
}

// CheckOutTo writes some of a commit's files below dir, as git would write them in the checkout.
func (b *Box) CheckOutTo(ctx context.Context, repo *Repo, commit string, paths []string, dir string) error {
	checkout, err := b.checkout(ctx, repo)
	if err != nil || len(paths) == 0 {
		return err
	}
	checkout = checkout.WithEnv("GIT_INDEX_FILE="+dir+".index").With("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false")
	defer os.Remove(dir + ".index")
	if err := checkout.Run(ctx, "read-tree", commit); err != nil {
		return err
	}
	return checkout.Feed(ctx, paths, "checkout-index", "--prefix="+dir+"/", "-z", "--stdin")
}

// Ignored returns those of the paths that the checkout's rules ignore now.
func (b *Box) Ignored(ctx context.Context, repo *Repo, paths []string) []string {
	checkout, err := b.checkout(ctx, repo)
	if err != nil {
		return nil
	}
	ignored, _ := checkout.IgnoredAmong(ctx, paths, "--no-index")
	return ignored
}

// IgnoredFiles lists what git ignores in the workspace. A folder stands for all that is in it.
func (b *Box) IgnoredFiles(ctx context.Context) (paths []string, err error) {
	for _, repo := range b.checkouts() {
		checkout, err := b.checkout(ctx, repo)
		if err != nil {
			return nil, err
		}
		names, err := checkout.Ignored(ctx)
		if err != nil {
			return nil, err
		}
		paths = append(paths, repo.inWorkspace(names)...)
	}
	return paths, nil
}

// IsBlocked reports whether the box's last session could not see a path in the workspace.
func (b *Box) IsBlocked(name string) bool {
	if main := b.Main(); b.Workdir == "" && main != nil && main.Private != nil { // that session was an earlier release's
		return under(main.Private.Hidden, name)
	}
	return under(b.Blocked, name)
}

// Filtered returns those of the paths that one of the user's filters applies to. Without that, git cannot check them out.
func (b *Box) Filtered(ctx context.Context, repo *Repo, paths []string) []string {
	checkout, _ := b.checkout(ctx, repo)
	return b.filtered(ctx, repo, checkout, paths)
}

// OutsideSparseCheckout returns those of the paths that a sparse checkout leaves out.
func (b *Box) OutsideSparseCheckout(ctx context.Context, repo *Repo, paths []string) []string {
	checkout, err := b.checkout(ctx, repo)
	if err != nil || !b.checkedConfig(ctx, repo).Bool("core.sparsecheckout") {
		return nil
	}
	entries, _ := checkout.Fields(ctx, "ls-files", "-z", "-t")
	listed := set(entries)
	return lists.Filter(paths, func(name string) bool { return listed["S "+name] })
}

// CheckMovable says why MoveBranch would not do for a checkout, if it would not.
func (b *Box) CheckMovable(ctx context.Context, repo *Repo, commit string) error {
	if operation := b.Operation(ctx, repo.Place); operation != "" {
		return fmt.Errorf("your git is in the middle of a %s in %s", operation, b.dir(repo))
	}
	if head, _ := b.head(ctx, repo); head != repo.Ref {
		return fmt.Errorf("%s is no longer on %s", b.dir(repo), repo.Branch())
	}
	if commit == "" {
		return nil
	}
	if found, _ := b.objects(repo).Commit(ctx, commit); found == "" {
		return fmt.Errorf("the repository no longer has commit %s", git.ShortID(commit))
	}
	return nil
}

// MoveBranch puts the branch and the host's index at a commit, and touches no file. The box's git follows at the next Offer or Prepare.
// Base is where the base's name is to point, and may be "". The commits that the branch leaves stay under the box's references.
func (b *Box) MoveBranch(ctx context.Context, repo *Repo, commit, base string) error {
	current, err := b.workTip(ctx, repo)
	if err != nil || commit == "" {
		return err
	}
	isAsItShouldBe := current == commit && b.OperationInBox(repo) == "" && b.Sync == nil
	if isAsItShouldBe && cmp.Or(base, repo.namedBase().ID) == repo.namedBase().ID {
		return nil
	}
	if repo.Private != nil {
		if err := b.giveForReset(ctx, repo, commit, base); err != nil {
			return err
		}
	}
	tip, err := b.tip(ctx, repo)
	if err != nil {
		return err
	}
	// The index goes first, so that a second call finishes the work of one that was killed.
	if _, err := b.advanceIndex(ctx, repo, tip, commit); err != nil {
		return err
	}
	t := b.newTransaction(repo)
	t.atRisk = nonEmpty(tip)
	t.moveBranch(tip, commit)
	if err := t.commit(ctx, commit); err != nil {
		return err
	}
	repo.Agreed = commit
	return b.Save()
}

// Origin is where a box's work has begun.
type Origin struct {
	Parent string `json:"parent,omitempty"`
	Base   string `json:"base"`
}

// Origin is that of the project's own repository.
func (b *Box) Origin() Origin { return Origin{Parent: b.Parent, Base: b.Main().Base} }

// Inherit makes the commits since another box's origin count as this box's own. NamedBase is where the base's name has pointed in
// that box, and may be "". Call MoveBranch afterwards.
func (b *Box) Inherit(origin Origin, namedBase string) {
	repo := b.Main()
	b.Parent, repo.Base = origin.Parent, origin.Base
	if repo.Private != nil {
		repo.Private.Floor = cmp.Or(namedBase, repo.Private.Floor)
	}
}

func (b *Box) giveForReset(ctx context.Context, repo *Repo, commit, base string) (err error) {
	private := repo.Private
	b.forgetTakenUpdate(repo)
	var g commitSet
	if base != "" {
		g, err = b.above(ctx, repo, base, []string{commit}, true)
	} else if !set(private.Known)[commit] {
		g, err = b.generations(ctx, repo, commit, private.History)
	}
	if err == nil {
		err = b.copyToStore(ctx, repo, g, nil, commit)
	}
	if err != nil {
		return err
	}
	// The box may rewrite its own commits again.
	if objects := b.objects(repo); !objects.IsAncestor(ctx, private.Floor, commit) {
		private.Floor = commit
		if objects.IsAncestor(ctx, base, commit) {
			private.Floor = base
		}
	}
	b.nameBase(repo, base)
	private.Known = union(private.Known, []string{commit})
	private.Head, private.Onto = commit, ""
	private.renewUpdate().Reset = true
	return nil
}

// Scratch returns a git for a temporary repository that can read the objects of repo and of some more folders. It has none of the
// user's settings, and whatever it writes is gone after remove.
func (b *Box) Scratch(repo *Repo, more ...string) (g git.Git, remove func(), err error) {
	dir, err := os.MkdirTemp("", "agentbox-scratch-")
	if err != nil {
		return g, nil, err
	}
	config := "[core]\nrepositoryformatversion = 1\nbare = true\n"
	if len(cmp.Or(repo.Agreed, repo.Base)) == 64 {
		config += "[extensions]\nobjectformat = sha256\n"
	}
	shallow, _ := os.ReadFile(filepath.Join(repo.CommonDir, "shallow"))
	alternates := lists.Map(append(more, filepath.Join(repo.CommonDir, "objects")), git.Quote)
	errs := []error{os.Mkdir(filepath.Join(dir, "refs"), 0o700)}
	for name, text := range map[string]string{
		"config": config, "HEAD": "ref: refs/heads/main\n", "shallow": string(shallow), "objects/info/alternates": strings.Join(alternates, "\n"),
	} {
		errs = append(errs, disk.Write(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return git.Isolated(b.runner, dir), func() { _ = os.RemoveAll(dir) }, errors.Join(errs...)
}
