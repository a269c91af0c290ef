package testscripts

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	stdlog "log"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// vendorHosts are answered from $WORK/sites/HOST/ when asked for through the proxy.
var vendorHosts = append([]string{"claude.ai", "cursor.com", "intranet.example", "docs.example", "api.example"}, modelHosts...)

// modelHosts are those of vendorHosts that the stand-in model answers instead.
var modelHosts = []string{
	"api.anthropic.com", "platform.claude.com", "bedrock-runtime.eu-west-1.amazonaws.com", "bedrock.eu-west-1.amazonaws.com",
	"europe-west1-aiplatform.googleapis.com", "oauth2.googleapis.com", "mine.services.ai.azure.com",
}

// standin starts a server on loopback, at $STANDIN, that is both the model API and a proxy. The
// proxy connects to nothing: it answers vendorHosts itself, with the certificate in
// $WORK/standin.crt, and refuses all others. Requests are logged to $WORK/requests.
//
// In the lab, `standin $HOST_ADDRESS` listens where a box reaches it even from a VM.
func cmdStandIn(ts *testscript.TestScript, args []string) {
	work := ts.Getenv("WORK")
	log, err := os.OpenFile(filepath.Join(work, "requests"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	ts.Check(err)
	record := func(r *http.Request) string {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(log, "%s %s key=%s%s%s %s\n", r.Method, r.RequestURI,
			r.Header.Get("X-Api-Key"), r.Header.Get("X-Goog-Api-Key"), r.Header.Get("Authorization"), body)
		return string(body)
	}
	sites := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body := record(r); slices.Contains(modelHosts, r.Host) {
			answerModel(w, r, body, work)
		} else {
			http.ServeFile(w, r, filepath.Join(work, "sites", r.Host, r.URL.Path))
		}
	}))
	sites.TLS = &tls.Config{Certificates: []tls.Certificate{selfSigned(ts, filepath.Join(work, "standin.crt"))}}
	sites.Config.ErrorLog = stdlog.New(io.Discard, "", 0) // the gateway drops a connection whose requests it will read
	sites.StartTLS()

	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch body := record(r); {
		case r.Method != http.MethodConnect:
			answerModel(w, r, body, work)
		case slices.Contains(vendorHosts, r.URL.Hostname()):
			tunnel(w, sites.Listener.Addr().String())
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	if len(args) > 0 && args[0] != "" {
		ts.Check(server.Listener.Close())
		server.Listener, err = net.Listen("tcp", net.JoinHostPort(args[0], "0"))
		ts.Check(err)
	}
	server.Start()
	ts.Defer(func() {
		server.Close()
		sites.Close()
		_ = log.Close()
	})
	ts.Setenv("STANDIN", server.URL)
	ts.Setenv("STANDIN_ADDRESS", server.Listener.Addr().String())
}

func tunnel(w http.ResponseWriter, address string) {
	site, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	var copying sync.WaitGroup
	for _, pair := range [][2]net.Conn{{client, site}, {site, client}} {
		copying.Go(func() {
			_, _ = io.Copy(pair[0], pair[1])
			_ = pair[0].Close()
		})
	}
	copying.Wait()
}

func selfSigned(ts *testscript.TestScript, path string) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	ts.Check(err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "agentbox test"}, DNSNames: vendorHosts,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	ts.Check(err)
	ts.Check(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o644))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}
