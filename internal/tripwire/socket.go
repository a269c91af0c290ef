package tripwire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
)

const (
	socketName = "tripwire.sock"
	allClear   = "clear"
)

var errNoWatcher = errors.New("no watcher")

// atSocket gives the socket a short name, as its own may not fit in an address.
func (w Wire) atSocket(use func(address string) error) error {
	if runtime.GOOS != "linux" {
		return use(filepath.Join(w.Dir, socketName))
	}
	dir, err := os.Open(w.Dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprint("/proc/self/fd/", dir.Fd(), "/", socketName))
}

func (w Wire) listen() (listener net.Listener, err error) {
	_ = os.Remove(filepath.Join(w.Dir, socketName))
	err = w.atSocket(func(address string) error {
		unix, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
		if err == nil {
			unix.SetUnlinkOnClose(false) // that name does not last
			listener = unix
		}
		return err
	})
	return listener, err
}

func (w Wire) ask(ctx context.Context) error {
	var watcher net.Conn
	if w.atSocket(func(address string) (err error) { watcher, err = net.Dial("unix", address); return err }) != nil {
		return errNoWatcher
	}
	defer watcher.Close()
	defer context.AfterFunc(ctx, func() { _ = watcher.Close() })()
	switch reply, _ := io.ReadAll(watcher); {
	case string(reply) == allClear:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return errNoWatcher // it has failed or ended, and what it met may be gone by now
}
