package launcher

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/git"
	"agentbox/internal/image"
	"agentbox/internal/preset"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// A visit is a launch of an imported box. Its policy comes from the record, and nothing of it from the workspace.

// takeImport fills the request in from the box's settings.
func (l *Launcher) takeImport(ctx context.Context, in *inputs) (err error) {
	record, err := l.findImported(in.Name)
	if err != nil {
		return err
	}
	if !disk.IsDir(record.Repository) {
		return ui.Fail("the workspace of box %s, %s, is gone or has no .git", record.Name, record.Workspace).Hint("remove the box with `agentbox rm --force %s`", record.Name)
	}
	if in.Engine != "" && in.Engine != record.Engine {
		in.note("box %s stays on %s, which has its volumes", record.Name, record.Engine)
	}
	imported, visit := *record.Import, in.Visit
	if visit.Reset {
		imported.Settings = state.ImportSettings{}
	}
	imported.Settings = imported.Settings.Merged(visit.Given)
	set := imported.Settings
	in.identity, in.imported = record.Identity, &imported
	in.repo = &git.Repo{Git: git.In(l.Runner, record.Workspace), CommonDir: record.Repository, Root: record.Workspace, Checkout: record.Workspace}
	in.InPlace, in.Safe, in.Strict, in.History, in.Engine = true, true, true, boxgit.AllHistory, record.Engine
	in.Net, in.Allow, in.AllowLocal, in.Ports, in.With = cmp.Or(set.Net, gateway.ModeNone), set.Allow, set.AllowLocal, set.Ports, set.With
	in.Env, in.Secrets, in.Memory, in.CPUs, in.OCIRuntime = set.Env, set.Secrets, set.Memory, set.CPUs, set.OCIRuntime
	if in.Net != gateway.ModeAllowlist && len(visit.Given.Allow) == 0 { // they wait for that mode
		in.Allow = nil
	}
	switch closed := in.Net == gateway.ModeNone; visit.Purpose {
	case state.Idle:
		in.Args, in.Detach = idleCommand, true
	case state.AgentInside:
		if in.apiOnly = closed; closed {
			in.Net, in.Allow = gateway.ModeAllowlist, nil
		}
	case state.Deps:
		if in.Ports, in.With = nil, nil; closed {
			in.Net, in.Allow = gateway.ModeAllowlist, nil
		}
		imported.Dependencies, err = dependencyFolders(ctx, in.repo.Git, record.Workspace, visit.Dir)
	}
	return err
}

// dependencyFolders goes by the tracked manifests, and by those in one more folder.
func dependencyFolders(ctx context.Context, g git.Git, workspace, dir string) ([]string, error) {
	args := []string{"ls-files", "-z", "--"}
	var manifests []string
	for _, name := range preset.Manifests() {
		if args = append(args, ":(glob)**/"+name); disk.Exists(filepath.Join(workspace, dir, name)) {
			manifests = append(manifests, path.Join(dir, name))
		}
	}
	tracked, err := g.Fields(ctx, args...)
	return preset.DependencyFolders(append(manifests, tracked...)), err
}

// readVisit settles the folders, image and command.
func (l *Launcher) readVisit(in *inputs) (err error) {
	folder, set := l.store().Box(in.identity.ID), in.imported.Settings
	in.safe = &safeDirs{home: folder.Path("home"), agent: folder.Path("agent-" + in.agent.Name)}
	if name := in.agent.Name; name != agent.None && !in.hasKey() {
		return ui.Fail("%s needs a key in an imported box, whose code could read a login", name).
			Hint("set %s or save one with `agentbox auth login --agent %s`; or keep Claude Code outside with --agent-on-host", in.agent.Keys[0], name)
	} else if name != agent.None && len(agent.ProviderOf(in.agent.Keys[0]).Hosts) == 0 {
		return ui.Fail("the key of %s cannot be a placeholder, so an imported box's code could read it", name).Hint("choose another agent")
	}
	if set.Preset != "" {
		in.toolchain, err = preset.Parse(set.Preset)
	} else if in.imported.Toolchain != "" {
		in.toolchain, err = preset.Parse(in.imported.Toolchain)
		in.toolchain.Version, in.toolchain.Origin = in.imported.Version, in.imported.Pin
	}
	if set.Image != "" {
		in.toolchain.Version = ""
	}
	in.preStart = preset.Activation(in.toolchain.Name)
	if in.subfolder = cmp.Or(in.Visit.Dir, "."); in.Visit.Purpose != state.Deps || len(in.Args) > 0 || err != nil {
		return err
	}
	project := preset.Project{Dirs: preset.DirsUp(in.identity.Workspace, filepath.Join(in.identity.Workspace, in.subfolder)), Untrusted: true}
	if in.installs, in.Args = project.Installs(in.toolchain.Name), []string{"true"}; len(in.installs) > 0 {
		return nil
	}
	problem := ui.Fail("found nothing to install in %s", project.Dirs[0]).Hint("give the command after --, or choose a toolchain with `agentbox %s --preset NAME`", in.identity.Name)
	if folders := in.imported.Dependencies; len(folders) > 0 && in.subfolder == "." && strings.Contains(folders[0], "/") {
		problem.Fix = "name a folder, as in `" + ui.Quote("agentbox", "deps", in.identity.Name, "--cwd", path.Dir(strings.TrimSuffix(folders[0], "/bundle"))) + "`"
	}
	return problem
}

func (l *Launcher) visitSource(in *inputs) (source image.Source, err error) {
	switch set := in.imported.Settings; {
	case path.IsAbs(set.Image):
		source, err = image.FromFlag(set.Image, "/")
	case set.Image != "":
		source, err = image.FromRef(set.Image, "--image")
	default:
		source, err = l.toolchainSource(in)
	}
	lines, aptErr := preset.AptLines(in.imported.Settings.Apt)
	return source.Extended(lines), cmp.Or(err, aptErr)
}

// reviewVisit decides whether the session that runs has to make way. Only an idle one does.
func (s *launch) reviewVisit() error {
	if s.in.Visit == nil || !s.live() {
		return nil
	}
	running, wanted := s.record.Session.Purpose, s.in.Visit.Purpose
	same := reflect.DeepEqual(s.record.Import.Settings, s.in.imported.Settings) && !s.in.Rebuild
	switch {
	case running == state.Idle && (wanted != state.Idle || !same):
		s.displacing = true
	case running == state.Deps:
		return s.busyWithDeps()
	case !same || wanted == state.Deps:
		return ui.Fail("%s is running in box %s, and this would end it", s.record.Agent, s.record.Name).
			Hint("join it with `agentbox attach %[1]s`, or end it with `agentbox stop %[1]s`", s.record.Name)
	}
	return nil
}

func (b *box) busyWithDeps() error {
	return ui.Fail("box %s is installing its dependencies", b.record.Name).Hint("wait for that, or end it with `agentbox stop %s`", b.record.Name)
}

// live is false for a session that this launch is going to end.
func (s *launch) live() bool { return !s.displacing && s.box.live() }

func (r Request) idles() bool { return r.Visit != nil && r.Visit.Purpose == state.Idle }

// checkPorts fails while the box that runs is still untouched. An imported box's ports stick, so they may not drift.
func (s *launch) checkPorts() error {
	var own supervisor.Config
	if s.displacing && s.gatewayFiles().Running() {
		own, _ = s.gatewayFiles().Load()
	}
	for _, port := range s.in.net.Ports {
		if slices.ContainsFunc(own.Ports, func(held supervisor.Port) bool { return held.Host == port.Host }) {
			continue
		}
		listener, err := net.Listen("tcp4", "127.0.0.1:"+strconv.Itoa(port.Host))
		if err != nil {
			return ui.Fail("cannot publish port %d: %w", port.Host, errors.Unwrap(err)).
				Hint("end what uses it, or choose another with `agentbox %s -p OTHER:%d`", s.record.Name, port.Box)
		}
		_ = listener.Close()
	}
	return nil
}

// planVisit comes after planSafe.
func (p *planner) planVisit() {
	p.planTools(p.folder.Path("downloads"))
	for _, name := range p.imported.Dependencies {
		// A volume over committed files would make them look deleted.
		if !vacant(filepath.Join(p.tree, name)) || hasLink(p.tree, name) {
			if p.Visit.Purpose == state.Deps {
				p.warn("%s has files on your machine already, so it gets no volume", name)
			}
			continue
		}
		if owner := path.Dir(strings.TrimSuffix(name, "/bundle")); disk.IsDir(filepath.Join(p.tree, owner)) {
			volume := "agentbox-" + p.boxID + "-" + dependencyVolume + disk.HashName(name)[:8]
			p.plan.volumes = append(p.plan.volumes, volume)
			p.mount(runtime.Mount{Type: "volume", Source: volume, Target: path.Join(p.plan.Workdir, name)})
		}
	}
}

const dependencyVolume = "deps-"

// makeVolumes gives new dependency volumes to the user. Docker makes them root's.
func (s *launch) makeVolumes(ctx context.Context, plan Plan) error {
	names := filter(plan.volumes, func(name string) bool { return strings.Contains(name, "-"+dependencyVolume) })
	existing, err := s.engine.Existing(ctx, "volume", names)
	if err != nil || len(existing) == len(names) {
		return err
	}
	if err := s.folder.Save(s.record); err != nil {
		return err
	}
	spec := runtime.Spec{Image: plan.Image, User: plan.User, Network: "none", AsRoot: true, Entry: []string{image.Bash, "-c", "chown " + plan.User.String() + " /mnt/*"}}
	for _, name := range names {
		spec.Mounts = append(spec.Mounts, runtime.Mount{Type: "volume", Source: name, Target: "/mnt/" + name})
	}
	if err := s.engine.RunHelper(ctx, spec, nil, io.Discard, nil); err != nil {
		return ui.Fail("cannot make the volumes for dependencies: %w", errors.Join(err, s.engine.RemoveAll(context.WithoutCancel(ctx), "volume", without(names, existing))))
	}
	return nil
}

func without(list, unwanted []string) []string {
	return filter(list, func(item string) bool { return !slices.Contains(unwanted, item) })
}
