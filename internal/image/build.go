package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// file is a file that a build adds to its context.
type file struct {
	name, content string
}

// folder is a folder of the host that a build adds to its context.
type folder struct {
	name, dir string
}

// job is one run of the engine's builder.
type job struct {
	tag     string
	source  Source
	folders []folder
	files   []file
	labels  []string
	noCache bool
	// offline jobs need neither the host's certificates nor its registry.
	offline bool
}

// hostCertificateLines gives RUN steps the host's certificates. As build arguments, these stay out of the
// image's environment.
const hostCertificateLines = `COPY .agentbox-build/ /etc/agentbox-build/
ARG NODE_EXTRA_CA_CERTS=/etc/agentbox-build/ca.crt
ARG SSL_CERT_FILE=/etc/agentbox-build/ca.crt
ARG CURL_CA_BUNDLE=/etc/agentbox-build/ca.crt
ARG GIT_SSL_CAINFO=/etc/agentbox-build/ca.crt
ARG REQUESTS_CA_BUNDLE=/etc/agentbox-build/ca.crt
ARG APT_CONFIG=/etc/agentbox-build/apt.conf
`

func (b *Builder) build(ctx context.Context, job job, step *ui.Step) error {
	scratch := filepath.Join(cmp.Or(b.Backend.Capabilities().ScratchDir, filepath.Join(b.Dirs.Cache, "builds")), disk.RandomName())
	defer func() { _ = disk.RemoveAll(scratch) }()
	build := runtime.Build{
		Tag: job.tag, File: filepath.Join(scratch, "Dockerfile"), Context: filepath.Join(scratch, "context"),
		Target: job.source.Target, Labels: append(job.labels, b.owner()), NoCache: job.noCache,
		CacheFrom: job.source.CacheFrom, Options: job.source.Options,
		Args: slices.Concat(job.source.Args, []string{fmt.Sprint("USER_ID=", b.User.UID), fmt.Sprint("GROUP_ID=", b.User.GID)}),
	}
	for _, arg := range job.source.SecretArgs {
		build.SecretArgs = append(build.SecretArgs, secretPrefix+arg)
	}
	var stageStart string
	if !job.offline {
		for _, proxy := range config.Forward("", config.ProxyVariables...) {
			build.Args = append(build.Args, proxy.Name)
		}
		if len(b.Host.ExtraCAs) > 0 {
			stageStart += hostCertificateLines
			job.files = append(job.files,
				file{".agentbox-build/ca.crt", string(config.PublicCAs()) + "\n" + string(b.Host.ExtraCAs)},
				file{".agentbox-build/apt.conf", `Acquire::https::CAInfo "/etc/agentbox-build/ca.crt";` + "\n"})
		}
		if b.Host.NPMRegistry != "" {
			stageStart += "ARG NPM_CONFIG_REGISTRY\n"
			build.Args = append(build.Args, "NPM_CONFIG_REGISTRY="+b.Host.NPMRegistry)
		}
	}

	if err := os.MkdirAll(build.Context, 0o700); err != nil {
		return err
	}
	dockerfile := afterEachFrom(withSecretArgs(job.source.text, job.source.SecretArgs), stageStart)
	errs := []error{job.source.stageContext(build.Context), os.WriteFile(build.File, []byte(dockerfile), 0o600)}
	for _, folder := range job.folders {
		errs = append(errs, wholeFolder(folder.dir).stageContext(filepath.Join(build.Context, folder.name)))
	}
	for _, file := range job.files {
		path := filepath.Join(build.Context, file.name)
		// Explicit modes: under a strict umask, the image's user could not read these.
		errs = append(errs, disk.Write(path, []byte(file.content), 0o644), os.Chmod(path, 0o644), os.Chmod(filepath.Dir(path), 0o755))
	}
	if err := errors.Join(errs...); err != nil {
		return ui.Fail("cannot prepare the build of %s: %w", job.source.Name(), err)
	}
	err := b.Backend.Build(ctx, build, step)
	// Podman's search of its cache fails if any image is removed meanwhile. Only the error's text identifies that failure.
	for tries := 1; err != nil && tries < 3 && strings.HasSuffix(step.Tail(1), " not known"); tries++ {
		err = b.Backend.Build(ctx, build, step)
	}
	return err
}

// explain turns a step's failure into an error that shows its last output.
func (b *Builder) explain(ctx context.Context, err error, step *ui.Step, what, hint string) error {
	if _, explained := errors.AsType[*ui.Problem](err); err == nil || explained || ctx.Err() != nil {
		return err
	}
	output := step.Tail(12)
	if isArchitectureError(output) {
		hint = b.architectureHint()
	}
	return ui.Fail("%s:\n%s", what, output).Hint("%s", hint)
}

// isArchitectureError recognises the engines' words for an image that is not made for their processor.
func isArchitectureError(output string) bool {
	return slices.ContainsFunc([]string{"no matching manifest for", "no match for platform", "for architecture", "exec format error"},
		func(words string) bool { return strings.Contains(strings.ToLower(output), words) })
}

func (b *Builder) architectureHint() string {
	return fmt.Sprintf("%s runs on %s, and the image or a program in it is for another architecture; choose one for %[2]s",
		b.Backend.Name(), b.Backend.Capabilities().Platform)
}
