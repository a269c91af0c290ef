package image

import (
	"context"

	"agentbox/internal/disk"
)

// SudoLines are the Dockerfile lines that let the box's user become root.
const SudoLines = `RUN command -v sudo || apk add sudo || \
	{ apt-get update && apt-get install -y --no-install-recommends sudo && rm -rf /var/lib/apt/lists/*; }
RUN mkdir -p /etc/sudoers.d && printf '%s\n' 'Defaults !fqdn' 'Defaults !env_reset' 'ALL ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/agentbox
`

// buildAdditions returns the name of an image that has the source's Additions on top of from.
// They are a build of their own, so that they fit any source, and so that a change to them leaves the source's image as it is.
func (b *Builder) buildAdditions(ctx context.Context, image Image, from, sourceID string, rebuild bool) (string, error) {
	if image.source.Additions == "" {
		return from, nil
	}
	tag := sourceName + disk.HashName(from, sourceID, image.source.Additions)
	source := FromText(image.source.Name(), "FROM "+from+"\nUSER 0:0\n"+image.source.Additions)
	return tag, b.buildOnce(ctx, job{tag: tag, source: source, noCache: rebuild}, "the added packages",
		"check the packages' names; --apt and a second --preset need an image that is based on Debian or Ubuntu")
}
