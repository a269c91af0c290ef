package boxgit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
)

// This file serves imported boxes. Such a box stays up between commands, and its repository is removed together with the box.

// HostChanged reports whether the user has moved the branch since it was last shared with the box, and whether
// the user has switched to another branch.
func (b *Box) HostChanged(ctx context.Context) (moved, switched bool) {
	repo := b.Main()
	head, headErr := b.head(ctx, repo)
	tip, err := b.tip(ctx, repo)
	return err == nil && tip != repo.Agreed, headErr == nil && head != repo.Ref
}

// exportedFile lists, one on a line, the objects whose history exists outside the workspace.
func (b *Box) exportedFile() string { return filepath.Join(b.workspace, "..", "exported") }

// Tips lists all references but agentbox's own bookkeeping and what the box has thrown away.
func (b *Box) Tips(ctx context.Context) ([]git.Ref, error) {
	repo := b.Main()
	if repo == nil {
		return nil, errors.New("the box's git state is missing")
	}
	refs, err := b.objects(repo).Refs(ctx)
	refs = slices.DeleteFunc(refs, func(ref git.Ref) bool {
		name, own := strings.CutPrefix(ref.Name, b.Prefix)
		return own && (name == "pin" || strings.HasPrefix(name, string(Staged)) || strings.HasPrefix(name, string(Dropped)))
	})
	head, headErr := b.objects(repo).Commit(ctx, "HEAD")
	if head != "" {
		refs = append(refs, git.Ref{Name: "HEAD", ID: head})
	}
	return refs, errors.Join(err, headErr)
}

// Stashes lists the workspace's stashes, the newest first, each named by its message. Only the newest has a reference.
func (b *Box) Stashes(ctx context.Context) (stashes []git.Ref, err error) {
	g := b.objects(b.Main())
	if refs, err := g.Refs(ctx, StashRef); len(refs) == 0 {
		return nil, err
	}
	entries, err := g.Fields(ctx, "log", "-z", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", StashRef, "--")
	for _, entry := range entries {
		id, message, _ := strings.Cut(entry, " ")
		stashes = append(stashes, git.Ref{Name: message, ID: id})
	}
	return stashes, err
}

// StashRef has the stashes in its log.
const StashRef = "refs/stash"

// MarkExported notes that these references' commits exist elsewhere.
func (b *Box) MarkExported(refs []git.Ref) error {
	text, err := os.ReadFile(b.exportedFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	ids := strings.Fields(string(text))
	for _, ref := range refs {
		ids = append(ids, ref.ID)
	}
	return disk.Write(b.exportedFile(), []byte(strings.Join(union(ids), "\n")+"\n"), 0o600)
}

// Unexported describes the commits that only the workspace has.
func (b *Box) Unexported(ctx context.Context) ([]string, error) {
	refs, err := b.Tips(ctx)
	if err != nil {
		return nil, err
	}
	text, _ := os.ReadFile(b.exportedFile())
	revisions := git.Excluding(strings.Fields(string(text))...)
	for _, ref := range refs {
		revisions = append(revisions, ref.ID)
	}
	commits, err := b.objects(b.Main()).Lines(ctx, revisions, "rev-list", "--oneline", "--ignore-missing", "--stdin")
	stashes, stashErr := b.Stashes(ctx)
	for n, stash := range stashes {
		if n > 0 && !strings.Contains(string(text), stash.ID) {
			commits = append(commits, fmt.Sprintf("%.7s %s (stash@{%d}, which only promote takes)", stash.ID, stash.Name, n))
		}
	}
	return commits, errors.Join(err, stashErr)
}

// BundleOf writes a bundle of the references with their whole history.
func (b *Box) BundleOf(ctx context.Context, out io.Writer, refs []git.Ref) error {
	var names strings.Builder
	for _, ref := range refs {
		fmt.Fprintln(&names, ref.Name)
	}
	return b.objects(b.Main()).Pipe(ctx, strings.NewReader(names.String()), out, "bundle", "create", "--quiet", "-", "--stdin")
}

// Withheld is a committed file that git does not expect on disk.
type Withheld struct {
	Path, ID string
	Mode     fs.FileMode
}

// Withheld lists the files that git does not expect on disk, and that are indeed missing.
func (b *Box) Withheld(ctx context.Context) (files []Withheld, err error) {
	entries, err := b.objects(b.Main()).Fields(ctx, "ls-files", "-z", "-t", "--stage")
	modes := map[string]fs.FileMode{"100644": 0o644, "100755": 0o755, "120000": fs.ModeSymlink | 0o777}
	for _, entry := range entries {
		if head, name, _ := strings.Cut(entry, "\t"); head[0] == 'S' && !disk.Exists(filepath.Join(b.workspace, name)) {
			if fields := strings.Fields(head); modes[fields[1]] != 0 {
				files = append(files, Withheld{Path: name, ID: fields[2], Mode: modes[fields[1]]})
			}
		}
	}
	return files, err
}

// Content writes the content of a withheld file.
func (b *Box) Content(ctx context.Context, out io.Writer, file Withheld) error {
	return b.objects(b.Main()).Pipe(ctx, nil, out, "cat-file", "blob", file.ID)
}

// SparsePattern matches exactly one path in a sparse checkout's list.
func SparsePattern(name string) string { return "/" + literalPattern.Replace(name) }

// IncludeInSparse has git expect a path on disk again, on the host and in the box.
func (b *Box) IncludeInSparse(ctx context.Context, name string) error {
	repo := b.Main()
	file := filepath.Join(repo.GitDir, sparseFile)
	patterns, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) { // the user has turned the sparse checkout off
		return nil
	}
	if err != nil {
		return err
	}
	if line := "\n" + SparsePattern(name) + "\n"; !strings.Contains(string(patterns), line) {
		err = disk.Write(file, []byte(strings.TrimSuffix(string(patterns), "\n")+line), 0o644)
	}
	checkout, checkoutErr := b.checkout(ctx, repo)
	tracked, listErr := checkout.Fields(ctx, "ls-files", "-z", "--", ":(literal)"+name)
	if err = errors.Join(err, checkoutErr, listErr, b.sharePatterns(repo)); err != nil {
		return err
	}
	return checkout.Feed(ctx, tracked, "update-index", "-z", "--no-skip-worktree", "--stdin")
}

// sharePatterns copies the host's sparse checkout patterns to the store. The private git dir has a link to that copy.
func (b *Box) sharePatterns(repo *Repo) error {
	patterns, err := os.ReadFile(filepath.Join(repo.GitDir, sparseFile))
	if err != nil {
		patterns = []byte("/*\n")
	}
	return disk.WriteIfChanged(b.store(repo, sharedPatterns), patterns)
}

const sharedPatterns = "sparse-checkout"
