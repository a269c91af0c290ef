package supervisor

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/link"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
)

const (
	firstUnprivilegedPort = 1024
	// maxAutomaticPorts is how many of the host's ports a box can hold at once without the user naming them.
	maxAutomaticPorts = 32
)

// publishedPorts is the content of ports.json.
type publishedPorts struct {
	Version int    `json:"version"`
	Ports   []Port `json:"ports"`
}

// Published returns the box's ports that are on the host's loopback now.
func (f Files) Published() []Port {
	file, err := disk.ReadJSON[publishedPorts](f.Path("ports.json"))
	if err != nil || len(file.Ports) == 0 || !f.Running() {
		return nil
	}
	return file.Ports
}

// DescribePorts gives the user's ports, each with the box's after an arrow if that differs.
func DescribePorts(ports *[]Port) string {
	if ports == nil {
		return "-"
	}
	return strings.Join(lists.Map(*ports, func(port Port) string {
		if port.Host == port.Box {
			return strconv.Itoa(port.Host)
		}
		return fmt.Sprint(port.Host, "->", port.Box)
	}), ",")
}

// publisher holds the listeners on the host's loopback that lead into the box.
type publisher struct {
	file    string
	listen  func(port int) (net.Listener, error)
	forward func(client net.Conn, boxPort int)
	// reserved are ports of the host's own servers, which the box uses. They stay free while such a server is down.
	reserved []int

	mu   sync.Mutex
	open []publication
	// lastHostPort gives a server that restarts the port that it had before.
	lastHostPort map[int]int
}

type publication struct {
	Port
	listener net.Listener
	// automatic is true if the publication ends when the box stops listening.
	automatic bool
}

func (s *supervisor) newPublisher(ctx context.Context) *publisher {
	return &publisher{
		file: s.files.Path("ports.json"), reserved: s.Loopback, lastHostPort: map[int]int{}, listen: listenIfUnused,
		forward: func(client net.Conn, boxPort int) { s.forwardToGuest(ctx, client, link.Loopback, boxPort) },
	}
}

func listen(port int) (net.Listener, error) {
	return net.Listen("tcp4", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
}

// listenIfUnused also fails if another server answers at localhost on that port. Binding does not notice a server on ::1, which
// browsers try first, nor on macOS one that listens on all addresses.
func listenIfUnused(port int) (net.Listener, error) {
	trial, err := listen(port)
	if err != nil || port == 0 {
		return trial, err
	}
	_ = trial.Close()
	if server, err := dialLocalhost(context.Background(), port); err == nil {
		return nil, errors.Join(errors.New("another server answers there"), server.Close())
	}
	return listen(port)
}

func dialLocalhost(ctx context.Context, port int) (server net.Conn, err error) {
	dialer := net.Dialer{Timeout: 5 * time.Second}
	for _, host := range []string{"127.0.0.1", "::1"} {
		if server, err = dialer.DialContext(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(port))); err == nil {
			break
		}
	}
	return server, err
}

// listenFrom listens on the wanted port, or on the next free one after it.
func (p *publisher) listenFrom(wanted int) (listener net.Listener, err error) {
	const tries = 200
	err = errors.New("the box uses the host's server there")
	for port := wanted; port < min(max(wanted, firstUnprivilegedPort)+tries, 1<<16); port = max(port+1, firstUnprivilegedPort) {
		if slices.Contains(p.reserved, port) {
			continue
		}
		if listener, err = p.listen(port); err == nil {
			return listener, nil
		}
	}
	return nil, fmt.Errorf("no port from %d on is free: %w", wanted, err)
}

// add begins to serve a listener. The caller must hold p.mu.
func (p *publisher) add(listener net.Listener, boxPort int, automatic bool) Port {
	port := Port{Host: listener.Addr().(*net.TCPAddr).Port, Box: boxPort}
	p.open = append(p.open, publication{Port: port, listener: listener, automatic: automatic})
	go acceptAll(listener, func(client net.Conn) { p.forward(client, boxPort) })
	return port
}

// acceptAll serves each client in the background, until the listener is closed.
func acceptAll(listener net.Listener, serve func(net.Conn)) {
	for {
		client, err := listener.Accept()
		switch {
		case err == nil:
			go serve(client)
		case errors.Is(err, net.ErrClosed):
			return
		default: // out of files, for now
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// remove closes the listeners for which unwanted is true. Their connections go on. The caller must hold p.mu.
func (p *publisher) remove(unwanted func(publication) bool) {
	p.open = slices.DeleteFunc(p.open, func(open publication) bool {
		if !unwanted(open) {
			return false
		}
		_ = open.listener.Close()
		return true
	})
}

// unlock writes the list for `ls`, and releases p.mu.
func (p *publisher) unlock() {
	defer p.mu.Unlock()
	file := publishedPorts{Version: 1}
	for _, open := range p.open {
		file.Ports = append(file.Ports, open.Port)
	}
	slices.SortStableFunc(file.Ports, func(a, b Port) int { return a.Box - b.Box })
	_ = disk.WriteJSON(p.file, file)
}

// publishNamed publishes the ports that the user has named, and returns where they are.
func (p *publisher) publishNamed(ports []Port) (published []Port, err error) {
	p.mu.Lock()
	defer p.unlock()
	for _, port := range ports {
		listener, err := p.listenFrom(port.Host)
		if err != nil {
			return nil, err
		}
		published = append(published, p.add(listener, port.Box, false))
	}
	return published, nil
}

// publishListening makes the automatic publications match the ports on which the box listens.
func (p *publisher) publishListening(ports []int) {
	ports = ports[:min(len(ports), maxAutomaticPorts)]
	p.mu.Lock()
	defer p.unlock()
	p.remove(func(open publication) bool { return open.automatic && !slices.Contains(ports, open.Box) })
	if len(p.lastHostPort) > 32*maxAutomaticPorts {
		clear(p.lastHostPort)
	}
	for _, port := range ports {
		if port <= 0 || port >= 1<<16 || p.find(port) != 0 {
			continue
		}
		wanted := port
		if port < firstUnprivilegedPort { // macOS would let a box have the host's port 80 or 443
			wanted += 8000
		}
		listener, err := p.listenFrom(cmp.Or(p.lastHostPort[port], wanted))
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			continue
		}
		p.lastHostPort[port] = p.add(listener, port, true).Host
	}
}

// publishBriefly publishes a port under its own number, for a login's call back.
func (p *publisher) publishBriefly(port int, duration time.Duration) {
	p.mu.Lock()
	defer p.unlock()
	if port < firstUnprivilegedPort || slices.Contains(p.reserved, port) || len(p.open) >= 2*maxAutomaticPorts {
		return
	}
	listener, err := p.listen(port)
	if err != nil {
		return
	}
	p.add(listener, port, false)
	time.AfterFunc(duration, func() {
		p.mu.Lock()
		defer p.unlock()
		p.remove(func(open publication) bool { return open.listener == listener })
	})
}

// hostPort returns where a port of the box is published, or 0.
func (p *publisher) hostPort(boxPort int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.find(boxPort)
}

func (p *publisher) find(boxPort int) int {
	if at := slices.IndexFunc(p.open, func(open publication) bool { return open.Box == boxPort }); at >= 0 {
		return p.open[at].Host
	}
	return 0
}

// followPorts reads the guest's reports of the box's ports. It reads one stream of them at a time, and at most twenty a second.
func (s *supervisor) followPorts(ctx context.Context, stream net.Conn) {
	if !s.Relay || !s.followingPorts.TryLock() {
		return
	}
	defer s.followingPorts.Unlock()
	for lines := bufio.NewScanner(stream); lines.Scan(); proc.Sleep(ctx, 50*time.Millisecond) {
		var ports []int
		if json.Unmarshal(lines.Bytes(), &ports) != nil {
			return
		}
		s.ports.publishListening(ports)
	}
}

// forwardToGuest joins a client to a new stream into the box. It waits up to ten seconds for the guest, which may be starting.
func (s *supervisor) forwardToGuest(ctx context.Context, client net.Conn, kind link.Kind, port int) {
	defer client.Close()
	for range 500 {
		if session := s.session.Load(); session != nil && !session.IsClosed() {
			if stream, err := link.Open(session, kind, port); err == nil {
				link.Join(client, stream)
			}
			return
		}
		if !proc.Sleep(ctx, 20*time.Millisecond) {
			return
		}
	}
}

// serveHostPort joins a client in a box without a gateway to a port of the host's loopback, if the box has been given that port.
func (s *supervisor) serveHostPort(ctx context.Context, stream net.Conn, port int) {
	if !slices.Contains(s.Loopback, port) {
		return
	}
	server, err := dialLocalhost(ctx, port)
	if err != nil {
		link.Abort(stream)
		return
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	link.Join(stream, server)
}
