package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agentbox/internal/lists"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
)

// Status is how a checkout differs from HEAD.
type Status struct {
	// Changed are the paths that differ, untracked files included. An untracked repository is listed as its
	// folder, with a final slash.
	Changed []string
	// Unreadable are the files, and with a final slash the folders, that git does not ignore and cannot read.
	// They may hold any change. None of their paths is in Changed.
	Unreadable []string
}

// StatusOptions choose what counts as a change.
type StatusOptions struct {
	// Submodules lists a submodule that is at another commit.
	Submodules bool
	// AgainstIndex compares the files with the index alone, and not with HEAD.
	AgainstIndex bool
}

// Status returns the status of the checkout whose top is this Git's folder. It runs nothing in a submodule.
func (g Git) Status(ctx context.Context, options StatusOptions) (status Status, err error) {
	ignore := "--ignore-submodules=all"
	if options.Submodules {
		ignore = "--ignore-submodules=dirty"
	}
	var out, complaints strings.Builder
	args := []string{"status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", ignore}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(3*time.Second, func() { g.failAtPipe(ctx, cancel) }).Stop()
	err = g.run(ctx, proc.Command{Stdout: &out, Stderr: &complaints}, args)
	if ctx.Err() != nil {
		return status, context.Cause(ctx)
	}
	if exit, ok := errors.AsType[*proc.ExitError](err); ok {
		exit.Stderr = strings.TrimSpace(complaints.String())
	}
	if err != nil {
		return status, err
	}
	var listed []string
	for _, entry := range splitFields(out.String()) {
		if onlyStaged := entry[1] == ' '; !onlyStaged || !options.AgainstIndex {
			listed = append(listed, entry[len("XY "):])
		}
	}
	listed = slices.Compact(slices.Sorted(slices.Values(listed)))
	denied := func(name string) bool { return IsDenied(filepath.Join(g.dir, name)) }

	// Git passes over a folder that it cannot read, and at most warns of it, in the user's language.
	if complaints.Len() > 0 || slices.ContainsFunc(listed, denied) {
		if status.Unreadable, err = g.unreadableFolders(ctx); err != nil {
			return status, err
		}
	}
	folders := status.Unreadable
	for _, name := range listed {
		switch {
		case slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(name, folder) }):
		case denied(name):
			status.Unreadable = append(status.Unreadable, name)
		default:
			status.Changed = append(status.Changed, name)
		}
	}
	return status, nil
}

// failAtPipe cancels a git that may be waiting for ever on a named pipe, which a box has put in the place of a file that git reads.
func (g Git) failAtPipe(ctx context.Context, cancel context.CancelCauseFunc) {
	_ = filepath.WalkDir(g.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type() == fs.ModeNamedPipe && slices.Contains([]string{".gitignore", ".gitattributes", ".gitmodules"}, entry.Name()) {
			cancel(ui.Fail("git cannot read %s, which is a named pipe", path).Hint("remove it with `%s`", ui.Quote("rm", path)))
		}
		return ctx.Err()
	})
}

// Changed returns both the changed and the unreadable paths of a Status, because an unreadable file may have changed.
func (g Git) Changed(ctx context.Context) ([]string, error) {
	status, err := g.Status(ctx, StatusOptions{})
	return append(status.Changed, status.Unreadable...), err
}

// IsDenied reports whether something may be at path that the user is not allowed to read.
func IsDenied(path string) bool {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return errors.Is(err, fs.ErrPermission)
	case info.IsDir():
		return unix.Access(path, unix.R_OK|unix.X_OK) != nil
	}
	return info.Mode().IsRegular() && unix.Access(path, unix.R_OK) != nil
}

// unreadableFolders walks the checkout for folders that cannot be read, and that git does not ignore.
func (g Git) unreadableFolders(ctx context.Context) (folders []string, err error) {
	err = fs.WalkDir(os.DirFS(g.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case entry == nil || !entry.IsDir():
			return err
		case entry.Name() == ".git":
			return fs.SkipDir
		case err != nil || IsDenied(filepath.Join(g.dir, name)):
			folders = append(folders, name)
			return fs.SkipDir
		}
		return context.Cause(ctx)
	})
	if err != nil || len(folders) == 0 {
		return nil, err
	}
	// A folder counts unless git says that it is ignored, so a failure here errs on the safe side.
	ignored, _ := g.IgnoredAmong(ctx, folders)
	return lists.Map(lists.Without(folders, ignored), func(name string) string { return name + "/" }), nil
}
