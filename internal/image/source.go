// Package image builds the images that boxes run: a source image under agentbox's thin layer.
package image

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/devcontainer"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

// Source is an image under the layer: a reference, or a Dockerfile to build.
type Source struct {
	// Origin says where the choice came from, in the user's terms.
	Origin     string   `json:"origin"`
	Ref        string   `json:"ref,omitempty"`
	Dockerfile string   `json:"dockerfile,omitempty"`
	Context    string   `json:"context,omitempty"`
	Target     string   `json:"target,omitempty"`
	Args       []string `json:"args,omitempty"`
	CacheFrom  []string `json:"cache_from,omitempty"`
	// SecretArgs and Options may hold values from the host.
	SecretArgs, Options []string `json:"-"`
	// Dev is nil unless the source is a devcontainer's.
	Dev *Dev `json:"-"`
	// Additions are Dockerfile lines that run as root on top of the source, and of a devcontainer's features.
	Additions string `json:"-"`
	// text is the Dockerfile's content.
	text string
}

// BuiltIn returns the default source: the Containerfile in the settings folder, or else the embedded one.
func BuiltIn(embedded string, dirs config.Dirs) (Source, error) {
	if path := dirs.Setting(config.Containerfile); disk.Exists(path) {
		return FromDockerfile(Source{Origin: path, Dockerfile: path, Context: dirs.Settings})
	}
	return Source{Origin: "built-in", text: embedded}, nil
}

// FromText returns a source for a Dockerfile that agentbox has generated.
func FromText(origin, text string) Source { return Source{Origin: origin, text: text} }

// Extended adds Dockerfile lines, which run as root.
func (s Source) Extended(lines string) Source {
	if lines == "" {
		return s
	}
	if s.Ref != "" {
		s = Source{Origin: s.Ref, text: "FROM " + s.Ref}
	}
	s.text += "\nUSER 0:0\n" + lines
	return s
}

// FromDockerfile reads the Dockerfile that source names.
func FromDockerfile(source Source) (Source, error) {
	var err error
	source.text, err = textfile.Read(source.Dockerfile)
	return source, err
}

// FromConfig reads the image that a devcontainer, or one of its services, names.
func FromConfig(file *devcontainer.File, c devcontainer.Config) (source Source, err error) {
	if c.Dockerfile == "" {
		return FromRef(c.Image, file.Name)
	}
	if err := file.Check(c); err != nil {
		return source, err
	}
	source = Source{
		Origin: file.Name, Dockerfile: c.Dockerfile, Context: c.Context, Target: c.Target,
		Args: c.Args, SecretArgs: c.SecretArgs, CacheFrom: c.CacheFrom, Options: c.Options,
	}
	source.text, err = textfile.Read(file.Stored(c.Dockerfile))
	return source, err
}

// Copies reports whether the build reads its context.
func (s Source) Copies() bool { return len(copiedPatterns(s.text)) > 0 }

// FromRef checks an image reference.
func FromRef(ref, origin string) (Source, error) {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if ref == "" || len(ref) > 512 || !strings.Contains(alphanumeric, ref[:1]) || strings.Trim(ref, alphanumeric+"._-/:@") != "" {
		return Source{}, ui.Usage("%s: %q is not an image reference", origin, ref).Hint("write a name such as rust:bookworm")
	}
	return Source{Origin: origin, Ref: ref}, nil
}

// FromFlag reads the REF or PATH of --image. A folder stands for the Containerfile or Dockerfile in it.
func FromFlag(value, cwd string) (Source, error) {
	const origin = "--image"
	path := value
	if !filepath.IsAbs(path) {
		path = filepath.Join(cwd, path)
	}
	spelledAsPath := strings.HasPrefix(value, "/") || strings.HasPrefix(value, ".")
	info, err := os.Stat(path)
	switch {
	case err == nil && !info.IsDir():
		return FromDockerfile(Source{Origin: origin, Dockerfile: path, Context: filepath.Dir(path)})
	case !spelledAsPath: // a folder named "node" does not hide the image of that name
		return FromRef(value, origin)
	}
	for _, name := range []string{config.Containerfile, "Dockerfile"} {
		if file := filepath.Join(path, name); disk.Exists(file) {
			return FromDockerfile(Source{Origin: origin, Dockerfile: file, Context: path})
		}
	}
	return Source{}, ui.Fail("--image: there is no Dockerfile at %s", path).Hint("give the path of a Dockerfile, or an image such as rust:bookworm")
}

// Name is the reference, the Dockerfile's path, or "built-in".
func (s Source) Name() string {
	switch {
	case s.Ref != "":
		return s.Ref
	case s.Dockerfile != "":
		return s.Dockerfile
	}
	return s.Origin
}

// key is a hash of everything that the source is made from. Copied files count by size and time, so that no file has to be
// read.
func (s Source) key() (string, error) {
	parts := slices.Concat([]string{s.Ref, s.text, s.Target}, s.Args, s.SecretArgs, s.Options)
	err := s.walkCopied(func(name string, info os.FileInfo) error {
		if info.IsDir() {
			parts = append(parts, name)
		} else {
			parts = append(parts, fmt.Sprint(name, disk.Stamp(info)))
		}
		return nil
	})
	return disk.HashName(parts...), err
}
