package gateway

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"agentbox/internal/config"
	"agentbox/internal/ui"
)

const dialTimeout = 30 * time.Second

// Outside is the network beyond the gateway.
type Outside struct {
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, address string) (net.Conn, error)
	// Proxy returns the host's own proxy for an address, or nil.
	Proxy func(*url.URL) (*url.URL, error)
	// Own lists this machine's addresses.
	Own func() []netip.Addr
}

// RealOutside is this machine's network.
func RealOutside() Outside {
	proxies := httpproxy.FromEnvironment()
	all := cmp.Or(os.Getenv("ALL_PROXY"), os.Getenv("all_proxy"))
	proxies.HTTPProxy, proxies.HTTPSProxy = cmp.Or(proxies.HTTPProxy, all), cmp.Or(proxies.HTTPSProxy, all)
	return Outside{
		Resolve: func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		},
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, "tcp", address)
		},
		Proxy: proxies.ProxyFunc(), Own: ownAddresses,
	}
}

// route is a destination with the decision about it, and the means to reach it.
type route struct {
	Destination
	decision
	// addresses are dialled unless there is a proxy.
	addresses []netip.Addr
	proxy     *url.URL
	// err is why an allowed destination cannot be reached.
	err error
}

func (g *Gateway) route(ctx context.Context, d Destination, scheme string) route {
	r := route{Destination: d, decision: g.Policy.decide(d, g.Lists)}
	literal, notLiteral := netip.ParseAddr(d.Host)
	refuse := func(why string) route {
		r.decision = decision{reason: why, fix: "launch the box with --allow-local " + ui.Quote(d.String())}
		return r
	}
	switch {
	case r.local:
	case d.Host == "localhost":
		return refuse("a loopback address")
	case notLiteral == nil && classify(literal, g.Outside.Own()) != "":
		return refuse(classify(literal, g.Outside.Own()))
	case !r.allowed:
		r.decision = g.askGate(ctx, d, r.decision)
		if !r.allowed {
			return r
		}
	}
	r.proxy, r.err = g.Outside.Proxy(&url.URL{Scheme: scheme, Host: d.String()})
	if r.err != nil {
		r.err = errors.New("the host's proxy setting cannot be read") // its text may hold a password
		return r
	}
	r.addresses = []netip.Addr{literal}
	if notLiteral == nil {
		return r
	}
	r.addresses, r.err = g.resolve(ctx, d.Host, r.proxy != nil)
	if errors.Is(r.err, errUnresolved) && r.proxy != nil { // behind a proxy, the host may have no DNS
		r.err = nil
		if !r.local && isLocalName(d.Host) {
			return refuse("a local name")
		}
	}
	if r.local {
		return r
	}
	own := g.Outside.Own()
	for _, address := range r.addresses {
		if kind := classify(address, own); kind != "" {
			return refuse("it resolves to " + kind)
		}
	}
	return r
}

var errUnresolved = errors.New("the name does not resolve")

type dnsResult struct {
	addresses []netip.Addr
	err       error
	expires   time.Time
}

// dnsCache keeps recent lookups, so that a client that makes many connections does not wait for a lookup each time.
type dnsCache struct {
	sync.Mutex
	byHost map[string]dnsResult
	// working is true once any name has resolved.
	working atomic.Bool
}

// resolve looks a name up through the cache. optional is true behind a proxy, where this machine may have no DNS at all.
func (g *Gateway) resolve(ctx context.Context, host string, optional bool) ([]netip.Addr, error) {
	const maxKept = 1000
	g.dnsCache.Lock()
	known := g.dnsCache.byHost[host]
	g.dnsCache.Unlock()
	if time.Now().Before(known.expires) {
		return known.addresses, known.err
	}
	timeout := dialTimeout
	hasDNS := !optional || g.dnsCache.working.Load()
	if !hasDNS {
		timeout = 2 * time.Second
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	known.addresses, known.err = g.Outside.Resolve(bounded, host)
	switch lookup, _ := errors.AsType[*net.DNSError](known.err); {
	case known.err == nil && len(known.addresses) > 0:
		g.dnsCache.working.Store(true)
	case hasDNS && (bounded.Err() != nil || lookup != nil && lookup.IsTimeout): // a slow name must not get past the check
		return nil, errors.New("looking the name up took too long")
	default:
		known.err = errUnresolved
	}
	known.expires = time.Now().Add(10 * time.Second)
	if ctx.Err() == nil && (known.err == nil || optional) {
		g.dnsCache.Lock()
		defer g.dnsCache.Unlock()
		if g.dnsCache.byHost == nil || len(g.dnsCache.byHost) > maxKept {
			g.dnsCache.byHost = map[string]dnsResult{}
		}
		g.dnsCache.byHost[host] = known
	}
	return known.addresses, known.err
}

// dial connects to an address that was checked, and never resolves the name again.
func (g *Gateway) dial(ctx context.Context, r route) (net.Conn, error) {
	if !r.allowed || r.err != nil {
		return nil, cmp.Or(r.err, errors.New("refused"))
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if r.proxy != nil {
		return g.dialThrough(ctx, r.proxy, r.Destination)
	}
	// Each address gets a head start on the next, as one family may be unreachable.
	type result struct {
		net.Conn
		err error
	}
	results := make(chan result)
	var err error
	for next, running := 0, 0; next < len(r.addresses) || running > 0; {
		var headStart <-chan time.Time
		if next < len(r.addresses) {
			address := netip.AddrPortFrom(r.addresses[next].Unmap(), uint16(r.Port)).String()
			go func() {
				connection, err := g.Outside.Dial(ctx, address)
				select {
				case results <- result{connection, err}:
				case <-ctx.Done():
					if err == nil {
						_ = connection.Close()
					}
				}
			}()
			next++
			running++
			headStart = time.After(300 * time.Millisecond)
		}
		select {
		case <-headStart:
		case <-ctx.Done():
			return nil, ctx.Err()
		case done := <-results:
			running--
			err = done.err
			if err == nil {
				return done.Conn, nil
			}
		}
	}
	return nil, err
}

type dialer struct {
	ctx context.Context
	Outside
}

func (d dialer) Dial(_, address string) (net.Conn, error) { return d.Outside.Dial(d.ctx, address) }

func proxyAddress(through *url.URL) string {
	return net.JoinHostPort(through.Hostname(), cmp.Or(through.Port(), strconv.Itoa(schemePort(through.Scheme))))
}

func speaksHTTP(through *url.URL) bool { return through.Scheme == "http" || through.Scheme == "https" }

// proxyLogin is the value of Proxy-Authorization, or "".
func proxyLogin(through *url.URL) string {
	if through.User == nil {
		return ""
	}
	password, _ := through.User.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(through.User.Username()+":"+password))
}

// clientConfig returns the TLS settings that verify a host. The system's CAs are not read until the first call, because that is
// slow.
func (g *Gateway) clientConfig(host string) *tls.Config {
	g.setUpTLS.Do(func() {
		g.tlsConfig = &tls.Config{RootCAs: config.TrustedCAs(g.ExtraCAs), ClientSessionCache: tls.NewLRUClientSessionCache(0)}
	})
	forHost := g.tlsConfig.Clone()
	forHost.ServerName = host
	return forHost
}

// dialProxy connects to a proxy of the host's that speaks HTTP.
func (g *Gateway) dialProxy(ctx context.Context, through *url.URL) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	connection, err := g.Outside.Dial(ctx, proxyAddress(through))
	if err == nil && through.Scheme == "https" {
		secure := tls.Client(connection, g.clientConfig(through.Hostname()))
		connection = secure
		err = secure.HandshakeContext(ctx)
		if err != nil {
			_ = secure.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the host's proxy: %w", err)
	}
	return connection, nil
}

func (g *Gateway) dialThrough(ctx context.Context, through *url.URL, d Destination) (net.Conn, error) {
	if !speaksHTTP(through) {
		socks, err := proxy.FromURL(through, dialer{ctx, g.Outside})
		if err != nil {
			return nil, err
		}
		return socks.Dial("tcp", d.String())
	}
	connection, err := g.dialProxy(ctx, through)
	if err != nil {
		return nil, err
	}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: d.String()}, Host: d.String(), Header: http.Header{}}
	if login := proxyLogin(through); login != "" {
		request.Header.Set("Proxy-Authorization", login)
	}
	deadline, _ := ctx.Deadline()
	_ = connection.SetDeadline(deadline)
	tunnel := buffered(connection)
	if err = request.Write(connection); err == nil {
		err = readConnectReply(tunnel.reader, request)
	}
	if err != nil {
		_ = connection.Close()
		return nil, fmt.Errorf("the host's proxy: %w", err)
	}
	return tunnel, connection.SetDeadline(time.Time{})
}

func readConnectReply(in *bufio.Reader, request *http.Request) error {
	reply, err := http.ReadResponse(in, request) //nolint:bodyclose // its body is the tunnel
	if err == nil && reply.StatusCode != http.StatusOK {
		return errors.New(reply.Status)
	}
	return err
}
