package gateway

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// conn is a connection whose next bytes can be looked at, and put back.
type conn struct {
	net.Conn
	*bufio.Reader
}

func buffered(c net.Conn) *conn { return &conn{c, bufio.NewReaderSize(c, 512)} }

func (c *conn) Read(p []byte) (int, error) { return c.Reader.Read(p) }

func (c *conn) CloseWrite() error { return closeWrite(c.Conn) }

func (c *conn) Unwrap() net.Conn { return c.Conn }

func closeWrite(c net.Conn) error {
	if half, can := c.(interface{ CloseWrite() error }); can {
		return half.CloseWrite()
	}
	return c.Close()
}

func (c *conn) unread(data []byte) {
	c.Reader = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(data), c.Reader), 512)
}

// helloReader keeps what a TLS server reads, and drops what that answers.
type helloReader struct {
	net.Conn
	io.Reader
}

func (h helloReader) Read(p []byte) (int, error) { return h.Reader.Read(p) }

func (helloReader) Write(p []byte) (int, error) { return len(p), nil }

// serverName reads a TLS greeting and puts it back. The name is empty if the client gives none.
func (c *conn) serverName() (name string, err error) {
	var read bytes.Buffer
	_ = c.SetReadDeadline(time.Now().Add(dialTimeout))
	enough := errors.New("enough")
	err = tls.Server(helloReader{c, io.TeeReader(io.LimitReader(c, 128<<10), &read)}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name = hello.ServerName
			return nil, enough
		},
	}).Handshake()
	if c.unread(read.Bytes()); errors.Is(err, enough) {
		err = c.SetReadDeadline(time.Time{})
	}
	return name, err
}

// counted adds up what crosses a connection to a server.
type counted struct {
	net.Conn
	*tally
}

type tally struct{ sent, received atomic.Int64 }

func (c counted) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.received.Add(int64(n))
	return n, err
}

func (c counted) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.sent.Add(int64(n))
	return n, err
}

func (c counted) CloseWrite() error { return closeWrite(c.Conn) }

func (c counted) Unwrap() net.Conn { return c.Conn }

// single is a listener for an HTTP server that serves one connection, and ends with it.
type single struct {
	net.Conn
	accepted atomic.Bool
	end      sync.Once
	ended    chan struct{}
}

func (s *single) Accept() (net.Conn, error) {
	if !s.accepted.Swap(true) {
		return s, nil
	}
	<-s.ended
	return nil, net.ErrClosed
}

func (s *single) Close() error {
	s.end.Do(func() { close(s.ended) })
	return s.Conn.Close()
}

func (s *single) CloseWrite() error { return closeWrite(s.Conn) }

func (s *single) Addr() net.Addr { return s.LocalAddr() }
