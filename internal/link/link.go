// Package link is the one connection between a box's guest and the host: streams over the engine's exec.
package link

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-yamux/v5"
)

// ProxyPort is where the gateway answers on a box's loopback, to HTTP, CONNECT and SOCKS5.
const ProxyPort = 31280

// Kind says what a stream is for. A stream's first three bytes are its Kind and a port.
type Kind byte

const (
	// Proxy carries a client of ProxyPort to the host.
	Proxy Kind = 'p'
	// Loopback carries a connection to that port of the other side's loopback.
	Loopback Kind = 'l'
	// Listening carries a line to the host whenever the ports on which the box listens change. The line is a JSON list of all of them.
	Listening Kind = 'N'
	// Browser carries a URL to the host, which answers with Opened, or with the reason why it has not opened it.
	Browser Kind = 'b'
	// SSHAgent carries a client of the user's ssh-agent to the host.
	SSHAgent Kind = 'a'
	// MCP carries a line with the name of one of the host's MCP servers, and then the messages to and from that server.
	MCP Kind = 'm'
	// Keeper carries a client on the host to the session's keeper. In place of a port it has the seconds to wait for that keeper's start.
	Keeper Kind = 'k'
	// Changes carries a byte to the host whenever the box's work may have changed: FilesChanged or RefsChanged.
	Changes Kind = 'c'
	// Transcript carries a line with an offset to the box, and then a task's transcript from there on to the host.
	Transcript Kind = 't'
)

// The bytes of a Changes stream.
const (
	FilesChanged = 'f'
	RefsChanged  = 'r'
)

// Opened is the answer on a Browser stream if all went well.
const Opened = "opened"

// MaxStreams is how many streams the host serves at once. A few more may wait, and each usually holds at most 256 KiB.
const MaxStreams = 1024

// pipes makes a connection of two files, which may not take deadlines.
type pipes struct {
	net.Conn
	in, out *os.File
}

func (p pipes) Read(b []byte) (int, error)  { return p.in.Read(b) }
func (p pipes) Write(b []byte) (int, error) { return p.out.Write(b) }
func (p pipes) Close() error                { return errors.Join(p.out.Close(), p.in.Close()) }
func (p pipes) LocalAddr() net.Addr         { return &net.UnixAddr{Net: "pipe"} }
func (p pipes) RemoteAddr() net.Addr        { return p.LocalAddr() }

func (p pipes) SetWriteDeadline(t time.Time) error {
	_ = p.out.SetWriteDeadline(t)
	return nil
}

// New starts a session on a pair of pipes. This is libp2p's yamux: the original cannot abort a
// stream, and answers any number of pings at once.
func New(in, out *os.File, host bool) (*yamux.Session, error) {
	enlargePipe(in)
	enlargePipe(out)
	config := yamux.DefaultConfig()
	config.AcceptBacklog = 128
	config.MaxStreamWindowSize = 4 << 20
	config.LogOutput = io.Discard
	config.MaxIncomingStreams = MaxStreams + 2*uint32(config.AcceptBacklog)
	// A pipe needs no keep-alive pings, and a laptop's sleep would make them time out.
	config.EnableKeepAlive = false
	config.ConnectionWriteTimeout = time.Minute
	config.WriteCoalesceDelay = 0
	if !host {
		// The guest starts with the largest window: a fast download needs that much in flight, and the memory is the box's own.
		config.InitialStreamWindowSize = config.MaxStreamWindowSize
		return yamux.Client(pipes{in: in, out: out}, config, nil)
	}
	// A window grows if it is used up within a few round trips. Only the first round trip is measured: it includes the guest's start,
	// and so is closer to a round trip under load than a later measurement of an idle pipe would be.
	config.MeasureRTTInterval = 24 * time.Hour
	var grown atomic.Int64
	return yamux.Server(pipes{in: in, out: out}, config, func() (yamux.MemoryManager, error) { return &windowBudget{grown: &grown}, nil })
}

// CloseWhenSilent closes a session whose other end has not answered for a minute. A connection to another machine can hang for good.
func CloseWhenSilent(session *yamux.Session) {
	for !session.IsClosed() {
		time.Sleep(5 * time.Second)
		if _, err := session.Ping(); err != nil {
			_ = session.Close()
		}
	}
}

// windowBudget lets a fast stream's window grow, as long as all windows together have grown by no more than 16 MiB.
type windowBudget struct {
	grown *atomic.Int64
	share atomic.Int64
}

func (w *windowBudget) ReserveMemory(size int, priority uint8) error {
	const usual, maxGrowth = 255, 16 << 20
	if priority == usual {
		return nil
	}
	if w.grown.Add(int64(size)) > maxGrowth {
		w.grown.Add(-int64(size))
		return errors.New("no room")
	}
	w.share.Add(int64(size))
	return nil
}

func (w *windowBudget) ReleaseMemory(int) {}

func (w *windowBudget) Done() { w.grown.Add(-w.share.Swap(0)) }

// Stream is one connection within a session.
type Stream struct{ *yamux.Stream }

// Close behaves as in TCP: the other side can read all that was written, and its own writes fail.
func (s Stream) Close() error { return errors.Join(s.CloseWrite(), s.Reset()) }

// Open starts a stream.
func Open(session *yamux.Session, kind Kind, port int) (Stream, error) {
	stream, err := session.OpenStream(context.Background())
	if err == nil {
		_, err = stream.Write(binary.BigEndian.AppendUint16([]byte{byte(kind)}, uint16(port)))
	}
	return Stream{stream}, err
}

// Header reads what Open has written.
func (s Stream) Header() (kind Kind, port int, err error) {
	var header [3]byte
	_ = s.SetReadDeadline(time.Now().Add(time.Minute))
	_, err = io.ReadFull(s, header[:])
	_ = s.SetReadDeadline(time.Time{})
	return Kind(header[0]), int(binary.BigEndian.Uint16(header[1:])), err
}
