package kube

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"

	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// pushedImage is an image in the registry. The cacheFile holds byDigest, so that the next task need not push again.
type pushedImage struct{ byDigest, cacheFile string }

// push makes sure that the registry has an image of the engine's.
func (c *cluster) push(ctx context.Context, tag string, say backend.Say) (pushed pushedImage, err error) {
	found, err := c.FindImage(ctx, tag)
	pusher, canPush := c.Backend.(backend.Pusher)
	if found == nil || !canPush {
		return pushed, cmp.Or(err, error(ui.Fail("%s cannot push the image %s, or does not have it", c.Backend.Name(), tag).Hint("add --rebuild")))
	}
	pushed.cacheFile = filepath.Join(c.MemoryDir(), "pushed", disk.HashName(found.ID, c.repository()))
	release, err := disk.Lock(ctx, pushed.cacheFile+".lock", func() { say("waiting for another agentbox to push the image") })
	if err != nil {
		return pushed, err
	}
	defer release()
	if known, _ := os.ReadFile(pushed.cacheFile); len(known) > 0 {
		pushed.byDigest = string(known)
		return pushed, nil
	}
	say("pushing the image to %s", c.repository())
	// The tag only keeps the registry from clearing the image away.
	digest, err := pusher.Push(ctx, found.ID, c.repository()+":"+disk.HashName(found.ID))
	if err != nil {
		host, _, _ := strings.Cut(c.Registry, "/")
		return pushed, ui.Fail("cannot push to %s: %s", c.repository(), lastLine(err)).
			Hint("check --registry, and log in with `%s`", ui.Quote(c.Backend.Name(), "login", host))
	}
	pushed.byDigest = c.repository() + "@" + digest
	return pushed, disk.Write(pushed.cacheFile, []byte(pushed.byDigest), 0o600)
}
