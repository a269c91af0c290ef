package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// Finder turns references into backends.
type Finder runtime.Finder

// Choose does not contact the cluster.
func (f Finder) Choose(ctx context.Context, reference string) (chosen backend.Backend, passedOver, err error) {
	settings, err := parseReference(reference)
	if err != nil {
		return nil, nil, err
	}
	builder, passedOver, err := backend.Engines(f).Choose(ctx, settings.Engine)
	if err != nil {
		return nil, passedOver, err
	}
	return &cluster{Backend: builder, kubectl: kubectl{Settings: settings, runner: f.Runner}, placesDir: f.placesDir()}, passedOver, nil
}

// Installed is always true. A Pod goes on without kubectl, so its box must not be taken for ended.
func (Finder) Installed(string) bool { return true }

// Names has only Name.
func (Finder) Names() []string { return []string{Name} }

func (f Finder) placesDir() string { return filepath.Join(f.CacheDir, "clusters") }

// Used has a reference for each namespace in which a Pod has been made.
func (f Finder) Used() (references []string) {
	for _, file := range disk.List(f.placesDir()) {
		if reference, err := os.ReadFile(file); err == nil {
			references = append(references, string(reference))
		}
	}
	return references
}

// cluster is a namespace as a backend.Holder. Images, helpers and lasting volumes are those of the Backend that it embeds.
type cluster struct {
	backend.Backend
	kubectl
	placesDir string
	// podNames maps a container's name to that of its Pod.
	podNames sync.Map
}

func (c *cluster) rememberPlace() error {
	return disk.WriteIfChanged(filepath.Join(c.placesDir, disk.HashName(c.kubeconfig, c.Context, c.Namespace, c.client)), []byte(c.Reference()))
}

func (c *cluster) Name() string             { return Name }
func (c *cluster) Reference() string        { return c.Settings.Reference() }
func (c *cluster) Builder() backend.Backend { return c.Backend }

func (c *cluster) Capabilities() backend.Capabilities {
	builder := c.Backend.Capabilities()
	return backend.Capabilities{
		Arch: builder.Platform, Platform: builder.Platform, ScratchDir: builder.ScratchDir,
		Elsewhere: c.Place(), LimitsMemory: true, LimitsCPU: true, ReservesLimits: true, HoldsVolumes: true,
	}
}

// UserOn keeps the caller's ids if it can, so that a task's image is the one that local boxes have.
func (c *cluster) UserOn(_ string, caller runtime.User) runtime.User {
	const usual = 1000
	return runtime.User{UID: cmp.Or(caller.UID, usual), GID: cmp.Or(caller.GID, usual)}
}

func (c *cluster) CheckHardening(context.Context, string) error            { return nil }
func (c *cluster) ExplainMountFailure([]runtime.Mount, string) *ui.Problem { return nil }
func (c *cluster) Logs(context.Context, string) string                     { return "" }
func (c *cluster) Pause(context.Context, string) error                     { return errors.ErrUnsupported }
func (c *cluster) Unpause(context.Context, string) error                   { return errors.ErrUnsupported }

func (c *cluster) Do(ctx context.Context, call backend.Call) error {
	switch call := call.(type) {
	case backend.Run:
		if err := c.Create(ctx, call.Spec, func(string, ...any) {}); err != nil {
			return err
		}
		return c.Do(ctx, backend.Start{Container: call.Spec.Name})
	case backend.Start:
		podName, err := c.podName(ctx, call.Container)
		if err != nil {
			return err
		}
		return c.start(ctx, podName)
	case backend.Exec:
		podName, err := c.podName(ctx, call.Container)
		if err != nil {
			return err
		}
		return c.exec(ctx, podName, boxContainer, call.Command, nil, nil)
	}
	return ui.Fail("on Kubernetes, a task cannot have services").Hint("leave out --with")
}

// Connect takes only an Exec. A task's screen comes over the link, which is one.
func (c *cluster) Connect(ctx context.Context, call backend.Call, streams proc.Command) (backend.Client, error) {
	exec, isExec := call.(backend.Exec)
	if !isExec || exec.Terminal {
		return nil, ui.Fail("cannot reach the agent's screen in that Pod right now").Hint("try again in a moment, or read `agentbox task logs`")
	}
	podName, err := c.podName(ctx, exec.Container)
	if err != nil {
		return nil, err
	}
	command := c.command(c.execArgs(podName, boxContainer, streams.Stdin != nil, exec.Command)...)
	command.Stdin, command.Stdout, command.Stderr = streams.Stdin, streams.Stdout, streams.Stderr
	process, err := c.runner.Start(context.WithoutCancel(ctx), command)
	if err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", program, err)
	}
	return process, nil
}

func (c *cluster) CommandLine(backend.Call) []string {
	return append([]string{program}, c.command("create", "--raw", c.path("pods"), "--filename=-").Args...)
}
