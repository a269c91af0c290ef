package session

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

	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/proc"
	"agentbox/internal/tty"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
)

// terminalModesFile, in the box's folder, has the escape sequences that restore a detached session's terminal.
const terminalModesFile = "terminal-modes"

// Connection is a call of the backend that connects the user to a run.
type Connection struct {
	Run       mailbox.Run
	Call      backend.Call
	Container string
	// Program is what the run starts, for the message if the box lacks it.
	Program  string
	Terminal bool
	// Rejoin is true if the run began earlier.
	Rejoin bool
	// Wake is true if an idle container waits for a line of input before it begins the run.
	Wake bool
	// ReturnsEarly is true if the run marks the end of its output, so that agentbox need not wait for the container's removal.
	ReturnsEarly bool
	// view takes the place of Call, if it is set.
	view *view
	// whileStarting, if it is set, is work to do once the call has been made. The run does not begin unless that work succeeds.
	whileStarting func() error
}

func (c Connection) finishPreparing() error {
	if c.whileStarting == nil {
		return nil
	}
	return c.whileStarting()
}

// Outcome is how a connection ended.
type Outcome struct {
	// Begun is false if the entry script never took the request. Complaint is then what the backend said.
	Begun     bool
	Complaint string
	// Status is the exit status of the backend's client or, if the user has left, agentbox's own.
	Status int

	// left is true if the user went and the run goes on. With detached, the user went at once, by --detach.
	left, detached bool
	// signalled is true if agentbox has passed on a signal.
	signalled bool
	// cutOff is true if the client could not write its output, and so may have ended before its container.
	// lostOutput is true unless the reason was a reader that has gone.
	cutOff, lostOutput bool
}

// follower is the state of one connection.
type follower struct {
	Connection
	Outcome
	box     *box.Box
	onBegin func()
	client  backend.Client
	bridge  *tty.Bridge
	// leaveTerminal and leaveTitle undo serveTerminal and showAsAgent.
	leaveTerminal, leaveTitle func()
	stderr                    heldWriter
	early                     earlyReturn
	// pending is a signal that came before the run began, and giveUp is when to stop waiting for the client after that.
	pending syscall.Signal
	giveUp  <-chan time.Time
}

// Follow makes the call and waits for its end. It passes on keys, the terminal's size and signals.
// It calls onBegin once the run has begun.
func Follow(ctx context.Context, b *box.Box, c Connection, onBegin func()) (Outcome, error) {
	unprotect := proc.Protect()
	defer func() { unprotect() }()
	if ctx.Err() != nil {
		return Outcome{}, context.Cause(ctx)
	}
	ctx = context.WithoutCancel(ctx)
	f := &follower{Connection: c, box: b, onBegin: onBegin, leaveTerminal: func() {}, leaveTitle: func() {}}
	defer func() { f.leaveTitle() }()
	if err := f.start(ctx); err != nil {
		f.leaveTerminal()
		return Outcome{}, err
	}
	unprotect() // a signal may still end a preparation that is stuck
	prepareErr := c.finishPreparing()
	unprotect = proc.Protect()
	f.wait(ctx)
	if c.Terminal && c.Run.Main && c.Run.Ended() {
		b.Supervisor().MarkEndSeen()
	}
	f.leaveTerminal()
	if f.bridge != nil {
		modes := f.bridge.Close()
		if f.left {
			_ = disk.Write(b.Folder.Path(terminalModesFile), modes, 0o600)
			_, _ = b.Streams.Out.WriteString(tty.BelowTheScreen)
		}
	}
	for _, relay := range f.early.relays {
		err := relay.lost.Load()
		f.cutOff = f.cutOff || err != nil
		if err != nil && !errors.Is(err, syscall.EPIPE) {
			f.lostOutput = true
			b.Streams.Warn("some of the output is lost: %v", err)
		}
	}
	f.Complaint = strings.TrimSpace(f.stderr.held.String())
	if !f.Begun && f.pending != 0 {
		return f.Outcome, proc.Interrupted{Signal: f.pending}
	}
	return f.Outcome, prepareErr
}

func (f *follower) start(ctx context.Context) (err error) {
	user := f.box.Streams
	streams := proc.Command{Stdin: user.In, Stdout: user.Out, Stderr: &f.stderr}
	if f.Run.Main && !f.Rejoin {
		lock, err := f.box.LockStart()
		if err != nil {
			return err
		}
		defer lock.Close()
		streams.Files = []*os.File{lock}
	}
	if f.Terminal {
		screen := newMarkFilter(user.Out, f.Run)
		f.early.marks = []*markFilter{screen}
		settings := linkOf(f.box)
		isSession := f.box.Record.Session != nil && f.box.Record.Session.Run == f.Run.ID
		options := tty.Options{Detachable: f.Run.Main, Output: screen, Pasting: pasting(f.box, settings.Bridges, isSession)}
		if f.Rejoin && f.view == nil {
			options.Resume, _ = os.ReadFile(f.box.Folder.Path(terminalModesFile))
		}
		if f.bridge, err = tty.Open(user.In, user.Out, options); err != nil {
			return err
		}
		f.leaveTerminal = serveTerminal(f.box, f.bridge)
		if isSession && settings.Keeper != nil && settings.Keeper.Agent {
			f.leaveTitle = showAsAgent(ctx, f.box)
		}
		streams.Stdin, streams.Stdout, streams.OwnTerminal = f.bridge.Program(), f.bridge.Program(), true
	}
	if f.ReturnsEarly {
		err = f.early.connect(f.Run, f.Terminal, &streams)
	}
	if f.view != nil {
		f.client, err = f.view, f.view.connect(f.bridge.Program(), user.Out)
	} else if err == nil {
		f.client, err = f.box.Backend.Connect(ctx, f.Call, streams)
	}
	f.early.begin(f.Run, f.client)
	if f.bridge == nil {
		return err
	}
	if err != nil {
		f.bridge.Close()
		return err
	}
	f.bridge.Begin()
	if f.Wake {
		f.bridge.Type("\n")
	}
	if f.Rejoin && f.view == nil {
		f.bridge.Redraw()
	}
	return nil
}

// exitStatus gives the client's exit status once its output has been passed on.
func (f *follower) exitStatus() <-chan int {
	exited := make(chan int, 1)
	go func() {
		status, _ := f.client.Wait()
		for _, relay := range f.early.relays {
			relay.drain()
		}
		exited <- status
	}()
	return exited
}

func (f *follower) wait(ctx context.Context) {
	exited, started := f.exitStatus(), time.Now()
	var left <-chan tty.LeaveReason
	if f.bridge != nil {
		left = f.bridge.Left()
	}
	var over <-chan struct{}
	watching := f.ReturnsEarly && f.early.init != nil
	if watching {
		stop := make(chan struct{})
		defer close(stop)
		over = f.early.watch(stop)
	}
	for {
		if watching && !f.Begun {
			f.early.init.Search()
		}
		var poll <-chan time.Time
		if !f.checkBegun(ctx) { // a slow start shows a busy machine, which is polled less often
			poll = time.After(min(max(10*time.Millisecond, time.Since(started)/12), 50*time.Millisecond))
		}
		select {
		case <-poll:
		case <-f.giveUp:
			f.client.Kill()
		case signal := <-f.box.Host.Signals:
			f.signal(ctx, signal)
		case how := <-left:
			if how == tty.Detached {
				f.leave(0)
			} else {
				f.signal(ctx, syscall.SIGHUP)
			}
		case <-over:
			over = nil
			if f.checkBegun(ctx) && !f.left && f.handOver(ctx) == nil {
				return
			}
		case status := <-exited:
			f.checkBegun(ctx)
			if !f.left {
				f.Status = status
			}
			return
		}
	}
}

func (f *follower) handOver(ctx context.Context) error {
	if f.bridge == nil {
		return f.early.handOver(ctx, f.Run, nil)
	}
	return f.bridge.HandOver(func(terminal *os.File) error { return f.early.handOver(ctx, f.Run, terminal) })
}

// checkBegun reports whether the run has begun. The first time that it has, the user gets the run's streams.
func (f *follower) checkBegun(ctx context.Context) bool {
	if f.Begun || !f.Rejoin && !f.Run.Begun() {
		return f.Begun
	}
	f.Begun, f.giveUp = true, nil
	f.Run.RemoveSecrets()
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
	switch begun := f.checkBegun(ctx); {
	case !begun && f.pending == 0:
		// The client is not killed yet. Killed while it makes the container, it would leave that behind.
		f.pending, f.giveUp = signal, time.After(10*time.Second)
		f.Run.Withdraw()
	case !begun:
		f.client.Kill()
	case signal == syscall.SIGHUP && f.Terminal && f.Run.Main:
		f.leave(proc.Interrupted{Signal: signal}.Status())
	default:
		f.signalled = true
		go Signaller(f.box, f.Connection, signal)(ctx)
	}
}

func (f *follower) leave(status int) {
	if !f.left {
		f.left, f.Status = true, status
		f.client.Kill()
	}
}

// signalNames are how the entry script is told to pass a signal on. The terminal sends it INT and QUIT itself.
var signalNames = map[syscall.Signal]string{syscall.SIGINT: "USR1", syscall.SIGQUIT: "USR2", syscall.SIGTERM: "TERM", syscall.SIGHUP: "HUP"}

// Signaller returns a function that has the entry script of a connection's run signal its command.
// The function does not use the box, so another goroutine may call it.
func Signaller(b *box.Box, c Connection, signal syscall.Signal) func(context.Context) {
	pid, known := c.Run.PID()
	// Only a devcontainer can have an init before the entry script.
	if c.Run.Main && (b.Record == nil || b.Record.Container == nil || b.Record.Container.Devcontainer == "") {
		pid, known = 1, true
	}
	execute := b.Executor(c.Container)
	return func(ctx context.Context) {
		if known { // this fails only if the run has ended meanwhile
			_ = execute(ctx, image.Script("kill -s "+signalNames[signal]+" "+strconv.Itoa(pid)))
		}
	}
}

// heldWriter keeps back what the backend says, so that a start that is tried again stays quiet.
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
