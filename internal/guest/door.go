package guest

import (
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

// A box has one guest at a time. The one that is there has the door open, and gives its listeners,
// with the connections that wait in them, to whichever knocks.
var doorAddress = &net.UnixAddr{Net: "unix", Name: "@agentbox-guest"}

func openDoor() (*net.UnixListener, error) { return net.ListenUnix("unix", doorAddress) }

// handOver returns once it has done so, or the door has been closed. The process must then end.
func handOver(door *net.UnixListener, listeners []*net.TCPListener) {
	next, err := door.AcceptUnix()
	if err != nil {
		return
	}
	var fds []int
	for _, listener := range listeners {
		if raw, err := listener.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { fds = append(fds, int(fd)) })
		}
	}
	_ = door.Close()
	_, _, _ = next.WriteMsgUnix([]byte{0}, syscall.UnixRights(fds...), nil)
}

func takeOver() (door *net.UnixListener, listeners []*net.TCPListener, err error) {
	for range 3 { // a guest that only holds may be starting at this moment
		if door, err = openDoor(); err == nil {
			break
		}
		listeners = append(listeners, knock()...)
	}
	return door, listeners, err
}

func knock() (listeners []*net.TCPListener) {
	former, err := net.DialUnix("unix", nil, doorAddress)
	if err != nil {
		return nil
	}
	defer former.Close()
	_ = former.SetDeadline(time.Now().Add(5 * time.Second))
	control := make([]byte, 4<<10)
	_, size, _, _, _ := former.ReadMsgUnix(make([]byte, 1), control)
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
	_, _ = io.Copy(io.Discard, former) // until it has gone
	return listeners
}
