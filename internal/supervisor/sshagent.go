package supervisor

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
)

// The numbers of the agent protocol's messages that a box may send, and the answer to any other.
const (
	agentFailure   = 5
	agentListKeys  = 11
	agentSign      = 13
	agentExtension = 27
)

// bindExtension is how the name of the one allowed extension is written. With it, ssh tells the agent which host it has reached,
// which keys that are limited to some hosts need.
const bindExtension = "\x00\x00\x00\x18session-bind@openssh.com"

// serveSSHAgent lets a box list the user's keys and sign with them. It cannot add, remove or lock keys, or have the agent load a library.
func (s *supervisor) serveSSHAgent(ctx context.Context, client net.Conn) {
	if s.Bridges.SSHAgent == "" {
		return
	}
	agent, err := new(net.Dialer).DialContext(ctx, "unix", s.Bridges.SSHAgent)
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, func() { _ = agent.Close() })()
	defer agent.Close()
	for {
		request, err := readAgentMessage(client)
		answer := []byte{0, 0, 0, 1, agentFailure}
		if err == nil && isAllowedAgentRequest(request[4:]) {
			_, _ = agent.Write(request)
			answer, err = readAgentMessage(agent)
		}
		if err == nil {
			_, err = client.Write(answer)
		}
		if err != nil {
			return
		}
	}
}

func isAllowedAgentRequest(request []byte) bool {
	kind, body := request[0], string(request[1:min(len(request), 1+len(bindExtension))])
	return kind == agentListKeys || kind == agentSign || kind == agentExtension && body == bindExtension
}

// readAgentMessage returns one message with its four bytes of length. The limit is OpenSSH's own.
func readAgentMessage(from io.Reader) ([]byte, error) {
	const maxLength = 256 << 10
	var header [4]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return nil, err
	}
	length := int64(binary.BigEndian.Uint32(header[:]))
	if length == 0 || length > maxLength {
		return nil, errors.New("not a message of the agent protocol")
	}
	body, err := io.ReadAll(io.LimitReader(from, length))
	if err == nil && int64(len(body)) < length {
		err = io.ErrUnexpectedEOF
	}
	return slices.Concat(header[:], body), err
}
