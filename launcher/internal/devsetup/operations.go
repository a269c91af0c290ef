package devsetup

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"

	"agentbox/devcontainer"
	"agentbox/internal/features"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
)

// FetchFeatures is the operation that downloads the features that the cache lacks or, with Refresh, all of them.
type FetchFeatures struct {
	Devcontainer *Devcontainer
	ExtraCAs     []byte
	Refresh      bool
}

func (f FetchFeatures) Describe() []string {
	if ids := f.Devcontainer.Unfetched(); len(ids) > 0 {
		return []string{"fetch the features " + strings.Join(ids, ", ")}
	}
	return nil
}

func (f FetchFeatures) Apply(ctx context.Context, t *apply.Target) error {
	host := t.Box.Host
	return f.Devcontainer.fetchFeatures(ctx, features.Cache{Dir: host.Dirs.Cache, Streams: host.Streams, ExtraCAs: f.ExtraCAs, Refresh: f.Refresh})
}

// Initialize is the operation that runs initializeCommand. It runs in the user's checkout, since the worktree's scripts are the agent's.
type Initialize struct {
	Devcontainer *Devcontainer
	ExtraCAs     []byte
}

func (i Initialize) Describe() []string { return DescribeSteps(i.Devcontainer.Initialize) }

func (i Initialize) Apply(ctx context.Context, t *apply.Target) error {
	d := i.Devcontainer
	for _, step := range d.Initialize {
		var running sync.WaitGroup
		errs := make([]error, len(step.Commands))
		for index, command := range step.Commands {
			d.host.Streams.Say("%s, on this machine: %s", step.Stage, command.Title)
			running.Go(func() { errs[index] = d.runOnHost(ctx, step, command) })
		}
		running.Wait()
		if err := errors.Join(errs...); err != nil {
			return err
		}
	}
	// The commands may have made a feature, a Dockerfile, a compose file or a file of variables.
	if err := (FetchFeatures{Devcontainer: d, ExtraCAs: i.ExtraCAs}).Apply(ctx, t); err != nil {
		return err
	}
	return d.obtainConsent(ctx)
}

func (d *Devcontainer) runOnHost(ctx context.Context, step devcontainer.Step, command devcontainer.Command) error {
	// Values from the host go in by the environment, and so stay out of argv and -v.
	var script Script
	line := "exec " + script.Words(command.Words)
	env := os.Environ()
	for i, secret := range script.Secrets {
		env = append(env, secretName(i)+"="+secret)
	}
	streams := d.host.Streams
	shell := proc.Command{Name: "/bin/sh", Args: []string{"-c", line}, Env: env, Dir: d.File.Project, Stdout: streams.Err, Stderr: streams.Err}
	if streams.CanAsk() {
		shell.Stdin = streams.In
	}
	err := d.host.Runner.Run(ctx, shell)
	if exit, ok := errors.AsType[*proc.ExitError](err); ok {
		return ui.Fail("%s failed with status %d: %s", step.Stage, exit.Status, command.Title).
			Hint("run it in %s to see why, or pass --no-lifecycle", shell.Dir)
	}
	return err
}
