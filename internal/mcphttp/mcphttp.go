// Package mcphttp is a program that makes an MCP server with an HTTP endpoint into one on standard input and output.
// A box and the gate then deal with only one kind of server, and the endpoint's headers stay on the host.
package mcphttp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbox/internal/proc"
)

// Name is the program name under which agentbox is this program.
const Name = "agentbox-mcp-http"

// endpointVariable carries the Endpoint, which may hold secrets.
const endpointVariable = "AGENTBOX_MCP_ENDPOINT"

// Endpoint is where a server answers.
type Endpoint struct {
	URL     string
	Headers map[string]string
	// SSE is true for the protocol's older transport, which has that name.
	SSE bool
}

// Command returns the command that starts the program for this endpoint.
func (e Endpoint) Command() (proc.Command, error) {
	program, err := os.Executable()
	text, _ := json.Marshal(e)
	return proc.Command{Name: program, As: Name, Dir: "/", Env: append(os.Environ(), endpointVariable+"="+string(text))}, err
}

// RoundTrip adds the endpoint's headers to a request.
func (e Endpoint) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	for name, value := range e.Headers {
		request.Header.Set(name, value)
	}
	return http.DefaultTransport.RoundTrip(request)
}

// Main runs the program, and returns its exit status.
func Main() int {
	var endpoint Endpoint
	err := json.Unmarshal([]byte(os.Getenv(endpointVariable)), &endpoint)
	if err == nil {
		err = endpoint.serve(context.Background(), &mcp.StdioTransport{})
	}
	if err != nil && !errors.Is(err, io.EOF) {
		fmt.Fprintln(os.Stderr, describe(err))
		return 1
	}
	return 0
}

// describe cuts each URL in an error after its host, since the rest may hold a token.
func describe(err error) string {
	return Name + ": " + regexp.MustCompile(`(https?://)(?:[^/\s"]*@)?([^/?\s"]*)[^\s"]*`).ReplaceAllString(err.Error(), "$1$2")
}

func (e Endpoint) transport() mcp.Transport {
	// A redirect would take the headers to another host.
	client := &http.Client{Transport: e, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if next.URL.Host != earlier[0].URL.Host || len(earlier) > 3 {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	if e.SSE {
		return &mcp.SSEClientTransport{Endpoint: e.URL, HTTPClient: client}
	}
	return &mcp.StreamableClientTransport{Endpoint: e.URL, HTTPClient: client}
}

func (e Endpoint) serve(ctx context.Context, toClient mcp.Transport) error {
	server, err := e.transport().Connect(ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	client, err := toClient.Connect(ctx)
	if err != nil {
		return err
	}
	ended := make(chan error, 2)
	go func() { ended <- passResponses(ctx, server, client) }()
	go func() { ended <- passRequests(ctx, client, server) }()
	return <-ended
}

func passResponses(ctx context.Context, server, client mcp.Connection) error {
	for {
		message, err := server.Read(ctx)
		if err == nil {
			err = client.Write(ctx, message)
		}
		if err != nil {
			return err
		}
	}
}

// passRequests sends each call in the background, since a server may take as long to accept a call as to answer it.
func passRequests(ctx context.Context, client, server mcp.Connection) error {
	calls := make(chan struct{}, 64)
	for {
		message, err := client.Read(ctx)
		if err != nil {
			return err
		}
		request, isRequest := message.(*jsonrpc.Request)
		if !isRequest || !request.IsCall() {
			_ = server.Write(ctx, message) // nobody waits for an answer
			continue
		}
		calls <- struct{}{}
		go func() {
			defer func() { <-calls }()
			if err := server.Write(ctx, request); err != nil {
				fmt.Fprintln(os.Stderr, describe(err))
				failure := &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "the MCP server on the host did not accept the request"}
				_ = client.Write(ctx, &jsonrpc.Response{ID: request.ID, Error: failure})
			}
		}()
	}
}
