// Package launch takes a request through its four steps: resolve it, observe, plan, and apply the plan.
// A dry run takes the same way, and only notes the operations that a launch applies.
package launch

import (
	"context"
	"errors"

	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/guestfiles"
	"agentbox/internal/image"
	"agentbox/internal/preset"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/devsetup"
	"agentbox/launcher/internal/plan"
	"agentbox/launcher/internal/session"
	"agentbox/launcher/internal/setup"
	"agentbox/launcher/internal/spec"
	"agentbox/launcher/internal/workspace"
)

// Launcher launches boxes.
type Launcher struct {
	Host *box.Host
	// WarnedOfToolchain keeps a command that launches twice, as deps does, from warning twice. It may be nil.
	WarnedOfToolchain *bool
}

// Result is what came of a launch.
type Result struct {
	// Status is the session's exit status.
	Status int
	// BoxID is set once the request is resolved, and RunID if the launch has asked for a new session.
	BoxID, RunID string
}

// launch is one request on its way. Its fields are what has been observed and answered so far.
type launch struct {
	Launcher
	spec      *spec.Spec
	workspace workspace.Workspace
	box       *box.Box
	target    *apply.Target
	messages  ui.Messages

	admission workspace.Admission
	// live is true if the box had a running session when its container was inspected.
	live bool
	// assumed is true while a stopped container is taken to exist because the record says so.
	assumed bool
	// outdated is true if a kept container goes on although its devcontainer has changed.
	outdated bool
	// listReviewed and initialized are true once the allowlist's review and initializeCommand have had their one turn.
	listReviewed, initialized bool

	dev       *devsetup.Devcontainer
	source    image.Source
	toolchain preset.Choice
	wantedTag string
	guest     guestfiles.Files
	guestErr  error

	// planned, call and runID are those of the last try to start.
	planned plan.Plan
	call    backend.Call
	runID   string
}

// Launch runs a session, or joins the box's running one.
func (l Launcher) Launch(ctx context.Context, request spec.Request) (Result, error) {
	a, err := l.open(ctx, request)
	if a == nil {
		return Result{}, err
	}
	if err == nil {
		defer a.box.Unlock()
		err = a.run(ctx)
	}
	return Result{Status: a.target.Status, BoxID: a.spec.Box.ID, RunID: a.runID}, err
}

// Plan returns what Launch would do, and changes nothing.
func (l Launcher) Plan(ctx context.Context, request spec.Request) (plan.Summary, error) {
	l.Host = l.Host.ForDryRun()
	a, err := l.open(ctx, request)
	if err != nil {
		return plan.Summary{}, err
	}
	if a.decide().Action == plan.Join {
		err = a.describeRunning(ctx)
	} else {
		err = a.attempt(ctx)
	}
	if err != nil {
		return plan.Summary{}, err
	}
	summary := a.planned.Summary
	for _, ask := range a.dev.LeftOut() {
		summary.Warnings = append(summary.Warnings, "needs consent to "+devsetup.DescribeAsk(ask))
	}
	if a.box.Container != nil {
		summary.Name = a.box.Container.Name
	}
	summary.Steps, summary.EngineCommand = append([]string{}, a.target.Steps...), a.box.Backend.CommandLine(a.call)
	return summary, nil
}

// Check does all of a launch's checks that need no backend, and names the box.
func (l Launcher) Check(ctx context.Context, request spec.Request) (state.Identity, error) {
	a, err := l.resolve(ctx, request)
	if err != nil {
		return state.Identity{}, err
	}
	return a.spec.Box, nil
}

// resolve makes the spec, and reads the devcontainer if there is one.
func (l Launcher) resolve(ctx context.Context, request spec.Request) (a *launch, err error) {
	a = &launch{Launcher: l, workspace: workspace.For(request), target: &apply.Target{}}
	if a.spec, err = spec.Resolve(ctx, l.Host, request, a.workspace); err != nil {
		return nil, err
	}
	a.messages, a.source, a.toolchain = a.spec.Messages.Copy(), a.spec.Image.Source, a.spec.Image.Toolchain
	if options := a.spec.Image.Devcontainer; options != nil {
		a.dev, err = devsetup.Open(ctx, l.Host, *options, &a.messages)
	}
	if err == nil && a.dev != nil {
		a.source, err = a.dev.FirstSource(a.spec.Image.BuiltIn)
	}
	return a, err
}

// open resolves the request, locks the box and observes it. After an error the box is not locked.
func (l Launcher) open(ctx context.Context, request spec.Request) (*launch, error) {
	a, err := l.resolve(ctx, request)
	if err != nil {
		return a, err
	}
	if a.box, err = l.Host.Open(ctx, a.spec.Box.ID); err != nil {
		return a, err
	}
	a.target.Box = a.box
	if err := a.observeBox(ctx); err != nil {
		a.box.Unlock()
		return a, err
	}
	return a, nil
}

// run has the one loop in which a failed attempt is followed by another. Each remedy applies at most once.
func (a *launch) run(ctx context.Context) error {
	if a.decide().Action == plan.Join {
		if a.spec.Remembered.OnlyAtStart {
			a.box.Streams.Say("the box is already running, so --rebuild, --refresh-cache and --use-stash have no effect")
		}
		return a.start(ctx)
	}
	err := a.attempt(ctx)
	for _, remedy := range []remedy{a.findContainer, a.mountAnotherWay, a.switchBackend} {
		if err == nil || a.target.Begun || ctx.Err() != nil {
			break
		}
		var helped bool
		helped, err = remedy(ctx, err)
		if helped {
			err = a.attempt(ctx)
		}
	}
	if err == nil {
		return nil
	}
	if tree := a.workspace.Snapshot(a.box, a.spec).Worktree; tree != nil && (a.target.Begun || tree.Exists) {
		session.SayWorktree(a.box.Streams, state.Identity{Kind: state.Worktree, Workspace: tree.Path})
	}
	return err
}

// attempt plans and applies all four parts of a launch. If the session does not begin, nothing is left of the attempt.
func (a *launch) attempt(ctx context.Context) error {
	err := a.provide(ctx)
	if err == nil {
		err = a.prepare(ctx)
	}
	if err == nil {
		err = a.startWithRepairs(ctx)
	}
	a.target.End()
	if a.target.Begun || a.Host.DryRun {
		return err
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	a.target.Undo(ctx)
	return err
}

// provide gets the image, the agent and the workspace's files, and all else that the container's plan depends on.
func (a *launch) provide(ctx context.Context) error {
	if err := a.chooseImage(ctx); err != nil {
		return box.Refuse(err)
	}
	observed := a.observe()
	if plan.IsSlow(a.spec, observed) { // refuse bad settings before the wait
		if _, err := plan.Make(a.spec, observed); err != nil {
			return box.Refuse(err)
		}
	}
	if err := a.target.Run(ctx, plan.Provision(a.spec, observed)...); err != nil {
		return a.explainDownload(ctx, err)
	}
	if !observed.Decision.Reuses() && !a.Host.DryRun {
		if err := a.readImageLabel(ctx); err != nil {
			return box.Refuse(err)
		}
	}
	return a.explainDownload(ctx, a.target.Run(ctx, plan.Arrange(a.spec, a.observe())...))
}

// explainDownload warns of a likely cause, if err may come from a build or a download. It returns err.
func (a *launch) explainDownload(ctx context.Context, err error) error {
	if err == nil || box.IsRefusal(err) || ctx.Err() != nil {
		return err
	}
	if cause := plan.ExplainDownloadFailure(a.spec, a.observe()); cause != "" {
		a.box.Streams.Warn("%s", cause)
	}
	return err
}

// prepare plans the container, and readies the box for it.
func (a *launch) prepare(ctx context.Context) (err error) {
	observed := a.observe()
	if project := a.spec.Shared; project != nil && project.SetUp != "" { // only now does the workspace have its files
		observed.SetUpInputs = setup.ReadInputs(observed.Snapshot.Tree)
	}
	if a.planned, err = plan.Make(a.spec, observed); err != nil {
		return box.Refuse(err)
	}
	if streams := a.box.Streams; !a.Host.DryRun {
		if a.spec.Command.Purpose == state.Errand {
			a.planned.Notes = nil
		}
		streams.Tell(a.planned.Notes, a.planned.Warnings)
		a.dev.SayLeftOut()
		if observed.Decision.Reuses() && a.box.Record.Container.Image != a.planned.Image {
			streams.Say("the image has changed since this container was kept; --rebuild replaces the container")
		}
		if observed.Decision.Warning != "" && !observed.Decision.Impossible {
			streams.Warn("%s", observed.Decision.Warning)
		}
	}
	return a.target.Run(ctx, a.planned.Prepare...)
}

// start starts or joins the session. It assumes that the container's name is free and that its image is there,
// so that a warm launch is one call of the backend.
func (a *launch) start(ctx context.Context) error {
	observed := a.observe()
	attempt := plan.Attempt{
		RunID: disk.RandomName(), CanReturnEarly: proc.SeesContainers && (a.planned.Terminal || !a.box.Streams.FromTerminal()),
	}
	started, err := plan.Start(a.spec, observed, a.planned, attempt)
	if err != nil {
		return box.Refuse(err)
	}
	a.call = started.Call
	if observed.Decision.Action != plan.Join {
		a.runID = attempt.RunID
	}
	err = a.target.Run(ctx, started.Operations...)
	if failure, ok := errors.AsType[*session.NotStarted](err); ok {
		if spelling, uncovered := failure.Run.Uncovered(started.Spellings); uncovered {
			return startFailure{box.Refuse(a.planned.Layout.ExplainUncovered(spelling))}
		}
	}
	return err
}

// describeRunning plans a launch that would only join the running session.
func (a *launch) describeRunning(ctx context.Context) (err error) {
	if err := a.chooseImage(ctx); err != nil {
		return err
	}
	if a.planned, err = plan.Make(a.spec, a.observe()); err != nil {
		return err
	}
	a.target.Steps = nil // a launch joins without choosing an image
	return a.start(ctx)
}
