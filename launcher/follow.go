package launcher

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/proc"
	"agentbox/internal/tty"
)

const (
	resumeFile = "terminal-modes"
	// belowTheScreen keeps agentbox's words out of what a program has drawn below its cursor.
	belowTheScreen = "\x1b[999B\r\n"
)

// client is a call of the engine that connects the user to a run.
type client struct {
	run       run
	container string
	args      []string
	terminal  bool
	// rejoin is true if the run began earlier.
	rejoin bool
	// wake is true if an idle container waits for a line to begin the run.
	wake bool
	// endsEarly is true if the run marks the end of its output.
	endsEarly bool
	// onBegin is called once the run has begun.
	onBegin func()
}

// outcome is how a client ended.
type outcome struct {
	begun bool
	// left is true if the user went and the run goes on.
	left bool
	// justBegun is true if the user went at once, by --detach.
	justBegun bool
	// signalled is true if agentbox has passed on a signal.
	signalled bool
	// cutOff is true if the client lost its output, and so may have ended before its container.
	cutOff bool
	// lostOutput is true unless the reason was a reader that has gone.
	lostOutput bool
	// status is the client's exit status, or agentbox's own after left.
	status int
	// complaint is what the engine said, if that was not shown.
	complaint string
}

// follower is the state of one client.
type follower struct {
	client
	outcome
	box     *box
	process *proc.Process
	bridge  *tty.Bridge
	stderr  *heldWriter
	early   earlyEnd
	// pending is a signal that came before the run began.
	pending syscall.Signal
	giveUp  <-chan time.Time
}

// follow runs the client to its end, passing on keys, size and signals.
func (b *box) follow(ctx context.Context, c client) (outcome, error) {
	defer proc.Protect()()
	if ctx.Err() != nil {
		return outcome{}, context.Cause(ctx)
	}
	ctx = context.WithoutCancel(ctx)
	f := &follower{client: c, box: b, stderr: &heldWriter{}}
	if err := f.start(ctx); err != nil {
		return outcome{}, err
	}
	f.wait(ctx)
	if f.bridge != nil {
		if resume := f.bridge.Close(); f.left {
			_ = disk.Write(b.folder.Path(resumeFile), resume, 0o600)
			_, _ = b.Streams.Out.WriteString(belowTheScreen)
		}
	}
	for _, relay := range f.early.relays {
		if err := relay.lost.Load(); err != nil {
			if f.cutOff = true; !errors.Is(err, syscall.EPIPE) {
				f.lostOutput = true
				b.Streams.Warn("some of the output is lost: %v", err)
			}
		}
	}
	f.complaint = strings.TrimSpace(f.stderr.held.String())
	if !f.begun && f.pending != 0 {
		return f.outcome, proc.Interrupted{Signal: f.pending}
	}
	return f.outcome, nil
}

func (f *follower) start(ctx context.Context) (err error) {
	streams := f.box.Streams
	command := proc.Command{Stdin: streams.In, Stdout: streams.Out, Stderr: f.stderr}
	if f.terminal {
		screen := newMarkFilter(streams.Out, f.run)
		f.early.marks = []*markFilter{screen}
		options := tty.Options{Detachable: f.run.main, Output: screen}
		if f.rejoin {
			options.Resume, _ = os.ReadFile(f.box.folder.Path(resumeFile))
		}
		if f.bridge, err = tty.Open(streams.In, streams.Out, options); err != nil {
			return err
		}
		command.Stdin, command.Stdout, command.OwnTerminal = f.bridge.Program(), f.bridge.Program(), true
	}
	if f.endsEarly {
		err = f.early.connect(f.run, f.terminal, &command)
	}
	if err == nil {
		f.process, err = f.box.engine.Client(ctx, f.args, command)
	}
	f.early.begin(f.run, f.process)
	switch {
	case f.bridge == nil:
	case err != nil:
		f.bridge.Close()
	default:
		f.bridge.Begin()
		if f.wake {
			f.bridge.Type("\n")
		}
		if f.rejoin {
			f.bridge.Redraw()
		}
	}
	return err
}

func (f *follower) wait(ctx context.Context) {
	exited := make(chan int, 1)
	go func() {
		status, _ := f.process.Wait()
		for _, relay := range f.early.relays {
			relay.drain()
		}
		exited <- status
	}()
	var left <-chan tty.Departure
	if f.bridge != nil {
		left = f.bridge.Left()
	}
	started := time.Now()
	var over <-chan struct{}
	if f.endsEarly {
		stop := make(chan struct{})
		defer close(stop)
		over = f.early.watch(stop)
	}
	for {
		if f.endsEarly && !f.begun {
			f.early.init.Look()
		}
		var poll <-chan time.Time
		if !f.checkBegun(ctx) {
			// Less often on a machine that is busy.
			poll = time.After(min(max(10*time.Millisecond, time.Since(started)/12), 50*time.Millisecond))
		}
		select {
		case <-poll:
		case <-f.giveUp:
			f.process.Kill()
		case signal := <-f.box.Signals:
			f.signal(ctx, signal)
		case how := <-left:
			if how == tty.Detached {
				f.leave(0)
			} else {
				f.signal(ctx, syscall.SIGHUP)
			}
		case <-over:
			if over = nil; f.checkBegun(ctx) && !f.left && f.handOver(ctx) == nil {
				return
			}
		case status := <-exited:
			f.checkBegun(ctx)
			if !f.left {
				f.status = status
			}
			return
		}
	}
}

func (f *follower) handOver(ctx context.Context) error {
	if f.bridge == nil {
		return f.early.handOver(ctx, f.run, nil)
	}
	return f.bridge.HandOver(func(terminal *os.File) error { return f.early.handOver(ctx, f.run, terminal) })
}

func (f *follower) checkBegun(ctx context.Context) bool {
	if f.begun || !f.rejoin && !f.run.begun() {
		return f.begun
	}
	f.begun, f.giveUp = true, nil
	f.run.remove(".env")
	f.onBegin()
	if f.bridge != nil {
		f.bridge.TakeOver()
	} else {
		f.stderr.release(f.box.Streams.Err)
	}
	if f.pending != 0 {
		f.signal(ctx, f.pending)
	}
	return true
}

func (f *follower) signal(ctx context.Context, signal syscall.Signal) {
	switch {
	case !f.checkBegun(ctx):
		// The client stays: killed while the container is being made, it would leave that behind.
		if f.pending == 0 {
			f.pending, f.giveUp = signal, time.After(10*time.Second)
			f.run.withdraw()
		} else {
			f.process.Kill()
		}
	case signal == syscall.SIGHUP && f.terminal && f.run.main:
		f.leave(proc.Interrupted{Signal: signal}.Status())
	default:
		f.signalled = true
		go f.box.sendSignal(ctx, f.container, f.run, signal)
	}
}

func (f *follower) leave(status int) {
	if !f.left {
		f.left, f.status = true, status
		f.process.Kill()
	}
}

// sendSignal asks a run's entry script to signal its command.
func (b *box) sendSignal(ctx context.Context, container string, r run, signal syscall.Signal) {
	names := map[syscall.Signal]string{syscall.SIGINT: "USR1", syscall.SIGQUIT: "USR2", syscall.SIGTERM: "TERM", syscall.SIGHUP: "HUP"}
	pid, known := r.pid()
	if r.main && (b.record == nil || b.record.Container == nil || b.record.Container.Devcontainer == "") { // which may have an init
		pid, known = 1, true
	}
	if known { // It fails only if the run has ended meanwhile.
		_ = b.callBeside(ctx, container, image.Bash, "-c", "kill -s "+names[signal]+" "+strconv.Itoa(pid))
	}
}

// heldWriter keeps back what the engine says, so that a start that is tried again stays quiet.
type heldWriter struct {
	mu   sync.Mutex
	held bytes.Buffer
	out  io.Writer
}

func (w *heldWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.out != nil {
		return w.out.Write(p)
	}
	return w.held.Write(p)
}

func (w *heldWriter) release(out io.Writer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.out = out
	_, _ = w.held.WriteTo(out)
}
