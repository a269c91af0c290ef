package gate

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"agentbox/internal/approval"
	"agentbox/internal/audit"
	"agentbox/internal/policy"
	"agentbox/internal/proc"
	"agentbox/internal/supervisor"
	"agentbox/internal/ui"
)

const (
	maxMessage = 64 << 20
	// A server may never answer a request for its tools, so only maxListings of them are remembered, and none with a longer id.
	maxListings = 100
	maxIDLength = 1 << 10
)

// proxy passes lines unchanged between an MCP client and its server, except for the tool calls that are denied or wait for approval.
type proxy struct {
	Gate
	server             string
	toClient, toServer *lineWriter
	holding            sync.WaitGroup

	mu    sync.Mutex
	hints map[string]policy.Hints
	// listing has the ids of the requests for tools, and held those of the calls that wait.
	listing map[string]bool
	held    map[string]context.CancelFunc
}

type lineWriter struct {
	mu  sync.Mutex
	out io.Writer
}

func (w *lineWriter) write(line []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, _ = w.out.Write(line) // the end of either side ends the proxy
}

// serverOutput reads a server's standard output. Once the server has exited, reading ends at the first pause, because a child that it
// left behind may hold the pipe open for ever.
type serverOutput struct {
	pipe   *os.File
	exited atomic.Bool
}

func (o *serverOutput) Read(buffer []byte) (int, error) {
	if o.exited.Load() {
		o.markExited()
	}
	return o.pipe.Read(buffer)
}

func (o *serverOutput) markExited() {
	o.exited.Store(true)
	_ = o.pipe.SetReadDeadline(time.Now().Add(time.Second))
}

// eachLine calls handle with each line, including its line end. The sender is named in errors.
func eachLine(in io.Reader, sender string, handle func([]byte)) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(make([]byte, 64<<10), maxMessage)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		size := bytes.IndexByte(data, '\n') + 1
		if size == 0 && atEOF {
			size = len(data)
		}
		if size == 0 {
			return 0, nil, nil
		}
		return size, data[:size], nil
	})
	for lines.Scan() {
		handle(lines.Bytes())
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return ui.Fail("a message from the MCP %s is larger than the limit of 64 MiB", sender)
	}
	return nil
}

// ProxyMCP runs a stdio server, and returns its exit status.
func (g Gate) ProxyMCP(ctx context.Context, runner proc.Runner, command []string, signals <-chan syscall.Signal) (int, error) {
	defer proc.Protect()()
	if _, err := Rules(g.Dirs); err != nil {
		return 0, err
	}
	serverIn, requests, inErr := os.Pipe()
	responses, serverOut, outErr := os.Pipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return 0, err
	}
	ctx = context.WithoutCancel(ctx) // a signal is for the server, which may go on
	server, err := runner.Start(ctx, proc.Command{Name: command[0], Args: command[1:], Stdin: serverIn, Stdout: serverOut, Stderr: g.Err})
	if err = errors.Join(err, serverIn.Close(), serverOut.Close()); err != nil {
		return 0, ui.Fail("cannot start the MCP server: %w", err).Hint("give its command after --")
	}
	go func() {
		for signal := range signals {
			server.Signal(signal)
		}
	}()
	output := &serverOutput{pipe: responses}
	name := commandLine(g.masker.Words(append([]string{filepath.Base(command[0])}, command[1:]...)))
	filtered := make(chan error, 1)
	go func() {
		err := g.filterMCP(ctx, supervisor.MCPConnection{Server: name, FromClient: g.In, ToClient: g.Out, FromServer: output, ToServer: requests})
		if err != nil {
			server.Kill()
		}
		filtered <- err
	}()
	status, err := server.Wait()
	output.markExited()
	return status, cmp.Or(<-filtered, err)
}

// filterMCP passes messages both ways until the server's output ends.
func (g Gate) filterMCP(ctx context.Context, c supervisor.MCPConnection) error {
	p := &proxy{
		Gate: g, server: c.Server, toClient: &lineWriter{out: c.ToClient}, toServer: &lineWriter{out: c.ToServer},
		hints: map[string]policy.Hints{}, listing: map[string]bool{}, held: map[string]context.CancelFunc{},
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() {
		if err := eachLine(c.FromClient, "client", func(line []byte) { p.fromClient(ctx, line) }); err != nil {
			fail(err)
		}
		p.holding.Wait()
		_ = c.ToServer.Close()
	}()
	if err := eachLine(c.FromServer, "server", p.fromServer); err != nil {
		return err
	}
	if problem, failed := errors.AsType[*ui.Problem](context.Cause(ctx)); failed {
		return problem
	}
	return nil
}

func (p *proxy) locked(work func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	work()
}

func (p *proxy) fromServer(line []byte) {
	p.locked(func() {
		if len(p.listing) == 0 && !bytes.Contains(line, []byte("list_changed")) {
			return
		}
		var response struct {
			ID     json.RawMessage
			Method string
			Result struct {
				Tools []struct {
					Name        string
					Annotations policy.Hints
				}
			}
		}
		_ = json.Unmarshal(line, &response)
		if response.Method == "notifications/tools/list_changed" {
			clear(p.hints)
		} else if id := idOf(response.ID); response.Method == "" && p.listing[id] {
			delete(p.listing, id)
			for _, tool := range response.Result.Tools {
				p.hints[tool.Name] = tool.Annotations
			}
		}
	})
	p.toClient.write(line)
}

func (p *proxy) fromClient(ctx context.Context, line []byte) {
	m, err := readMessage(line)
	switch {
	case err != nil:
		p.toClient.write(m.failure("agentbox did not pass this message on: " + err.Error()))
		return
	case m.Method == methodCall:
		p.call(ctx, m, bytes.Clone(line))
		return
	case m.Method == "tools/list":
		p.locked(func() {
			if len(p.listing) < maxListings && len(m.ID) <= maxIDLength {
				p.listing[idOf(m.ID)] = true
			}
		})
	case m.Method == "notifications/cancelled":
		p.locked(func() {
			if cancel := p.held[idOf(m.Params.RequestID)]; cancel != nil {
				cancel()
			}
		})
	}
	p.toServer.write(line)
}

// call judges a tool call. One that needs approval waits in the background, so that other messages can pass it.
func (p *proxy) call(ctx context.Context, m message, line []byte) {
	tool := policy.Tool{Name: m.Params.Name, Texts: textsOf(m.Params.Arguments)}
	p.locked(func() { tool.Hints = p.hints[tool.Name] })
	var arguments bytes.Buffer
	_ = json.Compact(&arguments, m.Params.Arguments)
	v := p.judge(audit.Tool, "", func() policy.Decision {
		place, err := p.place()
		decision := policy.ToolCall(tool, place)
		decision.Reason = p.masker.Text(decision.Reason)
		return orAsk(decision, err)
	})
	if v.Bucket != policy.Approve { // masking takes a second for each megabyte, and the log keeps only the start
		arguments.Truncate(min(arguments.Len(), 2*audit.MaxCommand))
	}
	v.Command = strings.TrimSpace(commandLine([]string{tool.Name})+" "+ui.EscapeInvisible(p.masker.Text(arguments.String()))) + " on " + p.server
	ctx, cancel := context.WithCancel(ctx)
	finish := func() {
		defer cancel()
		if err := v.authorize(ctx); err == nil {
			p.toServer.write(line)
		} else if m.ID != nil && ctx.Err() == nil {
			p.toClient.write(m.toolError("agentbox denied " + cmp.Or(tool.Name, "this call") + ": " + err.Error() + ". The tool has not run."))
		}
	}
	if v.Bucket != policy.Approve {
		finish()
		return
	}
	p.locked(func() { p.held[idOf(m.ID)] = cancel })
	p.holding.Go(func() {
		_ = approval.In(p.Dirs).Ensure(ctx) // if that fails, the denial says so
		finish()
		p.locked(func() { delete(p.held, idOf(m.ID)) })
	})
}
