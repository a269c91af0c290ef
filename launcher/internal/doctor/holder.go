package doctor

import (
	"context"
	"slices"
	"time"

	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/health"
	"agentbox/internal/image"
	"agentbox/launcher/internal/launch"
)

// tryHolder starts a container like a task's and removes it again, since only a real one shows what a cluster allows and enforces.
func (d *doctor) tryHolder(ctx context.Context, preview launch.Preview, on backend.Backend, holder backend.Holder) {
	source, builder := preview.Image()
	wanted, err := builder.Lookup(source)
	if err == nil {
		wanted.Ready = false
		wanted, err = builder.Ensure(ctx, wanted, false)
	}
	if err != nil {
		d.report.Fail("image", err)
		return
	}
	d.report.OK("image", "%s: built", source.Name())
	trial := preview.Container()
	trial.Name, trial.Image, trial.Deadline = "agentbox-doctor-"+disk.RandomName(), wanted.Tag, time.Hour
	trial.Mounts, trial.Workdir, trial.Entry = nil, "", image.Script(":")
	defer func() { _ = on.Remove(context.WithoutCancel(ctx), trial.Name) }()
	if err := holder.Create(ctx, trial, d.host.Streams.Say); err != nil {
		d.report.Fail("trial", err)
		return
	}
	d.report.OK("trial", "the image was pushed and pulled, and runs within the limits")
	if err := on.Do(ctx, backend.Start{Container: trial.Name, Detach: true}); err != nil {
		d.report.Fail("isolation", err)
	} else if !slices.ContainsFunc(d.report, func(check health.Check) bool { return check.Name == "isolation" }) { // the user may have waived it
		d.report.OK("isolation", "the trial could not connect to the cluster's own addresses")
	}
}
