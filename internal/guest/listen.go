package guest

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/link"
)

// socketPrefix begins the paths of the guest's sockets. It is the entry script's agentbox_memory, which no other container can reach.
var socketPrefix = func() string {
	if disk.IsDir(config.BoxMemory) {
		return config.BoxMemory + "/run"
	}
	return "/dev/shm/.agentbox"
}

func socketPath(name string) string { return socketPrefix() + "." + name }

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
			listen = listenUnix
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

// listenUnix opens the socket to every user in the container, since the guest may be root where the session is not.
func listenUnix(path string) (net.Listener, error) {
	_ = os.Remove(path)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // the next guest may have taken the path over by then
	return listener, os.Chmod(path, 0o666)
}
