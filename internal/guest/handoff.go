package guest

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"agentbox/internal/guestfiles"
)

// handoff makes a process the box's one current guest. A new guest connects to its socket, and receives the listeners together with
// the connections that wait in them.
type handoff struct {
	net.Listener
	// lock is the folder of the sockets, which every user can open. It stays locked until the process ends.
	lock *os.File
}

// listenForHandoff fails if the box has a current guest.
func listenForHandoff() (*handoff, error) {
	lock, err := os.Open(filepath.Dir(socketPath(handoffSocket)))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	listener, err := guestfiles.Listen(socketPath(handoffSocket))
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &handoff{Listener: listener, lock: lock}, nil
}

// handOver waits for the next guest and sends it the listeners. It also returns if the handoff is closed. In both cases the
// process must then end.
func (h *handoff) handOver(listeners []net.Listener) {
	next, err := h.Accept()
	if err != nil {
		return
	}
	var fds []int
	for _, listener := range listeners {
		if raw, err := listener.(syscall.Conn).SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { fds = append(fds, int(fd)) })
		}
	}
	_, _ = h.Close(), h.lock.Close()
	_, _, _ = next.(*net.UnixConn).WriteMsgUnix([]byte{0}, syscall.UnixRights(fds...), nil)
}

// takeOver makes this process the current guest, and returns the listeners of the guest that it has replaced, if any.
func takeOver() (current *handoff, listeners []net.Listener, err error) {
	for range 100 {
		if current, err = listenForHandoff(); err == nil {
			break
		}
		previous, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socketPath(handoffSocket)})
		if err != nil { // a `hold` guest is starting at this moment
			time.Sleep(10 * time.Millisecond)
			continue
		}
		listeners = append(listeners, receiveListeners(previous)...)
	}
	return current, listeners, err
}

func receiveListeners(previous *net.UnixConn) (listeners []net.Listener) {
	defer previous.Close()
	_ = previous.SetDeadline(time.Now().Add(5 * time.Second))
	control := make([]byte, 4<<10)
	_, size, _, _, _ := previous.ReadMsgUnix(make([]byte, 1), control)
	messages, _ := syscall.ParseSocketControlMessage(control[:max(size, 0)])
	for _, message := range messages {
		fds, _ := syscall.ParseUnixRights(&message)
		for _, fd := range fds {
			file := os.NewFile(uintptr(fd), "listener")
			if listener, err := net.FileListener(file); err == nil {
				listeners = append(listeners, listener)
			}
			_ = file.Close()
		}
	}
	_, _ = io.Copy(io.Discard, previous) // This waits until the previous guest has exited.
	return listeners
}
