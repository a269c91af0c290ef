package checkpoint

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
)

// Plan is what it takes to get from the present state to a checkpoint's.
type Plan struct {
	// Skipped names the paths that differ and are left as they are, with the reason.
	Skipped   []string
	checkouts []checkoutPlan
}

type checkoutPlan struct {
	repo   *boxgit.Repo
	target *Checkout
	// blocked are the paths of the workspace that the target has not saved, since the box could not see them.
	blocked []string
	// saved are the files to take from the store, and committed those to take from the target's commit.
	saved     []File
	committed []string
	removed   []string
	// extra are those of the removed files of which the target knows nothing.
	extra []string
	// unlisted are paths to be written at which git lists no file now. An ignored one may be there.
	unlisted []string
	// alreadyInPlace counts the saved files that the workspace has already, as unchanged files of its present commit.
	alreadyInPlace int
}

// Differs is false for a plan that would only write files as they are. A checkpoint has such files if it was saved while
// a command such as `git reset --hard` was putting them back.
func (p Plan) Differs() bool {
	same := 0
	for _, c := range p.checkouts {
		same += c.alreadyInPlace
	}
	return len(p.Paths()) > same
}

// Paths lists the files that the plan writes or removes.
func (p Plan) Paths() (paths []string) {
	for _, c := range p.checkouts {
		saved := lists.Map(c.saved, func(file File) string { return string(file.Name) })
		paths = append(paths, lists.Map(slices.Concat(saved, c.committed, c.removed), c.target.inWorkspace)...)
	}
	slices.Sort(paths)
	return paths
}

// Planner compares the present state with checkpoints. It reads each commit only once.
type Planner struct {
	Workspace
	Now *Checkpoint
	// Only limits the plans to these files and folders of the workspace, unless it is empty.
	Only  []string
	trees map[string]map[string]string
}

func (p *Planner) tree(ctx context.Context, repo *boxgit.Repo, commit string) (files map[string]string, err error) {
	const maxRemembered = 4
	if files = p.trees[commit]; files != nil {
		return files, nil
	}
	if files, err = p.Git.Tree(ctx, repo, commit); err != nil {
		return nil, fmt.Errorf("the repository no longer has its commit %.8s: %w", commit, err)
	}
	if p.trees == nil || len(p.trees) >= maxRemembered {
		p.trees = map[string]map[string]string{}
	}
	p.trees[commit] = files
	return files, nil
}

// Plan changes nothing.
func (p *Planner) Plan(ctx context.Context, target *Checkpoint) (plan Plan, err error) {
	for i := range target.Checkouts {
		wanted := &target.Checkouts[i]
		now, repo := p.Now.checkout(wanted.Path), p.Git.Repo(wanted.Path)
		if now == nil || repo == nil {
			plan.Skipped = append(plan.Skipped, wanted.Path+" (that submodule is not checked out)")
			continue
		}
		c := checkoutPlan{repo: repo, target: wanted, blocked: target.Blocked}
		skipped, err := p.compare(ctx, &c, now)
		if err != nil {
			return plan, err
		}
		plan.checkouts, plan.Skipped = append(plan.checkouts, c), append(plan.Skipped, skipped...)
	}
	return plan, nil
}

// compare fills in the plan for one checkout.
func (p *Planner) compare(ctx context.Context, c *checkoutPlan, now *Checkout) (skipped []string, err error) {
	treeNow, err := p.tree(ctx, c.repo, now.Head)
	if err != nil {
		return nil, err
	}
	treeThen, err := p.tree(ctx, c.repo, c.target.Head)
	if err != nil {
		return nil, err
	}
	filesNow, filesThen := now.byName(), c.target.byName()
	for _, name := range p.candidates(ctx, c, []map[string]File{filesNow, filesThen}, treeNow, treeThen) {
		present, isChanged := filesNow[name]
		wanted, wasChanged := filesThen[name]
		switch why := leftOut(name, filesNow, filesThen); {
		case isChanged && wasChanged && present.Content == wanted.Content:
			continue
		case why != "":
			skipped = append(skipped, c.target.inWorkspace(name)+" ("+why+")")
			continue
		case wanted.ID != "":
			c.saved = append(c.saved, wanted)
			if !isChanged && treeNow[name] == gitMode(wanted.Mode)+" blob "+wanted.ID {
				c.alreadyInPlace++
			}
		case !wasChanged && treeThen[name] != "":
			c.committed = append(c.committed, name)
		case present.ID != "" || !isChanged && treeNow[name] != "":
			c.removed = append(c.removed, name)
			if !wasChanged {
				c.extra = append(c.extra, name)
			}
			continue
		default:
			continue
		}
		if !isChanged && treeNow[name] == "" {
			c.unlisted = append(c.unlisted, name)
		}
	}
	filtered := p.Git.Filtered(ctx, c.repo, c.committed)
	c.committed = lists.Without(c.committed, filtered)
	for _, name := range filtered {
		skipped = append(skipped, c.target.inWorkspace(name)+" (it needs a git filter of yours)")
	}
	return skipped, nil
}

// candidates lists the paths that may differ between two states, and that a restore may touch.
func (p *Planner) candidates(ctx context.Context, c *checkoutPlan, changed []map[string]File, treeNow, treeThen map[string]string) []string {
	var names []string
	for _, tree := range []map[string]string{treeNow, treeThen} {
		for name := range tree {
			if treeNow[name] != treeThen[name] {
				names = append(names, name)
			}
		}
	}
	names = lists.Without(names, p.Git.OutsideSparseCheckout(ctx, c.repo, names))
	for _, files := range changed {
		names = slices.AppendSeq(names, maps.Keys(files))
	}
	return lists.Filter(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool {
		inWorkspace := c.target.inWorkspace(name)
		holdsIt := func(dir string) bool { return disk.IsWithin(dir, inWorkspace) }
		isChosen := len(p.Only) == 0 || slices.ContainsFunc(p.Only, holdsIt)
		return isChosen && !slices.ContainsFunc(c.blocked, holdsIt) && !p.Git.IsBlocked(inWorkspace)
	})
}

// leftOut says why one of the states lacks a path or a folder above it, if one does.
func leftOut(name string, states ...map[string]File) string {
	for _, files := range states {
		why := files[name].LeftOut
		for dir := path.Dir(name); why == "" && dir != "."; dir = path.Dir(dir) {
			why = files[dir+"/"].LeftOut
		}
		if why != "" {
			return why
		}
	}
	return ""
}

// WithOverwritten adds to a survey the ignored files that a plan would overwrite, so that a checkpoint saves them first.
func (p Plan) WithOverwritten(found []boxgit.Checkout) []boxgit.Checkout {
	found = slices.Clone(found)
	for _, c := range p.checkouts {
		i := slices.IndexFunc(found, func(checkout boxgit.Checkout) bool { return checkout.Repo == c.repo })
		ignored := lists.Filter(c.unlisted, func(name string) bool {
			info, err := os.Lstat(filepath.Join(found[i].Dir, name))
			return err == nil && !info.IsDir() && !disk.HasLink(found[i].Dir, path.Dir(name))
		})
		found[i].Changed = slices.Concat(found[i].Changed, ignored)
	}
	return found
}

// Restore writes and removes the files of a plan, in the checkouts of a survey. From has the target's contents.
// It goes on after a file that it cannot write, and describes those.
func (w Workspace) Restore(ctx context.Context, plan Plan, found []boxgit.Checkout, from Store) (failures []string, err error) {
	for _, c := range plan.checkouts {
		i := slices.IndexFunc(found, func(checkout boxgit.Checkout) bool { return checkout.Repo == c.repo })
		r := restorer{checkoutPlan: c, from: from, dir: folder(found[i].Dir)}
		if err := r.restore(ctx, w.Git); err != nil {
			return failures, err
		}
		failures = append(failures, r.failures...)
	}
	return failures, nil
}

type restorer struct {
	checkoutPlan
	from Store
	dir  folder
	// checkedOut is a temporary folder with the committed files.
	checkedOut string
	failures   []string
}

func (r *restorer) restore(ctx context.Context, g *boxgit.Box) (err error) {
	if r.checkedOut, err = os.MkdirTemp("", "agentbox-undo-"); err != nil {
		return err
	}
	defer os.RemoveAll(r.checkedOut)
	if err := g.CheckOutTo(ctx, r.repo, r.target.Head, r.committed, r.checkedOut); err != nil {
		return err
	}
	// A file that was ignored at the time is in no checkpoint, and must not be taken for a new one. So the rules of that time come first.
	isRules := func(name string) bool { return path.Base(name) == ".gitignore" }
	r.remove(lists.Filter(r.removed, isRules))
	r.write(isRules)
	r.failures = nil // they are tried again
	r.remove(lists.Without(r.removed, g.Ignored(ctx, r.repo, r.extra)))
	r.write(func(string) bool { return true })
	return nil
}

func (r *restorer) remove(names []string) {
	for _, name := range names {
		r.note(name, r.dir.remove(name))
	}
}

func (r *restorer) write(isChosen func(name string) bool) {
	for _, file := range r.saved {
		if name := string(file.Name); isChosen(name) {
			r.note(name, r.dir.put(name, file.Mode, func(out io.Writer) error { return r.from.readObject(file.ID, out) }))
		}
	}
	for _, name := range lists.Filter(r.committed, isChosen) {
		r.note(name, r.copyCommitted(name))
	}
}

func (r *restorer) copyCommitted(name string) error {
	file, target, err := folder(disk.Real(r.checkedOut)).open(name)
	if err != nil {
		return err
	}
	content, mode := io.Reader(strings.NewReader(target)), fs.ModeSymlink
	if file != nil {
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		content, mode = file, info.Mode()
	}
	return r.dir.put(name, mode, func(out io.Writer) error {
		_, err := io.Copy(out, content)
		return err
	})
}

func (r *restorer) note(name string, err error) {
	if err != nil {
		r.failures = append(r.failures, r.target.inWorkspace(name)+": "+err.Error())
	}
}
