package features

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"agentbox/internal/config"
)

const layerType = "application/vnd.devcontainers.layer.v1+tar"

// httpsOnly is a transport that refuses plain HTTP except to loopback, because a feature runs as root in the image.
type httpsOnly struct{ http.RoundTripper }

func (e httpsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if host := request.URL.Hostname(); request.URL.Scheme != "https" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, errors.New("features are fetched only over https")
	}
	return e.RoundTripper.RoundTrip(request)
}

func (c Cache) transport() http.RoundTripper {
	const timeout = 30 * time.Second
	return httpsOnly{&http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		TLSClientConfig:       &tls.Config{RootCAs: config.TrustedCAs(c.ExtraCAs)},
		DisableCompression:    true,
		DisableKeepAlives:     true,
		DialContext:           (&net.Dialer{Timeout: timeout}).DialContext,
		TLSHandshakeTimeout:   timeout,
		ResponseHeaderTimeout: timeout,
	}}
}

func (c Cache) findAtURL(ctx context.Context, address, _ string) (download, error) {
	return download{open: func() (io.ReadCloser, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return nil, err
		}
		response, err := (&http.Client{Transport: c.transport()}).Do(request)
		if failure, ok := errors.AsType[*url.Error](err); ok {
			return nil, failure.Err
		}
		if response.ContentLength > maxBytes {
			return nil, errors.Join(errTooLarge, response.Body.Close())
		}
		if response.StatusCode != http.StatusOK {
			return nil, errors.Join(errors.New(response.Status), response.Body.Close())
		}
		return response.Body, nil
	}}, nil
}

func (c Cache) findInRegistry(ctx context.Context, address, pin string) (download, error) {
	ref, err := name.ParseReference(address)
	if err != nil {
		return download{}, err
	}
	if pin != "" {
		ref = ref.Context().Digest(pin)
	}
	options := []remote.Option{remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithTransport(c.transport())}
	found, err := remote.Get(ref, options...)
	if err != nil {
		return download{}, err
	}
	manifest, err := v1.ParseManifest(strings.NewReader(string(found.Manifest)))
	if err != nil {
		return download{}, err
	}
	if len(manifest.Layers) == 0 || manifest.Layers[0].MediaType != layerType {
		return download{}, fmt.Errorf("it is not a feature, because it has no layer of the type %s", layerType)
	}
	return download{digest: found.Digest.String(), open: func() (io.ReadCloser, error) {
		if manifest.Layers[0].Size > maxBytes {
			return nil, errTooLarge
		}
		// The layer's reader checks the digest when it reaches the end.
		layer, err := remote.Layer(ref.Context().Digest(manifest.Layers[0].Digest.String()), options...)
		if err != nil {
			return nil, err
		}
		return layer.Compressed()
	}}, nil
}
