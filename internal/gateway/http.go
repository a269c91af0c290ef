package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"agentbox/internal/config"
)

const (
	maxHeaderBytes = 64 << 10
	reasonHeader   = "X-Agentbox-Reason"
)

type routeKey struct{}

// upstream is made at its first use, as reading the system's authorities takes time.
func (g *Gateway) upstream() *http.Transport {
	g.setUp.Do(func() {
		g.transport = &http.Transport{
			// A proxy may refuse CONNECT to port 80, so it gets plain requests as they are.
			Proxy: func(request *http.Request) (*url.URL, error) {
				if r, _ := request.Context().Value(routeKey{}).(route); request.URL.Scheme == "http" {
					return r.proxy, nil
				}
				return nil, nil
			},
			DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
				r, _ := ctx.Value(routeKey{}).(route)
				if r.proxy != nil && address != r.String() {
					return g.Outside.Dial(ctx, address)
				}
				return g.dial(ctx, r)
			},
			TLSClientConfig: &tls.Config{RootCAs: config.TrustedCAs(g.ExtraCAs)}, TLSHandshakeTimeout: dialTimeout, DisableCompression: true,
			ExpectContinueTimeout: time.Second, MaxIdleConns: 64, MaxIdleConnsPerHost: 16, IdleConnTimeout: 30 * time.Second,
		}
	})
	return g.transport
}

// serveHTTP serves requests for any host or, within a tunnel, for the one that it leads to.
func (g *Gateway) serveHTTP(ctx context.Context, client net.Conn, fixed *Destination, scheme string) {
	server := &http.Server{
		// Not with the request's own context, which a client ends by closing just its sending half.
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			g.forward(w, r.WithContext(context.WithValue(ctx, http.ServerContextKey, r.Context().Value(http.ServerContextKey))), fixed, scheme)
		}),
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: 2 * time.Minute, IdleTimeout: 2 * time.Minute,
		ErrorLog: log.New(io.Discard, "", 0),
	}
	_ = server.Serve(&single{Conn: client, ended: make(chan struct{})})
}

func (g *Gateway) routeRequest(request *http.Request, fixed *Destination, scheme string) route {
	named, err := ParseDestination(request.Host, usualPort(scheme))
	switch {
	case err != nil:
		return unreadable(request.Host, err)
	case request.Method == http.MethodConnect || fixed == nil && request.URL.Host == "":
		return route{Destination: named, decision: decision{reason: "that is no request for a proxy to forward"}}
	case fixed == nil:
		return g.route(request.Context(), named, scheme)
	case !sameHost(named.Host, fixed.Host):
		return route{Destination: *fixed, decision: decision{reason: "the request is for another host, " + named.Host}}
	}
	return g.route(request.Context(), *fixed, scheme)
}

func (g *Gateway) forward(w http.ResponseWriter, request *http.Request, fixed *Destination, scheme string) {
	if fixed == nil && request.URL.Scheme == "https" {
		scheme = "https"
	}
	entry, r := g.Log.begin(), g.routeRequest(request, fixed, scheme)
	defer func() { entry.end(r) }()
	fail := func(err error) {
		if stray, refused := errors.AsType[strayPlaceholder](err); refused {
			r.decision = decision{reason: stray.Error()}
		} else if err != nil {
			r.err = errors.New(withoutValues(g.Secrets, err.Error()))
		}
		if status, text := r.explain(); status != http.StatusOK {
			w.Header().Set(reasonHeader, text)
			http.Error(w, text, status)
		}
	}
	var err error
	if r.allowed {
		err = cmp.Or(checkPlaceholders(g.Secrets, request, r.Destination, scheme), r.err)
	}
	if !r.allowed || err != nil {
		fail(err)
		return
	}
	entry.open(r)
	body := &watchedBody{ReadCloser: request.Body, tally: &entry.tally, secrets: foreignSecrets(g.Secrets, r.Destination, scheme)}
	request.Body = body
	_ = http.NewResponseController(w).EnableFullDuplex()
	forwarder := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = scheme, r.String(), p.In.URL.RawQuery
		},
		ModifyResponse: func(response *http.Response) error {
			response.Body = countedBody{response.Body, &entry.tally}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if stray := body.stray.Load(); stray != nil {
				err = *stray
			}
			fail(err)
		},
		Transport: swapping{g.upstream(), g.Secrets, g.Limits}, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}
	forwarder.ServeHTTP(w, request.WithContext(context.WithValue(request.Context(), routeKey{}, r)))
}

type countedBody struct {
	io.ReadCloser
	*tally
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.received.Add(int64(n))
	return n, err
}

// Write is for the body that a switch of protocols leaves, which goes both ways.
func (b countedBody) Write(p []byte) (int, error) {
	writer, switched := b.ReadCloser.(io.Writer)
	if !switched {
		return 0, errors.ErrUnsupported
	}
	b.sent.Add(int64(len(p)))
	return writer.Write(p)
}
