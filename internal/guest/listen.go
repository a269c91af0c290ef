package guest

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"agentbox/internal/guestfiles"
	"agentbox/internal/link"
)

var socketPath = guestfiles.SocketPath

// The names of the guest's sockets.
const (
	handoffSocket  = "handoff"
	browserSocket  = "browser"
	mcpSocket      = "mcp"
	sshAgentSocket = "ssh-agent"
)

type options struct {
	link.GuestOptions
	// hostPorts are those of the host's loopback that the box gets on its own.
	hostPorts []int
}

func readOptions(args []string) (o options, err error) {
	if err := json.Unmarshal([]byte(args[0]), &o.GuestOptions); err != nil {
		return o, err
	}
	for _, arg := range args[1:] {
		port, err := strconv.Atoi(arg)
		if err != nil {
			return o, err
		}
		o.hostPorts = append(o.hostPorts, port)
	}
	return o, nil
}

// route says what the clients of one listener are to the host. The port is 0 for a unix socket.
type route struct {
	kind link.Kind
	port int
}

func loopbackAddress(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// routes has an entry for each address on which the guest listens.
func (o options) routes() map[string]route {
	routes := map[string]route{socketPath(browserSocket): {kind: link.Browser}, socketPath(mcpSocket): {kind: link.MCP}}
	for _, port := range o.hostPorts {
		routes[loopbackAddress(port)] = route{kind: link.Loopback, port: port}
	}
	if o.Proxy {
		routes[loopbackAddress(link.ProxyPort)] = route{kind: link.Proxy, port: link.ProxyPort}
	}
	if o.SSHAgent {
		routes[socketPath(sshAgentSocket)] = route{kind: link.SSHAgent}
	}
	return routes
}

// listen returns a listener for each route, and reuses the inherited listeners where it can. A port on which a program in the box
// already listens is left to that program.
func (o options) listen(inherited []net.Listener) (listeners []net.Listener) {
	missing := o.routes()
	for _, listener := range inherited {
		address := listener.Addr().String()
		if _, wanted := missing[address]; wanted {
			listeners = append(listeners, listener)
			delete(missing, address)
		} else {
			_ = listener.Close()
		}
	}
	for address, route := range missing {
		listen := o.listenTCP
		if route.port == 0 {
			listen = guestfiles.Listen
		}
		if listener, err := listen(address); err == nil {
			listeners = append(listeners, listener)
		}
	}
	return listeners
}

// listenTCP lets the guests on a shared network all listen on one port. They lead to the same port of the host, so any of them will do.
func (o options) listenTCP(address string) (net.Listener, error) {
	var how net.ListenConfig
	if o.SharedNetwork {
		how.Control = func(_, _ string, raw syscall.RawConn) error {
			return raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
		}
	}
	return how.Listen(context.Background(), "tcp4", address)
}
