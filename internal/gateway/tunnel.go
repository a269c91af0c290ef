package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"agentbox/internal/link"
)

// tunnel connects to d and calls answer with the result. It then serves the connection according to the protocol that the client
// turns out to speak.
func (g *Gateway) tunnel(ctx context.Context, client *conn, d Destination, answer func(route)) {
	scheme := "https"
	if d.Port == 80 {
		scheme = "http"
	}
	entry := g.Log.begin()
	r := g.route(ctx, d, scheme)
	if r.reason == ReasonApproved {
		ctx = context.WithValue(ctx, approvedKey{}, d)
	}
	dialled, err := g.dial(ctx, r)
	r.err = err
	if err != nil {
		entry.end(r)
		answer(r)
		return
	}
	defer dialled.Close()
	defer context.AfterFunc(ctx, func() { link.Abort(dialled) })()
	answer(r)
	server := buffered(counted{dialled, &entry.byteCounts})
	entry.open(r)
	_ = client.SetReadDeadline(time.Time{})

	start := awaitClientData(client, server)
	strict := g.checksNames(r) || g.hasSecretFor(d, "http")
	switch {
	case len(start) > 0 && start[0] == tlsHandshake:
		intercept, refusal := g.checkClientHello(r, client, server)
		if refusal != "" {
			r.decision = decision{reason: refusal}
			entry.end(r)
			_, _ = client.Write(accessDenied)
			return
		}
		if intercept {
			entry.drop() // each request is a contact
			g.intercept(ctx, d, client, server)
			return
		}
	case strict && requestStart.Match(start), (strict || len(g.Secrets) > 0) && requestLine.Match(start):
		entry.drop()
		(&relay{Gateway: g, client: client, server: server, tunnel: &d, scheme: "http", lenient: !strict}).serve(ctx)
		return
	}
	link.Join(client, server)
	entry.end(r)
}

// intercept terminates the client's TLS, so that its requests can be given their secrets.
func (g *Gateway) intercept(ctx context.Context, d Destination, client, server *conn) {
	secure := tls.Server(client, g.Authority.serverConfig(d.Host))
	bounded, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if secure.HandshakeContext(bounded) == nil {
		(&relay{Gateway: g, client: buffered(secure), server: server, tunnel: &d, scheme: "https"}).serve(ctx)
	}
}

// checksNames reports whether a name that the client gives the server could lead to a host that the policy
// refuses, as it can on a server that many sites share. On a local server that the user has allowed, every name is allowed.
func (g *Gateway) checksNames(r route) bool {
	return g.Policy.Mode != ModeOpen && !r.isOpenedLocally()
}

func (r route) isOpenedLocally() bool {
	return r.local && len(r.addresses) > 0 && !slices.ContainsFunc(r.addresses, func(address netip.Addr) bool { return classify(address, nil) == "" })
}

func (g *Gateway) hasSecretFor(d Destination, scheme string) bool {
	return slices.ContainsFunc(g.Secrets, func(s Secret) bool { return s.isFor(d, scheme) })
}

// awaitClientData waits for the client to speak, and returns a copy of its first bytes, or nothing if either side fails first.
// Meanwhile it passes on whatever the server sends, including the end of its stream.
func awaitClientData(client, server *conn) []byte {
	for serverSpeaks := true; serverSpeaks; {
		select {
		case <-client.next().done:
			serverSpeaks = false
		case <-server.next().done:
			serverSpeaks = passArrived(client, server)
		}
	}
	start, _ := client.peek()
	return slices.Clone(start)
}

// passArrived passes on what the server has sent, and reports whether more can follow.
func passArrived(client, server *conn) bool {
	said, err := server.peek()
	if err == nil {
		_, err = io.CopyN(client, server, int64(len(said)))
	}
	if errors.Is(err, io.EOF) {
		_ = client.CloseWrite()
	} else if err != nil {
		link.AbortSoon(client)
	}
	return err == nil
}

const tlsHandshake, tlsMajorVersion = 22, 3

// accessDenied is a TLS alert.
var accessDenied = []byte{21, 3, 3, 0, 2, 2, 49}

// checkClientHello decides whether to intercept or refuse a client whose first byte is that of a TLS handshake. The client may
// still be speaking another protocol.
func (g *Gateway) checkClientHello(r route, client, server *conn) (intercept bool, refusal string) {
	hasSecret := g.hasSecretFor(r.Destination, "https")
	if !hasSecret && r.isOpenedLocally() {
		return false, ""
	}
	recorder := &helloReader{conn: client, server: server, holdBack: hasSecret}
	hello := recorder.readHello()
	client.unread(recorder.read[recorder.passed:])
	if hello == nil {
		if g.checksNames(r) && len(recorder.read) > 1 && recorder.read[1] == tlsMajorVersion {
			return false, "its TLS handshake cannot be read"
		}
		return false, ""
	}
	if name, _ := normalise(hello.ServerName); hello.ServerName != "" && !sameHost(name, r.Host) {
		// In an open network the name still has to be the one that the log shows, unless the log shows an address.
		if _, notAddress := netip.ParseAddr(r.Host); r.isOpenedLocally() || notAddress == nil && !g.checksNames(r) {
			return false, ""
		}
		return false, fmt.Sprintf("its TLS handshake names another host, %+.100q", hello.ServerName)
	}
	speaksHTTP1 := len(hello.SupportedProtos) == 0 ||
		slices.ContainsFunc(hello.SupportedProtos, func(name string) bool { return strings.HasPrefix(name, "http/1.") })
	return hasSecret && speaksHTTP1 && recorder.passed == 0, ""
}

// helloReader lets crypto/tls read a ClientHello without answering it. Whenever crypto/tls needs more bytes than have arrived, the
// earlier bytes go to the server, so that another protocol is not held up. The last bytes wait for the verdict.
type helloReader struct {
	*conn
	server *conn
	// holdBack keeps all that looks like TLS from the server, because the gateway may have to answer it.
	holdBack bool
	read     []byte
	passed   int
}

func (g *helloReader) readHello() (hello *tls.ClientHelloInfo) {
	_ = tls.Server(g, &tls.Config{GetConfigForClient: func(read *tls.ClientHelloInfo) (*tls.Config, error) {
		hello = read
		return nil, errors.New("enough")
	}}).Handshake()
	return hello
}

func (g *helloReader) Read(p []byte) (int, error) {
	const maxHello = 128 << 10
	if len(g.read) > maxHello {
		return 0, errors.New("too long for a TLS handshake")
	}
	looksLikeTLS := len(g.read) < 2 || g.read[1] == tlsMajorVersion
	if g.reader.Buffered() == 0 && (!g.holdBack || !looksLikeTLS) {
		if _, err := g.server.Write(g.read[g.passed:]); err != nil {
			return 0, err
		}
		g.passed = len(g.read)
		awaitClientData(g.conn, g.server)
	}
	n, err := g.conn.Read(p)
	g.read = append(g.read, p[:n]...)
	return n, err
}

func (*helloReader) Write(p []byte) (int, error) { return len(p), nil }

var (
	// requestLine is the whole first line of an HTTP/1 request.
	requestLine = regexp.MustCompile(`^[A-Za-z_-]+ \S+ HTTP/1\.\d\r?\n`)
	// requestStart is the start of that line, with one of the usual methods.
	requestStart = regexp.MustCompile(`^[\r\n]*(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|TRACE) (/|http)`)
)
