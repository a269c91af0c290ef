package link

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
)

// withShortAddress calls use with a short alias for a socket's path, which may itself be too long for a socket address.
func withShortAddress(path string, use func(address string) error) error {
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

// ListenAt listens on a unix socket that only this user can open, in place of any file at path. The folder has to be private too,
// because the socket's mode is set only after the socket exists.
func ListenAt(path string) (listener net.Listener, err error) {
	_ = os.Remove(path)
	err = withShortAddress(path, func(address string) error {
		unix, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
		if err != nil {
			return err
		}
		unix.SetUnlinkOnClose(false) // The short address is valid only during this call.
		if err := os.Chmod(path, 0o600); err != nil {
			return errors.Join(err, unix.Close())
		}
		listener = unix
		return nil
	})
	return listener, err
}

// DialAt connects to a socket that ListenAt has made.
func DialAt(path string) (conn net.Conn, err error) {
	err = withShortAddress(path, func(address string) error {
		conn, err = net.Dial("unix", address)
		return err
	})
	return conn, err
}
