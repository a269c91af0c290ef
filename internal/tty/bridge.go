// Package tty connects the user's terminal to a program on a pseudo-terminal, and puts it back afterwards.
package tty

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// LeaveReason is how the user left while the program was still running.
type LeaveReason int

// The ways to leave.
const (
	Detached LeaveReason = iota
	HungUp
)

// Options shape a Bridge.
type Options struct {
	// Detachable makes the detach keys work.
	Detachable bool
	// Resume holds the sequences that Close returned when the user last left this program. They restore the program's terminal
	// modes.
	Resume []byte
	// Output, if set, takes the program's output in place of the terminal.
	Output io.Writer
	// OnOutput and OnKeys, if set, are called with the program's output and the user's keys.
	OnOutput, OnKeys func([]byte)
	Pasting          Pasting
}

// Bridge is one connection. Give the program Program(), then call Begin, and Close when it has ended.
type Bridge struct {
	in, out         *os.File
	master, program *os.File
	options         Options
	left            chan LeaveReason

	// screen is held while the program's output is written, and while a question is open. That question waits on answer.
	screen sync.Mutex
	answer atomic.Pointer[chan bool]

	modes      Modes
	written    atomic.Int64
	drained    chan struct{}
	done       chan struct{}
	helpers    sync.WaitGroup
	takeOver   sync.Once
	saved      *term.State
	handedOver bool
	// Closing stopInput ends the wait for keys, so that none typed later is swallowed.
	inputStopped, stopInput *os.File
}

// Size returns a terminal's rows and columns, or 24 by 80 if it has none.
func Size(terminal *os.File) (rows, columns uint16) {
	size, err := pty.GetsizeFull(terminal)
	if err != nil || size.Rows == 0 || size.Cols == 0 {
		return 24, 80
	}
	return size.Rows, size.Cols
}

// Open makes the pseudo-terminal. The user's terminal is not changed yet.
func Open(in, out *os.File, options Options) (*Bridge, error) {
	b := &Bridge{in: in, out: out, options: options, left: make(chan LeaveReason, 1), done: make(chan struct{})}
	if options.Output == nil {
		b.options.Output = out
	}
	var err error
	if b.master, b.program, err = pty.Open(); err != nil {
		return nil, err
	}
	b.resize(0)
	_, rawErr := term.MakeRaw(int(b.program.Fd()))
	b.inputStopped, b.stopInput, err = os.Pipe()
	if err = errors.Join(rawErr, err); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Program returns the terminal for the program's input and output.
func (b *Bridge) Program() *os.File { return b.program }

// Left reports when the user leaves.
func (b *Bridge) Left() <-chan LeaveReason { return b.left }

// Begin starts showing the program's output, and passing on size changes.
func (b *Bridge) Begin() {
	_ = b.program.Close()
	b.drained = make(chan struct{})
	go b.copyOutput()

	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	b.helpers.Go(func() {
		defer signal.Stop(resized)
		b.resize(0)
		var reminder <-chan time.Time
		for reminders := 0; ; {
			select {
			case <-resized:
				b.resize(0)
				reminders = 5
			case <-reminder:
				b.signalResize()
				reminders--
			case <-b.done:
				return
			}
			reminder = nil
			if reminders > 0 {
				reminder = time.After(time.Second)
			}
		}
	})
}

// signalResize has the program read its size again. Docker's client misses a change that comes while it is still
// passing on the first size.
func (b *Bridge) signalResize() {
	master, err := b.master.SyscallConn()
	if err != nil {
		return
	}
	_ = master.Control(func(fd uintptr) {
		if group, err := unix.IoctlGetInt(int(fd), unix.TIOCGPGRP); err == nil && group > 1 {
			_ = unix.Kill(-group, unix.SIGWINCH)
		}
	})
}

// TakeOver puts the user's terminal in raw mode and passes on keys. Until then Ctrl-C still
// interrupts agentbox. The program's first output does the same.
func (b *Bridge) TakeOver() {
	b.takeOver.Do(func() {
		b.saved, _ = term.MakeRaw(int(b.in.Fd()))
		b.modes.Observe(b.options.Resume)
		_, _ = b.out.Write(b.options.Resume)
		go b.copyInput()
	})
}

// Announce writes escape sequences that draw nothing to the user's terminal, between two of the program's own.
func (b *Bridge) Announce(sequences string) {
	for range 20 {
		b.screen.Lock()
		isFree := !b.modes.InSequence()
		if isFree {
			_, _ = b.out.WriteString(sequences)
		}
		b.screen.Unlock()
		if isFree {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Type sends keys to the program.
func (b *Bridge) Type(keys string) { _, _ = b.master.WriteString(keys) }

// Redraw makes a running program repaint. Most do so only when their size really changes, and the
// engine's client gives no sign of having connected, so it tries again until there is output.
func (b *Bridge) Redraw() {
	wait := func(milliseconds time.Duration) bool {
		select {
		case <-time.After(milliseconds * time.Millisecond):
			return true
		case <-b.done:
			return false
		}
	}
	b.helpers.Go(func() {
		for _, pause := range []time.Duration{200, 500, 1000, 2000} {
			if !wait(pause) {
				return
			}
			connected := b.written.Load() > 0
			if connected && pause > 200 {
				return
			}
			b.repaint()
		}
	})
}

func (b *Bridge) resize(narrower uint16) {
	rows, columns := Size(b.out)
	_ = pty.Setsize(b.master, &pty.Winsize{Rows: rows, Cols: columns - narrower})
}

func (b *Bridge) copyOutput() {
	defer close(b.drained)
	buffer := make([]byte, 32<<10)
	for {
		n, err := b.master.Read(buffer)
		if n > 0 {
			b.TakeOver()
			if b.options.OnOutput != nil {
				b.options.OnOutput(buffer[:n])
			}
			b.written.Add(int64(n))
			b.screen.Lock()
			b.modes.Observe(buffer[:n])
			if _, err := b.options.Output.Write(buffer[:n]); err != nil {
				b.leave(HungUp)
			}
			b.screen.Unlock()
		}
		if err != nil {
			return
		}
	}
}

func (b *Bridge) copyInput() {
	defer b.inputStopped.Close()
	in, stopped := int(b.in.Fd()), int(b.inputStopped.Fd())
	var keys commandKeys
	buffer := make([]byte, 32<<10)
	for {
		// This uses select, because macOS cannot poll a terminal.
		var ready unix.FdSet
		ready.Set(in)
		ready.Set(stopped)
		_, err := unix.Select(max(in, stopped)+1, &ready, nil, nil, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || ready.IsSet(stopped) {
			return
		}
		n, err := b.in.Read(buffer)
		if err != nil {
			b.leave(HungUp)
			return
		}
		typed, command := keys.filter(buffer[:n], b.commands())
		if !b.answerQuestion(typed, command) {
			b.passOn(typed)
		}
		if command == detachCommand {
			b.leave(Detached)
			return
		}
	}
}

// commands returns the letters that have a meaning after the prefix at this moment.
func (b *Bridge) commands() (letters []byte) {
	if b.options.Detachable {
		letters = append(letters, detachCommand)
	}
	if b.answer.Load() != nil {
		letters = append(letters, yesCommand)
	}
	return letters
}

func (b *Bridge) passOn(typed []byte) {
	if b.options.OnKeys != nil {
		b.options.OnKeys(typed)
	}
	b.Type(b.options.Pasting.rewrite(string(typed), b.modes.isChanged(pasteMode)))
}

func (b *Bridge) leave(how LeaveReason) {
	select {
	case b.left <- how:
	default:
	}
}

// HandOver passes the pseudo-terminal to receive, which takes charge of it. If that succeeds, Close waits for no more output.
func (b *Bridge) HandOver(receive func(*os.File) error) error {
	err := receive(b.master)
	b.handedOver = err == nil
	return err
}

// Close shows the last output and restores the terminal, also from the modes that the program left
// on. It returns the sequences that turn those on again.
func (b *Bridge) Close() (resume []byte) {
	close(b.done)
	b.helpers.Wait()
	_ = b.program.Close()
	b.drain()
	b.takeOver.Do(func() { _ = b.inputStopped.Close() })
	_ = b.stopInput.Close()
	_ = b.master.Close()
	resume, undo := b.modes.Sequences()
	_, _ = b.out.Write(undo)
	if b.saved != nil {
		_ = term.Restore(int(b.in.Fd()), b.saved)
	}
	return resume
}

// drain waits for the program's last output. It gives up when output stalls, because a daemon that the engine's client started
// may hold the terminal open.
func (b *Bridge) drain() {
	for before := int64(-1); b.drained != nil && !b.handedOver && b.written.Load() != before; {
		before = b.written.Load()
		select {
		case <-b.drained:
			return
		case <-time.After(2 * time.Second):
		}
	}
}
