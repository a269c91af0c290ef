package launcher

import (
	"context"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// repair looks for the reason of a failed start among those that it can remove.
func (s *launch) repair(ctx context.Context, plan *Plan) (repaired bool, err error) {
	holder, err := s.engine.FindContainer(ctx, s.record.Container.Name)
	if err != nil {
		return false, err
	}
	if s.assumed && !s.owns(holder) {
		return false, errGone
	}
	if s.reusing() {
		// It may have stopped since it was seen running.
		changed := s.owns(holder) && holder.Running != s.container.Running
		if changed {
			s.container = holder
		}
		return changed, nil
	}
	switch {
	case holder == nil:
	case !s.owns(holder):
		hashed := containerName(plan.Box) + "-" + disk.HashName(plan.Box.ID, s.stateLabel())[:6]
		repaired, plan.Name = plan.Name != hashed, hashed
		return repaired, nil
	case holder.Running:
		return false, refusal{ui.Fail("the container %s belongs to this box, but agentbox has no record of its session", holder.Name).
			Hint("end it with `%s rm -f %s`; the worktree is not affected", ui.Quote(strings.Fields(s.engine.Reference())...), holder.Name)}
	default:
		// The last session's, still being removed, or what this start left.
		return true, s.engine.Remove(ctx, holder.Name)
	}
	if changed, err := s.engine.Recheck(ctx); err != nil {
		return false, err
	} else if changed {
		return true, s.replan(ctx, plan)
	}
	if built, err := s.engine.FindImage(ctx, s.image.Tag); err != nil || built != nil {
		return err == nil, err // the name may have been in use a moment ago
	}
	s.builder.Forget(s.image)
	s.image.Ready = false
	s.image, err = s.builder.Ensure(ctx, s.image, false)
	return true, err
}

// replan adapts the container to an engine that has changed since it was last asked, as a resized VM has.
func (s *launch) replan(ctx context.Context, plan *Plan) error {
	fresh, err := s.plan()
	if err != nil {
		return err
	}
	s.tell(nil, filter(fresh.Warnings, func(warning string) bool { return !slices.Contains(plan.Warnings, warning) }))
	fresh.Name = plan.Name
	plan.Spec = fresh.Spec
	return context.Cause(ctx)
}

func (s *launch) explainFailedStart(plan Plan, result outcome) error {
	if problem := s.explainUnseen(plan.Mounts, result.complaint); problem != nil {
		return problem
	}
	lines := slices.DeleteFunc(strings.Split(result.complaint, "\n"), func(line string) bool {
		return line == "" || strings.Contains(line, " --help'")
	})
	problem := ui.Fail("%s could not start the container: %s", s.engine.Name, strings.Join(lines, "\n"))
	if plan.OCIRuntime != "" {
		return problem.Hint("check that %s knows the runtime %s", s.engine.Name, plan.OCIRuntime)
	}
	if s.reusing() && strings.Contains(strings.ToLower(result.complaint), "range of cpus") {
		return problem.Hint("the engine has fewer CPUs than when the container was made; " + rebuildHint)
	}
	if s.in.CPUs > 0 || s.in.Memory > 0 {
		return problem.Hint("check --cpus and --memory against what the engine has, or run `agentbox doctor`")
	}
	return problem.Hint("run `agentbox doctor`, or add -v to see the command")
}

// explainUnseen recognises an engine that cannot find a folder that the host has, because it runs
// in a VM or on another machine.
func (b *box) explainUnseen(mounts []runtime.Mount, complaint string) *ui.Problem {
	var unseen string
	for _, mount := range mounts {
		if mount.Type == "" && strings.Contains(complaint, mount.Source) && disk.Exists(mount.Source) && len(mount.Source) > len(unseen) {
			unseen = mount.Source
		}
	}
	if unseen == "" {
		return nil
	}
	lines := strings.Split(complaint, "\n")
	said := lines[max(0, slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, unseen) }))]
	if b.engine.Info.Elsewhere != "" {
		return ui.Fail("%s is set to use %s, which cannot see %s", b.engine.Name, b.engine.Info.Elsewhere, unseen).Hint(remoteHint)
	}
	if b.engine.Info.Snap {
		return ui.Fail("docker is installed as a snap, which cannot see %s:\n%s", unseen, said).
			Hint("move that folder below your home folder, or replace the snap with your distribution's docker package")
	}
	return ui.Fail("%s cannot mount %s, which exists on this machine:\n%s", b.engine.Name, unseen, said).
		Hint("if the engine runs in a VM, share that folder with it (Docker Desktop: Settings > Resources > File sharing; " +
			"podman: podman machine init --volume; colima: --mount), or move it below your home folder")
}
