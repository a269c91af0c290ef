// Package guest is the part of agentbox that runs inside a box. It decides nothing: it carries
// connections between the box's loopback and the host, lists what the box has written, and drives a task's agent.
package guest

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"agentbox/internal/driver"
	"agentbox/internal/guestfiles"
	"agentbox/internal/link"
)

// Main runs one of these commands, and returns the exit status:
//
//	hold PORT…              listen, so that connections wait until the host is there
//	attach [watch] PORT…    serve the host on standard input and output
//	connect HOST PORT       be a ProxyCommand for ssh
//	push REMOTE             be git's helper for a remote of the host's
//	writes FILE TMP SINCE   list what has been written outside the mounts
//	task REQUEST OUTBOX INTERPRETER AGENT…   drive an agent
func Main(args []string) int {
	var err error
	switch {
	case len(args) > 0 && args[0] == "hold":
		hold(ports(args))
	case len(args) > 0 && args[0] == "attach":
		err = attach(ports(args), slices.Contains(args, "watch"))
	case len(args) == 3 && args[0] == "connect":
		err = connect(net.JoinHostPort(args[1], args[2]))
	case len(args) == 2 && args[0] == "push":
		err = remoteHelper(args[1])
	case len(args) == 4 && args[0] == "writes":
		err = guestfiles.ListWrites(args[1], args[3], args[2])
	case len(args) > 4 && args[0] == "task":
		err = driver.Run(args[1:])
	default:
		err = fmt.Errorf("this program is started by agentbox, and not with %q", args)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, guestfiles.Name+":", err)
		return 1
	}
	return 0
}

func ports(args []string) []int {
	numbers := []int{link.ProxyPort}
	for _, arg := range args {
		if number, err := strconv.Atoi(arg); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func portOf(listener *net.TCPListener) int { return listener.Addr().(*net.TCPAddr).Port }

// listen returns a listener for each port, and reuses the inherited listeners where it can. A port on which a program in the box
// already listens is left to that program.
func listen(ports []int, inherited []*net.TCPListener) (listeners []*net.TCPListener) {
	for _, listener := range inherited {
		if slices.Contains(ports, portOf(listener)) {
			listeners = append(listeners, listener)
		} else {
			_ = listener.Close()
		}
	}
	for _, port := range ports {
		if listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}); err == nil {
			listeners = append(listeners, listener)
		}
	}
	return listeners
}

// hold listens on the ports until an `attach` guest takes them over. It gives up after a minute, so that clients are refused and
// do not hang.
func hold(ports []int) {
	_, _ = syscall.Setsid()
	handoff, err := listenForHandoff()
	if err != nil { // another guest is there
		return
	}
	listeners := listen(ports, nil)
	_ = os.Stdout.Close() // the entry script waits for this
	time.AfterFunc(time.Minute, func() { _ = handoff.Close() })
	handOver(handoff, listeners)
}

func attach(ports []int, watch bool) error {
	handoff, inherited, err := takeOver()
	if err != nil {
		return err
	}
	session, err := link.New(nonblockingFile(0), nonblockingFile(1), false)
	if err != nil {
		return err
	}
	listeners := listen(ports, inherited)
	for _, listener := range listeners {
		go forwardToHost(listener, session)
	}
	if watch {
		go reportListeners(session, ports)
	}
	go func() {
		handOver(handoff, listeners)
		os.Exit(0)
	}()
	for {
		stream, err := session.AcceptStream()
		if err != nil {
			return nil //nolint:nilerr // the host has gone
		}
		go servePublished(link.Stream{Stream: stream})
	}
}

// nonblockingFile returns a standard stream that waits without holding a thread.
func nonblockingFile(fd int) *os.File {
	_ = syscall.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), "stream")
}

func forwardToHost(listener *net.TCPListener, session *yamux.Session) {
	kind := link.Loopback
	if portOf(listener) == link.ProxyPort {
		kind = link.Proxy
	}
	for !session.IsClosed() {
		client, err := listener.Accept()
		if err != nil { // out of files, for now
			time.Sleep(50 * time.Millisecond)
			continue
		}
		if stream, err := link.Open(session, kind, portOf(listener)); err == nil {
			go link.Join(client, stream)
		} else {
			_ = client.Close()
		}
	}
}

// servePublished joins a stream from the host to the server of a published port, on either of the box's loopback addresses.
func servePublished(stream link.Stream) {
	defer stream.Close()
	_, port, err := stream.Header()
	if err != nil {
		return
	}
	for _, host := range []string{"127.0.0.1", "::1"} {
		if server, err := net.Dial("tcp", net.JoinHostPort(host, strconv.Itoa(port))); err == nil {
			link.Join(stream, server)
			return
		}
	}
}

func reportListeners(session *yamux.Session, known []int) {
	const listenState = "0A"
	for ; !session.IsClosed(); time.Sleep(100 * time.Millisecond) {
		four, _ := os.ReadFile("/proc/net/tcp")
		six, _ := os.ReadFile("/proc/net/tcp6")
		for line := range strings.Lines(string(four) + string(six)) {
			fields := strings.Fields(line)
			if len(fields) < 4 || fields[3] != listenState {
				continue
			}
			port, _ := strconv.ParseUint(fields[1][strings.LastIndex(fields[1], ":")+1:], 16, 16)
			if !slices.Contains(known, int(port)) {
				known = append(known, int(port))
				if stream, err := link.Open(session, link.Listening, int(port)); err == nil {
					_ = stream.Close()
				}
			}
		}
	}
}
