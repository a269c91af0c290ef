package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"agentbox/internal/link"
)

const reasonHeader = "X-Agentbox-Reason"

// relay serves the HTTP requests of one client's connection, over one connection to a server at a time.
// Each connection ends when the other does, so the two ends behave as they would without the gateway.
type relay struct {
	*Gateway
	client *conn
	// tunnel is the destination of all requests, or nil if each request names its own.
	tunnel *Destination
	scheme string
	// lenient is true in a tunnel whose requests need no check, so that whatever is not plain HTTP can pass unread.
	lenient bool

	server *conn
	// upstream says where the server connection leads, if there is no tunnel.
	upstream upstream
	// answered is true once server has answered a request.
	answered bool
	// release stops the context from closing server.
	release func() bool
}

// upstream is all that two requests must share to go over the same connection.
type upstream struct {
	Destination
	scheme string
	// byProxy is true if the request is handed to the host's proxy as it is, because a proxy may refuse CONNECT to port 80.
	byProxy bool
}

func (r *relay) serve(ctx context.Context) {
	defer r.client.Close()
	defer r.dropServer()
	for r.awaitRequest() {
		lines, err := readHead(r.client)
		_ = r.client.SetReadDeadline(time.Time{})
		if err == nil && len(lines) == 1 && !r.lenient { // some clients add an empty line after a body
			continue
		}
		var request *request
		if err == nil {
			request, err = parseRequest(lines)
		}
		switch {
		case err == nil:
			if !r.exchange(ctx, request) {
				return
			}
		case r.lenient:
			r.client.unread([]byte(lines.String()))
			r.passRest(ctx)
			return
		default:
			r.refuse(http.StatusBadRequest, "agentbox cannot pass the request on: "+err.Error(), nil)
			return
		}
	}
	if r.lenient {
		r.passRest(ctx)
	}
}

// awaitRequest is false if the client ends its connection, or the server ends a tunnel, before the next request.
func (r *relay) awaitRequest() bool {
	if r.server != nil {
		select {
		case <-r.client.next().done:
		case <-r.server.next().done:
			if r.tunnel != nil {
				return false
			}
			r.dropServer()
		}
	}
	start, err := r.client.peek()
	return err == nil && (!r.lenient || requestLine.Match(start))
}

// passRest stops parsing a lenient tunnel's requests and copies the remaining bytes, which are logged as one more contact.
func (r *relay) passRest(ctx context.Context) {
	entry := r.Log.begin()
	link.Join(r.client, counted{r.server, &entry.byteCounts})
	if entry.sent.Load()+entry.received.Load() > 0 {
		entry.end(r.route(ctx, *r.tunnel, r.scheme))
	}
}

func (r *relay) dropServer() {
	if r.server == nil {
		return
	}
	if r.release != nil {
		r.release()
	}
	_ = r.server.Close()
	r.server, r.answered = nil, false
}

func (r *relay) routeRequest(ctx context.Context, request *request, scheme string) route {
	if r.tunnel == nil && request.origin != nil && request.Method != http.MethodConnect {
		named, err := ParseDestination(request.origin.Host, schemePort(scheme))
		if err != nil {
			return invalidRoute(request.origin.Host, err)
		}
		return r.route(ctx, named, scheme)
	}
	if r.tunnel == nil || request.Method == http.MethodConnect && !r.lenient {
		return invalidRoute(request.Host, errors.New("that is not a request that a proxy can forward"))
	}
	hosts := []string{request.Host}
	if request.origin != nil {
		hosts = append(hosts, request.origin.Host)
	}
	for _, host := range hosts {
		if !r.lenient && host != "" && !isNameOf(host, *r.tunnel) {
			return route{Destination: *r.tunnel, decision: decision{reason: fmt.Sprintf("the request is for another host, %+.100q", host)}}
		}
	}
	return r.route(ctx, *r.tunnel, scheme)
}

// isNameOf reports whether HOST[:PORT] names the destination's host.
func isNameOf(text string, d Destination) bool {
	host, _, err := splitHost(text)
	return err == nil && sameHost(host, d.Host)
}

// exchange passes one request and its answer on, and reports whether another request can follow.
func (r *relay) exchange(ctx context.Context, request *request) (more bool) {
	scheme := r.scheme
	if r.tunnel == nil && request.origin != nil && request.origin.Scheme == "https" {
		scheme = "https"
	}
	entry := r.Log.begin()
	checked := r.routeRequest(ctx, request, scheme)
	defer func() { entry.end(checked) }()
	fail := func(err error, uploaded <-chan struct{}) {
		if misplaced, refused := errors.AsType[misplacedPlaceholder](err); refused {
			checked.decision = decision{reason: misplaced.Error()}
		} else if err != nil {
			checked.err = errors.New(withoutValues(r.Secrets, err.Error()))
		}
		status, text := checked.explain()
		r.refuse(status, text, uploaded)
	}
	var err error
	if checked.allowed {
		err = cmp.Or(checkPlaceholders(r.Secrets, request, checked.Destination, scheme), checked.err)
	}
	if !checked.allowed || err != nil {
		fail(err, nil)
		return false
	}
	entry.open(checked)
	if !r.lenient {
		request.head = request.head.withCRLF()
	}
	if r.tunnel == nil {
		request.head = request.head.set("Proxy-Connection", "").set("Proxy-Authorization", "")
	}
	used := r.swapIn(request, checked.Destination, scheme)
	if err := r.connect(ctx, request, checked, scheme); err != nil {
		fail(err, nil)
		return false
	}
	upload := startUpload(request, r.client, r.server, &entry.byteCounts, foreignSecrets(r.Secrets, checked.Destination, scheme))
	answer, err := r.awaitAnswer(request, used)
	switch {
	case upload.misplaced.Load() != nil:
		fail(*upload.misplaced.Load(), upload.done)
	case err == nil:
		return r.deliver(answer, upload, used, &entry.byteCounts)
	case errors.Is(err, errNotHTTP) && used == nil:
		if r.lenient {
			go upload.passRest(r.client, r.server, &entry.byteCounts)
		}
		r.server.unread([]byte(answer.head.String()))
		_, _ = io.Copy(countedWriter{r.client, &entry.received}, r.server)
	case !errors.Is(err, errNotHTTP) && (r.answered || r.lenient):
		// Clients know to try again when a server has closed a connection that they meant to use once more.
		checked.err = errors.New("the server closed the connection without an answer")
	default:
		fail(fmt.Errorf("the server gave no answer: %w", err), upload.done)
	}
	return false
}

// deliver passes a final answer on, and reports whether another request can follow.
func (r *relay) deliver(answer response, upload *upload, used *swap, byteCounts *byteCounts) (more bool) {
	r.answered = true
	if used != nil && used.forModel && answer.Request.Method == http.MethodPost {
		r.Limits.observe(answer.Response)
	}
	isLast := answer.body(r.server).endsWithConnection()
	if isLast && r.lenient {
		go upload.passRest(r.client, r.server, byteCounts)
	}
	if err := r.passAnswer(answer, used, byteCounts); err != nil {
		if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			link.AbortSoon(r.client)
		}
		return false
	}
	if answer.StatusCode == http.StatusSwitchingProtocols {
		<-upload.done
		link.Join(r.client, counted{r.server, byteCounts})
		return false
	}
	if isLast || !upload.finishes(r.server) {
		return false
	}
	// A proxy's client may wait for the connection to close, so the gateway closes it. In a tunnel, the server does the closing.
	return r.tunnel != nil || !answer.Close && !answer.Request.Close
}

// connect gives the relay a connection that leads to the request's destination, and addresses the request for it.
func (r *relay) connect(ctx context.Context, request *request, checked route, scheme string) error {
	if r.tunnel != nil {
		return r.secureTunnel(ctx)
	}
	// A proxy could answer TRACE itself, with the login that it was sent.
	byProxy := scheme == "http" && checked.proxy != nil && speaksHTTP(checked.proxy) && request.Method != http.MethodTrace
	host := strings.TrimSuffix(checked.String(), fmt.Sprint(":", schemePort(scheme)))
	mayDiffer := checked.proxy == nil && !r.checksNames(checked) && !r.hasSecretFor(checked.Destination, scheme)
	if request.Host == "" || !mayDiffer && !strings.EqualFold(request.Host, request.origin.Host) {
		request.head = request.head.set("Host", host)
	}
	request.setTarget(request.path)
	if byProxy {
		request.setTarget("http://" + host + request.path)
		request.head = request.head.set("Proxy-Authorization", proxyLogin(checked.proxy))
	}
	wanted := upstream{checked.Destination, scheme, byProxy}
	if r.server != nil && r.upstream == wanted {
		return nil
	}
	r.dropServer()
	var dialled net.Conn
	var err error
	if byProxy {
		dialled, err = r.dialProxy(ctx, checked.proxy)
	} else {
		dialled, err = r.dial(ctx, checked)
	}
	if err != nil {
		return err
	}
	r.server = buffered(dialled)
	r.upstream = wanted
	r.release = context.AfterFunc(ctx, func() { link.Abort(dialled) })
	if scheme == "https" {
		return r.startTLS(ctx, checked.Host)
	}
	return nil
}

// secureTunnel starts TLS with an intercepted tunnel's server. That is put off until the first request, so that a failed handshake
// can be explained in the response.
func (r *relay) secureTunnel(ctx context.Context) error {
	if _, started := r.server.Conn.(*tls.Conn); r.scheme != "https" || started {
		return nil
	}
	return r.startTLS(ctx, r.tunnel.Host)
}

func (r *relay) startTLS(ctx context.Context, host string) error {
	secure := tls.Client(r.server, r.clientConfig(host))
	r.server = buffered(secure)
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return secure.HandshakeContext(ctx)
}

// awaitAnswer passes interim responses on, and returns the final one.
func (r *relay) awaitAnswer(request *request, used *swap) (response, error) {
	for {
		answer, err := readResponse(r.server, request)
		if err != nil || answer.StatusCode >= http.StatusOK || answer.StatusCode == http.StatusSwitchingProtocols {
			return answer, err
		}
		if _, err := io.WriteString(r.client, used.hide(answer.head.String())); err != nil {
			return answer, err
		}
	}
}

func (r *relay) passAnswer(answer response, used *swap, byteCounts *byteCounts) error {
	content := answer.body(r.server)
	out := countedWriter{r.client, &byteCounts.received}
	if used != nil && answer.StatusCode >= http.StatusMultipleChoices && (content.chunked || content.length != 0) {
		return used.passError(answer, content, out)
	}
	if _, err := io.WriteString(r.client, used.hide(answer.head.String())); err != nil {
		return err
	}
	if err := content.copy(out, io.Discard); err != nil || !content.chunked {
		return err
	}
	trailers, err := readHead(r.server)
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, used.hide(trailers.String()))
	return err
}

// refuse writes an error as the last response on the connection. uploaded is nil if no upload has been started, and otherwise is
// closed when the upload ends.
func (r *relay) refuse(status int, text string, uploaded <-chan struct{}) {
	writeRefusal(r.client, status, http.StatusText(status), text)
	_ = r.client.CloseWrite()
	// A client that is still sending would not get to read the answer if the connection were closed under it.
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		if uploaded != nil {
			<-uploaded
		}
		_, _ = io.Copy(io.Discard, r.client)
	}()
	select {
	case <-drained:
	case <-time.After(time.Second):
	}
}

func writeRefusal(client io.Writer, status int, phrase, text string) {
	fmt.Fprintf(client, "HTTP/1.1 %d %s\r\n%s: %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s\n",
		status, phrase, reasonHeader, text, len(text)+1, text)
}
