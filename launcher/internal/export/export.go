// Package export is `agentbox diff` and `agentbox export`.
package export

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/workspace"
)

// Handler writes out the work of boxes.
type Handler struct {
	// Open opens the box that a BOX argument means, with all of its commits collected.
	Open func(ctx context.Context, name string) (*box.Box, error)
}

// Diff writes all of a box's work against its base, with options for git diff-tree.
func (h Handler) Diff(ctx context.Context, name string, out io.Writer, options ...string) error {
	b, err := h.Open(ctx, name)
	if err != nil {
		return err
	}
	b.Unlock() // a reader as slow as a pager must not hold up the box
	if err := b.NeedGit(ctx); err != nil {
		return err
	}
	return b.Git.Diff(ctx, out, options...)
}

// export is one export of a box.
type export struct {
	*box.Box
	// format is "zip", "patch" or "bundle".
	format string
	// tips are the references of an imported box that the export holds. They are nil for another box.
	tips []git.Ref
}

// Export writes a box's work in a format. File may be "-" for standard output, or empty for a new file in the current folder.
func (h Handler) Export(ctx context.Context, name, format, file string) error {
	b, err := h.Open(ctx, name)
	if err != nil {
		return err
	}
	b.Unlock()
	e := export{Box: b, format: format}
	if err := e.prepare(ctx); err != nil {
		return err
	}
	if file == "" {
		if file, err = e.defaultFile(); err != nil {
			return err
		}
	}
	e.warnOfUncommitted(ctx)
	if b.Host.DryRun {
		b.Streams.Say("would write %s", file)
		return nil
	}
	if err := e.writeTo(ctx, file); err != nil || e.tips == nil {
		return err
	}
	// A file in the import's own folder would be removed with the box, so it saves nothing.
	absolute, _ := filepath.Abs(file)
	if file != "-" && disk.IsWithin(workspace.Tripwire(b.Record.Identity).Dir, disk.Real(absolute)) {
		return nil
	}
	return b.Git.MarkExported(e.tips)
}

func (e *export) prepare(ctx context.Context) (err error) {
	if e.format != "zip" {
		if err := e.NeedGit(ctx); err != nil {
			return err
		}
	}
	if e.Record.Import == nil {
		return nil
	}
	e.tips, err = e.Git.Tips(ctx)
	if e.format != "bundle" {
		e.tips = lists.Filter(e.tips, func(ref git.Ref) bool { return ref.Name == "HEAD" })
	}
	return err
}

func (e *export) defaultFile() (string, error) {
	stem := strings.TrimPrefix(e.Record.ContainerName(), "agentbox-")
	if e.Record.Import != nil {
		stem = strings.TrimPrefix(e.Record.Name, "@")
		if e.Host.ImportAround() != "" {
			return "", ui.Usage("an export in this folder would be deleted together with the box").Hint("name a file elsewhere with -o")
		}
	}
	file := stem + "." + e.format
	if disk.Exists(file) {
		return "", ui.Fail("%s exists already", file).Hint("name the file with -o, which also overwrites it")
	}
	return file, nil
}

func (e *export) warnOfUncommitted(ctx context.Context) {
	if e.format != "bundle" {
		return
	}
	if uncommitted, err := e.Git.Uncommitted(ctx); err != nil {
		e.Streams.Warn("a bundle holds only commits, and agentbox cannot tell whether the box also has uncommitted work: %v", err)
	} else if len(uncommitted) > 0 {
		e.Streams.Warn("a bundle holds only commits: it lacks the changes to %s", ui.Count(len(uncommitted), "file"))
	}
}

func (e *export) writeTo(ctx context.Context, file string) error {
	if file == "-" {
		return e.write(ctx, e.Streams.Out)
	}
	err := disk.Create(file, func(out io.Writer) error { return e.write(ctx, out) })
	if err == nil {
		e.Streams.Say("wrote %s", file)
		return nil
	}
	if _, explained := errors.AsType[*ui.Problem](err); explained {
		return err
	}
	return ui.Fail("cannot write %s: %w", file, err).Hint("choose another place with -o")
}

func (e *export) write(ctx context.Context, out io.Writer) error {
	switch {
	case e.format == "zip":
		return zipper{e.Box}.writeZip(ctx, out)
	case e.format == "patch":
		return e.Git.Diff(ctx, out, "--patch", "--binary")
	case e.Record.Import != nil:
		return e.Git.BundleOf(ctx, out, e.tips)
	}
	return e.Git.Bundle(ctx, out)
}
