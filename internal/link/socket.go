package link

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
)

// atSocket gives a socket a short name, as its own may not fit in an address.
func atSocket(path string, use func(address string) error) error {
	if runtime.GOOS != "linux" {
		return use(path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprint("/proc/self/fd/", dir.Fd(), "/", filepath.Base(path)))
}

// ListenAt takes over a unix socket that only this user can open. Its folder has to be private too, for the moment before that.
func ListenAt(path string) (listener net.Listener, err error) {
	_ = os.Remove(path)
	err = atSocket(path, func(address string) error {
		unix, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
		if err != nil {
			return err
		}
		unix.SetUnlinkOnClose(false) // that name does not last
		if err := os.Chmod(path, 0o600); err != nil {
			return errors.Join(err, unix.Close())
		}
		listener = unix
		return nil
	})
	return listener, err
}

// DialAt connects to such a socket.
func DialAt(path string) (conn net.Conn, err error) {
	err = atSocket(path, func(address string) error {
		conn, err = net.Dial("unix", address)
		return err
	})
	return conn, err
}
