package launch

import (
	"cmp"
	"context"

	"agentbox/internal/backend"
	"agentbox/internal/image"
	"agentbox/launcher/internal/agents"
	"agentbox/launcher/internal/devsetup"
	"agentbox/launcher/internal/plan"
	"agentbox/launcher/internal/spec"
	"agentbox/runtime"
)

// Preview is a launch that is only looked at, as if its box were new. It changes nothing.
type Preview struct{ launch *launch }

// Preview resolves a request.
func (l Launcher) Preview(ctx context.Context, request spec.Request) (Preview, error) {
	l.Host = l.Host.ForDryRun()
	a, err := l.resolve(ctx, request)
	return Preview{a}, err
}

// Spec returns the resolved request.
func (p Preview) Spec() *spec.Spec { return p.launch.spec }

// Devcontainer returns the launch's, or nil.
func (p Preview) Devcontainer() *devsetup.Devcontainer { return p.launch.dev }

// PlanOn fails if the container could not be planned for a backend.
func (p Preview) PlanOn(ctx context.Context, on backend.Backend) (err error) {
	a := p.launch
	a.box = a.Host.Peek(a.spec.Box.ID, nil)
	a.box.Backend, a.target.Box = on, a.box
	if err := a.workspace.Observe(ctx, a.box, a.spec); err != nil {
		return err
	}
	if err := a.chooseImage(ctx); err != nil {
		return err
	}
	a.planned, err = plan.Make(a.spec, a.observe())
	return err
}

// Container returns the container that PlanOn has planned.
func (p Preview) Container() runtime.Spec { return p.launch.planned.Spec }

// Missing names the parts of the user's set-up for the agent that would not work in the box. It comes after PlanOn has succeeded.
func (p Preview) Missing(programs agents.Programs, sharesLoopback *bool) []string {
	observed := p.launch.observe()
	observed.Programs = programs
	observed.Findings.SharesLoopback = cmp.Or(sharesLoopback, observed.Findings.SharesLoopback)
	planned, _ := plan.Make(p.launch.spec, observed)
	return planned.Missing
}

// Image returns the image's source and its builder. It comes after PlanOn, whether that has failed or not.
func (p Preview) Image() (image.Source, *image.Builder) {
	return p.launch.source, p.launch.newBuilder()
}
