package launcher

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/boxgit"
	"agentbox/internal/image"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/internal/worktree"
	"agentbox/runtime"
)

// launch is one attempt to start a session.
type launch struct {
	*box
	in      *inputs
	builder *image.Builder
	image   image.Image
	install agent.Install
	carried *worktree.Carried
	// fresh is true if the box's folder has been made for its worktree, by this attempt.
	fresh bool
	// newTree is true if this launch has made the worktree, and checkedOut is when it finished.
	newTree    bool
	checkedOut time.Time
	// gitReplaced is true if a private git dir is new.
	gitReplaced bool
	// formerEngine has the kept container that --rebuild replaces.
	formerEngine *runtime.Engine
	// wanted is the tag of the image that a new container would get.
	wanted string
	// assumed is true while a resting container is taken on trust. Replacing is true if the user has
	// agreed to a new one, and outdated if the old one goes on although its devcontainer has changed.
	assumed, replacing, outdated bool
	// continuing is true if a staged session goes on with its pending layer. OverlayFailed rules out an overlay for a new one.
	continuing, overlayFailed bool
	// displacing is true if an imported box's idle session is to end for this one.
	displacing bool
	// spellings are those that the box has been told to try.
	spellings []spelling
	// undo takes back, in reverse order, what a start that failed has done.
	undo []func() error
	// begun is true from the moment when the box may hold new work, which rules out undo.
	begun bool
}

// Launch runs a session, or joins the box's running one, and returns its exit status.
func (l *Launcher) Launch(ctx context.Context, request Request) (int, error) {
	s, err := l.newLaunch(ctx, request)
	if err != nil {
		return 0, err
	}
	defer s.close()
	if s.live() {
		return s.join(ctx)
	}
	status, err := s.attempt(ctx)
	if errors.Is(err, errGone) {
		if err = s.lookAgain(ctx); err != nil {
			return 0, err
		}
		status, err = s.attempt(ctx)
	}
	if _, refused := errors.AsType[startFailure](err); refused && s.mayOverlay() && !s.continuing {
		s.Streams.Say("the box did not start with an overlay mount, so trying a copy of the project")
		s.overlayFailed = true
		status, err = s.attempt(ctx)
	}
	if err != nil && !s.begun && ctx.Err() == nil {
		var switched bool
		if switched, err = s.recheckEngine(ctx, err); switched {
			status, err = s.attempt(ctx)
		}
	}
	if err != nil && s.in.worktree != nil && (s.begun || s.in.worktree.Exists) {
		s.sayWorkspace(s.in.identity)
	}
	return status, err
}

// Plan returns what Launch would do. Set DryRun, so that asking changes nothing.
func (l *Launcher) Plan(ctx context.Context, request Request) (Plan, error) {
	s, err := l.newLaunch(ctx, request)
	if err != nil {
		return Plan{}, err
	}
	defer s.close()
	if err := s.chooseImage(ctx); err != nil {
		return Plan{}, err
	}
	plan, err := s.plan()
	if s.in.dev != nil {
		for _, ask := range s.in.dev.leftOut() {
			plan.Warnings = append(plan.Warnings, "needs consent to "+describeAsk(ask))
		}
	}
	if s.container != nil {
		plan.Name = s.container.Name
	}
	plan.Steps = s.steps(plan)
	return plan, err
}

// newLaunch checks all that can be checked, and leaves the box locked.
func (l *Launcher) newLaunch(ctx context.Context, request Request) (s *launch, err error) {
	in, err := l.readInputs(ctx, request)
	if err != nil {
		return nil, err
	}
	b, err := l.open(ctx, in.identity.ID)
	if err != nil {
		return nil, err
	}
	s = &launch{box: b, in: in}
	if b.record != nil && b.record.Session == nil && !l.DryRun && in.Staging == nil {
		if g, err := b.openGit(); err == nil {
			g.Anticipate(ctx)
		}
	}
	if err := s.check(ctx); err != nil {
		b.close()
		return nil, err
	}
	return s, nil
}

// check repairs what an accident has left, and then refuses a launch that cannot go ahead.
func (s *launch) check(ctx context.Context) error {
	if err := s.clearHalfMade(ctx); err != nil {
		return err
	}
	if err := s.relinkWorktree(ctx); err != nil {
		return err
	}
	s.restorePointers()
	if err := s.in.resolveWorkspace(ctx); err != nil {
		return err
	}
	lost := s.lostRepository(ctx)
	if lost || !s.assumeResting(ctx) {
		if err := s.look(ctx); err != nil {
			return err
		}
	}
	if lost && !s.live() && !s.DryRun {
		if err := s.rescue(ctx); err != nil {
			return err
		}
	}
	if err := cmp.Or(s.checkWorkspace(), s.checkOperations(ctx)); err != nil {
		return err
	}
	if err := s.reviewStage(); err != nil {
		return err
	}
	if err := s.reviewVisit(); err != nil {
		return err
	}
	if err := s.offerReplacement(ctx, s.checkSettings()); err != nil || s.assumed {
		return err
	}
	return s.lookAgain(ctx)
}

// checkOperations refuses a checkout in which the user's git has stopped halfway. The box's git knows nothing of
// that, so its next commit would lose a merge's second parent, or the rest of a rebase.
func (s *launch) checkOperations(ctx context.Context) error {
	if s.live() || s.in.History == boxgit.NoGit || s.in.Staging != nil || s.in.Visit != nil || s.in.worktree != nil && !s.in.worktree.Exists {
		return nil
	}
	for _, place := range s.in.places {
		dir := filepath.Join(s.in.identity.Workspace, place.Path)
		if operation := s.in.repo.InCheckout(dir, place.GitDir).Operation(ctx); operation != "" {
			return ui.Fail("git is in the middle of a %s in %s, which the box's git cannot finish", operation, dir).
				Hint("finish it there, or run `%s`; or add --history none, so that the box only edits the files",
					ui.Quote("git", "-C", dir, string(operation), "--abort"))
		}
	}
	return nil
}

// reusing reports whether the session will run in the box's kept container.
func (s *launch) reusing() bool {
	return s.container != nil && s.record.Container.Keep && !s.in.Rebuild && !s.replacing
}

// checkWorkspace refuses a live box that has lost its folder, and a folder that is another box's.
func (s *launch) checkWorkspace() error {
	if s.live() && s.in.Job != nil {
		return ui.Fail("branch %s has a session that is running", s.record.Name).Hint("end it with `agentbox stop %s`", ui.Quote(s.record.Name))
	} else if s.live() {
		return s.checkWorkspaceExists()
	}
	if tree := s.in.worktree; tree != nil && tree.Path != worktree.Path(s.in.repo, tree.Branch) {
		records, _ := s.store().Records()
		for _, other := range records {
			if other.ID != s.folder.ID && other.Kind == state.Worktree && other.Workspace == tree.Path {
				return ui.Fail("branch %s is checked out in the worktree of box %s", tree.Branch, other.Name).
					Hint("launch that box: `agentbox start %s`", ui.Quote(other.Name))
			}
		}
	}
	return nil
}

// checkKeptMounts notices what the flags do not show: a blocked path or a folder of the project
// has come or gone since the container was made.
func (s *launch) checkKeptMounts(plan Plan) error {
	if !s.reusing() {
		return nil
	}
	has, wanted := s.record.Container.Targets, plan.targets()
	differing := slices.DeleteFunc(slices.Concat(has, wanted), func(target string) bool {
		return slices.Contains(has, target) && slices.Contains(wanted, target)
	})
	if len(differing) == 0 {
		return nil
	}
	return refusal{ui.Fail("box %s has a kept container whose mounts no longer fit, at %s", s.record.Name, strings.Join(differing, ", ")).Hint(rebuildHint)}
}

const rebuildHint = "add --rebuild to replace the container and lose its files outside the project"

func (s *launch) checkSettings() error {
	if !s.live() && !s.reusing() || s.in.idles() {
		return nil
	}
	if err := s.checkKeptPlace(); err != nil && !s.live() {
		return err
	}
	has, wanted := s.record.Container.Settings, s.in.containerSettings()
	if made := s.record.Container.Devcontainer; made != "" && made == s.in.devcontainer() { // reviewKept sees to that
		notImage := func(setting state.Setting) bool { return setting.Name != "image" }
		has, wanted = filter(has, notImage), filter(wanted, notImage)
	}
	if s.in.Engine != "" {
		has = append(slices.Clone(has), state.Setting{Name: "engine", Value: s.record.Engine})
		wanted = append(wanted, state.Setting{Name: "engine", Value: s.in.Engine})
	}
	if s.live() && s.in.Keep && !s.record.Container.Keep {
		wanted = append(wanted, state.Setting{Name: "--keep-container", Value: onOff(true)})
	}
	if s.live() {
		has, wanted = slices.Concat(has, s.record.Session.Settings), append(wanted, s.in.sessionSettings()...)
	}
	lines, name := strings.Join(differences(has, wanted), "\n"), ui.Quote(s.record.Name)
	switch {
	case s.live() && !s.in.Detach && !s.Streams.Interactive() && !s.DryRun:
		return ui.Fail("box %s is already running, and joining it needs a terminal%s", s.record.Name, strings.TrimRight("\n"+lines, "\n")).
			Hint("run a command in it with `agentbox exec %s -- COMMAND`", name)
	case lines == "":
		return nil
	case s.live():
		return ui.Fail("box %s is running with different settings:\n%s", s.record.Name, lines).
			Hint("join it as it is with `agentbox attach %[1]s`, use `agentbox exec %[1]s -- COMMAND`, or end it with `agentbox stop %[1]s`", name)
	}
	return ui.Fail("box %s has a kept container with different settings:\n%s", s.record.Name, lines).
		Hint("launch it with those settings, or " + rebuildHint)
}

// join attaches to the session that this same launch started earlier.
func (s *launch) join(ctx context.Context) (int, error) {
	if s.in.Rebuild || s.in.RefreshCache || s.in.UseStash {
		s.Streams.Say("the box is already running, so --rebuild, --refresh-cache and --use-stash have no effect")
	}
	if s.in.Detach {
		if _, err := s.restoreGateway(ctx); err != nil {
			return 0, err
		}
		if !s.in.idles() {
			s.sayRunning()
		}
		return 0, nil
	}
	return s.attach(ctx)
}

// attempt starts the session on the chosen engine. If it does not begin, nothing is left of the attempt.
func (s *launch) attempt(ctx context.Context) (status int, err error) {
	if err = s.prepare(ctx); err == nil {
		status, err = s.start(ctx)
	}
	if s.begun {
		return status, err
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	defer proc.Protect()()
	for _, undo := range slices.Backward(s.undo) {
		if undoErr := undo(); undoErr != nil {
			// What was done earlier may now be the only place where some work is.
			s.Streams.Report(undoErr)
			break
		}
	}
	s.undo, s.carried = nil, nil
	return 0, err
}

// recheckEngine finds out whether a failure was the engine's, since a warm launch takes on trust
// that it works. If so it moves on to the other engine where it may.
func (s *launch) recheckEngine(ctx context.Context, failure error) (switched bool, err error) {
	if _, refused := errors.AsType[refusal](failure); refused {
		return false, failure
	}
	name := s.in.Engine
	if s.container != nil || s.in.Visit != nil {
		name = s.engine.Reference()
	}
	s.engine.Forget()
	engine, err := s.chooseEngine(ctx, name)
	switch {
	case err != nil:
		return false, err
	case engine.Name == s.engine.Name:
		return false, failure
	}
	s.engine = engine
	return true, nil
}

// refusal marks a failure in which the engine had no part.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// startFailure marks the engine's failure to start the container.
type startFailure struct{ error }

func (f startFailure) Unwrap() error { return f.error }
