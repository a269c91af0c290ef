package launcher

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/proc"
)

// The engine takes a third of a launch to remove a container. A plain session need not wait for that once
// its output is complete, which a mark at the end of each stream shows, and its processes are dead. The
// box could forge the mark, so the second is taken from the kernel alone.

// removalLock is held, in a box's folder, while the engine's client is still at work.
const removalLock = "removal"

// mayEndEarly is false where the engine has more to do than end the container, or its processes may not all be below its first one.
func (s *launch) mayEndEarly(plan Plan) bool {
	sharesProcesses := slices.ContainsFunc(plan.Extra, func(arg string) bool { return arg == "--pid" || strings.HasPrefix(arg, "--pid=") })
	return proc.SeesContainers && (!plan.Keep || s.rests() && !s.outdated) && !s.in.Detach && s.in.takesSettings() && plan.Gateway == nil && len(s.record.Owned) == 0 &&
		!plan.Privileged && !sharesProcesses && plan.OCIRuntime == "" && s.engine.Info.Elsewhere == "" &&
		(plan.Terminal || !s.Streams.FromTerminal()) // the client would take keys that are meant for the shell
}

// awaitRemoval waits for the container of a session that has ended early.
func (b *box) awaitRemoval(ctx context.Context) {
	if path := b.folder.Path(removalLock); disk.Exists(path) {
		ctx, cancel := context.WithTimeout(ctx, stopGrace)
		defer cancel()
		if release, err := disk.Lock(ctx, path, func() { b.Streams.Say("waiting for the last session's container to be removed") }); err == nil {
			release()
		}
	}
}

// endMark means nothing to a terminal, should it reach one.
func (r run) endMark() string { return "\x1b]9100;" + r.id + "\a" }

// markFilter takes a run's end mark out of one of its streams.
type markFilter struct {
	out  io.Writer
	run  run
	held []byte
	seen chan struct{}
	once sync.Once
}

func newMarkFilter(out io.Writer, r run) *markFilter {
	return &markFilter{out: out, run: r, seen: make(chan struct{})}
}

func (m *markFilter) Write(p []byte) (int, error) {
	data, mark, marked := p, []byte(m.run.endMark()), false
	if len(m.held) > 0 {
		data, m.held = slices.Concat(m.held, p), nil
	}
	if before, after, found := bytes.Cut(data, mark); found {
		data = slices.Concat(before, after)
		marked = true
	} else if at := bytes.LastIndexByte(data, mark[0]); at >= 0 && bytes.HasPrefix(mark, data[at:]) {
		if _, ended := m.run.status(); ended { // until then it is the command's own, and must not wait
			data, m.held = data[:at], bytes.Clone(data[at:])
		}
	}
	if len(data) > 0 {
		if _, err := m.out.Write(data); err != nil {
			return len(p), err
		}
	}
	if marked {
		m.once.Do(func() { close(m.seen) })
	}
	return len(p), nil
}

func (m *markFilter) flush() {
	if len(m.held) > 0 {
		_, _ = m.out.Write(m.held)
	}
}

// relay is a pipe from the engine's client. Unlike one of os/exec, it can be handed on.
type relay struct {
	read, write *os.File
	ending      atomic.Bool
	done        chan struct{}
	// lost is why the output could not be written.
	lost atomic.Pointer[fs.PathError]
}

// relayPatience is for a daemon that the client has started, and that holds the pipe open.
const relayPatience = 2 * time.Second

func newRelay(to *markFilter) (*relay, error) {
	read, write, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	r := &relay{read: read, write: write, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		defer read.Close() // so the client learns of a reader that has gone
		_, err := io.Copy(to, r)
		if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Op == "write" {
			r.lost.Store(failure)
		}
		to.flush()
	}()
	return r, nil
}

func (r *relay) Read(p []byte) (int, error) {
	if r.ending.Load() {
		_ = r.read.SetReadDeadline(time.Now().Add(relayPatience))
	}
	return r.read.Read(p)
}

func (r *relay) drain() {
	r.ending.Store(true)
	_ = r.read.SetReadDeadline(time.Now().Add(relayPatience))
	<-r.done
}

// earlyEnd is what a follower needs to end before its client does.
type earlyEnd struct {
	marks []*markFilter
	// relays carry standard error and, without a terminal, standard output.
	relays []*relay
	init   *proc.InitFinder
}

// connect puts a relay in place of each of the streams.
func (e *earlyEnd) connect(r run, terminal bool, command *proc.Command) error {
	streams := []*io.Writer{&command.Stderr, &command.Stdout}
	if terminal {
		streams = streams[:1]
	}
	for _, stream := range streams {
		filter := newMarkFilter(*stream, r)
		relay, err := newRelay(filter)
		if err != nil {
			return err
		}
		if *stream, e.relays = relay.write, append(e.relays, relay); !terminal {
			e.marks = append(e.marks, filter)
		}
	}
	return nil
}

// begin lets go of the client's ends of the pipes. Client is nil if it did not start.
func (e *earlyEnd) begin(r run, client *proc.Process) {
	for _, relay := range e.relays {
		_ = relay.write.Close()
	}
	if client != nil {
		e.init = proc.NewInitFinder(client, filepath.Join(r.folder.ID, filepath.Base(r.folder.Outbox())), boxOutbox)
	}
}

// watch reports, on the channel that it returns, that the output is complete and the container dead.
func (e *earlyEnd) watch(stop <-chan struct{}) <-chan struct{} {
	over := make(chan struct{})
	go func() {
		for _, mark := range e.marks {
			select {
			case <-mark.seen:
			case <-stop:
				return
			}
		}
		if e.init.EndsWithin(time.Second) {
			close(over)
		}
	}()
	return over
}

// handOver leaves the client's streams to a process that outlives this one, and that holds the removal lock
// until they close. Cut off in the middle, podman's client could leave half a container.
func (e *earlyEnd) handOver(ctx context.Context, r run, terminal *os.File) error {
	if _, ended := r.status(); !ended {
		return errors.New("the run has no status")
	}
	lock, err := disk.CreateLocked(r.folder.Path(removalLock))
	if err != nil {
		return err
	}
	defer lock.Close()
	output := terminal
	if output == nil {
		output = e.relays[1].read
	}
	_, err = proc.Runner{}.Start(ctx, proc.Command{Name: "cat", Dir: "/", Stdin: output, Files: []*os.File{lock, e.relays[0].read}})
	return err
}
