// Package proc is the only place that starts programs.
package proc

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"agentbox/internal/ui"
)

// Runner starts programs, and prints each command line to Trace if that is set.
type Runner struct {
	Trace io.Writer
}

// Command is a program to run. Secrets go in Env or Stdin, never in Args.
type Command struct {
	Name string
	// As is the name that the program sees as its own, if not Name.
	As   string
	Args []string
	Dir  string
	// Env replaces the environment when it is not nil.
	Env            []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Files are inherited too.
	Files []*os.File
	// OwnSession keeps the user's terminal from signalling the program.
	OwnSession bool
	// OwnTerminal gives the program its own session, with Stdin as the controlling terminal.
	OwnTerminal bool
	// WithGroup makes a cancelled context end the program's whole process group.
	WithGroup bool
}

// ExitError is a program's failure.
type ExitError struct {
	Name   string
	Status int
	Stderr string
}

func (e *ExitError) Error() string {
	if e.Stderr == "" {
		return fmt.Sprintf("%s exited with status %d", e.Name, e.Status)
	}
	return e.Stderr
}

// Exited reports whether err is a program's exit with the given status.
func Exited(err error, status int) bool {
	exit, ok := errors.AsType[*ExitError](err)
	return ok && exit.Status == status
}

// Process is a started program.
type Process struct {
	cmd *exec.Cmd
}

// Start starts c. A context that cannot be cancelled marks work that must finish, such as a
// rollback, so that program is also put out of reach of Ctrl-C.
func (r Runner) Start(ctx context.Context, c Command) (*Process, error) {
	r.trace(c)
	cmd := exec.CommandContext(ctx, c.Name, c.Args...)
	cmd.Args[0] = cmp.Or(c.As, c.Name)
	cmd.Dir = c.Dir
	cmd.Env = c.Env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Stdin, c.Stdout, c.Stderr
	cmd.ExtraFiles = c.Files
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: c.OwnSession || c.OwnTerminal || ctx.Done() == nil, Setctty: c.OwnTerminal}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if c.WithGroup {
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	}
	cmd.WaitDelay = 5 * time.Second
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &Process{cmd: cmd}, nil
}

func (r Runner) trace(c Command) {
	if r.Trace != nil {
		fmt.Fprintln(r.Trace, "+", ui.EscapeLine(ui.Quote(append([]string{c.Name}, c.Args...)...)))
	}
}

// Become replaces this process with c, whose Name is a path. It returns only if that fails.
func (r Runner) Become(c Command) error {
	r.trace(c)
	if c.Dir != "" {
		if err := os.Chdir(c.Dir); err != nil {
			return err
		}
	}
	err := syscall.Exec(c.Name, append([]string{cmp.Or(c.As, c.Name)}, c.Args...), c.Env)
	return fmt.Errorf("cannot run %s: %w", c.Name, err)
}

// Wait returns the exit status, which is 128+N after signal N.
func (p *Process) Wait() (int, error) {
	err := p.cmd.Wait()
	if p.cmd.ProcessState == nil {
		return 0, err
	}
	if status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	if _, exited := errors.AsType[*exec.ExitError](err); exited || errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	return p.cmd.ProcessState.ExitCode(), err
}

// Signal does nothing if the program has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill ends the program at once. It does nothing if the program has ended.
func (p *Process) Kill() { _ = p.cmd.Process.Kill() }

// Run runs c to its end. Unless c.Stderr is set, an ExitError carries what the program said there.
func (r Runner) Run(ctx context.Context, c Command) error {
	defer inProgress.program()()
	var stderr bytes.Buffer
	if c.Stderr == nil {
		c.Stderr = &stderr
	}
	process, err := r.Start(ctx, c)
	if err != nil {
		return err
	}
	status, err := process.Wait()
	switch {
	case status == 0 && err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case status == 0:
		return err
	}
	return &ExitError{Name: c.Name, Status: status, Stderr: strings.TrimSpace(stderr.String())}
}

// Output runs c and returns its standard output without the final newline.
func (r Runner) Output(ctx context.Context, c Command) (string, error) {
	var stdout strings.Builder
	c.Stdout = &stdout
	err := r.Run(ctx, c)
	return strings.TrimSuffix(stdout.String(), "\n"), err
}

// Installed reports whether a program of that name is on PATH.
func Installed(name string) bool { return Find(name) != "" }

// Find returns the path of a program on PATH, or "".
func Find(name string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		return ""
	}
	return path
}

// FindIn is Find for a list of folders.
func FindIn(dirs []string, name string) string {
	for _, dir := range dirs {
		if path := Find(dir + "/" + name); path != "" {
			return path
		}
	}
	return ""
}

// Environ returns this process's environment without the variables that drop selects.
func Environ(drop func(name string) bool) []string {
	var kept []string
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); !drop(name) {
			kept = append(kept, entry)
		}
	}
	return kept
}
