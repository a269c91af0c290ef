package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"agentbox/internal/daemon"
	"agentbox/internal/task"
	"agentbox/internal/ui"
)

type daemonCmd struct {
	Start  daemonStartCmd  `cmd:"" help:"start the daemon, or change how many tasks it runs at once"`
	Stop   daemonStopCmd   `cmd:"" help:"stop the daemon; running tasks continue, and queued tasks wait"`
	Status daemonStatusCmd `cmd:"" help:"show whether the daemon is running, and exit with status 1 if it is not"`
}

func (daemonCmd) description() string {
	return "The daemon is the background process that starts queued tasks. It starts by itself when you submit a task."
}

func (daemonCmd) Help() string { return "agentbox task daemon start --parallel 4" }

type daemonStartCmd struct {
	Parallel   *int `placeholder:"N" help:"run up to N tasks at once, and remember that number (default 2); each Kubernetes cluster has a count of its own"`
	Kubernetes bool `help:"apply --parallel only to Kubernetes clusters, and not to the tasks on podman or docker"`
}

func (daemonStartCmd) Help() string { return "agentbox task daemon start --parallel 4" }

func (c *daemonStartCmd) Run(ctx context.Context, a *app) error {
	store := task.In(a.dirs.State)
	switch {
	case c.Parallel != nil && (*c.Parallel < 1 || *c.Parallel > task.MaxParallel):
		return ui.Usage("--parallel: %d is not from 1 to %d", *c.Parallel, task.MaxParallel).
			Hint("to pause the queue, run `agentbox task daemon stop`")
	case a.grammar.DryRun:
		a.Say("would start the daemon, with %s", c.describeLimit(*cmp.Or(c.Parallel, new(store.Parallel(c.Kubernetes)))))
		return nil
	case c.Parallel != nil:
		if err := store.SetParallel(c.Kubernetes, *c.Parallel); err != nil {
			return err
		}
	}
	status, err := daemon.Client{Dirs: a.dirs}.Start(ctx)
	if err == nil {
		a.Say("the daemon is running as process %d, with %s", status.PID, c.describeLimit(store.Parallel(c.Kubernetes)))
	}
	return err
}

func (c *daemonStartCmd) describeLimit(parallel int) string {
	limit := ui.Count(parallel, "task") + " at once"
	if c.Kubernetes {
		return limit + " on each Kubernetes cluster"
	}
	return limit
}

type daemonStopCmd struct{}

func (daemonStopCmd) Help() string { return "agentbox task daemon stop" }

func (c *daemonStopCmd) Run(ctx context.Context, a *app) error {
	if a.grammar.DryRun {
		a.Say("would stop the daemon")
		return nil
	}
	switch err := (daemon.Client{Dirs: a.dirs}).Stop(ctx); {
	case errors.Is(err, daemon.ErrDown):
		a.Say("%v", err)
	case err != nil:
		return err
	default:
		a.Say("stopped the daemon; running tasks continue, and submitting a task starts the daemon again")
	}
	return nil
}

type daemonStatusCmd struct {
	JSON bool `help:"print JSON"`
}

func (daemonStatusCmd) Help() string { return "agentbox task daemon status --json" }

func (c *daemonStatusCmd) Run(a *app) error {
	status, err := daemon.Client{Dirs: a.dirs}.Status()
	if err != nil && !errors.Is(err, daemon.ErrDown) {
		return err
	}
	store := task.In(a.dirs.State)
	shown := struct {
		Running bool `json:"running"`
		daemon.Status
		Parallel  int `json:"parallel"`
		OnCluster int `json:"parallel_kubernetes"`
	}{Running: err == nil, Status: status, Parallel: store.Parallel(false), OnCluster: store.Parallel(true)}
	if !shown.Running {
		a.status = ui.StatusFailure
	}
	switch {
	case c.JSON:
		return ui.JSON(a.Streams, shown)
	case shown.Running:
		_, err = fmt.Fprintf(a.Out, "running as process %d, with %s at once\n", status.PID, ui.Count(shown.Parallel, "task"))
	default:
		_, err = fmt.Fprintln(a.Out, "not running")
	}
	return err
}
