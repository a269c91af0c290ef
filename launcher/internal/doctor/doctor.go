// Package doctor is `agentbox doctor`.
package doctor

import (
	"context"
	"errors"
	"fmt"

	"agentbox/internal/agent"
	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/git"
	"agentbox/internal/health"
	"agentbox/internal/image"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/launch"
	"agentbox/launcher/internal/plan"
	"agentbox/launcher/internal/probe"
	"agentbox/launcher/internal/spec"
	"agentbox/runtime"
)

type doctor struct {
	host   *box.Host
	report health.Report
	spec   *spec.Spec
	// programs and sharesLoopback are what the image and the backend have answered, if they could be asked.
	programs       agents.Programs
	sharesLoopback *bool
}

// Check finds out, without changing anything, whether the requested session could start.
// The host's Backends should ask afresh, and remember nothing.
func Check(ctx context.Context, host *box.Host, request spec.Request) health.Report {
	d := &doctor{host: host}
	chosen := d.checkBackend(ctx, request.Engine)
	if inRepository := d.checkGit(ctx); !inRepository && !request.InPlace {
		d.report.Warn("project", host.Dir+" is not a git repository", "start sessions in one, or pass --no-git-worktree")
		request.InPlace = true
	}
	if err := host.Dirs.Probe(); err != nil {
		d.report.Fail("folders", err)
	}
	preview, err := launch.Launcher{Host: host}.Preview(ctx, request)
	if err != nil {
		d.report.Fail("settings", err)
		return d.report
	}
	d.spec = preview.Spec()
	d.report.OK("settings", "%s", host.Dirs.Settings)
	planned := false
	if holder, holds := chosen.(backend.Holder); holds {
		if d.checkPlan(ctx, preview, chosen) {
			d.tryHolder(ctx, preview, chosen, holder)
		}
		return d.report
	}
	if chosen != nil {
		planned = d.checkPlan(ctx, preview, chosen)
		d.checkImage(ctx, preview)
	}
	d.checkAgent()
	if planned {
		for _, missing := range preview.Missing(d.programs, d.sharesLoopback) {
			d.report.Warn("set-up", missing, "a session starts without it")
		}
	}
	return d.report
}

// checkBackend returns nil if none works.
func (d *doctor) checkBackend(ctx context.Context, reference string) backend.Backend {
	chosen, passedOver, err := d.host.Backends.Choose(ctx, reference)
	if err == nil {
		err = chosen.CheckHealth(ctx, &d.report)
	}
	if err != nil {
		d.report.Fail("engine", err)
		return nil
	}
	if passedOver != nil {
		d.report.Warn("engine", passedOver.Error(), "repair podman, or put --docker in default-flags to stop trying it")
	}
	return chosen
}

func (d *doctor) checkGit(ctx context.Context) (inRepository bool) {
	version, err := git.In(d.host.Runner, d.host.Dir).Version(ctx)
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor)
	switch {
	case err != nil:
		d.report.Fail("git", err)
	case major < 2 || major == 2 && minor < 31:
		d.report.Fail("git", ui.Fail("git %s is older than 2.31", version).Hint("upgrade git"))
	default:
		d.report.OK("git", "%s", version)
	}
	_, err = git.Discover(ctx, d.host.Runner, d.host.Dir)
	return !errors.Is(err, git.ErrNotRepository)
}

func (d *doctor) checkPlan(ctx context.Context, preview launch.Preview, on backend.Backend) (planned bool) {
	if err := preview.PlanOn(ctx, on); err != nil {
		d.report.Fail("session", err)
		return false
	}
	if dev := preview.Devcontainer(); len(dev.LeftOut()) > 0 {
		d.report.Warn("consent", dev.File.Name+" asks for access to this machine", "`agentbox devcontainer` lists it; a launch asks you")
	}
	return true
}

func (d *doctor) checkImage(ctx context.Context, preview launch.Preview) {
	source, builder := preview.Image()
	wanted, err := builder.Lookup(source)
	var built *runtime.Image
	if err == nil {
		built, err = builder.Backend.FindImage(ctx, wanted.Tag)
	}
	helper := box.Helper{Backend: builder.Backend, Image: wanted.Tag, User: builder.User}
	if built != nil {
		err = d.tryStart(ctx, helper)
	}
	switch {
	case err != nil:
		d.report.Fail("image", err)
	case built == nil:
		d.report.Warn("image", source.Name()+": not built yet", "the first launch builds it, which needs the network")
	default:
		d.report.OK("image", "%s: built, and starts", source.Name())
		d.programs = agents.LookForPrograms(ctx, helper, plan.ProgramsToFind(d.spec))
		d.checkSharing(ctx, probe.Prober{Helper: helper})
	}
}

func (d *doctor) tryStart(ctx context.Context, helper box.Helper) error {
	ociRuntime := d.spec.Container.OCIRuntime
	output, err := helper.Output(ctx, runtime.Spec{Network: "host", OCIRuntime: ociRuntime, Entry: image.Script(":")})
	if err == nil {
		return nil
	}
	problem := ui.Fail("%s does not start: %s", helper.Image, output)
	if ociRuntime != "" {
		return problem.Hint("check that %s knows the runtime %s", helper.Backend.Name(), ociRuntime)
	}
	return problem.Hint("launch with --rebuild")
}

const probeFix = "run this again with -v to see its command"

// checkSharing reports what the backend's containers share with this machine. Each answer comes from a new probe.
func (d *doctor) checkSharing(ctx context.Context, prober probe.Prober) {
	capabilities := prober.Backend.Capabilities()
	if capabilities.Elsewhere != "" {
		return
	}
	if problem, refused := errors.AsType[*ui.Problem](prober.Backend.CheckHardening(ctx, prober.Image)); refused && d.spec.Policy.Hardened {
		d.report.Fail("hardening", problem)
	} else if refused {
		d.report.Warn("hardening", problem.Error(), problem.Fix)
	}
	d.checkFiles(ctx, prober)
	d.sharesLoopback = prober.SharesLoopback(ctx)
	switch shared := d.sharesLoopback; {
	case shared == nil:
		d.report.Warn("network", "the probe of localhost did not run", probeFix)
	case *shared:
		d.report.OK("network", "localhost in a box is this machine")
	case !prober.HasOwnNetworks(ctx):
		d.report.Warn("network", probe.SharedLocalhost+", and two of them cannot listen on the same port",
			"run any container without --network to see the engine's error")
	default:
		d.report.OK("network", "a box has its own localhost, whose ports are forwarded to yours; "+
			"to reach a port of yours, add --net host --allow-local localhost:PORT")
	}
	if !capabilities.Native {
		d.checkFileEvents(ctx, prober)
		d.checkSocket(ctx, prober)
	}
}

func (d *doctor) checkFiles(ctx context.Context, prober probe.Prober) {
	for _, dir := range lists.Union([]string{d.spec.Box.Project}, disk.Nearest(d.host.Dirs.State), disk.Nearest(d.host.Dirs.Cache)) {
		if err := prober.CheckMount(ctx, dir); err != nil {
			d.report.Fail("files", err)
			return
		}
	}
	d.report.OK("files", "a box can mount the project and agentbox's own folders")
}

func (d *doctor) checkFileEvents(ctx context.Context, prober probe.Prober) {
	switch events := prober.HasFileEvents(ctx, d.host.Dirs.State); {
	case events == nil:
		d.report.Warn("events", "the probe of file events did not run", probeFix)
	case *events:
		d.report.OK("events", "a box is told when you save a file")
	default:
		d.report.Warn("events", "a box is not told when you save a file",
			"serve tells the usual watchers to poll; in other boxes, add -e CHOKIDAR_USEPOLLING=1 or your watcher's own option")
	}
}

func (d *doctor) checkSocket(ctx context.Context, prober probe.Prober) {
	switch socket, err := prober.FindSocket(ctx); {
	case err == nil:
		d.report.OK("socket", "--mount-docker-socket mounts the engine's %s", socket.Path)
	case d.spec.Container.DockerSocket:
		d.report.Fail("socket", err)
	default:
		d.report.Warn("socket", err.Error(), "only --mount-docker-socket needs it")
	}
}

func (d *doctor) checkAgent() {
	wanted, dirs := d.spec.Agent, d.host.Dirs
	if wanted.Name == agent.None {
		d.report.OK("agent", "none: just a shell")
		return
	}
	if install, installed := wanted.Cache(dirs.Cache).Current(); installed {
		d.report.OK("agent", "%s is installed in %s", wanted.Name, install.Dir)
	} else {
		d.report.Warn("agent", wanted.Name+" is not installed yet", "the first launch installs it, which needs the network")
	}
	login := wanted.Login(dirs.Home)
	if d.spec.Policy.Folders != nil {
		login = agents.SafeLogin(dirs, wanted.Agent)
	}
	if wanted.HasKey && login == "" {
		login = "a key"
	}
	if login != "" {
		d.report.OK("login", "found %s (not tried)", login)
	} else if wanted.LogsIn() {
		d.report.Warn("login", "no key or saved login for "+wanted.Name, "log in inside the first session"+wanted.OrSetKey())
	}
}
