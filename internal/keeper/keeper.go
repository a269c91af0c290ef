package keeper

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"agentbox/internal/activity"
	"agentbox/internal/agent"
	"agentbox/internal/guestfiles"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
	"agentbox/internal/tty"
	"agentbox/internal/ui"
)

// Keeper is a program that is to run under a keeper.
type Keeper struct {
	Session
	Command []string
	// In and Out are the container's terminal.
	In, Out *os.File
	// Socket is where clients connect, and Outbox where the transcript goes.
	Socket, Outbox string
}

type keeper struct {
	Keeper
	master     *os.File
	transcript *transcript
	// keys is the way to the program's input, so that a program that does not read holds up nothing else.
	keys chan []byte
	// wake has a value if anything may have changed since the last update.
	wake chan struct{}
	// recheck asks for an update when time alone may have changed the activity.
	recheck *time.Timer
	began   time.Time
	// attended is true while a real terminal answers the program's queries.
	attended atomic.Bool

	mu      sync.Mutex
	screen  *screen
	tracker *activity.Tracker
	// showsAgent is true if the screen is an agent's own. A task's is not, until its driver has said so.
	showsAgent bool
	record     activity.Record
	viewers    []*viewer
	// printed is when the program last printed anything. unseen is true until the tracker has been shown the result.
	printed time.Time
	unseen  bool
	reading activity.Reading
	status  Status
	title   string
	// updated is closed and replaced at each update.
	updated chan struct{}
	// prompts wait to be typed. The first stays there until the agent has taken it.
	prompts []Prompt
	// typing is true while the first of them is being typed, and forcing counts the forced prompts that are.
	typing  bool
	forcing int
	// lastTyped is the last prompt that the keeper has typed.
	lastTyped string
	// untakenAt is the number of turns at the time when the agent last failed to take a prompt, or nil.
	untakenAt *int
	ended     bool
}

// Run runs the command to its end, and returns its exit status.
func (spec Keeper) Run() (int, error) {
	master, terminal, err := pty.Open()
	if err != nil {
		return 0, err
	}
	defer master.Close()
	k := newKeeper(spec, master)
	command := k.command()
	listener, err := guestfiles.Listen(k.Socket)
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGWINCH)
	defer signal.Stop(signals)
	if saved, err := term.MakeRaw(int(k.In.Fd())); err == nil {
		defer func() { _ = term.Restore(int(k.In.Fd()), saved) }()
	}
	own := k.addOwnTerminal()
	command.Stdin, command.Stdout, command.Stderr, command.OwnTerminal = terminal, terminal, terminal, true
	process, err := proc.Runner{}.Start(context.Background(), command)
	_ = terminal.Close()
	if err != nil {
		return 0, err
	}
	drained := make(chan struct{})
	go k.copyOutput(drained)
	go k.copyKeys()
	go k.passSignals(signals, own)
	go k.keepUpdated()
	go k.typePrompts()
	go k.serve(listener)
	status, _ := process.Wait()
	k.finish(status, drained)
	return status, nil
}

func newKeeper(spec Keeper, master *os.File) *keeper {
	k := &keeper{Keeper: spec, master: master, keys: make(chan []byte, 256), wake: make(chan struct{}, 1), updated: make(chan struct{})}
	k.began, k.recheck = time.Now(), time.AfterFunc(time.Second, k.changed)
	var rules activity.Rules
	if k.Agent != nil {
		rules = k.Agent.Screen
	}
	k.tracker, k.showsAgent = activity.NewTracker(rules), k.Agent != nil && !k.Task
	k.tracker.OnInferred = k.transcribe
	k.transcript = openTranscript(filepath.Join(k.Outbox, TranscriptFile), k.Task)
	if k.Prompt != "" {
		k.prompts, k.status.Sent = []Prompt{{Text: k.Prompt}}, 1
	}
	rows, columns := tty.Size(k.Out)
	k.screen = newScreen(int(rows), int(columns), k.answerQuery)
	k.update()
	return k
}

// command adds the hooks to an agent's command line. An agent that cannot be given any still starts.
func (k *keeper) command() proc.Command {
	words := k.Command
	var env []string
	if k.Agent != nil && !k.Task {
		at := len(words) - k.ArgCount
		args, more, err := k.Agent.Watched(agent.Watching{Hook: guestfiles.Hook, Dir: k.Socket + "-files", Prompted: k.Prompt != "", Args: words[at:]})
		if err != nil {
			fmt.Fprintln(k.Out, "agentbox: warning:", ui.EscapeLine(err.Error()))
			k.transcript.add("agentbox", err.Error())
		}
		words, env = slices.Concat(words[:at], args), more
	}
	return proc.Command{Name: words[0], Args: words[1:], Env: append(os.Environ(), env...)}
}

func (k *keeper) addOwnTerminal() *viewer {
	k.mu.Lock()
	own := k.addViewer(k.Out, nil)
	own.present = !k.Detached
	k.mu.Unlock()
	rows, columns := tty.Size(k.Out)
	k.take(own, Input{Rows: int(rows), Columns: int(columns)})
	go func() {
		buffer := make([]byte, 32<<10)
		for {
			n, err := k.In.Read(buffer)
			if err != nil {
				return
			}
			k.take(own, Input{Keys: bytes.Clone(buffer[:n])})
		}
	}()
	return own
}

// answerQuery stands in for a terminal while there is none. Some agents do not start without an answer.
// The keeper's lock may be held by the write that has caused the query, so this cannot wait for the lock.
func (k *keeper) answerQuery(answer []byte) {
	answer = bytes.Clone(answer)
	if !k.attended.Load() {
		select {
		case k.keys <- answer:
		default:
		}
	}
}

func (k *keeper) copyKeys() {
	for keys := range k.keys {
		_, _ = k.master.Write(keys)
	}
}

func (k *keeper) copyOutput(drained chan<- struct{}) {
	defer close(drained)
	buffer := make([]byte, 32<<10)
	for {
		n, err := k.master.Read(buffer)
		if n > 0 {
			k.show(bytes.Clone(buffer[:n]))
		}
		if err != nil {
			return
		}
	}
}

func (k *keeper) show(output []byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.ended {
		return
	}
	titleBefore := k.screen.title
	k.broadcast(output)
	k.screen.write(output)
	if k.screen.title != titleBefore { // the program has replaced the keeper's title
		k.title = ""
		k.setTitle()
	}
	if k.Agent == nil {
		k.transcript.addOutput(output)
	}
	now := time.Now()
	if now.Unix() != k.printed.Unix() {
		k.status.Output++
	}
	k.printed, k.unseen = now, true
	k.changed()
}

func (k *keeper) broadcast(output []byte) {
	for _, v := range k.viewers {
		v.show(output)
	}
}

// take handles a terminal's input. The screen gets the size of the terminal that was used last.
func (k *keeper) take(from *viewer, input Input) {
	const maxSize = 1000
	k.mu.Lock()
	if input.Rows > 0 && input.Columns > 0 {
		from.rows, from.columns = min(input.Rows, maxSize), min(input.Columns, maxSize)
	}
	if len(input.Keys) > 0 {
		from.present = true
		from.unfocused = tty.LeavesFocus(input.Keys, from.unfocused)
	}
	if tty.IsKeyPress(input.Keys) {
		k.status.Typed = time.Now().Truncate(time.Second)
	}
	if from.rows > 0 && (input.Rows > 0 || tty.IsKeyPress(input.Keys)) {
		k.screen.resize(from.rows, from.columns)
		_ = pty.Setsize(k.master, &pty.Winsize{Rows: uint16(from.rows), Cols: uint16(from.columns)})
	}
	k.noteViewers()
	k.mu.Unlock()
	if len(input.Keys) > 0 {
		k.keys <- input.Keys
	}
	if tty.IsSuspendKey(input.Keys) { // no shell is there to bring back an agent that suspends itself
		time.AfterFunc(300*time.Millisecond, func() { k.signal(syscall.SIGCONT) })
	}
}

// noteViewers comes after any change to the viewers. The caller must hold the lock.
func (k *keeper) noteViewers() {
	present := lists.Filter(k.viewers, func(v *viewer) bool { return v.present })
	k.attended.Store(len(present) > 0)
	k.status.Unfocused = !slices.ContainsFunc(present, func(v *viewer) bool { return !v.unfocused })
	k.changed()
}

func (k *keeper) passSignals(signals <-chan os.Signal, own *viewer) {
	for received := range signals {
		if received != syscall.SIGWINCH {
			k.signal(received.(syscall.Signal))
			continue
		}
		rows, columns := tty.Size(k.Out)
		k.take(own, Input{Rows: int(rows), Columns: int(columns)})
	}
}

// signal reaches the program's whole process group, as a terminal would.
func (k *keeper) signal(which syscall.Signal) {
	if raw, err := k.master.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if group, err := unix.IoctlGetInt(int(fd), unix.TIOCGPGRP); err == nil && group > 1 {
				_ = unix.Kill(-group, which)
			}
		})
	}
}

// finish passes on the last output. It does not wait for a child of the program that holds the terminal open, or for a stalled viewer.
func (k *keeper) finish(status int, drained <-chan struct{}) {
	select {
	case <-drained:
	case <-time.After(time.Second):
	}
	k.mu.Lock()
	k.ended = true
	k.update()
	k.dropPrompts()
	if k.Agent != nil && status != 0 {
		k.transcript.add("screen", k.screen.shown().Text)
	}
	k.transcript.add("agentbox", fmt.Sprint("the session has ended with status ", status))
	viewers := slices.Clone(k.viewers)
	for _, v := range viewers {
		close(v.output)
	}
	k.viewers = nil
	k.mu.Unlock()
	patience := time.After(5 * time.Second)
	for _, v := range viewers {
		select {
		case <-v.flushed:
		case <-patience:
			return
		}
	}
}
