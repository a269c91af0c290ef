package guest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"agentbox/internal/link"
)

// dialGuest connects to a socket of the current guest. It waits for that guest, as the link attaches after the session has begun.
func dialGuest(name string, patience time.Duration) (*net.UnixConn, error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		guest, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socketPath(name)})
		if err == nil || time.Now().After(deadline) {
			return guest, err
		}
	}
}

// openLink stands in for xdg-open and open. It prints a link that was not opened, so that the user can copy it.
func openLink(args []string) error {
	if len(args) != 1 {
		return errors.New("give one http or https link, for the user's browser")
	}
	answer := "no terminal is attached to the box"
	if host, err := dialGuest(browserSocket, 5*time.Second); err == nil {
		defer host.Close()
		_, _ = io.WriteString(host, args[0])
		_ = host.CloseWrite()
		text, _ := io.ReadAll(host)
		answer = cmp.Or(string(text), "the host has not answered")
	}
	if answer != link.Opened {
		return fmt.Errorf("cannot open %s: %s", args[0], answer)
	}
	return nil
}

// serveMCP joins standard input and output to one of the host's MCP servers.
func serveMCP(name string) error {
	host, err := dialGuest(mcpSocket, 30*time.Second)
	if err != nil {
		return fmt.Errorf("the box has no connection to the host, where the MCP server %s runs: %w", name, err)
	}
	defer host.Close()
	go func() {
		_, _ = io.Copy(host, io.MultiReader(strings.NewReader(name+"\n"), os.Stdin))
		_ = host.CloseWrite()
	}()
	received, _ := io.Copy(os.Stdout, host)
	if received == 0 {
		return fmt.Errorf("the MCP server %s has not answered; the reason is in the box's supervisor.log on the host", name)
	}
	return nil
}
