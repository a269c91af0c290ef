package changes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"agentbox/internal/disk"
	"agentbox/internal/proc"
)

// Options shape an Apply.
type Options struct {
	// Overwrite lets changes replace what the user has changed since.
	Overwrite bool
	// Share lets the project have the layer's own files instead of copies. No box may write the layer afterwards.
	Share bool
}

// ClashError names the paths that were not applied. Partly is true if the others were.
type ClashError struct {
	Clashes []Clash
	Partly  bool
}

func (e *ClashError) Error() string {
	return fmt.Sprintf("%d paths clash with the project", len(e.Clashes))
}

// journal is stored while an Apply is under way. Until Ready is true, the project holds nothing new but the scratch folder.
type journal struct {
	Scratch string
	Ready   bool
	Steps   []step
}

const scratchPrefix = ".agentbox-apply-"

func (l Layer) journalFile() string { return filepath.Join(l.Dir, "journal") }

// Select returns the changes to apply. It drops those that are refused or lie in without, and new folders that would then be empty.
func Select(list []Change, without PathSet) []Change {
	var chosen []Change
	emptied, filled := PathSet{}, PathSet{}
	for _, change := range slices.Backward(list) {
		parent := path.Dir(change.Path)
		if change.Refused != "" || without.Covering(change.Path) != "" || change.Old == nil && emptied[change.Path] && !filled[change.Path] {
			emptied[parent] = true
		} else {
			chosen = append(chosen, change)
			filled[parent] = true
		}
	}
	slices.Reverse(chosen)
	return chosen
}

// Check returns how many of the changes the project lacks, and what is in their way.
func (l Layer) Check(list []Change, options Options) (count int, clashes []Clash) {
	plan := l.planApply(list, options.Overwrite)
	return plan.count, plan.clashes
}

// Apply makes the changes in the project, and returns how many of them the project lacked. It first writes all new content to a
// scratch folder and then only renames, so a full disk leaves the project unchanged. If Apply is cut short, call Resume.
func (l Layer) Apply(ctx context.Context, list []Change, options Options) (int, error) {
	plan := l.planApply(list, options.Overwrite)
	if len(plan.clashes) > 0 {
		return 0, &ClashError{Clashes: plan.clashes}
	}
	j := journal{Scratch: scratchPrefix + disk.RandomName()}
	err := save(l.journalFile(), j)
	if err == nil {
		err = l.prepare(ctx, filepath.Join(l.Project, j.Scratch), plan.entries, options.Share)
	}
	if err == nil {
		j.Ready = true
		j.Steps = plan.steps()
		err = save(l.journalFile(), j)
	}
	if err != nil {
		return 0, errors.Join(fmt.Errorf("%w; the project is unchanged", err), l.cleanUp(j))
	}
	return plan.count, l.finish(j)
}

// Resume completes or cleans up an Apply that was cut short. finished is false if there was no Apply, or it had not changed the
// project yet. Once an Apply has finished, Resume reports true until the layer is removed.
func (l Layer) Resume() (finished bool, err error) {
	j, err := load[journal](l.journalFile())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, err
	case !j.Ready:
		return false, l.cleanUp(j)
	}
	err = l.finish(j)
	return err == nil, err
}

func (l Layer) cleanUp(j journal) error {
	if err := l.removeScratch(j); err != nil {
		return err
	}
	return os.RemoveAll(l.journalFile())
}

func (l Layer) removeScratch(j journal) error {
	if !strings.HasPrefix(j.Scratch, scratchPrefix) {
		return nil
	}
	return disk.RemoveAll(filepath.Join(l.Project, j.Scratch))
}

// prepare makes the new files, links and folders in the scratch folder. With share, it hard-links files where that is safe.
func (l Layer) prepare(ctx context.Context, scratch string, entries []scratchEntry, share bool) error {
	if len(entries) == 0 {
		return nil
	}
	if err := errors.Join(os.Mkdir(scratch, 0o700), os.WriteFile(filepath.Join(scratch, ".gitignore"), []byte("*\n"), 0o600)); err != nil {
		return err
	}
	for _, entry := range entries {
		var err error
		switch to := filepath.Join(scratch, entry.at); {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case entry.IsDir():
			if err = os.Mkdir(to, 0o700); err == nil {
				err = chmodFolder(to, entry.Mode|0o700)
			}
		case !entry.IsFile():
			err = os.Symlink(entry.Link, to)
		default:
			err = l.linkOrCopy(entry, to, share)
		}
		if cause, ok := errors.AsType[syscall.Errno](err); ok {
			err = cause // without the scratch folder's path
		}
		if err != nil {
			return fmt.Errorf("cannot write %s: %w", entry.from, err)
		}
	}
	return nil
}

func (l Layer) linkOrCopy(entry scratchEntry, to string, share bool) error {
	from := filepath.Join(l.Files(), entry.from)
	if share && isPlain(from) {
		if err := os.Link(from, to); err == nil {
			return nil
		}
	}
	return l.copyOut(entry, to)
}

// isPlain reports whether a file has nothing that a copy would lack: other names, special bits, or attributes such as an ACL.
func isPlain(path string) bool {
	var stat unix.Stat_t
	size, err := unix.Llistxattr(path, nil)
	if size != 0 || err != nil {
		return false
	}
	if err := unix.Lstat(path, &stat); err != nil {
		return false
	}
	return stat.Nlink == 1 && stat.Mode&^0o777 == unix.S_IFREG && int(stat.Uid) == os.Getuid()
}

func (l Layer) copyOut(entry scratchEntry, to string) error {
	source, err := disk.OpenUntrusted(l.Files(), entry.from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Chmod(entry.Mode.Perm()), target.Close())
}

// chmodFolder sets a folder's permissions. It keeps the set-group-ID bit, which folders inherit in a shared project.
func chmodFolder(path string, mode fs.FileMode) error {
	info, err := os.Lstat(path)
	if err != nil || !info.IsDir() || info.Mode().Perm() == mode.Perm() {
		return nil //nolint:nilerr // it has been removed since
	}
	return os.Chmod(path, info.Mode()&^fs.ModePerm|mode.Perm())
}

func (l Layer) finish(j journal) error {
	defer proc.Protect()()
	root, err := os.OpenRoot(l.Project)
	if err != nil {
		return err
	}
	defer root.Close()
	var clashes []Clash
	for _, s := range j.Steps {
		clashed, err := l.runStep(root, j.Scratch, s)
		if err != nil {
			return fmt.Errorf("cannot change %s, so the change is half applied: %w", s.Path, err)
		}
		if clashed {
			clashes = append(clashes, Clash{Path: s.Path, Reason: changedSince})
		}
	}
	if len(clashes) > 0 {
		return errors.Join(&ClashError{Clashes: clashes, Partly: true}, l.cleanUp(j))
	}
	if len(j.Steps) > 0 {
		_ = save(l.journalFile(), journal{Scratch: j.Scratch, Ready: true}) // If this fails, the steps are repeated, which is harmless.
	}
	return l.removeScratch(j)
}

// runStep carries out one step, unless an earlier attempt has. clashed is true if the path has changed since the step was planned.
func (l Layer) runStep(root *os.Root, scratch string, s step) (clashed bool, err error) {
	ready := path.Join(scratch, s.Ready)
	if s.Action == put && !disk.Exists(filepath.Join(l.Project, ready)) {
		// An earlier attempt has moved the file into place, unless something like `git clean` has removed the scratch folder.
		now, err := root.Lstat(s.Path)
		return err != nil || identity(now) == s.Was, nil //nolint:nilerr // a missing file is the answer
	}
	// Every parent must be a real folder, because os.Root follows a link that stays inside the root.
	for dir := path.Dir(s.Path); dir != "."; dir = path.Dir(dir) {
		if info, err := os.Lstat(filepath.Join(l.Project, dir)); err != nil || !info.IsDir() {
			return s.Action == put, nil //nolint:nilerr // what lay in that folder is gone
		}
	}
	now, _ := os.Lstat(filepath.Join(l.Project, s.Path))
	switch {
	case s.Action == setMode:
		return false, chmodFolder(filepath.Join(l.Project, s.Path), s.Mode)
	case s.Action == put && (now == nil || identity(now) == s.Was):
		return false, root.Rename(ready, s.Path)
	case s.Action == put:
		return true, nil
	case now == nil || now.IsDir() != (s.Action == removeFolder): // a later step has replaced it
		return false, nil
	case s.Action == removeFile && identity(now) != s.Was:
		return true, nil
	}
	if err = root.Remove(s.Path); errors.Is(err, syscall.ENOTEMPTY) || errors.Is(err, syscall.EEXIST) {
		return false, nil // The folder holds files that the box did not see, or that the user has left out.
	}
	return false, err
}
