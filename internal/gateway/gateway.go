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
	Limits *LimitNote
	Gate   Gate

	answers answers
	// spellings holds the result of spellingsOf for each value.
	spellings sync.Map
	setUpTLS  sync.Once
	tlsConfig *tls.Config
}

// ServeProxy serves a client that speaks HTTP or SOCKS5.
func (g *Gateway) ServeProxy(ctx context.Context, stream net.Conn) {
	defer stream.Close()
	client := buffered(stream)
	_ = client.SetReadDeadline(time.Now().Add(2 * time.Minute))
	start, _ := client.reader.Peek(1)
	if len(start) == 1 && start[0] == socksVersion {
		g.serveSOCKS(ctx, client)
	} else if len(start) == 1 && start[0] == link.PushMark && g.Gate != nil {
		g.Gate.ServePush(ctx, client)
	} else if start, _ = client.reader.Peek(len("CONNECT ")); string(start) == "CONNECT " {
		g.serveConnect(ctx, client)
	} else {
		(&relay{Gateway: g, client: client, scheme: "http"}).serve(ctx)
	}
}

// ServeLoopback serves a client of a port that stands for the same one on the host's loopback.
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
		} else { // in the status line too, which is all that most clients show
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
	read(int(read(2)[1]))
	_, _ = client.Write([]byte{socksVersion, 0})
	request, host := read(4), ""
	if size, isAddress := map[byte]int{1: 4, 4: 16}[request[3]]; isAddress {
		address, _ := netip.AddrFromSlice(read(size))
		host = address.String()
	} else if request[3] == 3 {
		host = string(read(int(read(1)[0])))
	}
	port := binary.BigEndian.Uint16(read(2))
	if request[1] != connect {
		reply(unsupported)
		return
	}
	g.tunnelTo(ctx, client, net.JoinHostPort(host, fmt.Sprint(port)), func(r route) {
		status, _ := r.explain()
		reply(map[int]byte{http.StatusOK: succeeded, http.StatusForbidden: notAllowed, http.StatusBadGateway: unreachable}[status])
	})
}

// unreadable is the route to what is no destination.
func unreadable(address string, err error) route {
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
		g.Log.begin().end(unreadable(address, err))
		answer(unreadable(address, err))
		return
	}
	g.tunnel(ctx, client, d, answer)
}
