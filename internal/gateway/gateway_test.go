package gateway

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// world is a gateway whose outside is made up: every dial, whatever its address, reaches a server on loopback.
type world struct {
	*Gateway
	address       string
	plain, secure *httptest.Server
	release       chan struct{}

	mu                sync.Mutex
	resolved, dialled []string
	served            sync.WaitGroup
}

const public = "198.51.100.7"

var names = map[string][]string{
	"example.com": {public}, "api.example.com": {public}, "other.example.com": {public}, "other.test": {public},
	"localhost": {"127.0.0.1"}, "private.test": {"10.0.0.5"}, "mixed.test": {public, "::1"},
	"metadata.test": {"169.254.169.254"}, "own.test": {"198.51.100.1"},
}

func newWorld(t *testing.T, policy Policy, secrets ...Secret) *world {
	t.Helper()
	w := &world{release: make(chan struct{})}
	handler := http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		user, password, _ := r.BasicAuth()
		if r.URL.Path == "/quote" {
			out.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(out, r.Header.Get("Authorization"))
		}
		fmt.Fprintf(out, "%s key=%s login=%s:%s body=%s\n", r.Host, r.Header.Get("X-Key"), user, password, body)
		if r.URL.Path == "/stream" {
			_ = http.NewResponseController(out).Flush()
			<-w.release
		}
	})
	w.plain, w.secure = httptest.NewServer(handler), httptest.NewTLSServer(handler)
	authority, err := OpenAuthority(filepath.Join(t.TempDir(), "ca"))
	listener, listenErr := net.Listen("tcp", "127.0.0.1:0")
	if err = errors.Join(err, listenErr); err != nil {
		t.Fatal(err)
	}
	w.address = listener.Addr().String()
	w.Gateway = &Gateway{
		Policy: policy, Secrets: secrets, Authority: authority, Lists: func() []Group { return nil }, Log: &Log{Path: filepath.Join(t.TempDir(), "log")},
		ExtraCAs: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: w.secure.Certificate().Raw}),
		Outside: Outside{
			Resolve: w.resolve, Dial: w.dial, Proxy: func(*url.URL) (*url.URL, error) { return nil, nil },
			Own: func() []netip.Addr { return []netip.Addr{netip.MustParseAddr("198.51.100.1")} },
		},
	}
	w.served.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			w.served.Go(func() { w.ServeProxy(t.Context(), client) })
		}
	})
	t.Cleanup(func() {
		close(w.release)
		_ = listener.Close()
		w.plain.Close()
		w.secure.Close()
		w.served.Wait()
	})
	return w
}

func (w *world) resolve(_ context.Context, host string) (addresses []netip.Addr, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.resolved = append(w.resolved, host)
	for _, text := range names[host] {
		addresses = append(addresses, netip.MustParseAddr(text))
	}
	return addresses, nil
}

func (w *world) dial(_ context.Context, address string) (net.Conn, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dialled = append(w.dialled, address)
	if strings.HasSuffix(address, ":443") {
		return net.Dial("tcp", w.secure.Listener.Addr().String())
	}
	return net.Dial("tcp", w.plain.Listener.Addr().String())
}

func (w *world) transport(scheme string) *http.Transport {
	roots := x509.NewCertPool()
	roots.AddCert(w.secure.Certificate())
	roots.AppendCertsFromPEM(w.Authority.Certificate())
	proxy := http.ProxyURL(&url.URL{Scheme: scheme, Host: w.address})
	return &http.Transport{Proxy: proxy, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
}

// fetch returns the first line of the answer, or the error.
func fetch(transport *http.Transport, address, body string, change func(*http.Request)) string {
	request, err := http.NewRequest(http.MethodPost, address, strings.NewReader(body))
	if err != nil {
		return err.Error()
	}
	if change != nil {
		change(request)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	line, _ := bufio.NewReader(response.Body).ReadString('\n')
	return line
}

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func TestLocalAddressesAreNeverDialled(t *testing.T) {
	rules := MustParseRules("private.test", "mixed.test", "metadata.test", "own.test", "10.0.0.5")
	for _, policy := range []Policy{{Mode: ModeOpen}, {Mode: ModeAllowlist, Groups: []Group{{Rules: rules}}}} {
		w := newWorld(t, policy)
		for host, reason := range map[string]string{
			"private.test": "resolves to a private", "mixed.test": "resolves to a loopback", "metadata.test": "metadata", "own.test": "of this machine",
			"10.0.0.5": "a private", "[fe80::1]": "link-local", "[::ffff:169.254.169.254]": "metadata", "localhost": "loopback",
			"0x7f.1": "non-standard notation",
		} {
			expect(t, host, fetch(w.transport("http"), "http://"+host, "", nil), reason)
			expect(t, host, fetch(w.transport("http"), "https://"+host, "", nil), reason)
			expect(t, host, fetch(w.transport("socks5h"), "http://"+host, "", nil), "not allowed")
		}
		if len(w.dialled) > 0 {
			t.Errorf("dialled %q", w.dialled)
		}
	}
}

func TestAllowlist(t *testing.T) {
	w := newWorld(t, Policy{
		Mode: ModeAllowlist, Groups: []Group{{Reason: "listed", Rules: MustParseRules("example.com", "gone.test")}},
		Local: []Local{{Destination{"private.test", 8080}, "opened"}},
	})
	for _, scheme := range []string{"http", "socks5h"} {
		expect(t, scheme, fetch(w.transport(scheme), "http://api.example.com", "", nil), "api.example.com key=")
		expect(t, scheme, fetch(w.transport(scheme), "https://example.com", "", nil), "example.com key=")
	}
	expect(t, "opened", fetch(w.transport("http"), "http://private.test:8080", "", nil), "key=")
	expect(t, "another port", fetch(w.transport("http"), "http://private.test:8081", "", nil), "not on the allowlist")
	expect(t, "unlisted", fetch(w.transport("http"), "https://other.test", "", nil), "agentbox net allow other.test")
	expect(t, "no address", fetch(w.transport("http"), "http://gone.test", "", nil), "does not resolve")

	expect(t, "another Host",
		fetch(w.transport("socks5h"), "http://example.com", "", func(r *http.Request) { r.Host = "other.test" }), "for another host")

	fronting := w.transport("http")
	fronting.TLSClientConfig.ServerName = "other.example.com"
	expect(t, "another TLS name", fetch(fronting, "https://example.com", "", nil), "access denied")

	w.mu.Lock()
	defer w.mu.Unlock()
	if slices.Contains(w.resolved, "other.test") ||
		slices.ContainsFunc(w.dialled, func(a string) bool { return !strings.HasPrefix(a, public) && a != "10.0.0.5:8080" }) {
		t.Errorf("resolved %q, dialled %q", w.resolved, w.dialled)
	}
}

func TestSecrets(t *testing.T) {
	secret := NewSecret("KEY", "hunter2hunter2", Destination{Host: "api.example.com"})
	other := NewSecret("OTHER", "x", Destination{Host: "other.example.com"})
	unverified := NewSecret("THIRD", "hunter3", Destination{Host: "other.test"}) // the server's certificate lacks that name
	w := newWorld(t, Policy{Mode: ModeOpen}, secret, other, unverified)
	header := func(s Secret) func(*http.Request) {
		return func(r *http.Request) { r.Header.Set("X-Key", s.Placeholder) }
	}
	basic := func(r *http.Request) { r.SetBasicAuth("me", secret.Placeholder) }
	const misplaced = "it carries the placeholder of KEY"
	for _, c := range []struct {
		address, body string
		change        func(*http.Request)
		want          string
	}{
		{"https://api.example.com", secret.Placeholder, header(secret), "key=hunter2hunter2 login=: body=" + secret.Placeholder},
		{"https://api.example.com", "", basic, "login=me:hunter2"},
		{"https://api.example.com/stream", "", header(secret), "key=hunter2"}, // while the server holds back the rest
		{"https://api.example.com/?k=" + secret.Placeholder, "", nil, misplaced},
		{"https://api.example.com", "", func(r *http.Request) { r.Host = "other.test"; basic(r) }, "for another host"},
		{"https://api.example.com/quote", "", header(secret), "key=" + secret.Placeholder},
		{"https://api.example.com/quote", "", basic, "Basic " + base64.RawStdEncoding.EncodeToString([]byte("me:"+secret.Placeholder))},
		{"https://api.example.com", "", func(r *http.Request) {
			r.Header.Set("Connection", "Upgrade")
			r.Header.Set("Upgrade", "é"+secret.Placeholder)
		}, "does not work in that header"},
		{"http://api.example.com", "", header(secret), misplaced},
		{"https://other.example.com", "", header(secret), misplaced},
		{"http://example.com", "", basic, misplaced},
		{"http://example.com", strings.Repeat("x", 100_000) + secret.Placeholder, nil, misplaced},
		{"https://example.com", "", header(secret), "key=" + secret.Placeholder}, // not terminated, so not seen
		{"https://other.test", "", header(unverified), "certificate"},
	} {
		expect(t, c.address, fetch(w.transport("http"), c.address, c.body, c.change), c.want)
	}
	expect(t, "in a tunnel", fetch(w.transport("socks5h"), "http://example.com", "", basic), misplaced)
}

func TestServerThatSpeaksFirst(t *testing.T) {
	w := newWorld(t, Policy{Mode: ModeOpen})
	w.Outside.Dial = func(context.Context, string) (net.Conn, error) {
		ours, server := net.Pipe()
		go func() {
			_, _ = io.WriteString(server, "hello\n")
			line, _ := bufio.NewReader(server).ReadString('\n')
			_, _ = io.WriteString(server, "got "+line)
			_ = server.Close()
		}()
		return ours, nil
	}
	client, err := net.Dial("tcp", w.address)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	fmt.Fprint(client, "CONNECT example.com:22 HTTP/1.1\r\n\r\n")
	replies := bufio.NewReader(client)
	for _, want := range []string{"200", "\r\n", "hello", "got me"} {
		line, _ := replies.ReadString('\n')
		expect(t, "line", line, want)
		if want == "hello" {
			fmt.Fprint(client, "me\n")
		}
	}
}

func TestClientThatClosesItsSendingHalf(t *testing.T) {
	client, err := net.Dial("tcp", newWorld(t, Policy{Mode: ModeOpen}).address)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	fmt.Fprint(client, "GET http://example.com/quote HTTP/1.0\r\n\r\n")
	_ = closeWrite(client)
	answer, _ := io.ReadAll(client)
	expect(t, "the answer", string(answer), "400 Bad Request")
}

func TestNewerLogIsRefused(t *testing.T) {
	path := t.TempDir() + "/contacts.jsonl"
	if err := disk.Write(path, []byte(`{"version":1,"id":"a"}`+"\n"+`{"version":2,"id":7}`+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, _, err := Contacts(path, 0); !errors.Is(err, ui.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}
