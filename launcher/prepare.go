package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"agentbox/internal/agent"
	"agentbox/internal/boxgit"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/runtime"
)

// lookUp finds out, without running anything, whether the image and the agent are ready.
func (s *launch) lookUp() (err error) {
	s.builder = s.newBuilder(s.engine, s.in)
	if s.image, err = s.builder.Lookup(s.in.source); err != nil {
		return err
	}
	if s.wanted = s.image.Tag; (s.reusing() || s.live()) && s.record.Container.Devcontainer != "" {
		if s.image = s.keptImage(); s.image.Facts.Dev != nil {
			s.builder.User = s.image.Facts.Dev.User
		}
	}
	cache := s.in.agent.Cache(s.Dirs.Cache)
	s.install, _ = cache.Current()
	if s.reusing() {
		s.install, _ = cache.At(s.record.Container.Install)
	} else if s.goesRemote() {
		s.install = s.remoteInstall()
	}
	return nil
}

// chooseImage settles the devcontainer, as far as that is possible before its image is built.
func (s *launch) chooseImage(ctx context.Context) error {
	if err := s.reviewEngine(ctx); err != nil {
		return err
	}
	if err := s.reviewList(ctx); err != nil {
		return err
	}
	if err := s.setUpDevcontainer(ctx); err != nil {
		return err
	}
	if err := s.lookUp(); err != nil {
		return err
	}
	if err := s.getToolchain(ctx); err != nil {
		return err
	}
	if !s.in.Rebuild {
		if err := s.takeLabel(ctx); err != nil {
			return err
		}
	}
	again, err := s.reviewKept(ctx)
	if again && err == nil {
		return s.chooseImage(ctx)
	}
	return err
}

func (l *Launcher) newBuilder(engine *runtime.Engine, in *inputs) *image.Builder {
	var network string
	if in.dev != nil {
		network = in.dev.Network
	}
	return &image.Builder{
		Engine: engine, Dirs: l.Dirs, Host: in.host, Streams: l.Streams, Verbose: l.Verbose, BuiltIn: in.builtIn, HomeFolders: in.homeFolders(),
		LFS: in.repo != nil && in.Staging == nil && in.Visit == nil && boxgit.UsesLFS(in.repo.CommonDir), OpenSystem: in.Staging != nil,
		User: engine.UserOn(network, runtime.User{UID: in.host.UID, GID: in.host.GID}),
	}
}

// plainBuilder is newBuilder for work that belongs to no launch.
func (l *Launcher) plainBuilder(engine *runtime.Engine) (*image.Builder, error) {
	builtIn, err := image.BuiltIn(l.Containerfile, l.Dirs)
	return l.newBuilder(engine, &inputs{host: config.ReadHost(l.Dirs.Home), builtIn: builtIn}), err
}

func (s *launch) plan() (Plan, error) {
	tree := s.in.identity.Workspace
	if s.in.worktree != nil && !disk.IsDir(tree) {
		tree = cmp.Or(s.in.repo.Checkout, s.in.repo.Root)
	}
	plan, err := makePlan(planner{
		inputs: s.in, dirs: s.Dirs, folder: s.folder, stateLabel: s.stateLabel(), boxID: s.boxID(s.in), engine: s.engine, user: s.builder.User,
		image: s.image, install: s.install, terminal: s.wantsTerminal(), tree: tree, overlay: s.mayOverlay(), found: knownFindings(s.engine),
	})
	if err != nil {
		return plan, refusal{err}
	}
	if s.live() {
		return plan, nil
	}
	return plan, s.checkKeptMounts(plan)
}

func (s *launch) wantsTerminal() bool { return s.in.Detach || s.Streams.Interactive() }

func (s *launch) needsInstall() bool {
	return s.in.agent.Name != agent.None && (s.in.RefreshCache || s.install.Dir == "" && !s.reusing())
}

// steps describes what prepare and start would do.
func (s *launch) steps(plan Plan) []string {
	var steps []string
	add := func(needed bool, format string, args ...any) {
		if needed {
			steps = append(steps, fmt.Sprintf(format, args...))
		}
	}
	if s.live() && s.in.idles() {
		return []string{}
	} else if s.live() {
		return []string{"attach to the running session"}
	}
	add(s.in.Rebuild, "build the image afresh")
	add(!s.in.Rebuild && !s.image.Ready && !s.reusing(), "build the image, unless %s has it", plan.Engine)
	add(s.needsInstall(), "install %s", plan.Agent)
	add(s.in.DockerSocket && !s.engine.Info.Native && knownFindings(s.engine).Socket == nil && !s.reusing(), "find the socket of %s on its own machine", s.engine.Name)
	if tree := plan.Worktree; tree != nil {
		add(tree.NewBranchAt != "", "make branch %s at %s", tree.Branch, cmp.Or(tree.Track, tree.NewBranchAt))
		add(!tree.Exists, "make the worktree")
		add(s.in.UseStash, "move this checkout's uncommitted changes into the worktree")
	}
	add(s.record.Pending() && !s.continuing, "drop the pending change")
	add(s.in.Staging != nil && !s.continuing && !s.mayOverlay(), "copy the project")
	add(s.displacing, "stop the box, and all that runs in it")
	add(s.container != nil && !s.reusing() && !s.displacing, "remove the kept container")
	add(s.reusing(), "start the session in the kept container")
	add(!s.reusing(), "start the container")
	if s.in.NoLifecycle {
		return steps
	}
	return append(steps, s.devSteps(plan)...)
}

// prepare readies what the plan needs. The user's uncommitted changes move only once the slow steps have succeeded.
func (s *launch) prepare(ctx context.Context) error {
	if err := s.chooseImage(ctx); err != nil {
		return refusal{err}
	}
	if s.in.Visit != nil {
		if err := s.checkPorts(); err != nil {
			return refusal{err}
		}
	}
	if cold := !s.image.Ready || s.in.Rebuild || s.needsInstall() || s.in.worktree != nil && !s.in.worktree.Exists; cold {
		if _, err := s.plan(); err != nil { // refuse bad settings before the wait
			return err
		}
	}
	if err := s.provide(ctx); err != nil {
		if _, refused := errors.AsType[refusal](err); !refused && ctx.Err() == nil {
			s.explainDownloadFailure()
		}
		return err
	}
	if err := s.probeEngine(ctx); err != nil {
		return err
	}
	if err := s.carryChanges(ctx); err != nil {
		return refusal{err}
	}
	if s.in.Staging != nil {
		if err := cmp.Or(s.probeOverlay(ctx), context.Cause(ctx)); err != nil {
			return err
		}
		if err := s.clearStage(ctx); err != nil {
			return refusal{err}
		}
	}
	if s.in.Job != nil { // its folders are in the box's, which a failed start removes
		return nil
	} else if s.in.Safe {
		return s.prepareSafeFolders()
	}
	return s.in.agent.PrepareFolders(s.Dirs.Home, s.in.hasKey())
}

// provide gets the image, the agent and the worktree, at the same time.
func (s *launch) provide(ctx context.Context) error {
	group, together := errgroup.WithContext(ctx)
	built, reusing := s.image, s.reusing()
	group.Go(func() (err error) {
		if !reusing {
			built, err = s.builder.Ensure(together, built, s.in.Rebuild)
		}
		if err == nil && s.in.Rebuild { // the installer runs in the built-in image, which is being replaced
			err = s.provideAgent(together)
		}
		return err
	})
	if !s.in.Rebuild {
		group.Go(func() error { return s.provideAgent(together) })
	}
	group.Go(func() error {
		if err := s.provideWorkspace(together); err != nil {
			return refusal{err}
		}
		return nil
	})
	err := group.Wait()
	if s.image = built; err == nil && !reusing {
		if err = s.takeLabel(ctx); err != nil {
			err = refusal{err}
		}
	}
	if err == nil {
		err = s.buildServices(ctx)
	}
	if err == nil {
		err = s.pullSidecars(ctx)
	}
	if lasting := context.WithoutCancel(ctx); s.spareEdits(lasting) && err != nil {
		s.noteBranch(lasting)
	}
	return err
}

func (s *launch) provideAgent(ctx context.Context) error {
	if s.goesRemote() && s.in.agent.Name != agent.None {
		return s.installRemotely(ctx)
	} else if s.needsInstall() {
		return s.installAgent(ctx)
	}
	return nil
}
