package session

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/mailbox"
)

// markFilter takes a run's end mark out of one of its streams.
type markFilter struct {
	out  io.Writer
	run  mailbox.Run
	held []byte
	seen chan struct{}
	once sync.Once
}

func newMarkFilter(out io.Writer, r mailbox.Run) *markFilter {
	return &markFilter{out: out, run: r, seen: make(chan struct{})}
}

func (m *markFilter) Write(p []byte) (int, error) {
	data, mark, marked := p, []byte(m.run.EndMark()), false
	if len(m.held) > 0 {
		data, m.held = slices.Concat(m.held, p), nil
	}
	if before, after, found := bytes.Cut(data, mark); found {
		data = slices.Concat(before, after)
		marked = true
	} else if at := bytes.LastIndexByte(data, mark[0]); at >= 0 && bytes.HasPrefix(mark, data[at:]) {
		if m.run.Ended() { // until then such bytes are the command's own, and must not be held back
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

// relay is a pipe from the backend's client. Unlike a pipe that os/exec makes, it can be handed to another process.
type relay struct {
	read, write *os.File
	ending      atomic.Bool
	done        chan struct{}
	// lost is why the output could not be written.
	lost atomic.Pointer[fs.PathError]
}

// relayPatience limits the wait for a pipe that a daemon, started by the client, holds open.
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

// earlyReturn lets a session return before the engine has removed its container, which takes a third of a launch.
// Two things must hold first. The output is complete, which a mark at the end of each stream shows. And the container's
// processes are dead, which only the kernel is asked, since the box could forge the mark.
type earlyReturn struct {
	marks []*markFilter
	// relays carry standard error and, without a terminal, standard output.
	relays []*relay
	init   *proc.InitFinder
}

// connect puts a relay in place of each of the streams.
func (e *earlyReturn) connect(r mailbox.Run, terminal bool, command *proc.Command) error {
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
		*stream = relay.write
		e.relays = append(e.relays, relay)
		if !terminal {
			e.marks = append(e.marks, filter)
		}
	}
	return nil
}

// begin lets go of the client's ends of the pipes. Client is nil if it did not start.
func (e *earlyReturn) begin(r mailbox.Run, client backend.Client) {
	for _, relay := range e.relays {
		_ = relay.write.Close()
	}
	if process, ok := client.(*proc.Process); ok {
		e.init = proc.NewInitFinder(process, filepath.Join(r.Folder.ID, filepath.Base(r.Folder.Outbox())), mailbox.Outbox)
	}
}

// watch reports, on the channel that it returns, that the output is complete and the container dead.
func (e *earlyReturn) watch(stop <-chan struct{}) <-chan struct{} {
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
func (e *earlyReturn) handOver(ctx context.Context, r mailbox.Run, terminal *os.File) error {
	if !r.Ended() {
		return errors.New("the run has no status")
	}
	lock, err := disk.CreateLocked(r.Folder.Path(box.RemovalLock))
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
