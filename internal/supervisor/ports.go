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

// publishAll publishes each configured port on the host's loopback, at the wanted port or the next free port after it.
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

// relay publishes a port that the box has begun to listen on, if Relay is set and the same port is free on the host.
func (s *supervisor) relay(ctx context.Context, port int) {
	const maxRelays = 16
	if !s.Relay || port < 1024 {
		return
	}
	if count := s.relays.Add(1); count > maxRelays {
		return
	}
	if listener, err := listen(port); err == nil {
		go s.publish(ctx, listener, port)
	}
}

func (s *supervisor) publish(ctx context.Context, listener net.Listener, port int) {
	for {
		client, err := listener.Accept()
		if err == nil {
			go s.forwardToGuest(ctx, client, port)
			continue
		}
		if errors.Is(err, net.ErrClosed) || !proc.Sleep(ctx, 50*time.Millisecond) {
			return
		}
	}
}

// forwardToGuest joins a client to a port in the box. It waits up to ten seconds for the guest, which may be starting.
func (s *supervisor) forwardToGuest(ctx context.Context, client net.Conn, port int) {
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
