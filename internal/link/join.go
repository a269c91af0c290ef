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
	back.Go(func() { copyOneWay(a, b) })
	copyOneWay(b, a)
	back.Wait()
	_ = a.Close()
	_ = b.Close()
}

// Abort closes a connection so that the other side sees a failure, and not an end.
func Abort(c net.Conn) {
	switch c := c.(type) {
	case Stream:
		_ = c.Reset()
	case *net.TCPConn:
		_ = c.SetLinger(0)
		_ = c.Close()
	case interface{ Unwrap() net.Conn }:
		Abort(c.Unwrap())
	case *tls.Conn:
		Abort(c.NetConn())
	default:
		_ = c.Close()
	}
}

// AbortSoon calls Abort after a short delay, because an abort drops whatever the other side has yet to read.
func AbortSoon(c net.Conn) {
	time.Sleep(200 * time.Millisecond)
	Abort(c)
}

// largeBuffers lends a large buffer to a few connections at a time, so that one connection is fast and a thousand are cheap.
var largeBuffers = func() chan []byte {
	spare := make(chan []byte, 8)
	for range cap(spare) {
		spare <- nil
	}
	return spare
}()

func copyOneWay(to, from net.Conn) {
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
		}
		if err != nil {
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
