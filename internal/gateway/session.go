package gateway

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"agentbox/internal/link"
)

// Serve serves a guest until its session ends. It calls listening with each port that the guest reports.
func (g *Gateway) Serve(ctx context.Context, session *yamux.Session, listening func(port int)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Streams are counted here as well as in yamux, since a stream that the guest has reset may still hold a lookup or a connection to
	// a server.
	slots := make(chan struct{}, link.MaxStreams)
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
		stream := &servedStream{Stream: link.Stream{Stream: accepted}, end: end}
		served.add(stream)
		go func() {
			defer func() { <-slots }()
			defer served.remove(stream)
			kind, port, err := stream.Header()
			switch {
			case err != nil:
			case kind == link.Proxy:
				g.ServeProxy(streamCtx, stream)
			case kind == link.Loopback:
				g.ServeLoopback(streamCtx, stream, port)
			case kind == link.Listening:
				listening(port)
			}
		}()
	}
}

// servedStream notes when its client stopped sending. TCP does not say whether such a client still listens
// or has gone, so its connection stays until the server ends it, or until its slot is needed.
type servedStream struct {
	link.Stream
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
