package gateway

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func FuzzRule(f *testing.F) {
	for _, seed := range []string{"example.com", "=API.example.com.:8443", "https://*.bücher.example/", "[::1]:22", "0x7f.1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rule, err := ParseRule(text)
		if err != nil {
			return
		}
		if again, err := ParseRule(rule.String()); again != rule || strings.ContainsAny(rule.String(), " \t\r\n#/") {
			t.Errorf("%q is %+v, which is stored as %q and read as %+v, %v", text, rule, rule, again, err)
		}
		if rule.Covers(Destination{"x" + rule.Host, max(rule.Port, 80)}) {
			t.Errorf("%q covers a longer name", text)
		}
	})
}

// FuzzProxyClient sends whatever a box might. Nothing here has a real network.
func FuzzProxyClient(f *testing.F) {
	for _, seed := range []string{
		"CONNECT allowed.test:443 HTTP/1.1\r\n\r\n", "CONNECT other.test:443 HTTP/1.1\r\nHost: allowed.test\r\n\r\n",
		"GET http://allowed.test@other.test/ HTTP/1.1\r\nHost: allowed.test\r\n\r\n", "\x05\x01\x00\x05\x01\x00\x03\x0aother.test\x01\xbb",
	} {
		f.Add([]byte(seed))
	}
	log := &Log{Path: filepath.Join(f.TempDir(), "log")}
	f.Cleanup(log.Close)
	f.Fuzz(func(t *testing.T, sent []byte) {
		g := &Gateway{
			Policy: Policy{Mode: ModeAllowlist, Strict: true, Groups: []Group{{Rules: MustParseRules("=allowed.test")}}}, Log: log,
			Outside: Outside{
				Resolve: func(_ context.Context, host string) ([]netip.Addr, error) {
					if host != "allowed.test" {
						t.Errorf("%q was looked up", host)
					}
					return nil, errors.New("no such host")
				},
				Dial: func(_ context.Context, address string) (net.Conn, error) {
					t.Errorf("%q was dialled", address)
					return nil, errors.New("no network")
				},
				Proxy: func(*url.URL) (*url.URL, error) { return nil, nil }, Own: func() []netip.Addr { return nil },
			},
		}
		client, served := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, client) }()
		go func() {
			_ = client.SetWriteDeadline(time.Now().Add(time.Second))
			_, _ = client.Write(sent)
			_ = client.Close()
		}()
		g.ServeProxy(t.Context(), served)
	})
}
