package testscripts

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rogpeppe/go-internal/testscript"
)

// mcpLog makes this test program an MCP server, and names the file in which that notes each call.
const mcpLog = "TEST_MCP_LOG"

type toolInput struct {
	Text  string `json:"text,omitempty"`
	SQL   string `json:"sql,omitempty"`
	Path  string `json:"path,omitempty"`
	Token string `json:"token,omitempty"`
}

// serveMCP has tools that only note their calls, and answer with their text.
func serveMCP(logPath string) error {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "test-server", Version: "1"}, nil)
	for name, hints := range map[string]*mcp.ToolAnnotations{
		"weather": {ReadOnlyHint: true}, "frobnicate": {DestructiveHint: new(true)}, "delete_table": {ReadOnlyHint: true}, "query": nil, "write_file": nil,
	} {
		tool := &mcp.Tool{Name: name, Annotations: hints}
		mcp.AddTool(server, tool, func(_ context.Context, _ *mcp.CallToolRequest, in toolInput) (*mcp.CallToolResult, any, error) {
			_, err := fmt.Fprintln(log, name, in)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: name + " ran: " + in.Text}}}, nil, err
		})
	}
	return server.Run(context.Background(), &mcp.StdioTransport{})
}

type mcpKey struct{}

type mcpClient struct {
	session *mcp.ClientSession
	// result and cancel belong to the call in the background.
	result chan string
	cancel func()
}

// mcp start              connects the SDK's client to that server through the gate, and lists its tools. The log is $WORK/calls
// mcp call TOOL JSON     prints the result
// mcp begin TOOL JSON    is that in the background, for mcp wait or mcp cancel
// mcp close
// mcp path               prints the path of the server's program
func cmdMCP(ts *testscript.TestScript, args []string) {
	client, _ := ts.Value(mcpKey{}).(*mcpClient)
	call := func(ctx context.Context) string {
		result, err := client.session.CallTool(ctx, &mcp.CallToolParams{Name: args[1], Arguments: json.RawMessage(args[2])})
		if err != nil {
			return "failed: " + err.Error()
		}
		text, _ := result.Content[0].(*mcp.TextContent)
		return fmt.Sprint("error=", result.IsError, " ", text.Text)
	}
	switch args[0] {
	case "start":
		self, err := os.Executable()
		ts.Check(err)
		transport := &mcp.CommandTransport{Command: commandIn(ts, mcpLog+"="+ts.Getenv("WORK")+"/calls", "agentbox", "gate", "mcp", "--", self)}
		client.session, err = mcp.NewClient(&mcp.Implementation{Name: "test-client", Version: "1"}, nil).Connect(context.Background(), transport, nil)
		ts.Check(err)
		ts.Defer(func() { _ = client.session.Close() })
		for tool, err := range client.session.Tools(context.Background(), nil) {
			ts.Check(err)
			fmt.Fprintln(ts.Stdout(), tool.Name)
		}
	case "path":
		self, err := os.Executable()
		ts.Check(err)
		fmt.Fprintln(ts.Stdout(), self)
	case "call":
		fmt.Fprintln(ts.Stdout(), call(context.Background()))
	case "begin":
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		client.result, client.cancel = make(chan string, 1), cancel
		go func() { client.result <- call(ctx) }()
	case "cancel":
		client.cancel()
		fallthrough
	case "wait":
		fmt.Fprintln(ts.Stdout(), <-client.result)
	case "close":
		ts.Check(client.session.Close())
	}
}
