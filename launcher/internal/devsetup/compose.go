package devsetup

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"agentbox/internal/backend"
	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// WithComposeFiles writes texts where only the user and the backend's client can read them, for as long as use takes.
func WithComposeFiles(reader backend.Backend, texts []string, use func(composer backend.Composer, files []string) error) error {
	composer, err := backend.AsComposer(reader)
	if err != nil {
		return err
	}
	parent := cmp.Or(reader.Capabilities().ScratchDir, os.TempDir())
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(parent, "agentbox-compose-")
	if err != nil {
		return err
	}
	defer func() { _ = disk.RemoveAll(dir) }()
	files := make([]string, len(texts))
	for i, text := range texts {
		files[i] = filepath.Join(dir, strconv.Itoa(i)+".yaml")
		if err := disk.Write(files[i], []byte(text), 0o600); err != nil {
			return err
		}
	}
	return use(composer, files)
}

// ReadCompose checks the features, and has the compose command merge any compose files, since only it knows all the rules.
// It then gets consent for what the services ask. It starts nothing.
func (d *Devcontainer) ReadCompose(ctx context.Context, reader backend.Backend) error {
	if err := d.checkFeatures(); err != nil {
		return err
	}
	project := d.Compose
	if project == nil || d.Withheld != "" && project.Main == nil {
		return nil
	}
	if err := d.checkCompose(); err != nil {
		return err
	}
	err := WithComposeFiles(reader, project.Texts, func(composer backend.Composer, files []string) (err error) {
		call := runtime.Compose{
			Project: project.Name, Dir: project.Dir, Files: files, Originals: project.Files, Profiles: project.Profiles, Env: project.Env,
		}
		d.inputs.Composed, err = composer.ComposeConfig(ctx, call, project.Altered)
		if exit, ok := errors.AsType[*proc.ExitError](err); ok {
			for i, file := range files {
				exit.Stderr = strings.ReplaceAll(exit.Stderr, file, project.Files[i])
			}
			d.SayLeftOut()
			return ui.Fail("compose cannot read %s:\n%s", strings.Join(project.Files, ", "), exit).Hint("fix that, or pass --no-devcontainer")
		}
		return err
	})
	if err != nil {
		return err
	}
	return d.obtainConsent(ctx)
}
