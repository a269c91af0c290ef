package runtime

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/proc"
)

// Labels on the engine objects that agentbox makes.
const (
	// LabelBox holds a box's ID.
	LabelBox = "agentbox.box"
	// LabelState stands for the state folder that knows the box.
	LabelState = "agentbox.state"
	// LabelServes holds the ID of the box that a service belongs to.
	LabelServes = "agentbox.serves"
	// LabelHelper marks a short-lived container, such as an installer.
	LabelHelper = "agentbox.helper"
)

// Container is a container as the engine lists it.
type Container struct {
	Name, Box, State string
	// Running is also true while it is paused.
	Running bool
	// Failed is true if it has ended with a status other than 0.
	Failed bool
}

// Containers lists all containers that carry a label, given as NAME=VALUE.
func (e *Engine) Containers(ctx context.Context, label string) ([]Container, error) {
	return e.list(ctx, "label="+label)
}

// FindContainer returns the container of that name, whoever made it, or nil.
func (e *Engine) FindContainer(ctx context.Context, name string) (*Container, error) {
	containers, err := e.list(ctx, "name="+name)
	if i := slices.IndexFunc(containers, func(c Container) bool { return c.Name == name }); i >= 0 {
		return &containers[i], nil
	}
	return nil, err
}

// listedContainer is an entry of podman's `ps --format json`.
type listedContainer struct {
	Names         []string
	Labels        map[string]string
	State, Status string
}

// dockerListFormat makes docker print a listedContainer. Its own JSON joins the labels into one
// ambiguous string, and has the daemon add up the size of every container.
const dockerListFormat = `{"Names":[{{json .Names}}],"State":{{json .State}},"Status":{{json .Status}},"Labels":{` +
	`"` + LabelBox + `":{{json (.Label "` + LabelBox + `")}},"` + LabelState + `":{{json (.Label "` + LabelState + `")}}}}`

func (e *Engine) list(ctx context.Context, filter string) ([]Container, error) {
	format := dockerListFormat
	if e.Info.Podman {
		format = "json"
	}
	entries, err := queryList[listedContainer](ctx, e, "ps", "--all", "--filter", filter, "--format", format)
	var containers []Container
	for _, entry := range entries {
		if len(entry.Names) == 0 {
			continue
		}
		// Docker gives the exit status only as part of this text.
		exitedBadly := strings.HasPrefix(entry.Status, "Exited") && !strings.HasPrefix(entry.Status, "Exited (0)")
		containers = append(containers, Container{
			Name: entry.Names[0], Box: entry.Labels[LabelBox], State: entry.Labels[LabelState],
			Running: entry.State == "running" || entry.State == "paused",
			Failed:  entry.State == "restarting" || exitedBadly,
		})
	}
	return containers, err
}

// Stop ends a container's processes, giving them some time to do so themselves.
func (e *Engine) Stop(ctx context.Context, name string, grace time.Duration) error {
	_, err := e.output(ctx, "stop", "-t", strconv.Itoa(int(grace.Seconds())), name)
	if err != nil {
		if container, findErr := e.FindContainer(ctx, name); findErr == nil && (container == nil || !container.Running) {
			return nil
		}
	}
	return err
}

// Pause freezes all of a container's processes.
func (e *Engine) Pause(ctx context.Context, name string) error {
	if e.Info.Rootless && e.Info.CgroupVersion == "1" {
		return errors.ErrUnsupported
	}
	return e.Call(ctx, []string{"pause", name})
}

// Unpause undoes Pause.
func (e *Engine) Unpause(ctx context.Context, name string) error {
	return e.Call(ctx, []string{"unpause", name})
}

// Remove kills and removes a container if there is one, and returns when its name is free.
func (e *Engine) Remove(ctx context.Context, name string) error {
	args := appendIf([]string{"rm", "--force", "--volumes"}, e.Info.Podman, "--time=0")
	_, err := e.output(ctx, append(args, name)...)
	if err != nil && e.Info.Podman { // podman may have found out only in that call that the container's conmon has died
		_, err = e.output(ctx, append(args, name)...)
	}
	// Docker refuses while its own --rm is at work.
	for deadline := time.Now().Add(30 * time.Second); err != nil && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if container, findErr := e.FindContainer(ctx, name); container == nil {
			return findErr
		}
	}
	return err
}

// Call runs the engine with arguments from one of the Args methods, and waits for it.
func (e *Engine) Call(ctx context.Context, args []string) error {
	_, err := e.output(ctx, args...)
	return err
}

// RunHelper runs a throwaway container to its end. If ctx is cancelled, the container is removed.
func (e *Engine) RunHelper(ctx context.Context, spec Spec, stdin io.Reader, stdout, stderr io.Writer) error {
	if spec.Hardened {
		if err := e.CheckHardening(ctx, spec.Image); err != nil {
			return err
		}
	}
	return e.runHelper(ctx, spec, stdin, stdout, stderr)
}

func (e *Engine) runHelper(ctx context.Context, spec Spec, stdin io.Reader, stdout, stderr io.Writer) error {
	spec.Name = "agentbox-helper-" + disk.RandomName()
	spec.Labels = append(slices.Clone(spec.Labels), LabelHelper+"=1")
	command := e.command(e.RunArgs(spec, false)...)
	command.Stdin, command.Stdout, command.Stderr = stdin, stdout, stderr
	command.OwnSession = true

	// A cancel does not kill the client. If the client were killed while it makes the container, the container would stay behind.
	uncancelled := context.WithoutCancel(ctx)
	done := make(chan error, 1)
	go func() { done <- e.runner.Run(uncancelled, command) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	for range 20 {
		_ = e.Remove(uncancelled, spec.Name)
		select {
		case err := <-done:
			return errors.Join(context.Cause(ctx), err)
		case <-time.After(250 * time.Millisecond):
		}
	}
	return context.Cause(ctx)
}

// Client starts the engine with arguments from one of the Args methods, on the streams of client.
func (e *Engine) Client(ctx context.Context, args []string, client proc.Command) (*proc.Process, error) {
	command := e.command(args...)
	client.Name, client.Args = command.Name, command.Args
	client.OwnSession = true
	return e.runner.Start(context.WithoutCancel(ctx), client)
}
