// Package imports makes and opens imported boxes, for the commands that clone, promote or watch them.
package imports

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/state"
	"agentbox/internal/tripwire"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/plan"
	"agentbox/launcher/internal/session"
	"agentbox/launcher/internal/workspace"
	"agentbox/runtime"
)

// Imported is a locked box that has, or is about to get, a stranger's repository.
type Imported struct {
	Record *state.Record
	Wire   tripwire.Wire
	// Git is nil before Adopt.
	Git    *boxgit.Box
	box    *box.Box
	helper box.Helper
}

// Names lists the imported boxes, without reading any record.
func Names(store state.Store) (names []string) {
	for _, dir := range disk.List(store.ImportsDir()) {
		if name := filepath.Base(dir); !strings.HasPrefix(name, ".") {
			names = append(names, "@"+name)
		}
	}
	return names
}

// New reserves a name that is free, and checks that the backend works.
func New(ctx context.Context, host *box.Host, name, backendName string) (*Imported, error) {
	b, err := host.Open(ctx, state.ImportID(name))
	if err != nil {
		return nil, err
	}
	wire := tripwire.Wire{Dir: filepath.Join(disk.Real(host.Store().ImportsDir()), name)}
	switch {
	case b.Record != nil:
		err = ui.Fail("the name @%s is in use, for %s", name, b.Record.Import.Source).
			Hint("choose another with --name, or remove that box with `agentbox rm @%s`", name)
	case disk.Exists(wire.Dir):
		err = ui.Fail("the name @%s is in use: %s exists", name, wire.Dir).Hint("choose another with --name, or move that folder away")
	default:
		b.Backend, err = host.ChooseBackend(ctx, backendName)
	}
	if err == nil && b.Backend.Refresh(ctx) != nil { // it was chosen from memory
		b.Backend.Forget()
		b.Backend, err = host.ChooseBackend(ctx, backendName)
	}
	if err != nil {
		b.Unlock()
		return nil, err
	}
	dir := wire.Workspace()
	record := &state.Record{Agent: agent.None, Engine: b.Backend.Name(), Safe: true, Identity: state.Identity{
		ID: b.Folder.ID, Name: "@" + name, Kind: state.Imported, Project: dir, Repository: filepath.Join(dir, ".git"), Workspace: dir,
	}}
	return &Imported{Record: record, Wire: wire, box: b}, nil
}

// ReadyHelper provides the built-in image.
func (i *Imported) ReadyHelper(ctx context.Context) (err error) {
	i.helper, err = i.box.Helper(ctx, "")
	i.Record.Image = i.helper.Image
	return err
}

// RunHelper runs spec in the built-in image, with the limits of a safe box.
func (i *Imported) RunHelper(ctx context.Context, spec runtime.Spec, stdin io.Reader, stdout, stderr io.Writer) error {
	capabilities := i.box.Backend.Capabilities()
	spec.Hardened = true
	if capabilities.LimitsMemory {
		spec.Memory = plan.SafeMemory
	}
	if capabilities.LimitsProcesses {
		spec.Processes = plan.SafeProcesses
	}
	return i.helper.Run(ctx, spec, stdin, stdout, stderr)
}

// Adopt makes a box of a finished folder. If it fails, that folder is where it was.
func (i *Imported) Adopt(ctx context.Context, from tripwire.Wire, imported state.Import) (err error) {
	b := i.box
	imported.Dependencies, err = workspace.DependencyFolders(ctx, git.In(b.Host.Runner, from.Workspace()), from.Workspace(), ".")
	if err != nil {
		return err
	}
	i.Record.Import, i.Record.Created = &imported, time.Now()
	b.Record = i.Record
	if err := i.moveIn(context.WithoutCancel(ctx), from); err != nil {
		return errors.Join(err, b.Folder.Remove())
	}
	i.Git = b.Git
	return nil
}

func (i *Imported) moveIn(ctx context.Context, from tripwire.Wire) error {
	b := i.box
	// The record comes first. Without one, no command would show the folder that holds the name.
	if err := errors.Join(disk.RemoveAll(b.Folder.Dir), b.Save()); err != nil {
		return err
	}
	if err := os.Rename(from.Dir, i.Wire.Dir); err != nil {
		return err
	}
	err := workspace.Of(b).AdoptGit(ctx, b)
	if err != nil {
		_ = os.Rename(i.Wire.Dir, from.Dir)
	}
	return err
}

// Open opens an imported box with all of its commits collected, and its workspace checked.
func Open(ctx context.Context, boxes session.Boxes, name string) (*Imported, error) {
	record, err := boxes.FindImported(name)
	if err != nil {
		return nil, err
	}
	b, err := boxes.OpenWork(ctx, record)
	if err != nil {
		return nil, err
	}
	if err := b.NeedGit(ctx); err != nil {
		b.Unlock()
		return nil, err
	}
	return &Imported{Record: b.Record, Wire: workspace.Tripwire(b.Record.Identity), Git: b.Git, box: b}, nil
}

// Close lets the lock go.
func (i *Imported) Close() { i.box.Unlock() }
