package backendtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/runtime"
)

// Process is a program in a fake container.
type Process struct {
	// Spec is the container's. Command is its Entry, or the command of an exec.
	Spec    runtime.Spec
	Command []string
	// Stdin may be nil.
	Stdin  io.Reader
	Stdout io.Writer
	// Stopped is closed when the process is to end.
	Stopped <-chan struct{}
}

type container struct {
	spec runtime.Spec
	// main is nil until the first start.
	main *client
	stop func()
	// stopped is for the processes of the present start.
	stopped <-chan struct{}
}

func (c *container) running() bool {
	select {
	case <-c.main.ended:
		return false
	default:
		return true
	}
}

// client is the end of a process.
type client struct {
	ended  chan struct{}
	status int
}

func (c *client) Wait() (int, error) {
	<-c.ended
	return c.status, nil
}

// Kill does nothing, as the fake has no client apart from its processes.
func (*client) Kill() {}

func endedWith(status int) *client {
	c := &client{ended: make(chan struct{}), status: status}
	close(c.ended)
	return c
}

// spawn runs Program. It calls atEnd with the lock held, just before the process counts as ended.
func (f *Fake) spawn(c *container, command []string, streams proc.Command, atEnd func()) *client {
	process := Process{Spec: c.spec, Command: command, Stdin: streams.Stdin, Stdout: streams.Stdout, Stopped: c.stopped}
	if process.Stdout == nil {
		process.Stdout = io.Discard
	}
	started := &client{ended: make(chan struct{})}
	go func() {
		started.status = f.Program(process)
		f.mu.Lock()
		defer f.mu.Unlock()
		atEnd()
		close(started.ended)
	}()
	return started
}

func (f *Fake) create(spec runtime.Spec) (*container, error) {
	if f.containers[spec.Name] != nil {
		return nil, fmt.Errorf("the name %s is in use", spec.Name)
	}
	if _, exists := f.images[spec.Image]; !exists {
		return nil, fmt.Errorf("no such image: %s", spec.Image)
	}
	for _, mount := range spec.Mounts {
		if mount.Type == "" && !disk.Exists(mount.Source) {
			return nil, fmt.Errorf("%s does not exist", mount.Source)
		}
		if mount.Type == backend.Volume && mount.Source != "" && !slices.Contains(f.volumes, mount.Source) {
			f.volumes = append(f.volumes, mount.Source)
		}
	}
	f.containers[spec.Name] = &container{spec: spec}
	return f.containers[spec.Name], nil
}

func (f *Fake) startMain(c *container, streams proc.Command, detach bool) *client {
	if c.main == nil || !c.running() {
		stopped := make(chan struct{})
		c.stopped, c.stop = stopped, sync.OnceFunc(func() { close(stopped) })
		c.main = f.spawn(c, c.spec.Entry, streams, func() {
			c.stop()
			if !c.spec.Keep {
				delete(f.containers, c.spec.Name)
			}
		})
	}
	if detach {
		return endedWith(0)
	}
	return c.main
}

// begin starts a call. The lock is held.
func (f *Fake) begin(call backend.Call, streams proc.Command) (*client, error) {
	switch call := call.(type) {
	case backend.RunService:
		call.Spec.Keep = true
		return f.begin(backend.Run{Spec: call.Spec, Detach: true}, streams)
	case backend.Run:
		c, err := f.create(call.Spec)
		if err != nil {
			return nil, err
		}
		return f.startMain(c, streams, call.Detach), nil
	case backend.Start:
		if c := f.containers[call.Container]; c != nil {
			return f.startMain(c, streams, call.Detach), nil
		}
	case backend.Attach:
		if c := f.containers[call.Container]; c != nil && c.running() {
			return c.main, nil
		}
	case backend.Exec:
		if c := f.containers[call.Container]; c != nil && c.running() {
			return f.spawn(c, call.Command, streams, func() {}), nil
		}
	}
	return nil, errors.New("no such container, or it is not running")
}

// Connect reports a failure as an engine's client does: on standard error, and by its exit status.
func (f *Fake) Connect(_ context.Context, call backend.Call, streams proc.Command) (backend.Client, error) {
	const engineFailure = 125
	var started *client
	err := f.call(callName(call), func() (err error) {
		started, err = f.begin(call, streams)
		return err
	})
	if complain(streams.Stderr, err) != nil {
		started = endedWith(engineFailure)
	}
	return started, nil
}

// complain writes a failure where an engine's client would, and returns it. Both arguments may be nil.
func complain(stderr io.Writer, err error) error {
	if stderr != nil && err != nil {
		fmt.Fprintln(stderr, err)
	}
	return err
}

func callName(call backend.Call) string {
	return strings.TrimPrefix(fmt.Sprintf("%T", call), "backend.")
}

func (f *Fake) CommandLine(call backend.Call) []string { return []string{"fake", callName(call)} }

func (f *Fake) runToEnd(method string, call backend.Call, streams proc.Command) error {
	var started *client
	err := f.call(method, func() (err error) {
		started, err = f.begin(call, streams)
		return err
	})
	if err != nil {
		return complain(streams.Stderr, err)
	}
	if status, _ := started.Wait(); status != 0 {
		return &proc.ExitError{Name: f.Name(), Status: status}
	}
	return nil
}

func (f *Fake) Do(_ context.Context, call backend.Call) error {
	return f.runToEnd(callName(call), call, proc.Command{})
}

func (f *Fake) RunHelper(_ context.Context, spec runtime.Spec, stdin io.Reader, stdout, stderr io.Writer) error {
	spec.Name = "helper-" + disk.RandomName()
	return f.runToEnd("RunHelper", backend.Run{Spec: spec}, proc.Command{Stdin: stdin, Stdout: stdout, Stderr: stderr})
}

func (c *container) describe() runtime.Container {
	labels, running := parseLabels(c.spec.Labels), c.running()
	return runtime.Container{
		Name: c.spec.Name, Box: labels[runtime.LabelBox], State: labels[runtime.LabelState], Running: running, Failed: !running && c.main.status != 0,
	}
}

func (f *Fake) FindContainer(_ context.Context, name string) (found *runtime.Container, err error) {
	err = f.call("FindContainer", func() error {
		if c := f.containers[name]; c != nil {
			found = new(c.describe())
		}
		return nil
	})
	return found, err
}

func (f *Fake) Containers(_ context.Context, label string) (found []runtime.Container, err error) {
	err = f.call("Containers", func() error {
		for _, c := range f.containers {
			if hasLabel(parseLabels(c.spec.Labels), label) {
				found = append(found, c.describe())
			}
		}
		return nil
	})
	return found, err
}

func (f *Fake) Logs(context.Context, string) string { return "" }

// end stops a container, if there is one, and waits for its main process.
func (f *Fake) end(method, name string, remove bool) error {
	main := endedWith(0)
	err := f.call(method, func() error {
		if c := f.containers[name]; c != nil {
			c.stop()
			main = c.main
		}
		return nil
	})
	_, _ = main.Wait()
	if err == nil && remove {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.containers, name)
	}
	return err
}

func (f *Fake) Stop(_ context.Context, name string, _ time.Duration) error {
	return f.end("Stop", name, false)
}

func (f *Fake) Remove(_ context.Context, name string) error { return f.end("Remove", name, true) }

func (f *Fake) StopAll(ctx context.Context, names []string, grace time.Duration) {
	for _, name := range names {
		_ = f.Stop(ctx, name, grace)
	}
}
