package supervisor

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/mcphttp"
	"agentbox/internal/proc"
)

// maxRunningMCP is how many of the host's MCP servers run for one box at once. Each client in the box gets a process of its own.
const maxRunningMCP = 16

// MCPServer is one of the host's MCP servers that the box may use.
type MCPServer struct {
	Name string `json:"name"`
	// Check is a hash of the Command with which the session began. A box can write some agents' settings, so a supervisor that is
	// started again takes no other definition.
	Check string `json:"check,omitempty"`
	// Command may hold secrets, and is not stored.
	Command MCPCommand `json:"-"`
}

// MCPCommand says how to reach a server: by starting a program in Dir, or else at an HTTP endpoint.
type MCPCommand struct {
	Program   string
	Args, Env []string
	Dir       string
	Endpoint  mcphttp.Endpoint
}

// Digest identifies the command.
func (c MCPCommand) Digest() string {
	text, _ := json.Marshal(c)
	return disk.Digest(string(text))
}

// Paths lists the server's folder, and each word of its command line and variables that may name a file.
func (c MCPCommand) Paths() (paths []string) {
	if c.Program == "" {
		return nil
	}
	isSeparator := func(r rune) bool { return strings.ContainsRune(" =:;'\"", r) }
	for _, word := range slices.Concat([]string{"", c.Program}, c.Args, c.Env) {
		for _, name := range append(strings.FieldsFunc(word, isSeparator), word) {
			if !filepath.IsAbs(name) {
				name = filepath.Join(c.Dir, name)
			}
			paths = append(paths, filepath.Clean(name))
		}
	}
	return paths
}

func (c MCPCommand) process() (proc.Command, error) {
	if c.Program == "" {
		return c.Endpoint.Command()
	}
	return proc.Command{Name: c.Program, Args: c.Args, Dir: c.Dir, Env: append(os.Environ(), c.Env...)}, nil
}

// MCPConnection is the two ends between which a server's messages pass.
type MCPConnection struct {
	Server string
	// Dir is the server's current folder.
	Dir                    string
	FromClient, FromServer io.Reader
	ToClient               io.Writer
	ToServer               io.WriteCloser
}

func (s *supervisor) serveMCP(ctx context.Context, stream net.Conn) {
	client := bufio.NewReader(stream)
	_ = stream.SetReadDeadline(time.Now().Add(10 * time.Second))
	line, err := client.ReadSlice('\n')
	_ = stream.SetReadDeadline(time.Time{})
	name := strings.TrimSpace(string(line))
	command, bridged := s.MCP[name]
	if err != nil || !bridged {
		return
	}
	defer s.runningMCP.Add(-1)
	if s.runningMCP.Add(1) > maxRunningMCP {
		return
	}
	connection := MCPConnection{Server: name, Dir: command.Dir, FromClient: client, ToClient: stream}
	if err := s.runMCP(ctx, command, connection); err != nil {
		fmt.Fprintf(s.serverLog, "MCP server %s: %v\n", name, err)
	}
}

// runMCP runs a server until it ends, or for a moment after its client has gone.
func (s *supervisor) runMCP(ctx context.Context, command MCPCommand, connection MCPConnection) error {
	process, err := command.process()
	serverIn, requests, inErr := os.Pipe()
	responses, serverOut, outErr := os.Pipe()
	if err := errors.Join(err, inErr, outErr); err != nil {
		return err
	}
	defer requests.Close()
	defer responses.Close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	process.Stdin, process.Stdout, process.Stderr, process.WithGroup = serverIn, serverOut, s.serverLog, true
	server, err := proc.Runner{}.Start(ctx, process)
	_, _ = serverIn.Close(), serverOut.Close()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = responses.Close() })()
	connection.FromServer, connection.ToServer = responses, stopsAfterClose{WriteCloser: requests, stop: stop}
	if s.gate != nil {
		err = s.gate.FilterMCP(ctx, connection)
	} else {
		connection.copy()
	}
	stop()
	_, _ = server.Wait()
	return err
}

func (c MCPConnection) copy() {
	go func() {
		_, _ = io.Copy(c.ToServer, c.FromClient)
		_ = c.ToServer.Close()
	}()
	_, _ = io.Copy(c.ToClient, c.FromServer)
}

// stopsAfterClose ends a server that goes on although its input has been closed.
type stopsAfterClose struct {
	io.WriteCloser
	stop func()
}

func (s stopsAfterClose) Close() error {
	time.AfterFunc(5*time.Second, s.stop)
	return s.WriteCloser.Close()
}
