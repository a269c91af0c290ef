package runtime

import (
	"io"
	"net"
	"net/http"
	"path/filepath"
	"testing"
)

func TestImageIDFromSocket(t *testing.T) {
	t.Chdir(t.TempDir()) // a socket's path must be short, so it is relative
	const socket = "api.sock"
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/images/example.com/team/app:1/json":
			_, _ = io.WriteString(w, `{"Id":"sha256:abc"}`)
		case "/images/garbled/json":
			_, _ = io.WriteString(w, `{"Id":"sha256:abc"`)
		default:
			http.Error(w, `{"message":"No such image"}`, http.StatusNotFound)
		}
	})}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	for ref, want := range map[string]string{"example.com/team/app:1": "sha256:abc", "garbled": "", "unknown": ""} {
		if got := imageIDFromSocket(socket, ref); got != want {
			t.Errorf("%s: got %q, want %q", ref, got, want)
		}
	}
	if got := imageIDFromSocket(filepath.Join(t.TempDir(), "missing"), "example.com/team/app:1"); got != "" {
		t.Errorf("without a socket: got %q", got)
	}
}
