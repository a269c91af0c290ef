package supervisor

import (
	"bufio"
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh/agent"

	"agentbox/internal/link"
	"agentbox/internal/terminals"
)

// openStream has the supervisor serve a stream, and returns the box's end of it.
func openStream(t *testing.T, s *supervisor, kind link.Kind, port int) link.Stream {
	t.Helper()
	guest := attachGuest(t, s)
	go link.Serve(t.Context(), s.session.Load(), s.serve)
	stream, err := link.Open(guest, kind, port)
	if err != nil {
		t.Fatal(err)
	}
	_ = stream.SetDeadline(time.Now().Add(time.Minute))
	return stream
}

// exchange sends all that a client has to say, and returns the whole answer.
func exchange(stream link.Stream, request string) string {
	_, _ = io.WriteString(stream, request)
	_ = stream.CloseWrite()
	answer, _ := io.ReadAll(stream)
	return string(answer)
}

func portOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

// greeter is a server on the host's loopback.
func greeter(t *testing.T) (port int) {
	t.Helper()
	listener, err := listen(0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = io.WriteString(client, "hello")
			_ = client.Close()
		}
	}()
	return portOf(listener)
}

func TestABoxGetsOnlyTheBridgesThatAreOn(t *testing.T) {
	s, port := newSupervisor(t, nil), greeter(t)
	for kind, request := range map[link.Kind]string{
		link.Loopback: "", link.Proxy: fmt.Sprintf("CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n", port),
		link.Listening: "[40000]\n", link.SSHAgent: "\x00\x00\x00\x01\x0b", link.MCP: "cat\nhello\n",
	} {
		if answer := exchange(openStream(t, s, kind, port), request); answer != "" || s.ports.hostPort(40000) != 0 {
			t.Errorf("kind %c: got %q", kind, answer)
		}
	}
	s.Loopback = []int{port}
	if answer := exchange(openStream(t, s, link.Loopback, port), ""); answer != "hello" {
		t.Errorf("a port that was given answers %q", answer)
	}
}

func TestListeningPortsComeAndGoAndKeepTheirPlace(t *testing.T) {
	s, taken := newSupervisor(t, nil), greeter(t)
	s.ports.reserved = []int{taken + 1}
	s.ports.publishListening([]int{taken, -1, 70000})
	moved := s.ports.hostPort(taken)
	if moved <= taken+1 || len(s.ports.open) != 1 {
		t.Fatalf("port %d is published as %v", taken, s.ports.open)
	}
	s.ports.publishListening(nil)
	if len(s.ports.open) != 0 {
		t.Errorf("a closed port is still published: %v", s.ports.open)
	}
	s.ports.reserved = nil
	s.ports.publishListening([]int{taken})
	if s.ports.hostPort(taken) < moved {
		t.Errorf("a restarted server has moved from %d to %d", moved, s.ports.hostPort(taken))
	}

	var many []int
	for port := range 2 * maxAutomaticPorts {
		many = append(many, 21000+port)
	}
	s.ports.publishListening(many)
	if len(s.ports.open) != maxAutomaticPorts {
		t.Errorf("%d ports are published", len(s.ports.open))
	}
}

func TestAPortThatIsTakenOnIPv6IsNotFree(t *testing.T) {
	other, err := net.Listen("tcp6", "[::1]:0")
	if err != nil {
		t.Skip("this machine has no IPv6 loopback")
	}
	defer other.Close()
	if listener, err := listenIfUnused(portOf(other)); err == nil {
		t.Errorf("got %v, %v", listener.Addr(), listener.Close())
	}
}

// attachTerminal returns the requests that a terminal gets. Its user says no to a link that has "no" in it.
func attachTerminal(t *testing.T, s *supervisor) <-chan terminals.Request {
	t.Helper()
	requests := make(chan terminals.Request, 100)
	stop, err := terminals.In(s.Dirs.State).Serve(s.BoxID, func(request terminals.Request) error {
		requests <- request
		if request.Ask && strings.Contains(request.Link, "no") {
			return errors.New("refused")
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return requests
}

func TestWhichLinksOpen(t *testing.T) {
	s := newSupervisor(t, nil)
	s.Bridges = Bridges{Browser: BrowserOpens, OwnLoopback: true}
	if err := s.openLink(t.Context(), "https://a.test"); err == nil || !strings.Contains(err.Error(), "no terminal") {
		t.Errorf("without a terminal: %v", err)
	}
	requests := attachTerminal(t, s)
	published, _ := s.ports.publishNamed([]Port{{Box: 5173}})
	for text, want := range map[string]string{
		"HTTPS://a.test/x y?q=1 2":     "https://a.test/x%20y?q=1%202",
		"http://localhost:5173/a":      fmt.Sprintf("http://localhost:%d/a", published[0].Host),
		"http://[::1]:5173":            fmt.Sprintf("http://127.0.0.1:%d", published[0].Host),
		"http://localhost:631/admin":   "",
		"http://0.0.0.0/":              "",
		"file:///etc/passwd":           "",
		"--help":                       "",
		"vscode://a.test":              "",
		"https://good.test@evil.test/": "",
		`https://evil.test\.good.test`: "",
		"https://göod.test/":           "",
		"https://a.test/\x1b[2J":       "",
		"https://a.test/" + strings.Repeat("x", maxLinkLength): "",
	} {
		s.links.recent = nil
		answer, opened := exchange(openStream(t, s, link.Browser, 0), text), ""
		if len(requests) > 0 {
			opened = (<-requests).Link
		}
		if opened != want || (answer == link.Opened) != (want != "") {
			t.Errorf("%.40q: opened %q, and answered %q", text, opened, answer)
		}
	}
}

func TestARefusedLinkIsNotOpened(t *testing.T) {
	s := newSupervisor(t, nil)
	s.Bridges = Bridges{Browser: BrowserAsks, OwnLoopback: true}
	requests := attachTerminal(t, s)
	err := s.openLink(t.Context(), "https://no.test/?redirect_uri=http://localhost:41455/")
	if asked := <-requests; err == nil || !asked.Ask || asked.CallBackPort != 41455 || len(requests) > 0 || len(s.ports.open) > 0 {
		t.Errorf("got %v after %+v", err, asked)
	}
}

func TestTheRateOfLinksRecovers(t *testing.T) {
	limit := rateLimit{perMinute: 5}
	start := time.Now()
	var allowed []int
	for second := range 63 {
		if limit.allow(start.Add(time.Duration(second) * time.Second)) {
			allowed = append(allowed, second)
		}
	}
	if !slices.Equal(allowed, []int{0, 1, 2, 3, 4, 60, 61, 62}) {
		t.Errorf("links opened at the seconds %v", allowed)
	}
}

func TestTheSSHAgentSignsAndCannotBeChanged(t *testing.T) {
	s, keyring := newSupervisor(t, nil), agent.NewKeyring()
	_, key, _ := ed25519.GenerateKey(nil)
	s.Bridges.SSHAgent = filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", s.Bridges.SSHAgent)
	if err := errors.Join(err, keyring.Add(agent.AddedKey{PrivateKey: key})); err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if client, err := listener.Accept(); err == nil {
			_ = agent.ServeAgent(keyring, client)
		}
	}()
	inBox := agent.NewClient(openStream(t, s, link.SSHAgent, 0))
	if inBox.RemoveAll() == nil || inBox.Lock([]byte("x")) == nil || inBox.Add(agent.AddedKey{PrivateKey: key}) == nil {
		t.Error("the box has changed the agent")
	}
	keys, err := inBox.List()
	if err != nil || len(keys) != 1 {
		t.Fatalf("got %v, %v", keys, err)
	}
	signature, err := inBox.Sign(keys[0], []byte("text"))
	if err != nil || keys[0].Verify([]byte("text"), signature) != nil {
		t.Errorf("the signature is %v, %v", signature, err)
	}
	if _, err := readAgentMessage(bytes.NewReader([]byte{0xff, 0, 0, 0})); err == nil || errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("an oversized message gives %v", err)
	}
}

func TestAnMCPServerRunsForEachClientUpToALimit(t *testing.T) {
	s := newSupervisor(t, nil)
	s.MCP = map[string]MCPCommand{"echo": {Program: "sh", Args: []string{"-c", `echo "$GREETING"; cat`}, Env: []string{"GREETING=hello"}, Dir: "/"}}
	var answers []string
	for range maxRunningMCP + 1 {
		stream := openStream(t, s, link.MCP, 0)
		_, _ = io.WriteString(stream, "echo\n")
		answer, _ := bufio.NewReader(stream).ReadString('\n')
		answers = append(answers, answer)
	}
	if want := append(slices.Repeat([]string{"hello\n"}, maxRunningMCP), ""); !slices.Equal(answers, want) {
		t.Errorf("got %q", answers)
	}
}
