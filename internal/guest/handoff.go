package guest

import (
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

// handoffAddress is the socket on which the current guest listens. A box has one guest at a time: a new guest connects here, and
// receives the TCP listeners together with the connections that wait in them.
var handoffAddress = &net.UnixAddr{Net: "unix", Name: "@agentbox-guest"}

func listenForHandoff() (*net.UnixListener, error) { return net.ListenUnix("unix", handoffAddress) }

// handOver waits for the next guest and sends it the listeners. It also returns if the handoff socket is closed. In both cases the
// process must then end.
func handOver(handoff *net.UnixListener, listeners []*net.TCPListener) {
	next, err := handoff.AcceptUnix()
	if err != nil {
		return
	}
	var fds []int
	for _, listener := range listeners {
		if raw, err := listener.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { fds = append(fds, int(fd)) })
		}
	}
	_ = handoff.Close()
	_, _, _ = next.WriteMsgUnix([]byte{0}, syscall.UnixRights(fds...), nil)
}

// takeOver makes this process the current guest, and returns the listeners of the guest that it has replaced, if any.
func takeOver() (handoff *net.UnixListener, listeners []*net.TCPListener, err error) {
	for range 3 { // A `hold` guest may be starting at this moment.
		if handoff, err = listenForHandoff(); err == nil {
			break
		}
		listeners = append(listeners, receiveListeners()...)
	}
	return handoff, listeners, err
}

func receiveListeners() (listeners []*net.TCPListener) {
	previous, err := net.DialUnix("unix", nil, handoffAddress)
	if err != nil {
		return nil
	}
	defer previous.Close()
	_ = previous.SetDeadline(time.Now().Add(5 * time.Second))
	control := make([]byte, 4<<10)
	_, size, _, _, _ := previous.ReadMsgUnix(make([]byte, 1), control)
	messages, _ := syscall.ParseSocketControlMessage(control[:max(size, 0)])
	for _, message := range messages {
		fds, _ := syscall.ParseUnixRights(&message)
		for _, fd := range fds {
			file := os.NewFile(uintptr(fd), "listener")
			listener, _ := net.FileListener(file)
			if tcp, ok := listener.(*net.TCPListener); ok {
				listeners = append(listeners, tcp)
			}
			_ = file.Close()
		}
	}
	_, _ = io.Copy(io.Discard, previous) // This waits until the previous guest has exited.
	return listeners
}
