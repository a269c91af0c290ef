package link

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// Join copies both ways until both have ended or one has failed, and closes the connections.
func Join(a, b net.Conn) {
	var back sync.WaitGroup
	back.Go(func() { pour(a, b) })
	pour(b, a)
	back.Wait()
	_, _ = a.Close(), b.Close()
}

// Abort closes a connection so that the other side sees a failure, and not an end.
func Abort(c net.Conn) {
	switch c := c.(type) {
	case Stream:
		_ = c.Reset()
	case *net.TCPConn:
		_, _ = c.SetLinger(0), c.Close()
	case interface{ Unwrap() net.Conn }:
		Abort(c.Unwrap())
	case *tls.Conn:
		Abort(c.NetConn())
	default:
		_ = c.Close()
	}
}

// AbortSoon waits a moment first, as an abort drops what the other side has yet to read.
func AbortSoon(c net.Conn) {
	time.Sleep(200 * time.Millisecond)
	Abort(c)
}

// A few connections at a time get a large buffer, so that one is fast and a thousand are cheap.
var largeBuffers = func() chan []byte {
	spare := make(chan []byte, 8)
	for range cap(spare) {
		spare <- nil
	}
	return spare
}()

func pour(to, from net.Conn) {
	small := make([]byte, 4<<10)
	buffer := small
	release := func() {
		if len(buffer) > len(small) {
			largeBuffers <- buffer
			buffer = small
		}
	}
	defer release()
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			// The other direction may still have an answer to deliver, and then ends by itself.
			if _, err := to.Write(buffer[:n]); err != nil {
				return
			}
		}
		if half, can := to.(interface{ CloseWrite() error }); can && errors.Is(err, io.EOF) {
			_ = half.CloseWrite()
			return
		} else if err != nil {
			AbortSoon(to)
			return
		}
		if n < len(small) {
			release()
		} else if len(buffer) == len(small) {
			select {
			case buffer = <-largeBuffers:
				if buffer == nil {
					buffer = make([]byte, 256<<10)
				}
			default:
			}
		}
	}
}
