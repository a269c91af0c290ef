package gateway

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"sync"
	"time"

	"agentbox/internal/disk"
)

// Authority is the CA whose certificates let the gateway intercept TLS to the hosts that get secrets. Each box has its own, and
// only that box trusts it.
type Authority struct {
	pair   tls.Certificate
	mu     sync.Mutex
	signed map[string]*tls.Certificate
}

// OpenAuthority reads the authority in a file, and makes one if there is none that works.
func OpenAuthority(path string) (*Authority, error) {
	text, _ := os.ReadFile(path)
	pair, err := tls.X509KeyPair(text, text)
	if err == nil && time.Until(pair.Leaf.NotAfter) > 365*24*time.Hour {
		return &Authority{pair: pair}, nil
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "agentbox gateway"}, NotAfter: time.Now().AddDate(10, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	if pair, err = sign(template, nil); err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		return nil, err
	}
	authority := &Authority{pair: pair}
	return authority, disk.Write(path, append(authority.Certificate(), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600)
}

// Certificate is the public part, as PEM.
func (a *Authority) Certificate() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.pair.Certificate[0]})
}

// sign makes a key and its certificate. If signer is nil, the certificate is self-signed.
func sign(template *x509.Certificate, signer *tls.Certificate) (pair tls.Certificate, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return pair, err
	}
	template.NotBefore = time.Now().Add(-24 * time.Hour) // a VM's clock may lag
	parent, parentKey := template, crypto.PrivateKey(key)
	if signer != nil {
		parent, parentKey = signer.Leaf, signer.PrivateKey
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, &key.PublicKey, parentKey)
	if err != nil {
		return pair, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

func (a *Authority) serverConfig(host string) *tls.Config {
	return &tls.Config{NextProtos: []string{"http/1.1"}, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		if known := a.signed[host]; known != nil && time.Until(known.Leaf.NotAfter) > 24*time.Hour {
			return known, nil
		}
		template := &x509.Certificate{
			Subject: pkix.Name{Organization: []string{"agentbox gateway"}}, NotAfter: time.Now().AddDate(0, 1, 0),
			KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		}
		switch address := net.ParseIP(host); {
		case sameHost(host, "localhost"):
			template.DNSNames, template.IPAddresses = []string{"localhost"}, []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
		case address != nil:
			template.IPAddresses = []net.IP{address}
		default:
			template.DNSNames = []string{host}
		}
		pair, err := sign(template, &a.pair)
		if a.signed == nil {
			a.signed = map[string]*tls.Certificate{}
		}
		if err == nil {
			a.signed[host] = &pair
		}
		return &pair, err
	}}
}
