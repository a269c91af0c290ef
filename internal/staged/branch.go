package staged

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/internal/changes"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
)

// git returns a Git for the user's own checkout. That is safe, since the box has written nothing there.
func (c *change) git() git.Git {
	return git.In(c.l.Runner, c.Layer.Project).With("--no-optional-locks")
}

// gitStatus holds the paths of which git has no copy, for each checkout in the project that has been read so far.
type gitStatus struct {
	seen, dirty, ignored changes.PathSet
	// unknown are the folders whose state git could not tell. Every file in them may have edits.
	unknown changes.PathSet
}

func newGitStatus() gitStatus {
	return gitStatus{changes.PathSet{}, changes.PathSet{}, changes.PathSet{}, changes.PathSet{}}
}

func (statuses gitStatus) mayHaveEdits(name string) bool {
	return statuses.dirty[name] || statuses.unknown["."] || statuses.unknown.Covering(name) != ""
}

// readStatus adds to u the status of each checkout that holds the named path. Each is read on its own, because git's status
// leaves out submodules and nested clones.
func (c *change) readStatus(ctx context.Context, name string, statuses gitStatus) {
	for dir := path.Dir(name); !statuses.seen[dir]; dir = path.Dir(dir) {
		statuses.seen[dir] = true
		root := filepath.Join(c.Layer.Project, dir)
		if !disk.Exists(filepath.Join(root, ".git")) || disk.Real(root) != root {
			continue
		}
		g := c.git()
		var err error
		if dir != "." { // The configuration of a nested checkout may not be the user's.
			g, err = sealedAt(ctx, c.l.Runner, root)
		}
		var status git.Status
		if err == nil {
			status, err = g.Status(ctx, git.StatusOptions{})
		}
		if err != nil {
			statuses.unknown[dir] = true
			continue
		}
		for _, file := range status.Changed {
			statuses.dirty[path.Join(dir, file)] = true
		}
		for _, file := range status.Unreadable {
			statuses.unknown[path.Join(dir, file)] = true
		}
		ignored, _ := g.Ignored(ctx)
		for _, file := range ignored {
			statuses.ignored[path.Join(dir, file)] = true
		}
	}
}

// sealedAt returns a Git that runs none of the programs which the repository at root names.
func sealedAt(ctx context.Context, runner proc.Runner, root string) (git.Git, error) {
	gitDir, err := git.In(runner, root).Output(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return git.Git{}, err
	}
	g := git.InCheckout(runner, root, gitDir).With("--no-optional-locks")
	config, err := g.Config(ctx)
	return g.Sealed(config), err
}

// uncommitted lists the clashes that only an agent's work has: it would replace files whose content git has no copy of. Builds
// rewrite ignored files all the time, so an ignored path counts only if all of it is removed, as by `git clean -x`. Paths in
// known are not listed again.
func (c *change) uncommitted(ctx context.Context, chosen []changes.Change, known []changes.Clash) (clashes []changes.Clash) {
	statuses := newGitStatus()
	listed := changes.PathSet{}
	for _, clash := range known {
		listed[clash.Path] = true
	}
	for _, change := range chosen {
		if change.Old == nil || listed[change.Path] {
			continue
		}
		reason := "has uncommitted edits"
		c.readStatus(ctx, change.Path, statuses)
		if change.New == nil && statuses.ignored[change.Path] {
			if output, _ := c.Layer.Sort([]changes.Change{change}); len(output) > 0 {
				continue
			}
			reason = "would be deleted, and git ignores it"
		} else if change.Old.IsDir() || !statuses.mayHaveEdits(change.Path) {
			continue
		}
		if count, _ := c.Layer.Check([]changes.Change{change}, changes.Options{}); count > 0 {
			clashes = append(clashes, changes.Clash{Path: change.Path, Reason: reason})
		}
	}
	return clashes
}

// toBranch commits HEAD plus the change, and touches neither the user's files nor their index.
func (c *change) toBranch(ctx context.Context, chosen []changes.Change) (name string, err error) {
	if c.Record.Repository == "" {
		return "", ui.Fail("%s is not a git repository, so the change cannot go on a branch", c.Layer.Project).Hint("leave out --branch")
	}
	name = "agentbox/" + c.Record.Name + "-" + time.Now().Format("20060102-150405")
	if taken, _ := c.git().Commit(ctx, git.Heads+name); taken != "" {
		name += "-" + disk.RandomName()[:4]
	}
	if c.l.DryRun {
		c.l.Streams.Say("would put the change on branch %s", name)
		return name, nil
	}
	files, others, err := c.committable(ctx, chosen)
	var commit string
	if err == nil {
		commit, err = c.commit(ctx, files)
	}
	if err == nil {
		err = c.git().Run(ctx, "update-ref", "-m", "agentbox: staged work", git.Heads+name, commit, "")
	}
	if err != nil {
		return "", ui.Fail("cannot put the change on a branch: %w", err).Hint("it is still pending: see `agentbox review %s`", c.name())
	}
	streams := c.l.Streams
	streams.Say("the work is on branch %s, and your files are as they were", name)
	streams.Detail("see it:   git show %s", ui.Quote(name))
	streams.Detail("take it:  git merge %s", ui.Quote(name))
	if len(others) == 0 {
		return name, c.Finish(ctx, state.Applied, true)
	}
	streams.Warn("a commit cannot hold %s that git ignores or that lie in a submodule, so the change also stays pending:",
		ui.Count(len(others), "file"))
	streams.List(others, 5)
	streams.Detail("drop it:  agentbox discard %s", c.name())
	return name, nil
}

// committable splits the chosen changes into the files that a commit can hold and the other paths, which git ignores or which
// lie in a submodule. Folders are in neither list.
func (c *change) committable(ctx context.Context, chosen []changes.Change) (files []changes.Change, others []string, err error) {
	submodules, _, err := c.git().Gitlinks(ctx)
	if err != nil {
		return nil, nil, err
	}
	excluded := changes.NewPathSet(submodules)
	chosen = slices.DeleteFunc(slices.Clone(chosen), func(change changes.Change) bool {
		return (change.New == nil || change.New.IsDir()) && (change.Old == nil || change.Old.IsDir())
	})
	var asked []string
	for _, change := range chosen {
		dir := filepath.Join(c.Layer.Project, filepath.Dir(change.Path))
		if excluded.Covering(change.Path) == "" && disk.Real(dir) == dir {
			asked = append(asked, change.Path) // git refuses a path behind a link
		}
	}
	ignored, err := c.git().IgnoredAmong(ctx, asked)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range ignored {
		excluded[name] = true
	}
	for _, change := range chosen {
		if excluded.Covering(change.Path) == "" {
			files = append(files, change)
		} else {
			others = append(others, change.Path)
		}
	}
	return files, others, nil
}

// commit makes a commit of HEAD plus files in a temporary index, and returns the commit's id.
func (c *change) commit(ctx context.Context, files []changes.Change) (string, error) {
	scratch, err := os.MkdirTemp("", "agentbox-branch-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	g := c.git().WithEnv("GIT_INDEX_FILE=" + filepath.Join(scratch, "index"))
	head, err := g.Commit(ctx, "HEAD")
	if err != nil {
		return "", err
	}
	if err := g.Run(ctx, "read-tree", cmp.Or(head, "--empty")); err != nil {
		return "", err
	}
	var removed, entries []string
	edits := newGitStatus()
	for _, file := range files {
		if file.New == nil || file.New.IsDir() {
			removed = append(removed, file.Path)
			continue
		}
		c.readStatus(ctx, file.Path, edits)
		entry, err := c.store(ctx, file, edits.mayHaveEdits(file.Path), scratch)
		if err != nil {
			return "", err
		}
		entries = append(entries, entry+"\t"+file.Path)
	}
	if err := g.Feed(ctx, removed, "update-index", "-z", "--force-remove", "--stdin"); err != nil {
		return "", err
	}
	if err := g.Feed(ctx, entries, "update-index", "-z", "--index-info"); err != nil {
		return "", err
	}
	tree, err := g.Output(ctx, "write-tree")
	if err != nil {
		return "", err
	}
	if g.Run(ctx, "var", "GIT_COMMITTER_IDENT") != nil {
		g = g.With("-c", "user.name=agentbox", "-c", "user.email=agentbox@localhost")
	}
	args := []string{"commit-tree", "--no-gpg-sign", "-m", "Staged work of box " + c.Record.Name, tree}
	if head != "" {
		args = append(args, "-p", head)
	}
	return g.Output(ctx, args...)
}

// store writes a file's object as `git add` would, and returns its mode and id.
func (c *change) store(ctx context.Context, file changes.Change, dirty bool, scratch string) (string, error) {
	mode, option := "120000", "--no-filters"
	var content io.Reader = strings.NewReader(file.New.Link)
	if file.New.IsFile() {
		opened, err := disk.OpenUntrusted(c.Layer.Files(), file.Path)
		if err != nil {
			return "", err
		}
		defer opened.Close()
		mode, option = "100644", "--path="+file.Path
		content = opened
		if file.New.Mode&0o100 != 0 {
			mode = "100755"
		}
	}
	if dirty && file.New.IsFile() && file.Old.IsFile() {
		if alone, ok := c.withoutUsersEdits(ctx, file, scratch); ok {
			content = alone
		} else {
			c.l.Streams.Warn("on the branch, %s may also contain your uncommitted edits, which cannot be separated from the box's", ui.EscapeLine(file.Path))
		}
	}
	var id strings.Builder
	err := c.git().Pipe(ctx, content, &id, "hash-object", "-w", "--stdin", option)
	return mode + " " + strings.TrimSpace(id.String()), err
}

// withoutUsersEdits replays the box's edits on HEAD's version of a file. It reports false if they conflict, or if the project
// no longer has the version that the box began with.
func (c *change) withoutUsersEdits(ctx context.Context, file changes.Change, scratch string) (io.Reader, bool) {
	var committed, merged bytes.Buffer
	before, after, err := c.Layer.Contents(file)
	if err != nil {
		return nil, false
	}
	if _, clashes := c.Layer.Check([]changes.Change{file}, changes.Options{}); len(clashes) > 0 {
		return nil, false
	}
	if err := c.git().Pipe(ctx, nil, &committed, "cat-file", "--filters", "HEAD:"+file.Path); err != nil {
		return nil, false
	}
	args := []string{"merge-file", "--stdout"}
	for _, content := range [][]byte{committed.Bytes(), before, after} {
		name := filepath.Join(scratch, disk.RandomName())
		if err := os.WriteFile(name, content, 0o600); err != nil {
			return nil, false
		}
		args = append(args, name)
	}
	err = c.git().Pipe(ctx, nil, &merged, args...)
	return &merged, err == nil
}
