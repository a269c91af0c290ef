package guest

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/internal/link"
)

func listenOnAnyPort(t *testing.T) net.Listener {
	t.Helper()
	listener, err := options{}.listenTCP(loopbackAddress(0))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// replace sets a variable until the test ends.
func replace[T any](t *testing.T, variable *T, value T) {
	t.Helper()
	old := *variable
	*variable = value
	t.Cleanup(func() { *variable = old })
}

// fakeGateway serves the guest's next connection to the gateway.
func fakeGateway(t *testing.T, serve func(net.Conn)) {
	t.Helper()
	listener := listenOnAnyPort(t)
	replace(t, &gatewayAddress, listener.Addr().(*net.TCPAddr))
	go func() {
		if client, err := listener.Accept(); err == nil {
			defer client.Close()
			serve(client)
		}
	}()
}

// runMain runs the guest with this input, and returns its exit status and all that it has printed.
func runMain(t *testing.T, input string, args ...string) (status int, output string) {
	t.Helper()
	in, feed, inErr := os.Pipe()
	out, outErr := os.Create(filepath.Join(t.TempDir(), "output"))
	if err := errors.Join(inErr, outErr); err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	defer out.Close()
	_, _ = feed.WriteString(input)
	_ = feed.Close()
	replace(t, &os.Stdin, in)
	replace(t, &os.Stdout, out)
	replace(t, &os.Stderr, out)
	status = Main(args)
	text, _ := os.ReadFile(out.Name())
	return status, string(text)
}

func TestConnectTunnelsBothWays(t *testing.T) {
	fakeGateway(t, func(client net.Conn) {
		in := bufio.NewReader(client)
		if request, err := http.ReadRequest(in); err == nil {
			_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"+request.Method+" "+request.Host+" ")
			_, _ = io.Copy(client, in)
		}
	})
	if status, output := runMain(t, "hello", "connect", "example.test", "22"); status != 0 || output != "CONNECT example.test:22 hello" {
		t.Errorf("got %d, %q", status, output)
	}
}

func TestConnectShowsTheRefusal(t *testing.T) {
	fakeGateway(t, func(client net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(client))
		_, _ = io.WriteString(client, "HTTP/1.1 403 not on the allowlist\r\n\r\n")
	})
	if status, output := runMain(t, "", "connect", "example.test", "22"); status != 1 || !strings.Contains(output, "not on the allowlist") {
		t.Errorf("got %d, %q", status, output)
	}
}

func TestPushPassesOnTheHostsAnswer(t *testing.T) {
	for reply, want := range map[string]string{
		`{"Note":"waiting"} {"Done":true}`:     "agentbox: waiting\nok refs/heads/b\n\n",
		`{"Done":true,"Error":"not\nallowed"}`: "error refs/heads/b agentbox: not allowed\n\n",
		``:                                     "error refs/heads/b agentbox: the host did not answer, so the push may or may not have happened\n\n",
	} {
		requests := make(chan link.Push, 1)
		fakeGateway(t, func(client net.Conn) {
			var push link.Push
			_ = json.NewDecoder(client).Decode(&push)
			requests <- push
			_, _ = io.WriteString(client, reply)
		})
		status, output := runMain(t, "option dry-run true\noption depth 1\npush +:refs/heads/b\n\n", "push", "origin")
		if status != 0 || output != "ok\nunsupported\n"+want {
			t.Fatalf("got %d, %q", status, output)
		}
		if got := <-requests; got != (link.Push{Remote: "origin", Ref: "refs/heads/b", Force: true, DryRun: true}) {
			t.Errorf("the host was asked for %+v", got)
		}
	}
}

func TestFetchIsRefused(t *testing.T) {
	if status, output := runMain(t, "list\n", "push", "origin"); status != 1 || !strings.Contains(output, "cannot fetch") {
		t.Errorf("got %d, %q", status, output)
	}
}
