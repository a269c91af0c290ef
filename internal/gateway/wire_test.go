package gateway

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"agentbox/internal/link"
)

// patience bounds every wait. It is no speed target.
const patience = time.Minute

// wire is a gateway behind a real link, whose test plays both the box's client and the server, byte by byte.
type wire struct {
	*world
	t       *testing.T
	guest   *yamux.Session
	servers chan net.Conn
}

const localPort = 5000

var (
	openPolicy  = Policy{Mode: ModeOpen}
	listPolicy  = Policy{Mode: ModeAllowlist, Groups: []Group{{Rules: MustParseRules("example.com", "example.com:5000")}}}
	localPolicy = Policy{Mode: ModeAllowlist, Local: []Local{{Destination{"localhost", localPort}, "opened"}}}
	apiSecret   = NewSecret("KEY", "hunter2/hunter2+?>", Destination{Host: "api.example.com"})
)

func newWire(t *testing.T, policy Policy, secrets ...Secret) *wire {
	t.Helper()
	w := &wire{world: newWorld(t, policy, secrets...), t: t, servers: make(chan net.Conn, 1)}
	listener, listenErr := net.Listen("tcp", "127.0.0.1:0")
	hostIn, guestOut, upErr := os.Pipe()
	guestIn, hostOut, downErr := os.Pipe()
	w.must(errors.Join(listenErr, upErr, downErr))
	w.Outside.Dial = func(context.Context, string) (net.Conn, error) {
		ours, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			return nil, err
		}
		server, err := listener.Accept()
		w.servers <- server
		return ours, err
	}
	host, err := link.New(hostIn, hostOut, true)
	w.must(err)
	w.guest, err = link.New(guestIn, guestOut, false)
	w.must(err)
	var serving sync.WaitGroup
	serving.Go(func() { link.Serve(t.Context(), host, w.Serve) })
	w.Log.Path = os.DevNull // connections end, and are logged, after the test's folder has gone
	t.Cleanup(func() {
		_, _, _ = w.guest.Close(), host.Close(), listener.Close()
		serving.Wait()
	})
	return w
}

func (w *wire) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *wire) open(kind link.Kind) net.Conn {
	w.t.Helper()
	stream, err := link.Open(w.guest, kind, localPort)
	w.must(err)
	w.must(stream.SetDeadline(time.Now().Add(patience)))
	return stream
}

// accept returns the server's end of the gateway's next connection.
func (w *wire) accept() net.Conn {
	w.t.Helper()
	select {
	case server := <-w.servers:
		w.must(server.SetDeadline(time.Now().Add(patience)))
		w.t.Cleanup(func() { _ = server.Close() })
		return server
	case <-time.After(patience):
		w.t.Fatal("the gateway did not connect")
		return nil
	}
}

func (w *wire) send(to net.Conn, text string) {
	w.t.Helper()
	_, err := io.WriteString(to, text)
	w.must(err)
}

func (w *wire) receive(from net.Conn, want string) {
	w.t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(from, got); string(got[:n]) != want {
		w.t.Fatalf("got %.300q and %v, want %.300q", got[:n], err, want)
	}
}

// converse has the client and the server speak in turns. Each must get all of the other's words before it answers.
func (w *wire) converse(speaker, listener net.Conn, turns ...string) {
	w.t.Helper()
	for _, turn := range turns {
		var speaking sync.WaitGroup
		speaking.Go(func() { _, _ = io.WriteString(speaker, turn) })
		w.receive(listener, turn)
		speaking.Wait()
		speaker, listener = listener, speaker
	}
}

func (w *wire) receiveEnd(from net.Conn) {
	w.t.Helper()
	if rest, err := io.ReadAll(from); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, yamux.ErrTimeout) {
		w.t.Fatalf("got %.100q and %v, want the end", rest, err)
	}
}

func (w *wire) connect(address string) (client, server net.Conn) {
	w.t.Helper()
	client = w.open(link.Proxy)
	w.send(client, "CONNECT "+address+" HTTP/1.1\r\n\r\n")
	w.receive(client, "HTTP/1.1 200 OK\r\n\r\n")
	return client, w.accept()
}

func (w *wire) connectBySOCKS() (client, server net.Conn) {
	w.t.Helper()
	client = w.open(link.Proxy)
	w.send(client, "\x05\x01\x00\x05\x01\x00\x03\x0bexample.com\x13\x88")
	w.receive(client, "\x05\x00\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
	return client, w.accept()
}

func (w *wire) connectLocally() (client, server net.Conn) {
	w.t.Helper()
	return w.open(link.Loopback), w.accept()
}

// connectSecurely speaks TLS with a host that has a secret, so the gateway is in the middle.
func (w *wire) connectSecurely() (client, server net.Conn) {
	w.t.Helper()
	client, server = w.connect("api.example.com:443")
	config := w.transport("http").TLSClientConfig
	config.ServerName = "api.example.com"
	return tls.Client(client, config), tls.Server(server, &tls.Config{Certificates: w.secure.TLS.Certificates})
}

// tunnelKind is a way through the gateway, under a policy.
type tunnelKind struct {
	name    string
	policy  Policy
	secrets []Secret
	connect func(*wire) (client, server net.Conn)
}

func byConnect(w *wire) (client, server net.Conn) { return w.connect("example.com:5000") }

var (
	// In an unchecked tunnel, nothing that the client says could reach a host that the policy refuses.
	uncheckedTunnels = []tunnelKind{
		{"local", localPolicy, nil, (*wire).connectLocally},
		{"local beside a secret", localPolicy, []Secret{apiSecret}, (*wire).connectLocally},
		{"open", openPolicy, nil, byConnect},
		{"SOCKS beside a secret", openPolicy, []Secret{apiSecret}, (*wire).connectBySOCKS},
	}
	listedTunnel      = tunnelKind{"listed", listPolicy, nil, byConnect}
	interceptedTunnel = tunnelKind{"intercepted", listPolicy, []Secret{apiSecret}, (*wire).connectSecurely}
)

// checkConversations has each one in each kind of tunnel. The client then closes, and the server must see that.
func checkConversations(t *testing.T, kinds []tunnelKind, conversations map[string][]string) {
	t.Helper()
	for _, kind := range kinds {
		for name, turns := range conversations {
			t.Run(kind.name+"/"+name, func(t *testing.T) {
				w := newWire(t, kind.policy, kind.secrets...)
				client, server := kind.connect(w)
				for _, turn := range turns {
					if kind.name == interceptedTunnel.name {
						turn = strings.ReplaceAll(turn, "example.com", "api.example.com")
					}
					w.converse(client, server, turn)
					client, server = server, client
				}
				if len(turns)%2 == 1 {
					client, server = server, client
				}
				_ = client.Close()
				w.receiveEnd(server)
			})
		}
	}
}

func TestOtherProtocolsPassUnchanged(t *testing.T) {
	checkConversations(t, append([]tunnelKind{listedTunnel}, uncheckedTunnels...), map[string][]string{
		"the first byte of TLS alone": {"\x16", "ok", "more"},
		"the first byte of TLS":       {"\x16\x00\x00\x00\x01 and data", "ok", "\x16"},
		"the server first":            {"", "220 ready\r\n", "\x16\x00", "ok"},
		"a line about HTTP":           {`{"log": "GET / HTTP/1.1"}` + "\n", "ok"},
		"HTTP/2":                      {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "\x00\x00\x00\x04"},
		"much data":                   {"\x16" + strings.Repeat("\xff\n", 1<<19), strings.Repeat("x", 1<<20)},
	})
	checkConversations(t, uncheckedTunnels, map[string][]string{
		"the start of a TLS record": {"\x16\x03\x01\x02\x00abc", "ok", "def"},
		"a bad TLS greeting":        {"\x16\x03\x01\x00\x04\x09\x00\x00\x00", "ok"},
		"a command named GET":       {"GET /key\r\n", "$-1\r\n"},
		"another Host":              {"GET / HTTP/1.1\nHost: other.test\n\n", "HTTP/1.1 204 No Content\n\n", "no HTTP", "ok"},
		"HTTP that is not valid":    {"GET / HTTP/1.1\r\nno colon\r\n\r\n", "what?", "more"},
		"an answer in another form": {"GET / HTTP/1.0\r\n\r\n", "ICY 200 OK\r\n\r\n", "more"},
		"a connection taken over":   {"CONNECT /rpc HTTP/1.0\n\n", "HTTP/1.0 200 Connected\n\n", "call", "result"},
	})
}

const (
	get         = "GET /events HTTP/1.1\r\nHost: example.com\r\n\r\n"
	eventStream = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n9\r\ndata: 1\n\n\r\n"
	oddRequest  = "PROPFIND /a/../100%;x?b=%zz;c HTTP/1.1\r\nx-lower:  1\r\nHost: example.com\r\n" +
		"X-Forwarded-For: 10.0.0.1\r\nX-LOWER: 2\r\nConnection: x-lower\r\nTE: gzip\r\n\r\n"
	oddAnswer = "HTTP/1.1 207 Fine By Me\r\netag: a\r\nKeep-Alive: timeout=5\r\ncontent-length: 6\r\n\r\n<html>"
)

func TestHTTPPassesUnchanged(t *testing.T) {
	const post = "POST / HTTP/1.1\r\nHost: example.com\r\n"
	checkConversations(t, append([]tunnelKind{listedTunnel, interceptedTunnel}, uncheckedTunnels...), map[string][]string{
		"spelling and order": {oddRequest, oddAnswer, oddRequest, oddAnswer},
		"no body": {"HEAD / HTTP/1.1\r\nHost: example.com\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n",
			get, "HTTP/1.1 304 Same\r\nContent-Length: 5\r\n\r\n", get},
		"interim answers": {post + "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n", "HTTP/1.1 100 Continue\r\n\r\n",
			"hi", "HTTP/1.1 103 Early Hints\r\n\r\n" + oddAnswer},
		"chunks both ways": {post + "Transfer-Encoding: chunked\r\n\r\n2;x=y\r\nhi\r\n", eventStream,
			"0\r\nSum: 1\r\n\r\n", "4\r\nha", "", "lf\r\n0\r\nsum: 2\r\n\r\n", get},
		"a websocket": {"GET / HTTP/1.1\r\nHost: example.com\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
			"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n\x81\x00", "\x16\x03", "\x81"},
		"an event stream": {get, eventStream},
		"a long poll":     {get},
		"half an upload":  {post + "Content-Length: 9\r\n\r\nhalf"},
	})
}

// askProxy sends a request as to a proxy, and checks that the server gets it with only its target changed.
func (w *wire) askProxy(request string) (client, server net.Conn) {
	w.t.Helper()
	client = w.open(link.Proxy)
	w.send(client, strings.Replace(strings.Replace(request, " /", " http://example.com/", 1), "\r\n", "\r\nProxy-Connection: keep-alive\r\n", 1))
	server = w.accept()
	w.receive(server, request)
	return client, server
}

func TestProxiedRequestPassesUnchanged(t *testing.T) {
	w := newWire(t, listPolicy)
	client, server := w.askProxy(oddRequest)
	w.converse(server, client, oddAnswer)

	w.send(client, "GET http://example.com HTTP/1.1\nHost: other.test\n\n")
	w.receive(server, "GET / HTTP/1.1\r\nHost: example.com\r\n\r\n")
	w.converse(server, client, oddAnswer)

	w.send(client, "GET http://other.test/ HTTP/1.1\r\nHost: example.com\r\n\r\n")
	w.receive(client, "HTTP/1.1 403 Forbidden\r\n")
}

func TestAnswerThatIsCutShortStaysSo(t *testing.T) {
	w := newWire(t, listPolicy)
	client, server := w.askProxy(get)
	w.converse(server, client, eventStream)
	_ = server.Close()
	w.receiveEnd(client)
}

// The server here never closes its end, so only the gateway can make room.
func TestAbandonedStreamsNeverTakeTheBoxOffline(t *testing.T) {
	w := newWire(t, listPolicy)
	for range link.MaxStreams + 50 {
		client, server := w.askProxy(get)
		w.converse(server, client, eventStream)
		w.must(closeWrite(client)) // which is all that the guest can tell of a client that has gone
		w.receiveEnd(server)
	}
}

func TestCheckedTunnelRefusesWhatCouldReachAnotherHost(t *testing.T) {
	const smuggled = "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n"
	const post = "POST / HTTP/1.1\r\nHost: example.com\r\n"
	for _, sent := range []string{
		smuggled, "\r\n" + smuggled, "PURGE / HTTP/1.1\r\nHost: other.test\r\n\r\n",
		"GET http://other.test/ HTTP/1.1\r\nHost: example.com\r\n\r\n",
		post + "Host: other.test\r\n\r\n", post + "Host : other.test\r\n\r\n", post + "X: a\rHost: other.test\r\n\r\n",
		post + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		"\x16\x03\x01\x00\x04\x09\x00\x00\x00",
	} {
		w := newWire(t, listPolicy)
		client, server := byConnect(w)
		w.send(client, sent)
		_ = closeWrite(client) // This fails if the gateway has already answered and closed the stream.
		answer, _ := bufio.NewReader(client).ReadString('\n')
		if !strings.HasPrefix(answer, "HTTP/1.1 40") && answer != string(accessDenied) {
			t.Errorf("%q got the answer %q", sent, answer)
		}
		w.receiveEnd(server)
	}

	w := newWire(t, listPolicy)
	client, server := byConnect(w)
	w.converse(client, server, get, oddAnswer)
	w.send(client, smuggled)
	w.receive(client, "HTTP/1.1 403 ")
	_ = client.Close()
	w.receiveEnd(server)
}

// greetingFor returns what a TLS client sends first.
func greetingFor(name string) string {
	ours, theirs := net.Pipe()
	defer ours.Close()
	go func() { _ = tls.Client(theirs, &tls.Config{ServerName: name}).Handshake() }()
	greeting := make([]byte, 16<<10)
	n, _ := ours.Read(greeting)
	return string(greeting[:n])
}

func TestGreetingInPiecesIsStillChecked(t *testing.T) {
	for name, allowed := range map[string]bool{"example.com": true, "other.test": false} {
		w := newWire(t, listPolicy)
		client, server := byConnect(w)
		greeting := greetingFor(name)
		w.converse(client, server, greeting[:20])
		w.send(client, greeting[20:])
		if allowed {
			w.receive(server, greeting[20:])
		} else {
			w.receive(client, string(accessDenied))
			w.receiveEnd(server)
		}
	}
	checkConversations(t, uncheckedTunnels[:2], map[string][]string{"a virtual host": {greetingFor("app.test"), "ok"}})
}

func TestPlaceholderIsRefusedInEveryLine(t *testing.T) {
	for _, header := range []string{"Host", "Trailer", "Connection", "X-Key"} {
		request := fmt.Sprintf("POST / HTTP/1.1\r\n%s: %s\r\nTransfer-Encoding: chunked\r\n\r\n", header, apiSecret.Placeholder)
		w := newWire(t, openPolicy, apiSecret)
		client, server := byConnect(w)
		w.send(client, request)
		w.receive(client, "HTTP/1.1 403 ")
		_ = client.Close()
		w.receiveEnd(server)

		client = w.open(link.Proxy)
		w.send(client, strings.Replace(request, " /", " http://example.com/", 1))
		w.receive(client, "HTTP/1.1 403 ")
	}
}
