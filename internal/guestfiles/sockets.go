package guestfiles

import (
	"net"
	"os"

	"agentbox/internal/config"
	"agentbox/internal/disk"
)

// KeeperSocket is the name of the socket of the session's keeper.
const KeeperSocket = "keeper"

// SocketPath returns where a socket is in a box. The prefix is the entry script's agentbox_memory, which no other container can reach.
func SocketPath(name string) string {
	if disk.IsDir(config.BoxMemory) {
		return config.BoxMemory + "/run." + name
	}
	return "/dev/shm/.agentbox." + name
}

// Listen opens a socket to every user in the container, since the guest may be root where the session is not.
func Listen(path string) (net.Listener, error) {
	_ = os.Remove(path)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // the next guest may have taken the path over by then
	return listener, os.Chmod(path, 0o666)
}
