package mcphttp

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestACallReachesAServerOnEitherTransport(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "server", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "greet"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "hello"}}}, nil, nil
	})
	choose := func(*http.Request) *mcp.Server { return server }
	for sse, handler := range map[bool]http.Handler{false: mcp.NewStreamableHTTPHandler(choose, nil), true: mcp.NewSSEHandler(choose, nil)} {
		site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "Bearer token" {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			handler.ServeHTTP(w, r)
		}))
		t.Cleanup(site.Close)
		near, far := mcp.NewInMemoryTransports()
		endpoint := Endpoint{URL: site.URL, Headers: map[string]string{"Authorization": "Bearer token"}, SSE: sse}
		go func() { _ = endpoint.serve(t.Context(), far) }()
		session, err := mcp.NewClient(&mcp.Implementation{Name: "client", Version: "1"}, nil).Connect(t.Context(), near, nil)
		if err != nil {
			t.Fatalf("SSE %v: %v", sse, err)
		}
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "greet"})
		if err != nil || result.Content[0].(*mcp.TextContent).Text != "hello" {
			t.Errorf("SSE %v: got %+v, %v", sse, result, err)
		}
		_ = session.Close()
	}
}

func TestAnErrorHasNoToken(t *testing.T) {
	err := &url.Error{Op: "Post", URL: "http://me:hunter2@localhost:1/hunter2?key=hunter2", Err: io.EOF}
	if got := describe(err); got != Name+`: Post "http://localhost:1": EOF` {
		t.Errorf("got %s", got)
	}
}
