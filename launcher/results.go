package launcher

import (
	"archive/zip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/state"
	"agentbox/internal/ui"
)

// openWork opens a box with all of its commits home, also those of a session that still runs.
func (l *Launcher) openWork(ctx context.Context, record *state.Record) (*box, error) {
	b, err := l.openExisting(ctx, record)
	if err != nil {
		return nil, err
	}
	if _, err = b.openGit(); err == nil && b.git.Main() == nil && b.record.Kind == state.Worktree {
		b.adoptWorktree(ctx)
	} else if err == nil && b.git.Main() == nil && b.record.Import != nil && disk.IsDir(b.record.Repository) && !l.DryRun {
		err = b.adoptImport(ctx)
	}
	if err == nil {
		err = b.checkWire(ctx)
	}
	if err != nil {
		b.close()
		return nil, err
	}
	if b.live() && !l.DryRun {
		b.bringHome(ctx, "", false)
	}
	return b, nil
}

// adoptWorktree describes the worktree of a box that has lost its git state, so that its work is not overlooked.
func (b *box) adoptWorktree(ctx context.Context) {
	if repo, err := git.Discover(ctx, b.Runner, b.record.Repository); err == nil && repo.CommonDir == b.record.Repository {
		b.git.Adopt(b.record.Name, boxgit.Place{Path: ".", GitDir: repo.AdminDir(b.record.Workspace), CommonDir: repo.CommonDir})
	}
}

func (l *Launcher) openNamedWork(ctx context.Context, name string) (*box, error) {
	record, err := l.find(ctx, name)
	if err != nil {
		return nil, err
	}
	if record.Stage != nil {
		return nil, ui.Fail("box %s is staged, so it has no branch or folder of its own", record.Name).Hint("see its changes with `agentbox review %s`", (&box{Launcher: l, record: record}).argument())
	}
	return l.openWork(ctx, record)
}

func (b *box) needGit(ctx context.Context) error {
	if b.lostRepository(ctx) {
		return ui.Fail("the repository that box %s was made from is no longer at %s", b.record.Name, b.record.Project).
			Hint("if you have moved it, run agentbox there; if not, `agentbox rm --force %s` saves the box's commits and says where", b.argument())
	}
	if main := b.git.Main(); main == nil || !disk.IsDir(main.CommonDir) {
		return ui.Fail("box %s has no git repository", b.record.Name).
			Hint("its files are in %s; `agentbox export %s --zip` packs them", b.record.Workspace, b.argument())
	}
	return nil
}

// Diff writes all of a box's work against its base, with options for git diff-tree.
func (l *Launcher) Diff(ctx context.Context, name string, out io.Writer, options ...string) error {
	b, err := l.openNamedWork(ctx, name)
	if err != nil {
		return err
	}
	b.close() // a reader as slow as a pager must not hold up the box
	if err := b.needGit(ctx); err != nil {
		return err
	}
	return b.git.Diff(ctx, out, options...)
}

// Export writes a box's work as a "zip", "patch" or "bundle". File may be "-" for standard output,
// or empty for a new file in the current folder.
func (l *Launcher) Export(ctx context.Context, name, format, file string) error {
	b, err := l.openNamedWork(ctx, name)
	if err != nil {
		return err
	}
	b.close()
	write := b.writeZip
	if format != "zip" {
		if err := b.needGit(ctx); err != nil {
			return err
		}
		write = b.git.Bundle
	}
	if format == "patch" {
		write = func(ctx context.Context, out io.Writer) error { return b.git.Diff(ctx, out, "--patch", "--binary") }
	}
	var exported []git.Ref
	stem := strings.TrimPrefix(containerName(b.record.Identity), "agentbox-")
	if b.record.Import != nil {
		if exported, err = b.git.Tips(ctx); err != nil {
			return err
		}
		if stem = b.record.Name[1:]; format == "bundle" {
			write = func(ctx context.Context, out io.Writer) error { return b.git.BundleOf(ctx, out, exported) }
		} else {
			exported = filter(exported, func(ref git.Ref) bool { return ref.Name == "HEAD" })
		}
		if file == "" && l.importAround() != "" {
			return ui.Usage("an export in this folder would go with the box").Hint("name a file elsewhere with -o")
		}
	}
	if file == "" {
		if file = stem + "." + format; disk.Exists(file) {
			return ui.Fail("%s exists already", file).Hint("name the file with -o, which also overwrites it")
		}
	}
	if format == "bundle" {
		if loose, err := b.git.Loose(ctx); err != nil {
			l.Streams.Warn("a bundle holds only commits, and it cannot be told whether there is other work: %v", err)
		} else if len(loose) > 0 {
			l.Streams.Warn("a bundle holds only commits: it lacks the changes to %s", ui.Count(len(loose), "file"))
		}
	}
	switch {
	case l.DryRun:
		l.Streams.Say("would write %s", file)
		return nil
	case file == "-":
		err = write(ctx, l.Streams.Out)
	default:
		err = disk.Create(file, func(out io.Writer) error { return write(ctx, out) })
		if _, explained := errors.AsType[*ui.Problem](err); err == nil {
			l.Streams.Say("wrote %s", file)
		} else if !explained {
			err = ui.Fail("cannot write %s: %w", file, err).Hint("choose another place with -o")
		}
	}
	absolute, _ := filepath.Abs(file)
	if _, goesToo := disk.Within(wireOf(b.record.Identity).Dir, disk.Real(absolute)); err != nil || exported == nil || goesToo && file != "-" {
		return err
	}
	return b.git.MarkExported(exported)
}

// writeZip packs the files as they are on disk, less what git ignores. Links stay links.
func (b *box) writeZip(ctx context.Context, out io.Writer) error {
	listed, err := b.git.Files(ctx)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(b.record.Workspace)
	if err != nil {
		return err
	}
	defer root.Close()
	if b.git.Main() == nil {
		listed = []string{"./"}
	}
	var names []string
	for _, name := range listed {
		folder, whole := strings.CutSuffix(name, "/")
		if !whole {
			names = append(names, name)
		} else if err := fs.WalkDir(root.FS(), folder, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && entry.Name() == ".git" {
				return fs.SkipDir
			}
			names = append(names, name)
			return err
		}); err != nil {
			return b.cannotRead(err)
		}
	}
	archive := zip.NewWriter(out)
	for _, name := range names {
		info, err := root.Lstat(name)
		if errors.Is(err, fs.ErrPermission) {
			return b.cannotRead(err)
		}
		if err != nil || !info.Mode().IsRegular() && info.Mode().Type() != fs.ModeSymlink || strings.Contains(filepath.Base(name), disk.Unfinished) {
			continue
		}
		if err := errors.Join(context.Cause(ctx), addToZip(archive, root, name, info)); err != nil {
			return b.cannotRead(err)
		}
	}
	if b.record.Import != nil {
		if err := b.zipWithheld(ctx, archive); err != nil {
			return err
		}
	}
	return archive.Close()
}

// cannotRead explains an error of permissions in the workspace, and returns any other as it is.
func (b *box) cannotRead(err error) error {
	if denied, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrPermission) {
		return b.git.Unreadable(denied.Path)
	}
	return err
}

// zipWithheld adds the quarantined files as they are committed, since leaving them out would be a change.
func (b *box) zipWithheld(ctx context.Context, archive *zip.Writer) error {
	files, err := b.git.Withheld(ctx)
	for _, file := range files {
		header := &zip.FileHeader{Name: file.Path, Method: zip.Deflate, Modified: b.record.Created}
		header.SetMode(file.Mode)
		entry, err := archive.CreateHeader(header)
		if err == nil {
			err = b.git.Content(ctx, entry, file)
		}
		if err != nil {
			return err
		}
	}
	if len(files) > 0 {
		b.Streams.Warn("the zip has %s from the quarantine, as committed", ui.Count(len(files), "file"))
	}
	return err
}

func addToZip(archive *zip.Writer, root *os.Root, name string, info fs.FileInfo) error {
	header, err := zip.FileInfoHeader(info)
	if err != nil {
		return err
	}
	if header.Name = name; info.Mode().IsRegular() {
		header.Method = zip.Deflate
	}
	entry, err := archive.CreateHeader(header)
	if err != nil {
		return err
	}
	if target, err := root.Readlink(name); err == nil {
		_, err = io.WriteString(entry, target)
		return err
	}
	file, err := disk.OpenUntrusted(root.Name(), name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(entry, file)
	return err
}
