package image

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"agentbox/internal/disk"
)

// ownerLabel identifies the cache folder whose launches built an image. Several users may share an engine.
const ownerLabel = "agentbox.owner"

func (b *Builder) owner() string { return ownerLabel + "=" + disk.HashName(disk.Real(b.Dirs.Cache)) }

// Unused is an image that no box needs.
type Unused struct {
	Tag   string
	Bytes int64
}

// Unused lists the images that were built from this cache folder, except those that the images in inUse or the built-in image
// are made from. An image comes before the images that it was built on.
func (b *Builder) Unused(ctx context.Context, inUse []string) (unused []Unused, err error) {
	builtIn, err := b.Lookup(b.BuiltIn)
	if err != nil {
		return nil, err
	}
	inUse = append(slices.Compact(slices.Sorted(slices.Values(inUse))), builtIn.Tag, sourceTag(builtIn), toolsTag(builtIn))
	images, err := b.Backend.Images(ctx, b.owner())
	for _, tag := range inUse {
		var facts Facts
		used, _ := b.Backend.FindImage(ctx, tag)
		if used == nil {
			continue
		}
		if err := json.Unmarshal([]byte(used.Config.Labels[factsLabel]), &facts); err == nil {
			inUse = append(inUse, facts.From, facts.Base)
		}
	}
	for _, image := range images {
		for _, tag := range image.RepoTags {
			// The user's own images inherit our labels when they are built on ours.
			ours := slices.ContainsFunc([]string{layerName, sourceName, toolsName}, func(name string) bool { return strings.HasPrefix(tag, name) })
			if ours && !slices.Contains(inUse, tag) {
				unused = append(unused, Unused{Tag: tag, Bytes: image.Size})
			}
		}
	}
	slices.SortFunc(unused, func(a, b Unused) int { return strings.Compare(b.Tag, a.Tag) })
	return unused, err
}

// Remove removes an image, unless a container uses it.
func (b *Builder) Remove(ctx context.Context, tag string) error {
	b.Forget(Image{Tag: tag})
	return b.Backend.RemoveImage(ctx, tag)
}
