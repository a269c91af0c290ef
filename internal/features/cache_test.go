package features

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

func archive(t *testing.T, headers ...tar.Header) []byte {
	t.Helper()
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	entries := tar.NewWriter(zipped)
	for _, header := range headers {
		if err := entries.WriteHeader(&header); err != nil {
			t.Fatal(err)
		}
		_, _ = entries.Write(make([]byte, min(header.Size, 100))) // one that claims more is cut short
	}
	_ = entries.Close()
	if err := zipped.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// serve returns a cache that trusts a server on loopback, and the address of what that serves.
func serve(t *testing.T, content *[]byte) (Cache, *httptest.Server, string) {
	t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(*content) }))
	t.Cleanup(server.Close)
	quiet, err := os.Create(filepath.Join(t.TempDir(), "said"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = quiet.Close() })
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return Cache{Dir: t.TempDir(), Streams: ui.Streams{Err: quiet}, ExtraCAs: ca}, server, server.URL + "/devcontainer-feature-x.tgz"
}

func TestTarballIsKeptByDigest(t *testing.T) {
	content := archive(t, tar.Header{Name: "./install.sh", Size: 3}, tar.Header{Name: "lib/link", Typeflag: tar.TypeSymlink, Linkname: "../install.sh"})
	cache, server, address := serve(t, &content)
	dir, digest, err := cache.Fetch(t.Context(), address, "")
	if err != nil || digest != fmt.Sprintf("sha256:%x", sha256.Sum256(content)) || !disk.Exists(filepath.Join(dir, "lib", "link")) {
		t.Fatalf("got %s, %s, %v", dir, digest, err)
	}

	content = archive(t, tar.Header{Name: "other"})
	fresh := cache
	fresh.Dir = t.TempDir()
	if _, _, err := fresh.Fetch(t.Context(), address, digest); err == nil || !strings.Contains(err.Error(), "has changed") {
		t.Errorf("a changed archive under a lock: %v", err)
	}
	server.Close()
	if again, _, err := cache.Fetch(t.Context(), address, ""); again != dir || err != nil {
		t.Errorf("offline: got %s, %v", again, err)
	}
}

func TestBadArchivesAreRefused(t *testing.T) {
	link := func(name, target string) tar.Header {
		return tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}
	}
	var many []tar.Header
	for range maxFiles + 1 {
		many = append(many, tar.Header{Name: "d/", Typeflag: tar.TypeDir})
	}
	for name, content := range map[string][]byte{
		"parent":        archive(t, tar.Header{Name: "../escaped"}),
		"absolute":      archive(t, tar.Header{Name: "/escaped"}),
		"link":          archive(t, link("up", "..")),
		"absolute link": archive(t, link("root", "/")),
		"chained links": archive(t, link("a/self", ".."), link("up", "a/self/..")),
		"hard link":     archive(t, tar.Header{Name: "x", Typeflag: tar.TypeLink, Linkname: "../x"}),
		"device":        archive(t, tar.Header{Name: "x", Typeflag: tar.TypeChar}),
		"large":         archive(t, tar.Header{Name: "x", Size: 1 << 40}),
		"many":          archive(t, many...),
		"no archive":    []byte("<html>"),
	} {
		cache, _, address := serve(t, &content)
		_, _, err := cache.Fetch(t.Context(), address, "")
		if _, refused := errors.AsType[badArchive](err); !refused {
			t.Errorf("%s: got %v", name, err)
		}
		if left := append(disk.List(filepath.Join(cache.Dir, "builds")), disk.List(filepath.Join(cache.Dir, "features"))...); len(left) > 0 {
			t.Errorf("%s: left %q", name, left)
		}
	}
}

type unreachable struct{ t *testing.T }

func (u unreachable) RoundTrip(*http.Request) (*http.Response, error) {
	u.t.Error("the request was sent")
	return nil, errors.New("sent")
}

func TestPlainHTTPIsRefused(t *testing.T) {
	response, err := httpsOnly{unreachable{t}}.RoundTrip(httptest.NewRequest(http.MethodGet, "http://features.invalid/x.tgz", nil))
	if err == nil {
		t.Error("no error", response.Body.Close())
	}
}
