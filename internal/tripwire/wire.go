// Package tripwire keeps an imported workspace free of files that the user's own tools would run or obey. It moves such files
// to the quarantine and deletes nothing, since it cannot tell who wrote them.
package tripwire

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/hazard"
	"agentbox/internal/ui"
)

// The budget of one check.
const (
	Budget     = 15 * time.Second
	maxEntries = 2_000_000
)

// Wire is the folder of one import.
type Wire struct {
	Dir string `json:"dir"`
}

// Workspace is what the box and the user's editor share.
func (w Wire) Workspace() string { return filepath.Join(w.Dir, "workspace") }

// Quarantine has a folder for each batch, so that nothing in it is at the root of a folder that an editor opens.
func (w Wire) Quarantine() string { return filepath.Join(w.Dir, "quarantine") }

// Imported names the batch of files that came with the repository. Other batches are named by their time, and sort after it.
const Imported = "0-imported"

// unreported has an empty file for each batch that nobody has been told of.
func (w Wire) unreported() string { return filepath.Join(w.Dir, "unreported") }

// Held is a file, link or nested repository in the quarantine.
type Held struct {
	// Path is the former path in the workspace, and Stored is the present path in the quarantine.
	Path   string `json:"path"`
	Kind   string `json:"kind"`
	Stored string `json:"stored"`
	// Imported is true if it came with the repository.
	Imported bool `json:"imported"`
}

// What says why it is held.
func (h Held) What() string {
	switch h.Kind {
	case tooDeep:
		return "a folder that is nested too deeply to check"
	case gitPipe:
		return "a pipe that would hang git"
	}
	return hazard.Explain(h.Kind)
}

// List returns all that is held, the oldest first.
func (w Wire) List() (held []Held) {
	for _, batch := range disk.List(w.Quarantine()) {
		held = append(held, listBatch(batch)...)
	}
	return held
}

func listBatch(batch string) (held []Held) {
	_ = filepath.WalkDir(batch, func(stored string, entry fs.DirEntry, err error) error {
		name, _ := disk.Within(batch, stored)
		if original := strings.TrimSuffix(name, nestedRepoSuffix); hazard.KindOfPath(original) == hazard.NestedRepository {
			name = original
		}
		kind := hazard.KindOfPath(name)
		switch {
		case err != nil:
			return nil //nolint:nilerr // the rest can still be listed
		case len(name) > maxPath:
			kind = tooDeep
		case entry.IsDir() && kind != hazard.NestedRepository:
			return nil
		case kind != "":
		case entry.Type() == fs.ModeNamedPipe:
			kind = gitPipe
		case hazard.Fold(path.Base(name)) == "head":
			kind = hazard.NestedRepository
		default:
			kind = hazard.LinkOut
		}
		held = append(held, Held{Path: name, Kind: kind, Stored: stored, Imported: filepath.Base(batch) == Imported})
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return held
}

// NewCatches returns what has been caught since the last call, by whichever process.
func (w Wire) NewCatches() (held []Held) {
	for _, mark := range disk.List(w.unreported()) {
		if os.Remove(mark) == nil {
			held = append(held, listBatch(filepath.Join(w.Quarantine(), filepath.Base(mark)))...)
		}
	}
	return held
}

// Check returns once everything that was written before the call has been checked. It asks the watcher to do that. If no
// watcher runs, Check reads every folder itself.
func (w Wire) Check(ctx context.Context) error {
	ctx, cancel := withBudget(ctx)
	defer cancel()
	err := w.askWatcher(ctx)
	if errors.Is(err, errNoWatcher) {
		err = w.sweepAll(ctx, "")
	}
	if err != nil {
		fix := "keep your editor and git out of that folder until a check passes"
		if cause, ok := errors.AsType[*ui.Problem](err); ok && cause.Fix != "" {
			fix = cause.Fix + "; " + fix
		}
		return ui.Fail("the tripwire cannot check %s: %w", w.Workspace(), err).Hint("%s", fix)
	}
	return nil
}

func withBudget(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, Budget, errors.New("it did not finish in "+Budget.String()))
}

// Clear quarantines the hazards in a new checkout, and returns them.
func (w Wire) Clear(ctx context.Context) ([]Held, error) {
	err := w.sweepAll(ctx, Imported)
	return w.NewCatches(), err
}

func (w Wire) sweepAll(ctx context.Context, batch string) error {
	s, err := w.newSweep()
	if err == nil {
		s.folder(ctx, ".", "")
		err = errors.Join(w.moveToQuarantine(s.found, batch), s.err)
	}
	return err
}

// Describe returns a sorted line for each held path, without duplicates.
func Describe(held []Held) (lines []string) {
	for _, one := range held {
		lines = append(lines, one.Path+": "+one.What())
	}
	return slices.Compact(slices.Sorted(slices.Values(lines)))
}
