package supervisor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"agentbox/internal/link"
	"agentbox/internal/proc"
)

func listen(port int) (net.Listener, error) {
	return net.Listen("tcp4", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
}

// publishAll gives each port the next free one of the host's loopback.
func (s *supervisor) publishAll(ctx context.Context) (published []Port, err error) {
	const firstUnprivileged, tries = 1024, 200
	for _, port := range s.Ports {
		listener, err := listen(port.Host)
		for next := max(port.Host+1, firstUnprivileged); err != nil && next < max(port.Host, firstUnprivileged)+tries && next < 1<<16; next++ {
			listener, err = listen(next)
		}
		if err != nil {
			return nil, fmt.Errorf("no port from %d on is free: %w", port.Host, err)
		}
		published = append(published, Port{Host: listener.Addr().(*net.TCPAddr).Port, Box: port.Box})
		go s.publish(ctx, listener, port.Box)
	}
	return published, nil
}

// relay publishes a port that the box has begun to listen on, if that is wanted and the same port is free.
func (s *supervisor) relay(ctx context.Context, port int) {
	const maxRelays = 16
	if !s.Relay || port < 1024 || s.relays.Add(1) > maxRelays {
		return
	}
	if listener, err := listen(port); err == nil {
		go s.publish(ctx, listener, port)
	}
}

func (s *supervisor) publish(ctx context.Context, listener net.Listener, port int) {
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) || err != nil && !proc.Sleep(ctx, 50*time.Millisecond) {
			return
		} else if err == nil {
			go s.deliver(ctx, client, port)
		}
	}
}

// deliver waits a while for the guest, which may be starting.
func (s *supervisor) deliver(ctx context.Context, client net.Conn, port int) {
	defer client.Close()
	for range 500 {
		if session := s.session.Load(); session != nil && !session.IsClosed() {
			if stream, err := link.Open(session, link.Loopback, port); err == nil {
				link.Join(client, stream)
			}
			return
		}
		if !proc.Sleep(ctx, 20*time.Millisecond) {
			return
		}
	}
}
