package link

// Version is that of the guest's abilities. A kept container goes on mounting the guest with which it was made, so its record has
// that guest's version. Version 0 knows only the gateway, and version 1 the bridges too.
const Version = KeeperVersion

// KeeperVersion is the first whose guest can be a session's keeper.
const KeeperVersion = 2

// GuestOptions say what a guest is to carry. The guest gets them as JSON in an argument, which a guest of version 0 ignores.
type GuestOptions struct {
	// Proxy listens on ProxyPort.
	Proxy bool `json:"proxy,omitempty"`
	// WatchPorts reports the ports on which the processes of User listen.
	WatchPorts bool `json:"watch_ports,omitempty"`
	User       int  `json:"user,omitempty"`
	// SharedNetwork is true if other containers have the same loopback as the box.
	SharedNetwork bool `json:"shared_network,omitempty"`
	// Workspace and GitDirs are the folders whose changes to report, unless they are empty.
	Workspace string `json:"workspace,omitempty"`
	GitDirs   string `json:"git_dirs,omitempty"`
	// Remote is true on another machine. The guest then pauses the session whenever it has lost the host.
	Remote bool `json:"remote,omitempty"`
	// SSHAgent listens for clients of the user's ssh-agent.
	SSHAgent bool `json:"ssh_agent,omitempty"`
}
