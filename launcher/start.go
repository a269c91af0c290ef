package launcher

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/disk"
	"agentbox/internal/preset"
	"agentbox/internal/state"
	"agentbox/internal/tty"
	"agentbox/internal/ui"
)

// start runs the plan. It assumes that the container's name is free and its image is there, so
// that a warm launch is one engine call, and asks the engine only if that call fails.
func (s *launch) start(ctx context.Context) (int, error) {
	plan, err := s.plan()
	if err != nil {
		return 0, err
	}
	s.announce(plan)
	if err := s.openRecord(ctx, plan); err != nil {
		return 0, err
	}
	if err := s.startServices(ctx, plan); err != nil {
		return 0, err
	}
	detach, err := s.folder.MarkAttached()
	if err != nil {
		return 0, err
	}
	defer detach()
	s.awaitRemoval(ctx)

	const maxTries = 3
	for try := 1; ; try++ {
		c, err := s.post(ctx, plan)
		if err != nil {
			return 0, err
		}
		var result outcome
		if s.in.Detach {
			result, err = s.startDetached(ctx, c)
		} else {
			result, err = s.follow(ctx, c)
		}
		if result.begun {
			detach()
			return s.finish(ctx, c, result)
		}
		c.run.clean()
		if err != nil {
			return 0, err
		}
		if err := c.run.checkCovers(plan, s.spellings); err != nil && s.mayOverlay() {
			return 0, startFailure{err} // a copy of the project has no such gap
		} else if err != nil {
			return 0, refusal{err}
		}
		if repaired, err := s.repair(ctx, &plan); err != nil {
			return 0, err
		} else if !repaired || try == maxTries {
			return 0, startFailure{s.explainFailedStart(plan, result)}
		}
	}
}

func (s *launch) announce(plan Plan) {
	s.tell(plan.Notes, plan.Warnings)
	if s.in.dev != nil {
		s.sayLeftOut()
	}
	if s.reusing() && s.record.Container.Image != plan.Image {
		s.Streams.Say("the image has changed since this container was kept; --rebuild replaces the container")
	}
}

// openRecord makes the record and folders for the session, and arranges for their undoing.
func (s *launch) openRecord(ctx context.Context, plan Plan) error {
	lasting := context.WithoutCancel(ctx)
	if s.container != nil && !s.reusing() {
		if err := s.discardContainer(ctx); err != nil {
			return err
		}
	}
	fresh, reusing := s.fresh || !disk.Exists(s.folder.Dir), s.reusing()
	if s.record == nil {
		s.record = &state.Record{Created: time.Now()}
	}
	before := *s.record
	gatewayBefore, gatewayErr := s.gatewayFiles().Load()
	_, settingsErr := agent.ReadSnapshot(s.folder.Path(settingsSnapshot))
	for _, err := range []error{gatewayErr, settingsErr} {
		if errors.Is(err, ui.ErrNewerFormat) {
			return refusal{err}
		}
	}
	s.undo = append(s.undo, func() error {
		if !reusing {
			s.removeOwnContainer(lasting)
			s.removeMountpoints()
		}
		if s.gatewayFiles().Stop(); gatewayErr == nil {
			_ = s.gatewayFiles().Save(gatewayBefore)
		}
		s.endWatch(lasting, "")
		s.stopServices(lasting)
		if before.Owned = s.record.Owned; fresh || plan.remote != nil {
			if err := s.removeOwned(lasting); err != nil {
				return err
			}
		}
		if s.record = &before; fresh {
			if s.record = nil; s.git != nil {
				s.git.Unpin(lasting)
			}
			return disk.RemoveAll(s.folder.Dir)
		}
		_ = os.Remove(s.folder.Path(settingsSnapshot))
		s.record.Identity = plan.Box
		return s.folder.Save(s.record)
	})

	s.record.Identity, s.record.Agent, s.record.Engine, s.record.Started = plan.Box, plan.Agent, plan.Engine, time.Now()
	s.record.Import, s.record.Flags, s.record.RepositoryStamp = s.in.imported, s.flagsToRepeat(), state.FolderStamp(plan.Box.Repository)
	s.record.Image, s.record.Net, s.record.Safe, s.record.Forwarded = plan.Image, plan.Net, s.in.Safe, nil
	for _, variable := range plan.Env {
		if variable.Value == os.Getenv(variable.Name) && variable.Origin != gatewayOrigin {
			s.record.Forwarded = append(s.record.Forwarded, variable.Name)
		}
	}
	// A new worktree lacks what the create-time commands put in the old one.
	if !reusing || s.newTree {
		err := s.clearOutbox(func(name string) bool {
			lasts := strings.HasPrefix(name, lingersPrefix) || strings.HasPrefix(name, plainPrefix)
			if id, isStatus := strings.CutSuffix(name, ".status"); isStatus && time.Since(run{folder: s.folder, id: id}.endedAt()) < time.Minute {
				return false // a terminal that had joined that run may have yet to read it
			}
			return !reusing && (!lasts || s.in.Rebuild) || strings.HasPrefix(name, donePrefix)
		})
		if err != nil {
			return err
		}
	}
	if err := s.watchEdits(ctx, "", s.in.devcontainer()); err != nil {
		return refusal{err}
	}
	if err := s.makeLayer(ctx, plan); err != nil {
		return refusal{err}
	}
	if tools := s.folder.Path(toolsFolder); s.in.Visit != nil {
		// Afresh, as the last session may have left links there.
		if err := disk.RemoveAll(tools); err != nil {
			return refusal{err}
		}
		if err := errors.Join(preset.Furnish(tools), s.checkWire(ctx)); err != nil {
			return refusal{err}
		}
	}
	if job := s.in.Job; job != nil {
		errs := []error{s.prepareSafeFolders(), disk.Write(filepath.Join(s.folder.Inbox(), jobFile), job.Order, 0o600), s.clearOutbox(func(name string) bool { return strings.HasPrefix(name, "task-") })}
		if plan.remote != nil {
			errs = append(errs, s.readyRemote())
		}
		if err := errors.Join(errs...); err != nil {
			return refusal{err}
		}
	}
	if err := s.prepareGit(ctx, plan); err != nil {
		return refusal{err}
	}
	errs := []error{s.furnishGateway(plan), s.furnishGate(plan), s.furnish(plan, s.in.host)}
	if !s.in.Safe { // else it has none of the host's settings
		errs = append(errs, s.snapshotSettings(s.in.agent))
	}
	if err := errors.Join(errs...); err != nil {
		return refusal{err}
	}
	if err := s.makeMountpoints(plan.Mounts); err != nil {
		return refusal{err}
	}
	return nil
}

// discardContainer removes the kept container that --rebuild replaces, or the idle one that has to make way.
func (s *launch) discardContainer(ctx context.Context) error {
	if s.displacing {
		s.Streams.Say("restarting box %s, which ends all that runs in it", s.record.Name)
		if err := s.formerEngine.Stop(ctx, s.container.Name, stopGrace); err != nil {
			return err
		}
	} else {
		s.Streams.Say("removing the kept container %s", s.container.Name)
	}
	if err := s.formerEngine.Remove(ctx, s.container.Name); err != nil {
		return err
	}
	s.container = nil
	return s.settle(ctx, false)
}

// removeOwnContainer removes what a failed start may have left.
func (s *launch) removeOwnContainer(ctx context.Context) {
	if s.record.Container == nil {
		return
	}
	if found, _ := s.engine.FindContainer(ctx, s.record.Container.Name); s.owns(found) && !found.Running {
		_ = s.engine.Remove(ctx, found.Name)
	}
}

// post writes the order and the record, and returns the engine call that carries the order out.
func (s *launch) post(ctx context.Context, plan Plan) (c client, err error) {
	c = client{run: run{folder: s.folder, id: disk.RandomName(), main: true, program: plan.Command[0]}, container: plan.Name, terminal: plan.Terminal}
	c.onBegin = func() { s.onBegin(context.WithoutCancel(ctx)) }
	if s.reusing() {
		if err := s.enterKept(ctx, &c); err != nil {
			return c, err
		}
	} else {
		c.args = s.engine.RunArgs(plan.Spec, s.in.Detach)
		s.record.Container = &state.Container{
			Name: plan.Name, Image: plan.Image, Keep: plan.Keep, Terminal: plan.Terminal,
			Install: s.install.Dir, Settings: s.in.containerSettings(), Targets: plan.targets(), Covered: plan.mountedInProject(),
			Gateway: plan.Gateway != nil, Services: plan.serviceContainers(), Remote: plan.remote,
		}
		if s.in.Safe && s.in.safe.logins != "" {
			s.record.Container.SafeAgent = s.in.safe.agent
		}
		s.recordDevcontainer(plan)
	}
	s.record.Container.Rests = s.record.Container.Rests && !s.in.Keep
	c.endsEarly = c.run.main && !c.wake && s.mayEndEarly(plan)
	s.record.Session = &state.Session{Began: time.Now(), Run: c.run.id, Main: c.run.main, Settings: s.in.sessionSettings()}
	switch {
	case s.record.Stage != nil:
		if s.record.Stage.Run = c.run.id; s.in.Staging != nil {
			s.in.Staging.Run = c.run.id
		}
	case s.in.Visit != nil:
		s.record.Session.Purpose = s.in.Visit.Purpose
	case s.in.Job != nil:
		s.record.Job = &state.Job{ID: s.in.Job.ID, Run: c.run.id, Began: time.Now()}
	}
	if err := s.folder.Save(s.record); err != nil {
		return c, err
	}
	if err := s.startGateway(ctx, plan, c.run); err != nil {
		return c, refusal{err}
	}
	s.spellings = plan.spellingsToTry(s.folder.Inbox())
	err = c.run.post(s.order(order{
		spellings: s.spellings,
		guest:     holdCommand(plan.Gateway), writes: writesCommand(plan, c.run), setUp: plan.setUp,
		command: plan.Command, interpreter: plan.interpreter, session: true, env: plan.Env, preStart: s.in.preStart,
		secrets: plan.devSecrets, noLifecycle: s.in.NoLifecycle, logged: s.in.Detach, mayAsk: !s.in.Detach && c.terminal, marked: c.endsEarly,
	}))
	if err == nil && plan.remote != nil {
		err = s.ship(ctx, plan)
	}
	return c, err
}

func (s *launch) recordDevcontainer(plan Plan) {
	d, made := s.in.dev, s.record.Container
	if d == nil {
		return
	}
	made.Devcontainer, made.Rests, made.Fingerprint = d.file.Path, d.createsOnce() && plan.remote == nil, d.fingerprint(s.wanted)
	made.Granted, made.Direct = d.lastingGrants(), plan.direct
	made.Facts, _ = json.Marshal(s.image.Facts)
}

// order adds the user's terminal to an order.
func (l *Launcher) order(o order) order {
	o.term = os.Getenv("TERM")
	if o.term == "" || strings.Contains(o.term, "/") {
		o.term = "xterm-256color"
	}
	o.rows, o.columns = tty.Size(l.Streams.Out)
	return o
}

// enterKept chooses how a session gets into the kept container. Whether a container has a terminal
// is fixed when it is made, so a session of the other kind runs beside its idle main process.
func (s *launch) enterKept(ctx context.Context, c *client) error {
	c.container = s.container.Name
	sameKind := c.terminal == s.record.Container.Terminal
	if s.in.Detach && !sameKind && s.rests() {
		s.Streams.Warn("the kept container was made without a terminal, so this session cannot be joined")
		c.terminal, sameKind = false, true
	} else if s.in.Detach && !sameKind {
		return refusal{ui.Fail("the kept container was made without a terminal, so a session in it cannot be detached").
			Hint("leave out --detach, or add --rebuild to replace the container")}
	}
	// Only a start renews mounts: of a folder that was made again, or over a blocked file that the host has replaced.
	renew := s.newTree || s.gitReplaced || len(s.in.Blocked) > 0
	if s.container.Running && (renew || s.in.Detach) {
		if err := s.engine.Stop(ctx, c.container, stopGrace); err != nil {
			return err
		}
		s.container.Running = false
	}
	switch {
	case sameKind && !s.container.Running:
		c.args = s.engine.StartArgs(c.container, s.in.Detach)
	case sameKind && c.terminal:
		c.args, c.wake = s.engine.AttachArgs(c.container), true
	default:
		if c.terminal {
			s.Streams.Warn("the kept container was made without a terminal, so closing this one ends the session")
		}
		c.run.main = false
		c.args = s.engine.ExecArgs(c.container, c.terminal, c.run.entry()...)
		return s.startIdle(ctx)
	}
	return nil
}

// onBegin is the point of no return.
func (s *launch) onBegin(ctx context.Context) {
	s.begun, s.launched = true, true
	if s.carried != nil {
		if err := s.carried.Finish(ctx); err != nil {
			s.Streams.Warn("a copy of the moved changes is still in `git stash list`: %v", err)
		}
	}
	s.unlock()
}
