// Package guest is the part of agentbox that runs inside a box. It decides nothing: it carries
// connections between the box and the host, lists what the box has written, and drives a task's agent.
package guest

import (
	"fmt"
	"net"
	"os"

	"agentbox/internal/driver"
	"agentbox/internal/guestfiles"
	"agentbox/internal/sshserver"
)

// Main runs one of these commands, and returns the exit status:
//
//	hold OPTIONS PORT…      listen, so that connections wait until the host is there
//	attach OPTIONS PORT…    serve the host on standard input and output
//	keep SESSION COMMAND…   run a session's command, and keep its screen
//	hook [INPUT]            tell the keeper what an agent's hook has been given
//	open URL                have the host open a link
//	mcp NAME                be one of the host's MCP servers, on standard input and output
//	sshd                    be an SSH server on standard input and output
//	connect HOST PORT       be a ProxyCommand for ssh
//	push REMOTE             be git's helper for a remote of the host's
//	writes FILE TMP SINCE   list what has been written outside the mounts
//	task REQUEST OUTBOX INTERPRETER AGENT…   drive an agent
func Main(args []string) int {
	var status int
	var err error
	switch {
	case len(args) > 2 && args[0] == "keep":
		status, err = keep(args[1], args[2:])
	case len(args) > 0 && args[0] == "hook":
		tellKeeper(args[1:])
	case len(args) > 1 && args[0] == "hold":
		err = hold(args[1:])
	case len(args) > 1 && args[0] == "attach":
		err = attach(args[1:])
	case len(args) > 0 && args[0] == "open":
		err = openLink(args[1:])
	case len(args) == 2 && args[0] == "mcp":
		err = serveMCP(args[1])
	case len(args) == 1 && args[0] == "sshd":
		err = sshserver.Serve(os.Stdin, os.Stdout)
	case len(args) == 3 && args[0] == "connect":
		err = connect(net.JoinHostPort(args[1], args[2]))
	case len(args) == 2 && args[0] == "push":
		err = remoteHelper(args[1])
	case len(args) == 4 && args[0] == "writes":
		err = guestfiles.ListWrites(args[1], args[3], args[2])
	case len(args) > 4 && args[0] == "task":
		err = driver.Run(args[1:])
	default:
		err = fmt.Errorf("this program is only for agentbox's own use, and does not take the arguments %q", args)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, guestfiles.Name+":", err)
		return 1
	}
	return status
}
