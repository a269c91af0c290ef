package launch

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/plan"
	"agentbox/launcher/internal/session"
	"agentbox/runtime"
)

// errGone means that a container was assumed to exist, and does not.
var errGone = errors.New("the kept container is gone")

// startFailure marks the failure of the container itself to start.
type startFailure struct{ error }

func (f startFailure) Unwrap() error { return f.error }

// A remedy looks at the failure of an attempt that has been undone. If it has helped, another attempt is worth making.
// Otherwise it returns the error to go on with.
type remedy func(ctx context.Context, failure error) (helped bool, err error)

func (a *launch) findContainer(ctx context.Context, failure error) (bool, error) {
	if !errors.Is(failure, errGone) {
		return false, failure
	}
	err := a.settleBackend(ctx)
	return err == nil, box.Refuse(err)
}

func (a *launch) mountAnotherWay(_ context.Context, failure error) (bool, error) {
	_, notStarted := errors.AsType[startFailure](failure)
	return notStarted && a.workspace.FallBack(a.box, a.spec), failure
}

// switchBackend finds out whether the backend is broken, since a warm launch assumes that it works.
// If it is, the launch moves on to another where it may.
func (a *launch) switchBackend(ctx context.Context, failure error) (bool, error) {
	if box.IsRefusal(failure) {
		return false, failure
	}
	current, reference := a.box.Backend, a.spec.Container.Backend
	if a.box.Container != nil {
		reference = current.Reference()
	}
	current.Forget()
	chosen, err := a.Host.ChooseBackend(ctx, reference)
	if err != nil {
		return false, err
	}
	a.box.Backend = chosen
	return chosen.Name() != current.Name(), failure
}

// startWithRepairs asks the backend why a start has failed, and starts again if it can remove the cause.
func (a *launch) startWithRepairs(ctx context.Context) error {
	const maxTries = 3
	if !a.Host.DryRun {
		a.box.AwaitRemoval(ctx)
	}
	for try := 1; ; try++ {
		err := a.start(ctx)
		failure, notStarted := errors.AsType[*session.NotStarted](err)
		if !notStarted {
			return err
		}
		repaired, err := a.repair(ctx)
		if err != nil {
			return err
		}
		if !repaired || try == maxTries {
			return startFailure{a.explainFailedStart(failure.Complaint)}
		}
	}
}

func (a *launch) repair(ctx context.Context) (repaired bool, err error) {
	b := a.box
	found, err := b.Backend.FindContainer(ctx, b.Record.Container.Name)
	switch {
	case err != nil:
		return false, err
	case a.assumed && !b.Owns(found):
		return false, errGone
	case a.decide().Reuses(): // the container may have stopped since it was seen running
		if !b.Owns(found) || found.Running == b.Container.Running {
			return false, nil
		}
		b.Container = found
		return true, nil
	case found != nil:
		return a.freeName(ctx, found)
	}
	changed, err := b.Backend.Recheck(ctx)
	if err != nil {
		return false, err
	}
	if changed {
		return true, a.adaptToBackend(ctx)
	}
	if built, err := b.Backend.FindImage(ctx, a.target.Image.Tag); err != nil || built != nil {
		return err == nil, err // the name may have been in use a moment ago
	}
	a.target.Builder.Forget(a.target.Image)
	a.target.Image.Ready = false
	return true, a.target.Run(ctx, apply.BuildImage{})
}

// freeName deals with a container that has the name of the planned one.
func (a *launch) freeName(ctx context.Context, holder *runtime.Container) (repaired bool, err error) {
	b, id := a.box, a.planned.Box
	switch {
	case !b.Owns(holder):
		unique := id.ContainerName() + "-" + disk.HashName(id.ID, a.Host.StateLabel())[:6]
		repaired = a.planned.Name != unique
		a.planned.Name = unique
		return repaired, nil
	case holder.Running && !a.endsSoon(ctx, holder.Name):
		return false, box.Refuse(ui.Fail("the container %s belongs to this box, but agentbox has no record of its session", holder.Name).
			Hint("end it with `%s rm -f %s`; the worktree is not affected", ui.Quote(strings.Fields(b.Backend.Reference())...), holder.Name))
	}
	// It is the last session's, which is still being removed, or what this start has left.
	return true, b.Backend.Remove(ctx, holder.Name)
}

// endsSoon waits a little for a container to end. `attach` returns when the session's command has ended, which is before its container does.
func (a *launch) endsSoon(ctx context.Context, container string) bool {
	return proc.Poll(ctx, 50*time.Millisecond, 5*time.Second, func() bool {
		found, err := a.box.Backend.FindContainer(ctx, container)
		return err == nil && (found == nil || !found.Running)
	})
}

// adaptToBackend plans the container again for a backend that has changed since it was last asked, as a resized VM has.
func (a *launch) adaptToBackend(ctx context.Context) error {
	fresh, err := plan.Make(a.spec, a.observe())
	if err != nil {
		return box.Refuse(err)
	}
	a.box.Streams.Tell(nil, lists.Without(fresh.Warnings, a.planned.Warnings))
	fresh.Name = a.planned.Name
	a.planned.Spec = fresh.Spec
	return context.Cause(ctx)
}

func (a *launch) explainFailedStart(complaint string) error {
	on, asked := a.box.Backend, a.spec.Container
	if problem := on.ExplainMountFailure(a.planned.Mounts, complaint); problem != nil {
		return problem
	}
	lines := slices.DeleteFunc(strings.Split(complaint, "\n"), func(line string) bool { return line == "" || strings.Contains(line, " --help'") })
	problem := ui.Fail("%s could not start the container: %s", on.Name(), strings.Join(lines, "\n"))
	switch {
	case asked.OCIRuntime != "":
		return problem.Hint("check that %s knows the runtime %s", on.Name(), asked.OCIRuntime)
	case a.decide().Reuses() && strings.Contains(strings.ToLower(complaint), "range of cpus"):
		return problem.Hint("the engine has fewer CPUs than when the container was made; " + box.RebuildHint)
	case asked.CPUs > 0 || asked.Memory > 0:
		return problem.Hint("check --cpus and --memory against what the engine has, or run `agentbox doctor`")
	}
	return problem.Hint("run `agentbox doctor`, or add -v to see the command")
}
