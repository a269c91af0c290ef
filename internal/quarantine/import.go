// Package quarantine brings a stranger's repository into a box, lets an agent on the host work on it, and lets it out again.
package quarantine

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/preset"
	"agentbox/internal/state"
	"agentbox/internal/tripwire"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

// Options shape an import.
type Options struct {
	Source, Name, Engine string
	// MaxSize bounds the download, and also the checked-out files. MaxFiles counts folders too.
	MaxSize  int64
	MaxFiles int
}

// Report is what an import has found, and where it has put things.
type Report struct {
	Version    int    `json:"version"`
	Name       string `json:"name"`
	Source     string `json:"source"`
	Workspace  string `json:"workspace"`
	Quarantine string `json:"quarantine"`
	Branch     string `json:"branch"`
	Commit     string `json:"commit"`
	Files      int    `json:"files"`
	Bytes      int64  `json:"bytes"`
	Toolchain  string `json:"toolchain"`
	// Findings are up to maxFindings of each kind. Omitted counts the rest.
	Findings    []Finding       `json:"findings"`
	Omitted     int             `json:"omitted"`
	Quarantined []tripwire.Held `json:"quarantined"`
}

// importer works in a draft folder that the user has not been told of, and renames the folder once it is safe to open.
type importer struct {
	Options
	*launcher.Imported
	l      *launcher.Launcher
	source source
	draft  tripwire.Wire
	git    git.Git
}

// Import makes a box of a repository's committed work. If it fails, nothing is left.
func Import(ctx context.Context, l *launcher.Launcher, options Options) (report Report, err error) {
	i := &importer{Options: options, l: l}
	if i.source, err = parseSource(options.Source, l.Dir); err != nil {
		return report, err
	}
	i.Name = cmp.Or(strings.TrimPrefix(options.Name, "@"), i.source.name())
	if err := checkName(i.Name); err != nil {
		return report, err
	}
	if i.Imported, err = l.NewImport(ctx, i.Name, options.Engine); err != nil {
		return report, err
	}
	defer i.Close()
	report = Report{
		Version: 1, Name: i.Name, Source: i.source.shown, Workspace: i.Wire.Workspace(), Quarantine: i.Wire.Quarantine(),
		Findings: []Finding{}, Quarantined: []tripwire.Held{},
	}
	if l.DryRun {
		l.Streams.Say("would clone %s in a %s container, and make box @%s in %s", report.Source, i.Record.Engine, i.Name, report.Workspace)
		return report, nil
	}
	i.draft = tripwire.Wire{Dir: filepath.Join(filepath.Dir(i.Wire.Dir), state.DraftPrefix+i.Name)}
	defer func() { _ = disk.RemoveAll(i.draft.Dir) }()
	if err := errors.Join(disk.RemoveAll(i.draft.Dir), os.MkdirAll(i.draft.Workspace(), 0o700)); err != nil {
		return report, err
	}
	i.git = git.In(l.Runner, i.draft.Workspace())
	return report, i.run(ctx, &report)
}

func (i *importer) run(ctx context.Context, report *Report) error {
	cloned, err := i.clone(ctx)
	if err != nil {
		return err
	}
	defer i.l.Streams.SayIfSlow("checking out and scanning")()
	files, err := i.checkOut(ctx, cloned)
	if err != nil {
		return err
	}
	report.Branch = strings.TrimPrefix(cloned.head.Name, git.Heads)
	report.Commit = cloned.head.ID
	report.Files = len(files)
	for _, file := range files {
		report.Bytes += file.size
	}
	findings := scan(ctx, i.draft.Workspace(), files)
	held, err := i.draft.Clear(ctx)
	if err != nil {
		return ui.Fail("cannot quarantine the repository's configuration: %w", err)
	}
	report.Findings, report.Omitted = mergeFindings(findings, held)
	if err := i.excludeFromCheckout(ctx, held); err != nil {
		return err
	}
	choice, err := i.chooseToolchain(ctx, files)
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return err
	}
	report.Toolchain = choice.String()
	imported := state.Import{Source: report.Source, Base: report.Commit, Toolchain: choice.Name, Version: choice.Version, Pin: choice.Origin}
	if err := i.Adopt(ctx, i.draft, imported); err != nil {
		return err
	}
	report.Quarantined = append(report.Quarantined, i.Wire.List()...)
	return i.Git.MarkExported(cloned.refs)
}

// chooseToolchain looks at the root and, if that has no manifest, at the folders just below it.
func (i *importer) chooseToolchain(ctx context.Context, files []file) (preset.Choice, error) {
	root := i.draft.Workspace()
	project := preset.Project{Dirs: []string{root}, Untrusted: true}
	seen := map[string]bool{}
	for _, file := range files {
		if dir := path.Dir(file.path); strings.Count(file.path, "/") == 1 && !seen[dir] && len(seen) < 100 {
			seen[dir] = true
			if project.Guess(nil) == "" {
				project.Dirs = []string{filepath.Join(root, dir), root}
			}
		}
	}
	return project.Choose(ctx, "", nil)
}
