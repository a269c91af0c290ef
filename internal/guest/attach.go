package guest

import (
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"agentbox/internal/link"
)

// hold listens until an `attach` guest takes the listeners over. It gives up after a minute, so that clients are refused and do not hang.
func hold(args []string) error {
	options, err := readOptions(args)
	if err != nil {
		return err
	}
	_, _ = syscall.Setsid()
	handoff, err := listenForHandoff()
	if err != nil {
		return nil //nolint:nilerr // another guest is there
	}
	listeners := options.listen(nil)
	_ = os.Stdout.Close() // the entry script waits for this
	time.AfterFunc(time.Minute, func() { _ = handoff.Close() })
	handoff.handOver(listeners)
	return nil
}

func attach(args []string) error {
	options, err := readOptions(args)
	if err != nil {
		return err
	}
	handoff, inherited, err := takeOver()
	if err != nil {
		return err
	}
	session, err := link.New(nonblockingFile(0), nonblockingFile(1), false)
	if err != nil {
		return err
	}
	listeners := options.listen(inherited)
	for _, listener := range listeners {
		go forwardToHost(listener, session, options.routes()[listener.Addr().String()])
	}
	if options.WatchPorts {
		go reportPorts(session, options)
	}
	if options.GitDirs != "" {
		go reportChanges(session, options.Workspace, options.GitDirs)
	}
	if options.Remote {
		signal.Ignore(syscall.SIGPIPE)
		resumeSession()
		go link.CloseWhenSilent(session)
	}
	go func() {
		handoff.handOver(listeners)
		os.Exit(0)
	}()
	for {
		stream, err := session.AcceptStream()
		if err != nil { // the host has gone
			break
		}
		go serveHost(link.Stream{Stream: stream})
	}
	if options.Remote {
		pauseSession()
		select {} // the listeners wait for the next guest, which ends this process
	}
	return nil
}

// nonblockingFile returns a standard stream that waits without holding a thread.
func nonblockingFile(fd int) *os.File {
	_ = syscall.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), "stream")
}

func forwardToHost(listener net.Listener, session *yamux.Session, to route) {
	for !session.IsClosed() {
		client, err := listener.Accept()
		if err != nil { // out of files, for now
			time.Sleep(50 * time.Millisecond)
			continue
		}
		if stream, err := link.Open(session, to.kind, to.port); err == nil {
			go link.Join(client, stream)
		} else {
			_ = client.Close()
		}
	}
}

func serveHost(stream link.Stream) {
	defer stream.Close()
	switch kind, number, err := stream.Header(); {
	case err != nil:
	case kind == link.Keeper:
		joinKeeper(stream, time.Duration(number)*time.Second)
	case kind == link.Loopback:
		joinServer(stream, number)
	case kind == link.Transcript:
		sendTranscript(stream)
	}
}

// joinServer joins a stream to the server of a published port, on either of the box's loopback addresses.
func joinServer(stream link.Stream, port int) {
	for _, host := range []string{"127.0.0.1", "::1"} {
		if server, err := net.Dial("tcp", net.JoinHostPort(host, strconv.Itoa(port))); err == nil {
			link.Join(stream, server)
			return
		}
	}
}
