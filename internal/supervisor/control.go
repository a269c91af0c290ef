package supervisor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
)

// StartRequest is sent to a new supervisor on its standard input.
type StartRequest struct {
	Dirs              config.Dirs
	BoxID             string
	Engine, Container string
	// Values maps each secret's name to its value.
	Values   map[string]string
	ExtraCAs []byte
	// MCP has the definitions of the bridged servers, by name. They may hold secrets.
	MCP map[string]MCPCommand
	// Begun and Ended are files that appear when the container's first command begins and ends. They are
	// empty for a container that runs already.
	Begun, Ended string
}

// startReply is a supervisor's one line of output.
type startReply struct {
	Ports []Port
	Error string
}

func (f Files) lock() *flock.Flock { return flock.New(f.Path("supervisor.lock")) }

// Running reports whether the box has a supervisor.
func (f Files) Running() bool { return disk.Held(f.lock().Path()) }

// Start starts a supervisor for the stored configuration, and returns the ports that it has got.
func (f Files) Start(ctx context.Context, runner proc.Runner, request StartRequest) ([]Port, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	input, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	replies, output, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer replies.Close()
	logFile, err := os.OpenFile(f.Path("supervisor.log"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, errors.Join(err, output.Close())
	}
	defer logFile.Close()
	process, err := runner.Start(context.WithoutCancel(ctx), proc.Command{
		Name: program, As: Name, Dir: "/", Stdin: bytes.NewReader(input), Stdout: output, Stderr: logFile, OwnSession: true,
	})
	_ = output.Close()
	if err != nil {
		return nil, err
	}
	go func() { _, _ = process.Wait() }()
	reply := startReply{Error: "it ended at once"}
	_ = json.NewDecoder(replies).Decode(&reply)
	if reply.Error != "" {
		return nil, ui.Fail("cannot start the box's link to this machine: %s", reply.Error).Hint("see %s", logFile.Name())
	}
	return reply.Ports, nil
}

// Stop ends the box's supervisor, if it has one, and returns when the supervisor has written its log and gone.
func (f Files) Stop() {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if !f.Running() {
			return
		}
		// The id is that of the lock's holder, so it cannot be stale.
		text, _ := os.ReadFile(f.Path("supervisor.lock"))
		if pid, err := strconv.Atoi(string(text)); err == nil && pid > 1 {
			_ = syscall.Kill(pid, signal)
		}
		proc.Poll(context.Background(), time.Millisecond, 5*time.Second, func() bool { return !f.Running() })
	}
}
