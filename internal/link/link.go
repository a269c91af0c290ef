// Package link is the one connection between a box's guest and the host: streams over the engine's exec.
package link

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// ProxyPort is where the gateway answers on a box's loopback, to HTTP, CONNECT and SOCKS5.
const ProxyPort = 31280

// Kind says what a stream is for. Its first three bytes are that and a port.
type Kind byte

const (
	// Proxy carries a client of ProxyPort to the host.
	Proxy Kind = 'p'
	// Loopback carries a connection to that port of the other side's loopback.
	Loopback Kind = 'l'
	// Listening tells the host that something in the box listens on that port.
	Listening Kind = 'n'
)

// Backlog is how many streams may wait to be accepted. Each stream holds at most 256 KiB.
const Backlog = 128

type pipes struct {
	io.ReadCloser
	io.WriteCloser
}

func (p pipes) Close() error { return errors.Join(p.WriteCloser.Close(), p.ReadCloser.Close()) }

// New starts a session on a pair of pipes.
func New(in io.ReadCloser, out io.WriteCloser, host bool) (*yamux.Session, error) {
	config := yamux.DefaultConfig()
	config.AcceptBacklog, config.LogOutput = Backlog, io.Discard
	// A pipe needs no probing, and a laptop's sleep would fail it.
	config.EnableKeepAlive, config.StreamOpenTimeout, config.ConnectionWriteTimeout = false, 0, time.Minute
	if host {
		return yamux.Server(pipes{in, out}, config)
	}
	return yamux.Client(pipes{in, out}, config)
}

// Stream is a connection whose Close ends only the writing, as yamux has it.
type Stream struct{ *yamux.Stream }

// CloseWrite says so in the words that TCP uses.
func (s Stream) CloseWrite() error { return s.Close() }

// Open starts a stream.
func Open(session *yamux.Session, kind Kind, port int) (Stream, error) {
	stream, err := session.OpenStream()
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

// Join copies both ways until both have ended or one has failed, and closes the connections.
func Join(a, b net.Conn) {
	var back sync.WaitGroup
	back.Go(func() { pour(a, b) })
	pour(b, a)
	back.Wait()
	_, _ = a.Close(), b.Close()
}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// pour waits with a small buffer, so that an idle connection costs little.
func pour(to, from net.Conn) {
	small := make([]byte, 2<<10)
	buffer := small
	var large *[64 << 10]byte
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, writeErr := to.Write(buffer[:n]); writeErr != nil {
				err = writeErr
			}
		}
		if large == nil && n == len(small) && err == nil {
			large = buffers.Get().(*[64 << 10]byte)
			buffer = large[:]
		} else if large != nil && (n < len(small) || err != nil) {
			buffers.Put(large)
			large, buffer = nil, small
		}
		if half, can := to.(interface{ CloseWrite() error }); can && errors.Is(err, io.EOF) {
			_ = half.CloseWrite()
			return
		} else if err != nil {
			_, _ = to.SetDeadline(time.Now()), from.SetDeadline(time.Now())
			return
		}
	}
}
