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

	answers   answers
	setUp     sync.Once
	transport *http.Transport
}

// ServeProxy serves a client that speaks HTTP or SOCKS5.
func (g *Gateway) ServeProxy(ctx context.Context, stream net.Conn) {
	defer stream.Close()
	client := buffered(stream)
	_ = client.SetReadDeadline(time.Now().Add(2 * time.Minute))
	start, _ := client.Peek(1)
	if len(start) == 1 && start[0] == socksVersion {
		g.serveSOCKS(ctx, client)
	} else if len(start) == 1 && start[0] == link.PushMark && g.Gate != nil {
		g.Gate.ServePush(ctx, client)
	} else if start, _ = client.Peek(len("CONNECT ")); string(start) == "CONNECT " {
		g.serveConnect(ctx, client)
	} else {
		g.serveHTTP(ctx, client, nil, "http")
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
	head := bufio.NewReader(io.LimitReader(client, maxHeaderBytes))
	request, err := http.ReadRequest(head)
	if err != nil {
		_, _ = io.WriteString(client, "HTTP/1.1 400 Bad Request\r\n\r\n")
		return
	}
	early, _ := head.Peek(head.Buffered())
	client.unread(slices.Clone(early))
	answer := func(r route) {
		if status, text := r.explain(); status == http.StatusOK {
			_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		} else { // in the status line too, which is all that most clients show
			fmt.Fprintf(client, "HTTP/1.1 %d %s\r\n%s: %[2]s\r\nContent-Type: text/plain\r\nContent-Length: %[4]d\r\nConnection: close\r\n\r\n%[2]s\n", status, text, reasonHeader, len(text)+1)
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

// tunnel answers the client's wish for a connection, and then serves it according to what it turns out to speak.
func (g *Gateway) tunnel(ctx context.Context, client *conn, d Destination, answer func(route)) {
	scheme := "https"
	if d.Port == 80 {
		scheme = "http"
	}
	entry, r := g.Log.begin(), g.route(ctx, d, scheme)
	if r.reason == ReasonApproved {
		ctx = context.WithValue(ctx, approvedKey{}, d)
	}
	dialled, err := g.dial(ctx, r)
	if r.err = err; err != nil {
		entry.end(r)
		answer(r)
		return
	}
	answer(r)
	server := buffered(counted{dialled, &entry.tally})
	defer server.Close()
	entry.open(r)

	start := firstWords(client, server)
	if len(start) > 0 && start[0] == tlsHandshake {
		name, err := client.serverName()
		if spelled, _ := normalise(name); err != nil || name != "" && !sameHost(spelled, d.Host) {
			r.decision = decision{reason: fmt.Sprintf("its TLS greeting is for another name, %+.100q", name)}
			if err != nil {
				r.reason = "its TLS greeting cannot be read"
			}
			entry.end(r)
			_, _ = client.Write(accessDenied)
			return
		}
	}
	switch {
	case len(start) > 0 && start[0] == tlsHandshake && slices.ContainsFunc(g.Secrets, func(s Secret) bool { return s.isFor(d, "https") }):
		entry.drop() // each request is a contact
		_ = server.Close()
		g.serveHTTP(ctx, tls.Server(client, g.Authority.serverConfig(d.Host)), &d, "https")
	case isHTTP(start) && (len(g.Secrets) > 0 || g.Policy.Mode == ModeAllowlist && !r.local):
		entry.drop()
		_ = server.Close()
		g.serveHTTP(ctx, client, &d, "http")
	default:
		link.Join(client, server)
		entry.end(r)
	}
}

const tlsHandshake = 22

// accessDenied is a TLS alert.
var accessDenied = []byte{21, 3, 3, 0, 2, 2, 49}

// firstWords waits for the client to speak. Meanwhile it passes on whatever the server says first.
func firstWords(client, server *conn) []byte {
	_ = client.SetReadDeadline(time.Time{})
	var passing sync.WaitGroup
	passing.Go(func() {
		buffer := make([]byte, 512)
		for {
			n, err := server.Read(buffer)
			if _, writeErr := client.Write(buffer[:n]); err != nil || writeErr != nil {
				if timeout, ok := err.(net.Error); !ok || !timeout.Timeout() { //nolint:errorlint // as it comes from the connection
					_ = client.SetReadDeadline(time.Now())
				}
				return
			}
		}
	})
	_, _ = client.Peek(1)
	_ = server.SetReadDeadline(time.Now())
	passing.Wait()
	_, _ = server.SetReadDeadline(time.Time{}), client.SetReadDeadline(time.Time{})
	start, _ := client.Peek(client.Buffered())
	return slices.Clone(start)
}

func isHTTP(start []byte) bool {
	method, target, _ := strings.Cut(string(start), " ")
	return slices.Contains(strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS TRACE"), method) && (strings.HasPrefix(target, "/") || strings.HasPrefix(target, "http"))
}
