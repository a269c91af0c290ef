package gateway

import (
	"context"
	"time"

	"github.com/hashicorp/yamux"

	"agentbox/internal/link"
)

// maxStreams bounds what a guest can make the host hold, with link's limit for each stream.
const maxStreams = 1024

// Serve serves a guest until its session ends. Listening is told of the ports that the guest reports.
func (g *Gateway) Serve(ctx context.Context, session *yamux.Session, listening func(port int)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A stream that we have closed holds its buffer until the guest closes it too, and one that the
	// guest has reset may still have a lookup or a server's connection. So both are counted.
	serving := make(chan struct{}, maxStreams)
	for {
		for session.NumStreams() > maxStreams+link.Backlog && !session.IsClosed() {
			time.Sleep(10 * time.Millisecond)
		}
		select {
		case serving <- struct{}{}:
		case <-session.CloseChan():
			return
		}
		accepted, err := session.AcceptStream()
		if err != nil {
			return
		}
		go func() {
			defer func() { <-serving }()
			stream := link.Stream{Stream: accepted}
			defer stream.Close()
			switch kind, port, err := stream.Header(); {
			case err != nil:
			case kind == link.Proxy:
				g.ServeProxy(ctx, stream)
			case kind == link.Loopback:
				g.ServeLoopback(ctx, stream, port)
			case kind == link.Listening:
				listening(port)
			}
		}()
	}
}
