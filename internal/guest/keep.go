package guest

import (
	"io"
	"net"
	"os"
	"time"

	"agentbox/internal/activity"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/guestfiles"
	"agentbox/internal/keeper"
	"agentbox/internal/link"
)

// keep runs a session's command under a keeper, and returns its exit status.
func keep(sessionFile string, command []string) (int, error) {
	session, err := disk.ReadJSON[keeper.Session](sessionFile)
	if err != nil {
		return 0, err
	}
	return keeper.Keeper{
		Session: session, Command: command, In: os.Stdin, Out: os.Stdout, Socket: socketPath(guestfiles.KeeperSocket), Outbox: config.BoxOutbox,
	}.Run()
}

// tellKeeper is every agent's hook. The input is its last argument, or else its standard input. It never fails and prints nothing,
// since an agent may take either for an order.
func tellKeeper(args []string) {
	var input []byte
	if len(args) > 0 {
		input = []byte(args[len(args)-1])
	} else {
		input, _ = io.ReadAll(os.Stdin)
	}
	event := activity.ParseHook(input)
	event.Text = event.Text[:min(len(event.Text), keeper.MaxPrompt)]
	if conn, err := dialGuest(guestfiles.KeeperSocket, 0); err == nil {
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(2 * time.Second))
		_ = keeper.Client{Conn: conn}.Tell(event)
	}
}

// joinKeeper joins a stream from the host to the session's keeper, which may not have started yet.
func joinKeeper(stream net.Conn, patience time.Duration) {
	if conn, err := dialGuest(guestfiles.KeeperSocket, patience); err == nil {
		link.Join(stream, conn)
	}
}
