package gateway

import (
	"context"

	"github.com/libp2p/go-yamux/v5"

	"agentbox/internal/link"
)

// Serve serves a guest until its session ends. Listening is told of the ports that the guest reports.
func (g *Gateway) Serve(ctx context.Context, session *yamux.Session, listening func(port int)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Counted here too, since a stream that the guest has reset may still have a lookup or a server's connection.
	serving := make(chan struct{}, link.MaxStreams)
	for {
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
