package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/git"
	"agentbox/internal/image"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// Check is one finding of Doctor.
type Check struct {
	Name string `json:"name"`
	// Status is "ok", "warn", or "fail" if a session could not start.
	Status string `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

type checks []Check

func (c *checks) ok(name, format string, args ...any) {
	*c = append(*c, Check{Name: name, Status: "ok", Detail: fmt.Sprintf(format, args...)})
}

func (c *checks) warn(name, detail, fix string) {
	*c = append(*c, Check{Name: name, Status: "warn", Detail: detail, Fix: fix})
}

func (c *checks) fail(name string, err error) {
	check := Check{Name: name, Status: "fail", Detail: err.Error(), Fix: "run this again with -v to see the command that failed"}
	if problem, ok := errors.AsType[*ui.Problem](err); ok && problem.Fix != "" {
		check.Fix = problem.Fix
	}
	*c = append(*c, check)
}

// Doctor checks, without changing anything, whether the requested session could start.
func (l *Launcher) Doctor(ctx context.Context, request Request) []Check {
	var found checks
	engine := l.checkEngine(ctx, &found, request.Engine)
	l.checkGit(ctx, &found, &request)
	if err := l.Dirs.Probe(); err != nil {
		found.fail("folders", err)
	}
	l = new(*l)
	l.DryRun = true
	in, err := l.readInputs(ctx, request)
	if err != nil {
		found.fail("settings", err)
		return found
	}
	found.ok("settings", "%s", l.Dirs.Settings)
	if engine != nil {
		l.checkPlan(ctx, &found, engine, in)
		l.checkImage(ctx, &found, engine, in)
	}
	l.checkAgent(&found, in)
	return found
}

func (l *Launcher) checkEngine(ctx context.Context, found *checks, name string) *runtime.Engine {
	engine, passedOver, err := runtime.Finder{Runner: l.Runner, CacheDir: l.Dirs.Cache, ReadOnly: true, Afresh: true}.Choose(ctx, name)
	if err == nil {
		err = engine.TryRuntime(ctx)
	}
	if err != nil {
		found.fail("engine", err)
		return nil
	}
	info := engine.Info
	found.ok("engine", "%s %s", engine.Name, info.Version)
	found.describeMachine(engine)
	if passedOver != nil {
		found.warn("engine", passedOver.Error(), "repair podman, or put --docker in default-flags to stop trying it")
	}
	if info.Storage == "vfs" {
		found.warn("storage", "the vfs driver copies the whole image at every start", `set driver = "overlay" in storage.conf, or install fuse-overlayfs`)
	}
	switch {
	case !info.Rootless:
		found.ok("rootless", "no: the engine runs as root, and boxes as your user")
	case !info.SubordinateIDs || !info.Remote && info.Podman && !proc.Installed("newuidmap"):
		found.fail("rootless", ui.Fail("your user has no subordinate ids, or newuidmap is missing").
			Hint("install uidmap; then run `sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 $USER && podman system migrate`"))
	default:
		found.ok("rootless", "yes")
	}
	if info.LimitsMemory && info.LimitsCPU {
		found.ok("cgroups", "v%s: --memory and --cpus are enforced", info.CgroupVersion)
	} else {
		found.warn("cgroups", "v"+info.CgroupVersion+": --memory or --cpus cannot be enforced",
			"a rootless engine needs cgroup v2, with the memory and cpu controllers delegated to your user")
	}
	return engine
}

// checkGit also makes the request one that can be checked outside a repository.
func (l *Launcher) checkGit(ctx context.Context, found *checks, request *Request) {
	version, err := git.In(l.Runner, l.Dir).Version(ctx)
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor)
	switch {
	case err != nil:
		found.fail("git", err)
	case major < 2 || major == 2 && minor < 31:
		found.fail("git", ui.Fail("git %s is older than 2.31", version).Hint("upgrade git"))
	default:
		found.ok("git", "%s", version)
	}
	if _, err := git.Discover(ctx, l.Runner, l.Dir); errors.Is(err, git.ErrNotRepository) && !request.InPlace {
		found.warn("project", l.Dir+" is not a git repository", "start sessions in one, or pass --no-git-worktree")
		request.InPlace = true
	}
}

func (l *Launcher) checkPlan(ctx context.Context, found *checks, engine *runtime.Engine, in *inputs) {
	s := &launch{box: &box{Launcher: l, folder: l.store().Box(in.identity.ID), engine: engine}, in: in}
	if err := cmp.Or(in.resolveWorkspace(ctx), s.chooseImage(ctx)); err != nil {
		found.fail("session", err)
	} else if _, err := s.plan(); err != nil {
		found.fail("session", err)
	} else if in.dev != nil && len(in.dev.leftOut()) > 0 {
		found.warn("consent", in.dev.file.Name+" asks for access to this machine", "`agentbox devcontainer` lists it; a launch asks you")
	}
}

func (l *Launcher) checkImage(ctx context.Context, found *checks, engine *runtime.Engine, in *inputs) {
	builder := l.newBuilder(engine, in)
	wanted, err := builder.Lookup(in.source)
	var built *runtime.Image
	if err == nil {
		built, err = engine.FindImage(ctx, wanted.Tag)
	}
	if built != nil {
		var output strings.Builder
		spec := runtime.Spec{Image: wanted.Tag, User: builder.User, Network: "host", OCIRuntime: in.OCIRuntime, Entry: []string{image.Bash, "-c", ":"}}
		if engine.RunHelper(ctx, spec, nil, &output, &output) != nil {
			fix := "launch with --rebuild"
			if in.OCIRuntime != "" {
				fix = "check that " + engine.Name + " knows the runtime " + in.OCIRuntime
			}
			err = ui.Fail("%s does not start: %s", wanted.Tag, strings.TrimSpace(output.String())).Hint("%s", fix)
		}
	}
	switch {
	case err != nil:
		found.fail("image", err)
	case built == nil:
		found.warn("image", in.source.Name()+": not built yet", "the first launch builds it, which needs the network")
	default:
		found.ok("image", "%s: built, and starts", in.source.Name())
		l.checkSharing(ctx, found, prober{engine: engine, image: wanted.Tag, user: builder.User}, in)
	}
}

// describeMachine reports what the engine says about the machine or VM that it runs on.
func (c *checks) describeMachine(engine *runtime.Engine) {
	info := engine.Info
	resources := fmt.Sprintf("%s, %s, %d MiB", info.Arch, ui.Count(info.CPUs, "CPU"), info.Memory>>20)
	switch {
	case info.Elsewhere != "":
		c.warn("machine", info.Elsewhere+", which cannot see this machine's folders: "+resources, remoteHint)
	case info.Native:
		c.ok("machine", "this one: %s", resources)
	default:
		c.ok("machine", "a VM, or namespaces of the engine's own: %s", resources)
	}
}

// checkSharing reports what containers of this engine share with this machine. Each answer comes from a new probe.
func (l *Launcher) checkSharing(ctx context.Context, found *checks, probe prober, in *inputs) {
	if probe.engine.Info.Elsewhere != "" {
		return
	}
	if problem, refused := errors.AsType[*ui.Problem](probe.engine.CheckHardening(ctx, probe.image)); refused && in.Safe {
		found.fail("hardening", problem)
	} else if refused {
		found.warn("hardening", problem.Error(), problem.Fix)
	}

	var unseen error
	for _, dir := range union([]string{in.identity.Project}, existingFolder(l.Dirs.State), existingFolder(l.Dirs.Cache)) {
		unseen = cmp.Or(unseen, probe.sees(ctx, dir))
	}
	if unseen != nil {
		found.fail("files", unseen)
	} else {
		found.ok("files", "a box can mount the project and agentbox's own folders")
	}

	switch shared := probe.sharesLoopback(ctx); {
	case shared == nil:
		found.warn("network", "the probe of localhost did not run", "run this again with -v to see its command")
	case *shared:
		found.ok("network", "localhost in a box is this machine")
	default:
		found.warn("network", "localhost in a box is not this machine", loopbackWays)
	}
	if probe.engine.Info.Native {
		return
	}

	switch events := probe.hasFileEvents(ctx, l.Dirs.State); {
	case events == nil:
		found.warn("events", "the probe of file events did not run", "run this again with -v to see its command")
	case *events:
		found.ok("events", "a box is told when you save a file")
	default:
		found.warn("events", "a box is not told when you save a file", "serve tells the usual watchers to poll; in other boxes, add -e CHOKIDAR_USEPOLLING=1 or your watcher's own option")
	}

	switch socket, err := probe.findSocket(ctx); {
	case err == nil:
		found.ok("socket", "--mount-docker-socket mounts the engine's %s", socket.Path)
	case in.DockerSocket:
		found.fail("socket", err)
	default:
		found.warn("socket", err.Error(), "only --mount-docker-socket needs it")
	}
}

func (l *Launcher) checkAgent(found *checks, in *inputs) {
	wanted := in.agent
	if wanted.Name == agent.None {
		found.ok("agent", "none: just a shell")
		return
	}
	if install, installed := wanted.Cache(l.Dirs.Cache).Current(); installed {
		found.ok("agent", "%s is installed in %s", wanted.Name, install.Dir)
	} else {
		found.warn("agent", wanted.Name+" is not installed yet", "the first launch installs it, which needs the network")
	}
	login := wanted.Login(l.Dirs.Home)
	if in.Safe {
		login = l.ownLogin(wanted)
	}
	if in.hasKey() && login == "" {
		login = "a key"
	}
	if login != "" {
		found.ok("login", "found %s (not tried)", login)
	} else {
		found.warn("login", "no key or saved login for "+wanted.Name, "log in inside the first session, or set "+wanted.Keys[0])
	}
}
