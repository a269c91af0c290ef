package gateway

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"slices"
	"sync/atomic"
)

// conn is a connection whose next bytes can be waited for, looked at, and put back.
type conn struct {
	net.Conn
	reader *bufio.Reader
	// pendingRead is the wait that next has started. It stays set if the wait has ended with an error.
	pendingRead *pendingRead
}

// pendingRead is a wait for a connection's next byte. Read err only after done is closed.
type pendingRead struct {
	done chan struct{}
	err  error
}

func buffered(c net.Conn) *conn { return &conn{Conn: c, reader: bufio.NewReader(c)} }

// next starts to wait for the next byte in the background, so that the caller can watch two connections at once.
func (c *conn) next() *pendingRead {
	if c.pendingRead == nil {
		started := &pendingRead{done: make(chan struct{})}
		c.pendingRead = started
		go func() {
			_, started.err = c.reader.Peek(1)
			close(started.done)
		}()
	}
	return c.pendingRead
}

// finishWait blocks until the wait that next has started, if any, is over. Call finishWait before any use of the reader.
func (c *conn) finishWait() error {
	if c.pendingRead == nil {
		return nil
	}
	<-c.pendingRead.done
	err := c.pendingRead.err
	if err == nil {
		c.pendingRead = nil
	}
	return err
}

// peek waits for at least one byte, and returns all that have arrived. They stay unread, and are valid until the next read.
func (c *conn) peek() ([]byte, error) {
	if err := c.finishWait(); err != nil {
		return nil, err
	}
	if _, err := c.reader.Peek(1); err != nil {
		return nil, err
	}
	return c.reader.Peek(c.reader.Buffered())
}

func (c *conn) Read(p []byte) (int, error) {
	if err := c.finishWait(); err != nil {
		return 0, err
	}
	return c.reader.Read(p)
}

// unread puts back bytes that have just been read.
func (c *conn) unread(data []byte) {
	c.reader = bufio.NewReader(io.MultiReader(bytes.NewReader(slices.Clone(data)), c.reader))
}

func (c *conn) CloseWrite() error { return closeWrite(c.Conn) }

func (c *conn) Unwrap() net.Conn { return c.Conn }

func closeWrite(c net.Conn) error {
	if secure, isTLS := c.(*tls.Conn); isTLS {
		_ = secure.CloseWrite()
		return closeWrite(secure.NetConn())
	}
	if half, can := c.(interface{ CloseWrite() error }); can {
		return half.CloseWrite()
	}
	return c.Close()
}

// counted adds up what crosses a connection to a server.
type counted struct {
	net.Conn
	*byteCounts
}

type byteCounts struct{ sent, received atomic.Int64 }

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

// countedWriter adds up the bytes of one body.
type countedWriter struct {
	io.Writer
	total *atomic.Int64
}

func (w countedWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.total.Add(int64(n))
	return n, err
}
