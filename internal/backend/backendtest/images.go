package backendtest

import (
	"context"
	"errors"
	"io"
	"strings"

	"agentbox/internal/disk"
	"agentbox/runtime"
)

func parseLabels(labels []string) map[string]string {
	parsed := map[string]string{}
	for _, label := range labels {
		name, value, _ := strings.Cut(label, "=")
		parsed[name] = value
	}
	return parsed
}

func hasLabel(labels map[string]string, label string) bool {
	name, wanted, _ := strings.Cut(label, "=")
	value, found := labels[name]
	return found && value == wanted
}

func (f *Fake) addImage(tag string, labels []string) error {
	image := runtime.Image{ID: disk.RandomName(), RepoTags: []string{tag}, Architecture: f.Has.Platform}
	image.Config.Labels = parseLabels(labels)
	f.images[tag] = image
	return nil
}

// Pull finds every image.
func (f *Fake) Pull(_ context.Context, ref string, progress io.Writer) error {
	return complain(progress, f.call("Pull", func() error { return f.addImage(ref, nil) }))
}

// Build reads no Dockerfile.
func (f *Fake) Build(_ context.Context, build runtime.Build, progress io.Writer) error {
	return complain(progress, f.call("Build", func() error { return f.addImage(build.Tag, build.Labels) }))
}

func (f *Fake) FindImage(_ context.Context, ref string) (found *runtime.Image, err error) {
	err = f.call("FindImage", func() error {
		if image, exists := f.images[ref]; exists {
			found = &image
		}
		return nil
	})
	return found, err
}

func (f *Fake) Images(_ context.Context, label string) (found []runtime.Image, err error) {
	err = f.call("Images", func() error {
		for _, image := range f.images {
			if hasLabel(image.Config.Labels, label) {
				found = append(found, image)
			}
		}
		return nil
	})
	return found, err
}

func (f *Fake) ImageStamp(ref string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.images[ref].ID
}

func (f *Fake) RemoveImage(_ context.Context, ref string) error {
	return f.call("RemoveImage", func() error {
		if _, exists := f.images[ref]; !exists {
			return errors.New("no such image")
		}
		delete(f.images, ref)
		return nil
	})
}
