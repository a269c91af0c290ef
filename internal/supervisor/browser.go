package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"agentbox/internal/gateway"
	"agentbox/internal/link"
	"agentbox/internal/proc"
	"agentbox/internal/terminals"
)

const (
	maxLinkLength     = 8 << 10
	maxLinksPerMinute = 5
	// callBackTime is how long a login's call back can reach a box whose ports are not published by themselves.
	callBackTime = 10 * time.Minute
)

// rateLimit keeps a box from flooding the user with links or notices.
type rateLimit struct {
	perMinute int
	mu        sync.Mutex
	recent    []time.Time
}

func (r *rateLimit) allow(now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.recent = slices.DeleteFunc(r.recent, func(then time.Time) bool { return now.Sub(then) >= time.Minute })
	if len(r.recent) >= r.perMinute {
		return false
	}
	r.recent = append(r.recent, now)
	return true
}

func (s *supervisor) serveBrowser(ctx context.Context, stream net.Conn) {
	_ = stream.SetReadDeadline(time.Now().Add(10 * time.Second))
	text, err := io.ReadAll(io.LimitReader(stream, maxLinkLength+1))
	if err == nil {
		// The request is complete, so the link would take the stream for abandoned while the user is being asked.
		err = s.openLink(context.WithoutCancel(ctx), string(text))
	}
	answer := link.Opened
	if err != nil {
		answer = err.Error()
	}
	_, _ = io.WriteString(stream, answer)
}

func (s *supervisor) openLink(ctx context.Context, text string) error {
	if s.Bridges.Browser == "" {
		return errors.New("this box may not use the browser")
	}
	address, err := parseLink(text)
	if err != nil {
		return err
	}
	if !s.links.allow(time.Now()) {
		return fmt.Errorf("a box may open at most %d links a minute", maxLinksPerMinute)
	}
	if err := s.moveToHostPort(ctx, address); err != nil {
		return err
	}
	request := terminals.Request{Link: address.String()}
	if s.Bridges.OwnLoopback && !s.Relay {
		request.CallBackPort = callBackPort(address)
	}
	if s.Bridges.Browser == BrowserAsks {
		question := request
		question.Ask = true
		if err := s.callTerminal(question); err != nil {
			return err
		}
	}
	if request.CallBackPort != 0 {
		s.ports.publishBriefly(request.CallBackPort, callBackTime)
	}
	return s.callTerminal(request)
}

func (s *supervisor) callTerminal(request terminals.Request) error {
	return terminals.In(s.Dirs.State).Call(s.BoxID, request, 5*time.Minute)
}

// parseLink accepts only links that a browser reads as Go does, so that the host that the user is asked about is the one that opens.
func parseLink(text string) (*url.URL, error) {
	if len(text) > maxLinkLength {
		return nil, fmt.Errorf("a link may have at most %d bytes", maxLinkLength)
	}
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" {
		return nil, errors.New("only http and https links can be opened")
	}
	if address.User != nil || strings.ContainsFunc(address.Host, func(r rune) bool { return r > '~' || r == '%' }) {
		return nil, errors.New("a link may have no user name, and only ASCII in its host name")
	}
	if _, err := gateway.DestinationOf(text); err != nil { // a browser reads 127.1 and 0x7f000001 as 127.0.0.1
		return nil, fmt.Errorf("the link's host cannot be used: %w", err)
	}
	address.RawQuery = strings.ReplaceAll(address.RawQuery, " ", "%20")
	return address, nil
}

// loopbackPort returns the port of a link to localhost, or 0 for any other link.
func loopbackPort(address *url.URL) int {
	host := strings.TrimSuffix(strings.ToLower(address.Hostname()), ".")
	ip, _ := netip.ParseAddr(host)
	if host != "localhost" && !strings.HasSuffix(host, ".localhost") && !ip.IsLoopback() && !ip.Unmap().IsUnspecified() {
		return 0
	}
	usual := "80"
	if address.Scheme == "https" {
		usual = "443"
	}
	port, _ := strconv.ParseUint(cmp.Or(address.Port(), usual), 10, 16)
	return int(port)
}

// moveToHostPort makes a link to a server in the box lead to where that server is published.
func (s *supervisor) moveToHostPort(ctx context.Context, address *url.URL) error {
	boxPort := loopbackPort(address)
	if boxPort == 0 || !s.Bridges.OwnLoopback || slices.Contains(s.Loopback, boxPort) {
		return nil
	}
	// A dev server asks for the browser as soon as it listens, which is before the guest has noticed.
	if s.Relay {
		proc.Poll(ctx, 20*time.Millisecond, 2*time.Second, func() bool { return s.ports.hostPort(boxPort) != 0 })
	}
	hostPort := s.ports.hostPort(boxPort)
	if hostPort == 0 && s.Relay {
		return fmt.Errorf("no server in the box listens on port %d", boxPort)
	}
	if hostPort == 0 {
		return fmt.Errorf("port %[1]d of the box is not published; the user can launch the box with -p %[1]d or --auto-ports", boxPort)
	}
	host := address.Hostname()
	if _, err := netip.ParseAddr(host); err == nil {
		host = "127.0.0.1"
	}
	address.Host = net.JoinHostPort(host, strconv.Itoa(hostPort))
	return nil
}

// callBackPort returns the port on localhost to which an OAuth login sends the browser afterwards, or 0.
func callBackPort(address *url.URL) int {
	callBack, err := url.Parse(address.Query().Get("redirect_uri"))
	if err != nil {
		return 0
	}
	return loopbackPort(callBack)
}
