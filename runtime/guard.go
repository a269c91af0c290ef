package runtime

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"os"
	"time"

	"agentbox/internal/proc"
	"agentbox/internal/ui"
)

//go:embed guard.sh
var guardScript string

// cleanUpWait is how long a cancelled build delays agentbox. The guard goes on without agentbox.
const cleanUpWait = 3 * time.Second

// cancelSignal names the signal that makes the engine end a build and remove its containers.
//
// A daemon does both when its client goes away. A local podman that gets SIGINT or SIGTERM exits at
// once, and leaves its containers and the running step. So the guard has podman ignore SIGHUP, and sends
// that to the whole process group. The helper that runs a step answers by killing the step, and podman
// cleans up as after any step that fails.
func (e *Engine) cancelSignal() string {
	if e.Info.Podman && !e.Info.Remote {
		return "HUP"
	}
	return "TERM"
}

// runGuarded runs a build out of reach of the terminal's signals. The build ends if ctx is cancelled
// or agentbox dies.
func (e *Engine) runGuarded(ctx context.Context, build proc.Command, progress io.Writer) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	lifelineReader, lifeline, err := os.Pipe()
	if err != nil {
		return err
	}
	defer lifeline.Close()
	defer lifelineReader.Close()
	output, outputWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer output.Close()

	commandLine := append([]string{build.Name}, build.Args...)
	if e.runner.Trace != nil {
		fmt.Fprintln(e.runner.Trace, "+", ui.EscapeLine(ui.Quote(commandLine...)))
	}
	process, err := proc.Runner{}.Start(context.WithoutCancel(ctx), proc.Command{
		Name: "/bin/sh", Args: append([]string{"-c", guardScript, "guard", e.cancelSignal()}, commandLine...), Env: build.Env,
		Stdout: outputWriter, Stderr: outputWriter, Files: []*os.File{lifelineReader, output}, OwnSession: true,
	})
	_ = outputWriter.Close()
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- awaitBuild(process, build.Name, output, progress) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	_ = lifeline.Close()
	defer proc.Protect()()
	select {
	case <-ended: //nolint:errcheck // the build was meant to fail
	case <-time.After(cleanUpWait):
	}
	return context.Cause(ctx)
}

// awaitBuild copies a build's output until the build has ended.
func awaitBuild(process *proc.Process, name string, output io.Reader, progress io.Writer) error {
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(progress, output)
	}()
	status, err := process.Wait()
	select {
	case <-copied:
	case <-time.After(5 * time.Second): // a process that the engine has left running holds the pipe
	}
	if err == nil && status != 0 {
		return &proc.ExitError{Name: name, Status: status}
	}
	return err
}
