package quarantine

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/hazard"
	"agentbox/internal/proc"
	"agentbox/internal/tripwire"
	"agentbox/internal/ui"
)

// file is a file, link or submodule in a commit's tree.
type file struct {
	path, mode string
	size       int64
}

// Git's modes.
const (
	folderMode    = "040000"
	linkMode      = "120000"
	submoduleMode = "160000"
)

// checkOut writes the references and, if they are within the limits, the files.
func (i *importer) checkOut(ctx context.Context, c cloned) ([]file, error) {
	files, err := i.listTree(ctx, c.head.ID)
	if err != nil {
		return nil, err
	}
	var commands []string
	for _, ref := range c.refs {
		if ref.Name != c.head.Name {
			commands = append(commands, "create "+ref.Name, ref.ID)
		}
	}
	// info/attributes outranks the tree's own attributes, which could have the user's git run a filter or driver on the files.
	err = disk.Write(filepath.Join(i.draft.Workspace(), ".git", "info", "attributes"), []byte("* !filter !diff !merge\n"), 0o644)
	var sealed git.Git
	if err == nil {
		sealed, err = sealedGit(ctx, i.l.Runner, i.draft.Workspace())
	}
	if err == nil {
		err = i.git.With("-c", "core.logAllRefUpdates=false").Feed(ctx, commands, "update-ref", "-z", "--stdin")
	}
	// The branch is made after pack-refs. As a file of its own, it lets each command see without git whether it has moved.
	for _, args := range [][]string{
		{"pack-refs", "--all"}, {"symbolic-ref", "HEAD", c.head.Name}, {"update-ref", "-m", "agentbox: import", "HEAD", c.head.ID},
	} {
		if err == nil {
			err = i.git.Run(ctx, args...)
		}
	}
	if err == nil {
		err = sealed.Run(ctx, checkOutHead...)
	}
	if err != nil && ctx.Err() == nil {
		return nil, ui.Fail("cannot check the repository out: %.1000s", err.Error()).Hint("nothing was imported")
	}
	return files, err
}

var checkOutHead = []string{"read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD"}

// sealedGit returns a Git for the new repository in dir. It runs none of the user's programs on a stranger's files.
func sealedGit(ctx context.Context, runner proc.Runner, dir string) (git.Git, error) {
	g := git.InCheckout(runner, dir, filepath.Join(dir, ".git"))
	config, err := g.Config(ctx)
	return g.Sealed(config).WithEnv("GIT_LFS_SKIP_SMUDGE=1").With("-c", "core.protectHFS=true", "-c", "checkout.workers=0"), err
}

// listTree lists a commit's files. It stops as soon as a limit is passed, since a few small trees can name billions of files.
func (i *importer) listTree(ctx context.Context, commit string) (files []file, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(i.git.Pipe(ctx, nil, writer, "ls-tree", "-r", "-t", "-l", "-z", commit)) }()
	var total int64
	entries := bufio.NewReaderSize(reader, 8<<10)
	for count := 1; ; count++ {
		entry, err := entries.ReadSlice(0)
		switch {
		case errors.Is(err, io.EOF):
			return files, nil
		case errors.Is(err, bufio.ErrBufferFull):
			return nil, ui.Fail("the repository has a path that is too long for any file system")
		case err != nil:
			return nil, err
		}
		head, name, _ := strings.Cut(string(entry[:len(entry)-1]), "\t")
		fields := strings.Fields(head)
		size, _ := strconv.ParseInt(fields[3], 10, 64)
		total += size
		switch {
		case count > i.MaxFiles:
			return nil, ui.Fail("the repository has more than the limit of %d files and folders", i.MaxFiles).
				Hint("raise it with --max-files, if you expect that")
		case total > i.MaxSize:
			return nil, i.tooLarge("the repository's files are")
		case fields[0] != folderMode:
			files = append(files, file{path: name, mode: fields[0], size: size})
		}
	}
}

// excludeFromCheckout makes the workspace a sparse checkout without the quarantined files. Git then does not see them as
// deleted, and does not bring them back when it checks out another commit.
func (i *importer) excludeFromCheckout(ctx context.Context, held []tripwire.Held) error {
	patterns := "/*\n!" + strings.Join(hazard.ConfigPatterns(), "\n!") + "\n"
	for _, one := range held {
		kind := hazard.KindOfPath(one.Path)
		if kind == "" || kind == hazard.NestedRepository || strings.ContainsFunc(one.Path, func(r rune) bool { return r > unicode.MaxASCII }) {
			patterns += "!" + boxgit.SparsePattern(one.Path) + "\n"
		}
	}
	gitDir := filepath.Join(i.draft.Workspace(), ".git")
	sealed, err := sealedGit(ctx, i.l.Runner, i.draft.Workspace())
	if err != nil {
		return err
	}
	missing, err := sealed.Fields(ctx, "ls-files", "-z", "--deleted")
	if err == nil {
		err = sealed.Feed(ctx, missing, "update-index", "-z", "--skip-worktree", "--stdin")
	}
	for _, setting := range [][2]string{
		{"core.sparseCheckout", "true"}, {"core.sparseCheckoutCone", "false"}, {"sparse.expectFilesOutsideOfPatterns", "true"},
		// The user's own settings may name hooks that lie in the tree, or that read it.
		{"core.hooksPath", filepath.Join(i.Record.Repository, "hooks")},
	} {
		if err == nil {
			err = i.git.Run(ctx, "config", setting[0], setting[1])
		}
	}
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(gitDir, "hooks"), 0o777); err != nil {
		return err
	}
	return disk.Write(filepath.Join(gitDir, "info", "sparse-checkout"), []byte(patterns), 0o644)
}
