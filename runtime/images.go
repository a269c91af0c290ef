package runtime

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/proc"
)

// Image is an image in the engine's store.
type Image struct {
	ID       string `json:"Id"`
	RepoTags []string
	Size     int64
	// Architecture is as Go spells it.
	Architecture string
	Config       struct {
		Labels          map[string]string
		User            string
		Entrypoint, Cmd []string
	}
}

// FindImage returns the image of that name, or nil if the engine does not show one.
func (e *Engine) FindImage(ctx context.Context, ref string) (*Image, error) {
	images, err := e.inspectImages(ctx, ref)
	if len(images) == 0 {
		return nil, err
	}
	return &images[0], nil
}

// Images lists the images that carry a label, given as NAME=VALUE.
func (e *Engine) Images(ctx context.Context, label string) ([]Image, error) {
	listed, err := queryList[struct{ ID string }](ctx, e, "images", "--no-trunc", "--filter", "label="+label, "--format", wholeAsJSON)
	if len(listed) == 0 {
		return nil, err
	}
	var ids []string
	for _, image := range listed {
		ids = append(ids, image.ID)
	}
	slices.Sort(ids)
	return e.inspectImages(ctx, slices.Compact(ids)...)
}

// inspectImages relies on both engines printing the list of what they found, even when they fail.
func (e *Engine) inspectImages(ctx context.Context, refs ...string) (images []Image, err error) {
	out, err := e.output(ctx, append([]string{"image", "inspect", "--"}, refs...)...)
	if json.Unmarshal([]byte(out), &images) != nil {
		return nil, cmp.Or(err, fmt.Errorf("%s image inspect printed no JSON", e.Name))
	}
	return images, nil
}

// RemoveImage removes an image's name, and the image if it has no other and no container uses it.
func (e *Engine) RemoveImage(ctx context.Context, ref string) error {
	return e.Call(ctx, []string{"rmi", "--", ref})
}

// ImageStamp returns a value that changes when ref may have come to name another image, or ""
// if it cannot tell. It takes a millisecond, where asking podman's CLI takes a quarter of a launch.
func (e *Engine) ImageStamp(ref string) string {
	if !e.Info.Podman {
		return imageIDFromSocket(e.Info.Socket, ref)
	}
	info, err := os.Stat(e.Info.ImageIndex)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.ModTime().UnixNano(), info.Size())
}

// imageIDFromSocket asks docker's API. It returns "" after any failure.
func imageIDFromSocket(socket, ref string) string {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	client := http.Client{Timeout: time.Second, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	address := url.URL{Scheme: "http", Host: "docker", Path: "/images/" + ref + "/json"}
	reply, err := client.Get(address.String())
	if err != nil {
		return ""
	}
	defer reply.Body.Close()
	var image Image
	if err := json.NewDecoder(reply.Body).Decode(&image); err != nil {
		return ""
	}
	return image.ID
}

// Pull fetches an image.
func (e *Engine) Pull(ctx context.Context, ref string, progress io.Writer) error {
	command := e.command("pull", "--", ref)
	command.Stdout, command.Stderr = progress, progress
	return e.runner.Run(ctx, command)
}

var pushedDigest = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)(?:^|digest: )(sha256:[0-9a-f]{64})(?: size|$)`) })

// Push stores an image under a name in a registry, and returns its digest there.
func (e *Engine) Push(ctx context.Context, image, name string) (digest string, err error) {
	var said string
	if e.Info.Podman {
		said, err = e.pushWithPodman(ctx, image, name)
	} else if err = e.Call(ctx, []string{"tag", "--", image, name}); err == nil {
		said, err = e.output(ctx, "push", "--", name)
		_ = e.RemoveImage(context.WithoutCancel(ctx), name) // the image keeps its other name
	}
	match := pushedDigest().FindStringSubmatch(said)
	if err != nil || match == nil {
		return "", cmp.Or(err, fmt.Errorf("%s push did not report the image's digest", e.Name))
	}
	return match[1], nil
}

func (e *Engine) pushWithPodman(ctx context.Context, image, name string) (string, error) {
	file := filepath.Join(e.ownCacheDir, "digest-"+disk.RandomName())
	defer os.Remove(file)
	if _, err := e.output(ctx, "push", "--quiet", "--digestfile="+file, "--", image, name); err != nil {
		return "", err
	}
	digest, err := os.ReadFile(file)
	return string(digest), err
}

// Build describes an image build on the host's network.
type Build struct {
	Tag, File, Context, Target string
	// Args are NAME=VALUE, or a bare NAME to take the value from the environment and keep it out of argv.
	Args    []string
	Labels  []string
	NoCache bool
	// SecretArgs are NAME=VALUE, and go by the engine's environment instead of argv.
	SecretArgs []string
	// CacheFrom names images, and Options are any further arguments.
	CacheFrom, Options []string
}

// Build builds an image.
func (e *Engine) Build(ctx context.Context, build Build, progress io.Writer) error {
	args := []string{"build", "--network=host", "--force-rm", "--tag", build.Tag, "--file", build.File}
	if e.Info.Podman {
		// The OCI format drops SHELL, which Dockerfiles rely on.
		args = append(args, "--format=docker")
	}
	if build.NoCache {
		args = append(args, "--no-cache")
	}
	args = appendValue(args, "--target", build.Target)
	args = appendValue(args, "--build-arg", build.Args...)
	args = appendValue(args, "--label", build.Labels...)
	for _, arg := range build.SecretArgs {
		name, _, _ := strings.Cut(arg, "=")
		args = append(args, "--build-arg="+name)
	}
	for _, ref := range build.CacheFrom {
		if last := strings.LastIndex(ref, "/") + 1; e.Info.Podman && strings.ContainsAny(ref[last:], ":@") {
			ref = ref[:last+strings.IndexAny(ref[last:], ":@")] // podman takes only a repository, without a tag or digest
		}
		args = appendValue(args, "--cache-from", ref)
	}
	command := e.command(slices.Concat(args, build.Options, []string{build.Context})...)
	// Another builder would neither find this engine's images nor leave the result among them.
	command.Env = proc.Environ(func(name string) bool { return name == "BUILDX_BUILDER" })
	command.Env = append(command.Env, build.SecretArgs...)
	return e.runGuarded(ctx, command, progress)
}

// appendValue adds flag=value for each value that is not empty.
func appendValue(args []string, flag string, values ...string) []string {
	for _, value := range values {
		if value != "" {
			args = append(args, flag+"="+value)
		}
	}
	return args
}
