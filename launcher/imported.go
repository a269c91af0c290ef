package launcher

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
	"agentbox/runtime"
)

// Imported is a locked box that has, or is about to get, a stranger's repository. It is for agentbox's own commands.
type Imported struct {
	Record *state.Record
	Wire   tripwire.Wire
	// Git is nil before Adopt.
	Git  *boxgit.Box
	box  *box
	user runtime.User
}

func importID(name string) string {
	return disk.HashName(state.Imported, strings.TrimPrefix(name, "@"))
}

func wireOf(id state.Identity) tripwire.Wire { return tripwire.Wire{Dir: filepath.Dir(id.Workspace)} }

// findImported takes a name with or without its @, or none within a workspace.
func (l *Launcher) findImported(name string) (*state.Record, error) {
	if name == "" {
		if name = l.importAround(); name == "" {
			return nil, ui.Usage("which imported box?").Hint("name it as @NAME; `agentbox ls` lists them")
		}
	}
	record, err := l.store().Box(importID(name)).Load()
	if err == nil && (record == nil || record.Import == nil) {
		return nil, ui.Fail("there is no imported box @%s", strings.TrimPrefix(name, "@")).Hint("`agentbox ls` lists them, and `agentbox import URL` makes one")
	}
	return record, err
}

// ImportNames lists the imported boxes, without reading any record.
func (l *Launcher) ImportNames() (names []string) {
	for _, dir := range disk.List(l.store().ImportsDir()) {
		if name := filepath.Base(dir); name[0] != '.' {
			names = append(names, "@"+name)
		}
	}
	return names
}

// importAround names the import whose folder holds the current one, or returns "".
func (l *Launcher) importAround() string {
	within, inside := disk.Within(disk.Real(l.store().ImportsDir()), l.Dir)
	if name, _, _ := strings.Cut(within, "/"); inside && within != "." {
		return "@" + name
	}
	return ""
}

// NewImport holds a name that is free, and checks that the engine works.
func (l *Launcher) NewImport(ctx context.Context, name, engine string) (*Imported, error) {
	b, err := l.open(ctx, importID(name))
	if err != nil {
		return nil, err
	}
	wire := tripwire.Wire{Dir: filepath.Join(disk.Real(l.store().ImportsDir()), name)}
	switch {
	case b.record != nil:
		err = ui.Fail("the name @%s is in use, for %s", name, b.record.Import.Source).Hint("choose another with --name, or remove that box with `agentbox rm @%s`", name)
	case disk.Exists(wire.Dir):
		err = ui.Fail("the name @%s is in use: %s exists", name, wire.Dir).Hint("choose another with --name, or move that folder away")
	default:
		if b.engine, err = l.chooseEngine(ctx, engine); err == nil && b.engine.Refresh(ctx) != nil {
			b.engine.Forget()
			b.engine, err = l.chooseEngine(ctx, engine)
		}
	}
	if err != nil {
		b.close()
		return nil, err
	}
	workspace := wire.Workspace()
	record := &state.Record{Agent: agent.None, Engine: b.engine.Name, Safe: true, Identity: state.Identity{
		ID: b.folder.ID, Name: "@" + name, Kind: state.Imported, Project: workspace, Repository: filepath.Join(workspace, ".git"), Workspace: workspace,
	}}
	return &Imported{Record: record, Wire: wire, box: b}, nil
}

// ReadyHelper provides the built-in image.
func (i *Imported) ReadyHelper(ctx context.Context) error {
	builder, err := i.box.plainBuilder(i.box.engine)
	if err != nil {
		return err
	}
	builtIn, err := builder.EnsureBuiltIn(ctx)
	i.Record.Image, i.user = builtIn.Tag, builder.User
	return err
}

// RunHelper runs spec in that image, with the limits of a safe box.
func (i *Imported) RunHelper(ctx context.Context, spec runtime.Spec, stdin io.Reader, stdout, stderr io.Writer) error {
	spec.Image, spec.User, spec.Hardened = i.Record.Image, i.user, true
	if i.box.engine.Info.LimitsMemory {
		spec.Memory = safeMemory
	}
	if i.box.engine.Info.LimitsProcesses {
		spec.Processes = safeProcesses
	}
	return i.box.engine.RunHelper(ctx, spec, stdin, stdout, stderr)
}

// Adopt makes a box of a finished folder. If it fails, that folder is where it was.
func (i *Imported) Adopt(ctx context.Context, from tripwire.Wire, imported state.Import) (err error) {
	b := i.box
	if imported.Dependencies, err = dependencyFolders(ctx, git.In(b.Runner, from.Workspace()), from.Workspace(), "."); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	i.Record.Import, i.Record.Created, b.record = &imported, time.Now(), i.Record
	// The record first: without one, nothing would show the folder that holds the name.
	if err = errors.Join(disk.RemoveAll(b.folder.Dir), b.folder.Save(b.record)); err == nil {
		err = os.Rename(from.Dir, i.Wire.Dir)
	}
	if err == nil {
		if err = b.adoptImport(ctx); err != nil {
			_ = os.Rename(i.Wire.Dir, from.Dir)
		}
	}
	if i.Git = b.git; err != nil {
		return errors.Join(err, b.folder.Remove())
	}
	return nil
}

// adoptImport starts the git state, without a private git dir.
func (b *box) adoptImport(ctx context.Context) error {
	g, err := b.openGit()
	if err == nil {
		setup := b.importSetup()
		setup.History = boxgit.NoGit
		_, err = g.Prepare(ctx, setup)
	}
	return err
}

func (b *box) importSetup() boxgit.Setup {
	setup := boxgit.Setup{
		Name: b.record.Name, Places: []boxgit.Place{{Path: ".", GitDir: b.record.Repository, CommonDir: b.record.Repository}},
		History: boxgit.AllHistory, Workdir: stagedPath(b.record.Workspace), Base: b.record.Import.Base,
	}
	if b.record.Container != nil {
		setup.Mounted = b.record.Container.Covered
	}
	return setup
}

// OpenImported opens one with all of its commits home, and its workspace checked.
func (l *Launcher) OpenImported(ctx context.Context, name string) (*Imported, error) {
	record, err := l.findImported(name)
	if err != nil {
		return nil, err
	}
	b, err := l.openWork(ctx, record)
	if err != nil {
		return nil, err
	}
	if err := b.needGit(ctx); err != nil {
		b.close()
		return nil, err
	}
	return &Imported{Record: b.record, Wire: wireOf(b.record.Identity), Git: b.git, box: b}, nil
}

// FindImported reads an imported box's record, and neither locks it nor asks the engine.
func (l *Launcher) FindImported(name string) (*state.Record, tripwire.Wire, error) {
	record, err := l.findImported(name)
	if err != nil {
		return nil, tripwire.Wire{}, err
	}
	return record, wireOf(record.Identity), nil
}

// Close lets the lock go.
func (i *Imported) Close() { i.box.close() }

// checkWire has the tripwire catch up, and tells what it has caught. It does nothing for other boxes.
func (b *box) checkWire(ctx context.Context) error {
	if b.record.Import == nil || b.DryRun || !disk.IsDir(b.record.Workspace) {
		return nil
	}
	err := wireOf(b.record.Identity).Check(ctx)
	b.sayCaught(b.Streams, b.record.Identity)
	return err
}

func (b *box) sayCaught(streams ui.Streams, id state.Identity) {
	if caught := wireOf(id).News(); len(caught) > 0 {
		streams.Warn("the tripwire has moved these from the workspace to %s:", wireOf(id).Quarantine())
		streams.List(tripwire.Describe(caught), 15)
		streams.Detail("if one is yours:  agentbox promote %s --file PATH", id.Name)
	}
	if reason := b.gatewayFiles().TakeHaltReason(); reason != "" {
		streams.Warn("box %s was stopped, because %s", id.Name, reason)
	}
}

// tellCatches tells of them while a command runs, until the returned function is called.
func (b *box) tellCatches() (stop func()) {
	if b.record.Import == nil {
		return func() {}
	}
	streams, id, done := b.Streams, b.record.Identity, make(chan struct{})
	streams.Raw = streams.Interactive()
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(250 * time.Millisecond):
				b.sayCaught(streams, id)
			}
		}
	}()
	return func() { done <- struct{}{} }
}

// unexported is unsaved for an imported box.
func (b *box) unexported(ctx context.Context) (reasons []string, err error) {
	if !disk.IsDir(b.record.Workspace) {
		return nil, nil
	}
	if err := b.needGit(ctx); err != nil {
		return nil, err
	}
	loose, looseErr := b.git.Unsaved(ctx)
	commits, err := b.git.Unexported(ctx)
	for _, name := range ui.Shorten(loose, 20) {
		reasons = append(reasons, "uncommitted "+name)
	}
	for _, commit := range ui.Shorten(commits, 20) {
		reasons = append(reasons, "unexported commit "+commit)
	}
	return reasons, errors.Join(looseErr, err)
}

// removeImport keeps what exists nowhere else: commits, and what the tripwire took, which may be the user's.
func (b *box) removeImport(ctx context.Context) error {
	wire, aside, label := wireOf(b.record.Identity), []string{filepath.Join(b.Dirs.State, "moved")}, b.record.Name[1:]
	keep := func(path, suffix, what string) error {
		place, err := disk.MoveAside(path, aside, label+suffix)
		if err == nil {
			b.Streams.Say("%s now in %s", what, place)
		}
		return err
	}
	if _, err := b.openGit(); err != nil {
		return err
	}
	if commits, err := b.git.Unexported(ctx); disk.IsDir(b.record.Repository) && (err != nil || len(commits) > 0) {
		if err := keep(b.record.Repository, ".git", "its unexported commits are"); err != nil {
			return err
		}
	}
	if private := b.folder.Path("git"); b.git.Unseen && disk.IsDir(private) {
		if err := keep(private, "-private-git", "commits that did not come home are"); err != nil {
			return err
		}
	}
	if err := disk.RemoveAll(filepath.Join(wire.Quarantine(), tripwire.Imported)); err != nil {
		return err
	}
	if len(wire.List()) > 0 {
		if err := keep(wire.Quarantine(), "-quarantine", "what the tripwire caught is"); err != nil {
			return err
		}
	}
	return disk.RemoveAll(wire.Dir)
}
