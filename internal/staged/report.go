package staged

import (
	"context"
	"io"
	"path"
	"slices"

	"agentbox/internal/changes"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

// Report is all that a run did, for programs.
type Report struct {
	Version int      `json:"version"`
	Project string   `json:"project"`
	Command []string `json:"command"`
	// ExitCode is nil if the container was killed.
	ExitCode  *int   `json:"exit_code"`
	Toolchain string `json:"toolchain"`
	// Layer is "overlay" or "copy".
	Layer string `json:"layer"`
	// Findings name the kinds of thing that need a look.
	Findings []string `json:"findings"`
	Files    struct {
		Expected   []FileGroup `json:"expected"`
		Unexpected []File      `json:"unexpected"`
	} `json:"files"`
	Network []Host  `json:"network"`
	Outside []Write `json:"outside"`
	// Pending is nil if nothing is staged.
	Pending *Pending `json:"pending"`
}

// FileGroup sums up an expected file or folder. The counts leave out folders.
type FileGroup struct {
	Path     string `json:"path"`
	What     string `json:"what"`
	Added    int    `json:"added"`
	Modified int    `json:"modified"`
	Deleted  int    `json:"deleted"`
	Bytes    int64  `json:"bytes"`
	// Diff is given for a manifest.
	Diff string `json:"diff,omitempty"`
}

// File is one changed path.
type File struct {
	Path   string `json:"path"`
	Change string `json:"change"`
	Before *Side  `json:"before,omitempty"`
	After  *Side  `json:"after,omitempty"`
	Note   string `json:"note,omitempty"`
	Diff   string `json:"diff,omitempty"`
	// NoDiff says why a file has no diff.
	NoDiff string `json:"no_diff,omitempty"`
}

// Side is a path before or after its change.
type Side struct {
	Type  string `json:"type"`
	Mode  string `json:"mode"`
	Bytes int64  `json:"bytes"`
	Link  string `json:"link,omitempty"`
}

// Pending holds the shell commands that act on a pending change. Read needs a path appended.
type Pending struct {
	Box     string `json:"box"`
	List    string `json:"list"`
	Read    string `json:"read"`
	Apply   string `json:"apply"`
	Discard string `json:"discard"`
}

func sideOf(entry *changes.Entry) *Side {
	if entry == nil {
		return nil
	}
	return &Side{Type: entry.Type(), Mode: changes.Octal(entry.Mode), Bytes: entry.Size, Link: entry.Link}
}

func fileOf(c changes.Change) File {
	return File{Path: c.Path, Change: c.Verb(), Before: sideOf(c.Old), After: sideOf(c.New)}
}

func sumUp(group changes.Group) FileGroup {
	sum := FileGroup{Path: group.Path, What: group.What}
	counts := map[string]*int{changes.Added: &sum.Added, changes.Modified: &sum.Modified, changes.Deleted: &sum.Deleted}
	for _, c := range group.Changes {
		if c.New != nil {
			sum.Bytes += c.New.Size
		}
		if c.New != nil && !c.New.IsDir() || c.New == nil && !c.Old.IsDir() {
			*counts[c.Verb()]++
		}
	}
	return sum
}

func (c *change) report() Report {
	const maxDiffs, maxDiffSize, maxDiffsSize = 500, 64 << 10, 1 << 20
	id := c.Record.ID
	r := Report{
		Version: 1, Project: c.Layer.Project, Command: c.stage().Command, ExitCode: c.Record.ExitStatus, Toolchain: c.stage().Toolchain, Layer: "copy",
		Findings: []string{}, Network: c.hosts,
		Pending: &Pending{
			Box: id, List: "agentbox review " + id + " --list", Read: "agentbox review " + id + " --read",
			Apply: "agentbox apply " + id, Discard: "agentbox discard " + id,
		},
	}
	if c.Layer.Overlay {
		r.Layer = "overlay"
	}
	groups, findings := c.Layer.Sort(c.list)
	r.Files.Expected, r.Files.Unexpected = []FileGroup{}, []File{}
	for _, group := range groups {
		sum := sumUp(group)
		if group.What == changes.Manifest {
			sum.Diff, _ = c.Layer.Diff(group.Changes[0])
		}
		r.Files.Expected = append(r.Files.Expected, sum)
	}
	room := maxDiffsSize
	for i, finding := range findings {
		file := fileOf(finding.Change)
		file.Note = finding.Note
		if finding.Old.IsFile() || finding.New.IsFile() {
			file.NoDiff = "the report would be too large with it"
			if i < maxDiffs && room > 0 {
				if hunks, instead := c.Layer.Diff(finding.Change); len(hunks) <= maxDiffSize {
					file.Diff, file.NoDiff = hunks, instead
					room -= len(hunks)
				}
			}
		}
		r.Files.Unexpected = append(r.Files.Unexpected, file)
	}
	var whole bool
	r.Outside, whole = c.outside()
	found := func(name string, is bool) {
		if is {
			r.Findings = append(r.Findings, name)
		}
	}
	found("blocked_hosts", slices.ContainsFunc(c.hosts, func(h Host) bool { return h.Class == Blocked }))
	found("unexpected_hosts", slices.ContainsFunc(c.hosts, func(h Host) bool { return h.Class == Unexpected }))
	found("unexpected_files", len(findings) > 0)
	found("outside_writes", slices.ContainsFunc(r.Outside, func(w Write) bool { return w.Expected == "" }))
	found("outside_incomplete", !whole)
	return r
}

// Describe returns the report of a pending change.
func Describe(ctx context.Context, l *launcher.Launcher, name string) (Report, error) {
	c, err := openPending(ctx, l, name)
	if err != nil {
		return Report{}, err
	}
	defer c.Close()
	return c.report(), nil
}

// List returns every path of a pending change.
func List(ctx context.Context, l *launcher.Launcher, name string) ([]File, error) {
	c, err := openPending(ctx, l, name)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	files := make([]File, len(c.list))
	for i, change := range c.list {
		files[i] = fileOf(change)
		files[i].Note = change.Refused
	}
	return files, nil
}

// Read opens a staged file, by its path from the project's root.
func Read(ctx context.Context, l *launcher.Launcher, name, file string) (io.ReadCloser, error) {
	c, err := openPending(ctx, l, name)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	file = path.Clean(file)
	at := slices.IndexFunc(c.list, func(change changes.Change) bool { return change.Path == file })
	switch {
	case at < 0:
		return nil, ui.Fail("%s is not part of the change", file).
			Hint("`agentbox review %s --list` lists the paths, relative to the project's root", c.name())
	case !c.list[at].New.IsFile():
		return nil, ui.Fail("%s has no staged content (%s: %s)", file, c.list[at].Verb(), c.list[at].Summary())
	}
	return disk.OpenUntrusted(c.Layer.Files(), file)
}
