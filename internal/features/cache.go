// Package features downloads devcontainer features, and keeps them by digest.
package features

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// Cache provides features. It remembers the digest that each name resolved to, so a warm start needs no network.
type Cache struct {
	// Dir is agentbox's cache folder.
	Dir     string
	Streams ui.Streams
	// ExtraCAs are trusted beside the system's.
	ExtraCAs []byte
	// Offline forbids downloads. Refresh resolves each name again instead of using the remembered digest.
	Offline, Refresh bool
}

// download is a feature's archive, not yet read.
type download struct {
	// digest is the manifest's digest. It is empty for a URL, whose feature has the digest of the archive itself.
	digest string
	open   func() (io.ReadCloser, error)
}

func (c Cache) folder(digest string) string {
	return filepath.Join(c.Dir, "features", strings.Replace(digest, ":", "-", 1))
}

// Fetch returns the folder and digest of the feature at an address, which is a URL or a name in a
// registry. A pin that is not empty is the digest that it must have.
func (c Cache) Fetch(ctx context.Context, address, pin string) (dir, digest string, err error) {
	digestFile := filepath.Join(c.Dir, "features", "names", disk.HashName(address))
	digest = pin
	if pin == "" {
		remembered, _ := os.ReadFile(digestFile)
		digest = string(remembered)
	}
	cached := digest != "" && disk.IsDir(c.folder(digest))
	switch {
	case cached && (c.Offline || !c.Refresh || pin != ""):
		return c.folder(digest), digest, nil
	case c.Offline:
		return "", "", nil
	}
	c.Streams.Say("fetching the feature %s", address)
	fetched, err := c.download(ctx, address, pin)
	_, changed := errors.AsType[*ui.Problem](err)
	_, bad := errors.AsType[badArchive](err)
	switch {
	case ctx.Err() != nil:
		return "", "", context.Cause(ctx)
	case changed:
		return "", "", err
	case bad:
		return "", "", ui.Fail("the feature %s is refused: %w", address, err).Hint("tell its author, or take it out of devcontainer.json")
	case err != nil && cached:
		c.Streams.Warn("using the copy fetched earlier: %v", err)
		return c.folder(digest), digest, nil
	case err != nil:
		return "", "", ui.Fail("cannot fetch the feature %s: %w", address, err).
			Hint("check its name and the network, and `docker login` or `podman login` for a private registry")
	case pin == "":
		err = disk.Write(digestFile, []byte(fetched), 0o600)
	}
	return c.folder(fetched), fetched, err
}

func (c Cache) download(ctx context.Context, address, pin string) (digest string, err error) {
	find := c.findInRegistry
	if strings.Contains(address, "://") {
		find = c.findAtURL
	}
	found, err := find(ctx, address, pin)
	if err != nil || found.digest != "" && disk.IsDir(c.folder(found.digest)) {
		return found.digest, err
	}
	archive, err := found.open()
	if err != nil {
		return "", err
	}
	defer archive.Close()
	scratch := filepath.Join(c.Dir, "builds", disk.RandomName())
	defer func() { _ = disk.RemoveAll(scratch) }()
	digest, err = unpack(archive, scratch)
	if err != nil {
		return "", err
	}
	if found.digest != "" {
		digest = found.digest
	}
	if pin != "" && digest != pin {
		return "", ui.Fail("the feature %s has changed: its digest is %s, but devcontainer-lock.json has %s", address, digest, pin).
			Hint("if you expect that, update the lock file")
	}
	err = errors.Join(os.MkdirAll(filepath.Dir(c.folder(digest)), 0o700), os.Rename(scratch, c.folder(digest)))
	if disk.IsDir(c.folder(digest)) {
		return digest, nil // another agentbox may have stored the same feature first
	}
	return "", err
}
