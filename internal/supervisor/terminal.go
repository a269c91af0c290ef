package supervisor

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/link"
)

// TerminalRequest is what a supervisor wants of the agentbox that has the user's terminal. That process has the user's desktop too.
type TerminalRequest struct {
	// Link is to be opened or, with Ask, only approved.
	Link string
	Ask  bool
	// CallBackPort is published for a while along with the link, unless it is 0.
	CallBackPort int
}

type terminalReply struct{ Error string }

const terminalPrefix = "tty."

// ServeTerminal announces that a terminal is attached to the box, and has handle serve the supervisor's requests one by one.
func (f Files) ServeTerminal(handle func(TerminalRequest) error) (stop func(), err error) {
	path := f.Path(terminalPrefix + strconv.FormatInt(time.Now().UnixMicro(), 36))
	listener, err := link.ListenAt(path)
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			supervisor, err := listener.Accept()
			if err != nil {
				return
			}
			answerSupervisor(supervisor, handle)
		}
	}()
	return func() { _, _ = listener.Close(), os.Remove(path) }, nil
}

func answerSupervisor(supervisor net.Conn, handle func(TerminalRequest) error) {
	defer supervisor.Close()
	var request TerminalRequest
	var reply terminalReply
	err := json.NewDecoder(supervisor).Decode(&request)
	if err == nil {
		err = handle(request)
	}
	if err != nil {
		reply.Error = err.Error()
	}
	_ = json.NewEncoder(supervisor).Encode(reply)
}

// callTerminal sends a request to the terminal that was attached last.
func (f Files) callTerminal(request TerminalRequest) error {
	for _, path := range slices.Backward(disk.List(f.Dir)) {
		if !strings.HasPrefix(filepath.Base(path), terminalPrefix) {
			continue
		}
		if terminal, err := link.DialAt(path); err == nil {
			return askTerminal(terminal, request)
		}
	}
	return errors.New("no terminal is attached to the box")
}

func askTerminal(terminal net.Conn, request TerminalRequest) error {
	defer terminal.Close()
	_ = terminal.SetDeadline(time.Now().Add(5 * time.Minute))
	var reply terminalReply
	if json.NewEncoder(terminal).Encode(request) != nil || json.NewDecoder(terminal).Decode(&reply) != nil {
		return errors.New("the user's terminal has gone")
	}
	if reply.Error != "" {
		return errors.New(reply.Error)
	}
	return nil
}
