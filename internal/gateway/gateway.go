package gateway

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"agentbox/internal/link"
)

// Gateway serves one box.
type Gateway struct {
	Policy Policy
	// Lists returns the rules that can change while the box runs.
	Lists   func() []Group
	Secrets []Secret
	// Authority is needed only with Secrets.
	Authority *Authority
	// ExtraCAs are trusted beside the system's, for the hosts that get secrets.
	ExtraCAs []byte
	Outside  Outside
	Log      *Log
	// Limits and Gate may be nil.
	Limits *LimitFile
	Gate   Gate

	dnsCache dnsCache
	// spellings holds the result of spellingsOf for each value.
	spellings sync.Map
	setUpTLS  sync.Once
	tlsConfig *tls.Config
}

// Serve is a link.Handler for the streams that lead through the gateway. It ignores any other.
func (g *Gateway) Serve(ctx context.Context, stream net.Conn, kind link.Kind, port int) {
	switch kind {
	case link.Proxy:
		g.ServeProxy(ctx, stream)
	case link.Loopback:
		g.ServeLoopback(ctx, stream, port)
	}
}

// ServeProxy serves a client that speaks HTTP or SOCKS5.
func (g *Gateway) ServeProxy(ctx context.Context, stream net.Conn) {
	defer stream.Close()
	client := buffered(stream)
	_ = client.SetReadDeadline(time.Now().Add(2 * time.Minute))
	start, _ := client.reader.Peek(1)
	switch {
	case len(start) == 1 && start[0] == socksVersion:
		g.serveSOCKS(ctx, client)
	case len(start) == 1 && start[0] == link.PushMark && g.Gate != nil:
		g.Gate.ServePush(ctx, client)
	case startsWithConnect(client):
		g.serveConnect(ctx, client)
	default:
		(&relay{Gateway: g, client: client, scheme: "http"}).serve(ctx)
	}
}

func startsWithConnect(client *conn) bool {
	start, _ := client.reader.Peek(len("CONNECT "))
	return string(start) == "CONNECT "
}

// ServeLoopback serves a client of a port in the box that is forwarded to the same port of the host's loopback.
func (g *Gateway) ServeLoopback(ctx context.Context, stream net.Conn, port int) {
	defer stream.Close()
	d := Destination{"localhost", port}
	if at := slices.IndexFunc(g.Policy.Local, func(l Local) bool { return l.Port == port && l.IsLoopback() }); at >= 0 {
		d = g.Policy.Local[at].Destination
	}
	g.tunnel(ctx, buffered(stream), d, func(route) {})
}

func (g *Gateway) serveConnect(ctx context.Context, client *conn) {
	lines, err := readHead(client)
	var request *http.Request
	if err == nil {
		request, err = http.ReadRequest(bufio.NewReader(strings.NewReader(lines.String())))
	}
	if err != nil {
		_, _ = io.WriteString(client, "HTTP/1.1 400 Bad Request\r\n\r\n")
		return
	}
	answer := func(r route) {
		if status, text := r.explain(); status == http.StatusOK {
			_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		} else { // The reason goes in the status line too, because most clients show nothing else.
			writeRefusal(client, status, text, text)
		}
	}
	g.tunnelTo(ctx, client, request.URL.Host, answer)
}

const socksVersion = 5

func (g *Gateway) serveSOCKS(ctx context.Context, client *conn) {
	read := func(count int) []byte {
		data := make([]byte, count)
		if _, err := io.ReadFull(client, data); err != nil {
			clear(data)
		}
		return data
	}
	const connect, succeeded, notAllowed, unreachable, unsupported = 1, 0, 2, 4, 7
	reply := func(code byte) { _, _ = client.Write([]byte{socksVersion, code, 0, 1, 0, 0, 0, 0, 0, 0}) }
	const ipv4, domainName, ipv6 = 1, 3, 4
	read(int(read(2)[1])) // The authentication methods that the client offers are ignored.
	_, _ = client.Write([]byte{socksVersion, 0})
	request := read(4)
	var host string
	switch request[3] {
	case ipv4:
		host = netip.AddrFrom4([4]byte(read(4))).String()
	case ipv6:
		host = netip.AddrFrom16([16]byte(read(16))).String()
	case domainName:
		host = string(read(int(read(1)[0])))
	}
	port := binary.BigEndian.Uint16(read(2))
	if request[1] != connect {
		reply(unsupported)
		return
	}
	g.tunnelTo(ctx, client, net.JoinHostPort(host, fmt.Sprint(port)), func(r route) {
		switch status, _ := r.explain(); status {
		case http.StatusOK:
			reply(succeeded)
		case http.StatusForbidden:
			reply(notAllowed)
		default:
			reply(unreachable)
		}
	})
}

// invalidRoute returns the refusal for an address that cannot be parsed as a destination.
func invalidRoute(address string, err error) route {
	host := strings.Trim(fmt.Sprintf("%+.100q", address), `"`)
	return route{Destination: Destination{Host: host}, decision: decision{reason: err.Error()}}
}

// explain returns an HTTP status, and for a failure one line that tells the agent why.
func (r route) explain() (status int, text string) {
	switch {
	case !r.allowed && r.fix != "":
		return http.StatusForbidden, fmt.Sprintf("agentbox refused %s: %s. To allow it, the user can %s", r.Destination, r.reason, r.fix)
	case !r.allowed:
		return http.StatusForbidden, fmt.Sprintf("agentbox refused %s: %s", strings.TrimSuffix(r.String(), ":0"), r.reason)
	case r.err != nil:
		return http.StatusBadGateway, fmt.Sprintf("agentbox cannot reach %s: %s", r.Destination, strings.Join(strings.Fields(r.err.Error()), " "))
	}
	return http.StatusOK, ""
}

func (g *Gateway) tunnelTo(ctx context.Context, client *conn, address string, answer func(route)) {
	d, err := ParseDestination(address, 0)
	if err != nil {
		g.Log.begin().end(invalidRoute(address, err))
		answer(invalidRoute(address, err))
		return
	}
	g.tunnel(ctx, client, d, answer)
}
