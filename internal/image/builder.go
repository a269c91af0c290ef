package image

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"agentbox/devcontainer"
	"agentbox/internal/backend"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

const (
	factsLabel = "agentbox.facts"

	layerName  = "localhost/agentbox:"
	sourceName = "localhost/agentbox-source:"
	toolsName  = "localhost/agentbox-tools:"
)

// Builder provides images on one engine.
type Builder struct {
	Backend backend.Backend
	Dirs    config.Dirs
	Host    config.Host
	User    runtime.User
	Streams ui.Streams
	Verbose bool
	// BuiltIn is where Node, git and bash come from for images that lack them.
	BuiltIn Source
	// HomeFolders are to exist below the box's home, beside the usual ones.
	HomeFolders []string
	// LFS is true if the project needs git-lfs.
	LFS bool
	// OpenSystem gives the user the usual system folders, so that a program's attempt to write there succeeds and can be seen.
	OpenSystem bool

	// tagLocks has a *sync.Mutex for each tag. Without it, two steps of one launch would meet at the file lock, and report that
	// they wait for another agentbox.
	tagLocks sync.Map
}

// Image is a source image with agentbox's layer on top.
type Image struct {
	// Tag is a hash of all inputs.
	Tag string
	// Ready is true once the image is known to exist; only then is Facts set.
	Ready bool
	Facts Facts

	source    Source
	sourceKey string
	stamp     string
}

// Facts are what a launch needs to know of an image. They are also in its labels.
type Facts struct {
	// ZoneInfo is true if the image has time zone files.
	ZoneInfo bool `json:"zone_info"`
	// From is the image under the layer.
	From string `json:"from"`
	// Base is the image under a devcontainer's features.
	Base string `json:"base,omitempty"`
	// SourceID is the image that the source's reference named at the time.
	SourceID string `json:"source_id,omitempty"`
	// ForeignArch is the image's architecture, if the engine runs that only by emulation.
	ForeignArch string `json:"foreign_arch,omitempty"`
	// Dev is nil unless the image is a devcontainer's.
	Dev *DevFacts `json:"dev,omitempty"`
}

// cachedImage is what is stored about an image so that a warm launch need not ask the engine.
type cachedImage struct {
	Facts Facts  `json:"facts"`
	Stamp string `json:"stamp,omitempty"`
}

// Lookup names the image for a source and says whether it is known to be ready. It runs no program.
func (b *Builder) Lookup(source Source) (Image, error) {
	key, err := source.key()
	if err != nil {
		return Image{}, ui.Fail("cannot read the build context of %s: %w", source.Name(), err).Hint("list what the build does not need in .dockerignore")
	}
	devKey, err := source.Dev.key()
	if err != nil {
		return Image{}, err
	}
	image := Image{source: source, sourceKey: disk.HashName(key, b.User.String())}
	lfs := strconv.FormatBool(b.needsLFS(source))
	image.Tag = layerName + disk.HashName(image.sourceKey, devKey, layerKey(), string(b.Host.ExtraCAs), b.homeFolders(), lfs)
	if source.Additions != "" {
		image.Tag = layerName + disk.HashName(image.Tag, source.Additions)
	}
	if b.OpenSystem {
		image.Tag = layerName + disk.HashName(image.Tag, systemFolders)
	}
	if source.Ref != "" {
		image.stamp = b.Backend.ImageStamp(source.Ref)
	}
	remembered, err := disk.ReadJSON[cachedImage](b.cacheFile(image))
	if err == nil && (source.Ref == "" || image.stamp != "" && image.stamp == remembered.Stamp) {
		image.Ready = true
		image.Facts = remembered.Facts
	}
	return image, nil
}

// needsLFS reports whether the layer must provide git-lfs. The embedded Containerfile already has git-lfs, so all projects
// share that image.
func (b *Builder) needsLFS(source Source) bool { return b.LFS && source.Ref+source.Dockerfile != "" }

// EnsureBuiltIn makes the built-in image ready. It asks the engine even if the cache says that the image exists.
func (b *Builder) EnsureBuiltIn(ctx context.Context) (Image, error) {
	builtIn, err := b.Lookup(b.BuiltIn)
	if err != nil {
		return builtIn, err
	}
	builtIn.Ready = false
	return b.Ensure(ctx, builtIn, false)
}

func (b *Builder) cacheFile(image Image) string {
	return filepath.Join(b.Backend.MemoryDir(), "images", disk.HashName(image.Tag)+".json")
}

// Forget makes the next Lookup of the image answer "not ready".
func (b *Builder) Forget(image Image) { _ = os.Remove(b.cacheFile(image)) }

// Ensure makes the image ready, building what is missing. With rebuild it builds afresh, without
// the engine's layer cache.
func (b *Builder) Ensure(ctx context.Context, image Image, rebuild bool) (Image, error) {
	if image.Ready && !rebuild {
		return image, nil
	}
	release, err := b.lock(ctx, image.Tag)
	if err != nil {
		return image, err
	}
	defer release()

	var sourceID string
	if ref := image.source.Ref; ref != "" {
		image.stamp = b.Backend.ImageStamp(ref)
		if sourceID, err = b.Pull(ctx, image.source); err != nil {
			return image, err
		}
	}
	built, err := b.Backend.FindImage(ctx, image.Tag)
	if err != nil {
		return image, err
	}
	current := false
	if built != nil {
		err := json.Unmarshal([]byte(built.Config.Labels[factsLabel]), &image.Facts)
		current = err == nil && image.Facts.SourceID == sourceID
	}
	if !current || rebuild {
		if image.Facts, err = b.buildLayer(ctx, image, sourceID, rebuild); err != nil {
			return image, err
		}
		old := built
		built, err = b.Backend.FindImage(ctx, image.Tag)
		if built == nil {
			return image, cmp.Or[error](err, ui.Fail("the image %s has just been removed", image.Tag))
		}
		if old != nil && old.ID != built.ID {
			_ = b.Backend.RemoveImage(ctx, old.ID) // the old image has lost its tag; this fails if a box still uses it
		}
		// The build itself has changed podman's stamp, so the stamp is read again.
		if ref := image.source.Ref; ref != "" {
			image.stamp = b.Backend.ImageStamp(ref)
			if now, _ := b.Backend.FindImage(ctx, ref); now == nil || now.ID != sourceID {
				image.stamp = ""
			}
		}
	}
	// The devcontainer label is inherited from the source image, and may be too long to be copied into the facts label.
	if image.Facts.Dev != nil {
		image.Facts.Dev.Label = built.Config.Labels[devcontainer.Label]
	}
	image.Ready = true
	return image, disk.WriteJSON(b.cacheFile(image), cachedImage{Facts: image.Facts, Stamp: image.stamp})
}

func (b *Builder) lock(ctx context.Context, tag string) (release func(), err error) {
	stored, _ := b.tagLocks.LoadOrStore(tag, &sync.Mutex{})
	mutex, _ := stored.(*sync.Mutex)
	mutex.Lock()
	unlock, err := disk.Lock(ctx, filepath.Join(b.Backend.MemoryDir(), "locks", disk.HashName(tag)), func() {
		b.Streams.Say("waiting for another agentbox to build the same image")
	})
	if err != nil {
		mutex.Unlock()
		return nil, err
	}
	return func() {
		unlock()
		mutex.Unlock()
	}, nil
}

// Pull returns the id of a referenced image, fetching it if the engine lacks it.
func (b *Builder) Pull(ctx context.Context, source Source) (string, error) {
	found, err := b.Backend.FindImage(ctx, source.Ref)
	if found == nil && err == nil {
		step := b.Streams.Step(b.Verbose, "pulling %s", source.Ref)
		err = b.Backend.Pull(ctx, source.Ref, step)
		step.Done()
		if err != nil {
			return "", b.explain(ctx, err, step, "cannot get the image "+source.Ref+" (from "+source.Origin+")",
				"check the name, and `"+b.Backend.Name()+" login` for a private registry")
		}
		found, err = b.Backend.FindImage(ctx, source.Ref)
	}
	if found == nil {
		return "", ui.Fail("cannot find the image %s (from %s): %v", source.Ref, source.Origin, err).Hint("check the name")
	}
	return found.ID, nil
}

// buildOnce runs a job unless the engine has its tag already.
func (b *Builder) buildOnce(ctx context.Context, job job, announcement, hint string) error {
	release, err := b.lock(ctx, job.tag)
	if err != nil {
		return err
	}
	defer release()
	if built, err := b.Backend.FindImage(ctx, job.tag); err != nil || built != nil && !job.noCache {
		return err
	}
	step := b.Streams.Step(b.Verbose, "building %s", announcement)
	err = b.build(ctx, job, step)
	step.Done()
	return b.explain(ctx, err, step, "cannot build "+announcement, hint)
}

func sourceTag(image Image) string { return sourceName + image.sourceKey }

// buildSource returns the name of the image to put the layer on.
func (b *Builder) buildSource(ctx context.Context, image Image, rebuild bool) (string, error) {
	if image.source.Ref != "" {
		return image.source.Ref, nil
	}
	tag := sourceTag(image)
	announcement := "the image from " + image.source.Dockerfile
	hint := "fix that file, or choose another image; -v shows the whole build"
	if image.source.Dockerfile == "" {
		announcement = "the " + image.source.Origin + " image"
		hint = "the build downloads an image and Debian packages: check the network and HTTPS_PROXY; -v shows the whole build"
	}
	return tag, b.buildOnce(ctx, job{tag: tag, source: image.source, noCache: rebuild}, announcement, hint)
}
