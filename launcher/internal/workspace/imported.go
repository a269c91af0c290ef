package workspace

import (
	"cmp"
	"context"
	"path"
	"path/filepath"
	"reflect"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/git"
	"agentbox/internal/image"
	"agentbox/internal/lists"
	"agentbox/internal/preset"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/layout"
	"agentbox/launcher/internal/services"
	"agentbox/launcher/internal/spec"
	"agentbox/runtime"
)

// imported is a stranger's repository in agentbox's own folder. Its policy comes from the box's record, and never from its files.
type imported struct {
	checkout
	launch state.ImportedLaunch
	// next is what the launch is going to record.
	next state.Import
}

func (w *imported) Identify(ctx context.Context, r *spec.Resolver) error {
	record, err := r.Boxes.FindImported(r.Flags.Name)
	if err != nil {
		return err
	}
	if !disk.IsDir(record.Repository) {
		return ui.Fail("the workspace of box %s, %s, is gone or has no .git", record.Name, record.Workspace).
			Hint("remove the box with `agentbox rm --force %s`", record.Name)
	}
	if r.Flags.Engine != "" && r.Flags.Engine != record.Engine {
		r.Messages.Note("box %s stays on %s, which has its volumes", record.Name, record.Engine)
	}
	w.launch, w.next = *r.Flags.Visit, *record.Import
	if w.launch.Reset {
		w.next.Settings = state.ImportSettings{}
	}
	w.next.Settings = w.next.Settings.Merged(w.launch.Given)

	dir, folder := record.Workspace, r.Boxes.Store().Box(record.ID)
	repo := &git.Repo{Git: git.In(r.Boxes.Runner, dir), CommonDir: record.Repository, Root: dir, Checkout: dir}
	r.Box, r.Project = record.Identity, box.Project{Dir: dir, Repo: repo}
	r.Policy.NoUserSettings, r.Policy.NoHostDetails, r.Policy.FixedPorts, r.Policy.NoBridges = true, true, true, true
	r.Policy.Folders = &agents.Folders{Home: folder.Path("home"), Agent: folder.Path("agent-" + r.Agent.Name)}
	r.Flags.Engine = record.Engine
	w.setFlags(r)
	if w.launch.Purpose == state.Deps {
		w.next.Dependencies, err = DependencyFolders(ctx, repo.Git, dir, w.launch.Dir)
	}
	return err
}

// setFlags replaces the request's flags with the box's settings, and with what the launch's purpose needs.
func (w *imported) setFlags(r *spec.Resolver) {
	flags, set := &r.Flags, w.next.Settings
	flags.Safe, flags.Strict, flags.History = true, true, boxgit.AllHistory
	flags.Net, flags.Allow, flags.AllowLocal = cmp.Or(set.Net, gateway.ModeNone), set.Allow, set.AllowLocal
	flags.Ports, flags.With, flags.Env, flags.Secrets = set.Ports, set.With, set.Env, set.Secrets
	flags.Memory, flags.CPUs, flags.OCIRuntime = set.Memory, set.CPUs, set.OCIRuntime
	if flags.Net != gateway.ModeAllowlist && len(w.launch.Given.Allow) == 0 { // the stored hosts wait for that mode
		flags.Allow = nil
	}
	closed := flags.Net == gateway.ModeNone
	switch w.launch.Purpose {
	case state.Idle:
		flags.Args, flags.Detach = services.IdleCommand, true
		return
	case state.AgentInside:
		r.Defaults.ModelAPIOnly = closed
	case state.Deps:
		flags.Ports, flags.With = nil, nil
	}
	if closed {
		flags.Net, flags.Allow = gateway.ModeAllowlist, nil
	}
}

// DependencyFolders lists where package managers install, going by the tracked manifests and by those in one more folder.
func DependencyFolders(ctx context.Context, g git.Git, workspace, dir string) ([]string, error) {
	args := []string{"ls-files", "-z", "--"}
	var manifests []string
	for _, name := range preset.Manifests() {
		args = append(args, ":(glob)**/"+name)
		if disk.Exists(filepath.Join(workspace, dir, name)) {
			manifests = append(manifests, path.Join(dir, name))
		}
	}
	tracked, err := g.Fields(ctx, args...)
	return preset.DependencyFolders(append(manifests, tracked...)), err
}

func (w *imported) Complete(_ context.Context, r *spec.Resolver) error {
	if err := checkKey(r.Agent); err != nil {
		return err
	}
	// It has no gate, since a stranger's code does not get to ring the user's phone.
	r.Network.Tripwire, r.Network.ProjectList, r.Network.Gate = new(Tripwire(r.Box)), "", nil
	r.Container.Workdir, r.Command.Purpose = PathInBox(r.Box.Workspace), w.launch.Purpose
	if err := w.chooseImage(r); err != nil {
		return err
	}
	r.Command.PreStart = preset.Activation(r.Image.Toolchain.Name)
	installs, err := w.chooseInstalls(r)
	useTools(r, w.launch.Dir, installs)
	return err
}

func checkKey(of spec.Agent) error {
	switch {
	case len(of.Keys) == 0:
	case !of.HasKey:
		return ui.Fail("%s needs an API key in an imported box, because the code there could steal a login", of.Name).
			Hint("set %s or save one with `agentbox auth login --agent %s`; or keep Claude Code outside with --agent-on-host", of.Keys[0], of.Name)
	case !of.KeyStaysOutside:
		return ui.Fail("the key of %s cannot be kept outside the box, so an imported box's code could read it", of.Name).Hint("choose another agent")
	}
	return nil
}

func (w *imported) chooseImage(r *spec.Resolver) (err error) {
	set, toolchain := w.next.Settings, &r.Image.Toolchain
	if set.Preset != "" {
		*toolchain, err = preset.Parse(set.Preset)
	} else if w.next.Toolchain != "" {
		*toolchain, err = preset.Parse(w.next.Toolchain)
		toolchain.Version, toolchain.Origin = w.next.Version, w.next.Pin
	}
	if set.Image != "" {
		toolchain.Version = ""
	}
	r.SourceFor = func(choice preset.Choice) (source image.Source, err error) {
		switch {
		case path.IsAbs(set.Image):
			source, err = image.FromFlag(set.Image, "/")
		case set.Image != "":
			source, err = image.FromRef(set.Image, "--image")
		default:
			source, err = r.ToolchainSource(choice)
		}
		lines, aptErr := preset.AptLines(set.Apt)
		return source.Extended(lines), cmp.Or(err, aptErr)
	}
	return err
}

// chooseInstalls returns the shell commands of a `deps` that has no command of its own.
func (w *imported) chooseInstalls(r *spec.Resolver) ([]string, error) {
	if w.launch.Purpose != state.Deps || len(r.Command.Args) > 0 {
		return nil, nil
	}
	root, subfolder := r.Box.Workspace, cmp.Or(w.launch.Dir, ".")
	project := preset.Project{Dirs: preset.DirsUp(root, filepath.Join(root, subfolder)), Untrusted: true}
	r.Command.Args = []string{"true"}
	if installs := project.Installs(r.Image.Toolchain.Name); len(installs) > 0 {
		return installs, nil
	}
	problem := ui.Fail("found nothing to install in %s", project.Dirs[0])
	if folders := w.next.Dependencies; len(folders) > 0 && subfolder == "." && strings.Contains(folders[0], "/") {
		return nil, problem.Hint("name a folder, as in `%s`", ui.Quote("agentbox", "deps", r.Box.Name, "--cwd", projectOf(folders[0])))
	}
	return nil, problem.Hint("give the command after --, or choose a toolchain with `agentbox %s --preset NAME`", r.Box.Name)
}

// projectOf returns the folder with the manifest that a dependency folder belongs to.
func projectOf(dependencies string) string {
	return path.Dir(strings.TrimSuffix(dependencies, "/bundle"))
}

// Observe knows only the one repository. The tripwire takes any other to the quarantine.
func (w *imported) Observe(_ context.Context, b *box.Box, s *spec.Spec) error {
	b.RestoreGitFiles()
	w.places = importedPlaces(s.Box)
	return nil
}

func importedPlaces(id state.Identity) []boxgit.Place {
	return []boxgit.Place{{Path: ".", GitDir: id.Repository, CommonDir: id.Repository}}
}

// Admit decides whether the running session has to make way. Only an idle one does.
func (w *imported) Admit(_ context.Context, b *box.Box, s *spec.Spec) (Admission, error) {
	if !b.Live() {
		return Admission{}, nil
	}
	running, wanted := b.Record.Session.Purpose, w.launch.Purpose
	same := reflect.DeepEqual(b.Record.Import.Settings, w.next.Settings) && !s.Image.Rebuild
	switch {
	case running == state.Idle:
		return Admission{EndSession: wanted != state.Idle || !same}, nil
	case running == state.Deps:
		return Admission{}, BusyWithDeps(b)
	case !same || wanted == state.Deps:
		return Admission{}, ui.Fail("%s is running in box %s, and this would end it", b.Record.Agent, b.Record.Name).
			Hint("join it with `agentbox attach %[1]s`, or end it with `agentbox stop %[1]s`", b.Record.Name)
	}
	return Admission{}, nil
}

// BusyWithDeps is the error for a box that takes no other command, since its network is open for an install.
func BusyWithDeps(b *box.Box) error {
	return ui.Fail("box %s is installing its dependencies", b.Record.Name).Hint("wait for that, or end it with `agentbox stop %s`", b.Record.Name)
}

func (w *imported) Snapshot(_ *box.Box, s *spec.Spec) Snapshot {
	return Snapshot{Path: s.Box.Workspace, Tree: s.Box.Workspace, Places: w.places}
}

const dependencyVolume = "-deps-"

// Hide also puts a volume over each dependency folder, so that no installed package reaches the host.
func (w *imported) Hide(in Input, l *layout.Layout) {
	l.Shared = true
	mountTools(l, l.Folder.Path("downloads"))
	for _, name := range w.next.Dependencies {
		// A volume over committed files would make them look deleted.
		if !l.Files.IsVacant(filepath.Join(in.Tree, name)) || l.Files.HasLink(in.Tree, name) {
			if w.launch.Purpose == state.Deps {
				l.Warn("%s already has files on your machine, so the dependencies are installed there and not in a volume", name)
			}
			continue
		}
		if l.Files.IsDir(filepath.Join(in.Tree, projectOf(name))) {
			volume := "agentbox-" + in.EngineID + dependencyVolume + disk.HashName(name)[:8]
			l.Volumes = append(l.Volumes, volume)
			l.Mount(runtime.Mount{Type: "volume", Source: volume, Target: path.Join(l.Workdir, name)})
		}
	}
	w.checkout.Hide(in, l)
}

func (w *imported) Prepare(in Input, container Planned) []apply.Operation {
	setup := gitSetup(in, container)
	setup.Base = w.next.Base
	volumes := lists.Filter(container.Layout.Volumes, func(name string) bool { return strings.Contains(name, dependencyVolume) })
	return []apply.Operation{prepareImport{next: w.next}, prepareGit{setup: setup, quiet: true}, clearRefsChanged{}, makeVolumes(volumes)}
}
