package link

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-yamux/v5"
)

// Handler serves one stream of a guest. The stream is closed when it returns.
type Handler func(ctx context.Context, stream net.Conn, kind Kind, port int)

// Serve hands a guest's streams to handle, at most MaxStreams at once, until the session ends.
func Serve(ctx context.Context, session *yamux.Session, handle Handler) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Streams are counted here as well as in yamux, since a stream that the guest has reset may still hold a lookup or a connection to
	// a server.
	slots := make(chan struct{}, MaxStreams)
	served := &servedStreams{all: map[*servedStream]bool{}}
	for {
		accepted, err := session.AcceptStream()
		if err != nil {
			return
		}
		for placed := false; !placed; {
			select {
			case slots <- struct{}{}:
				placed = true
			case <-time.After(20 * time.Millisecond):
				served.endAbandoned()
			case <-session.CloseChan():
				return
			}
		}
		streamCtx, end := context.WithCancel(ctx)
		stream := &servedStream{Stream: Stream{Stream: accepted}, end: end}
		served.add(stream)
		go func() {
			defer func() { <-slots }()
			defer served.remove(stream)
			if kind, port, err := stream.Header(); err == nil {
				handle(streamCtx, stream, kind, port)
			}
		}()
	}
}

// servedStream notes when its client stopped sending. TCP does not say whether such a client still listens
// or has gone, so its connection stays until the server ends it, or until its slot is needed.
type servedStream struct {
	Stream
	// end closes the connection to the server.
	end context.CancelFunc
	// quietSince is nil while the client sends. After that it is the time of the last traffic.
	quietSince atomic.Pointer[time.Time]
}

func (s *servedStream) Read(p []byte) (int, error) {
	n, err := s.Stream.Read(p)
	if err != nil {
		s.quietSince.Store(new(time.Now()))
	}
	return n, err
}

func (s *servedStream) Write(p []byte) (int, error) {
	if s.quietSince.Load() != nil {
		s.quietSince.Store(new(time.Now()))
	}
	return s.Stream.Write(p)
}

func (s *servedStream) Unwrap() net.Conn { return s.Stream }

type servedStreams struct {
	mu  sync.Mutex
	all map[*servedStream]bool
}

func (s *servedStreams) add(stream *servedStream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all[stream] = true
}

func (s *servedStreams) remove(stream *servedStream) {
	stream.end()
	_ = stream.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.all, stream)
}

// endAbandoned ends the connections whose clients have stopped sending, and whose servers have been silent for a second since.
func (s *servedStreams) endAbandoned() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for stream := range s.all {
		if since := stream.quietSince.Load(); since != nil && time.Since(*since) > time.Second {
			stream.end()
		}
	}
}
