package launcher

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"agentbox/devcontainer"
	"agentbox/internal/disk"
	"agentbox/internal/image"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/ui"
	"agentbox/runtime"
)

// Service is a container that runs beside the box.
type Service struct {
	Name      string          `json:"name"`
	Container string          `json:"container"`
	Mounts    []runtime.Mount `json:"mounts"`
	// Ports are published on the host's loopback, each at any free port.
	Ports []string `json:"ports,omitempty"`
}

var idleCommand = []string{image.Bash, "-c", "trap 'exit 0' TERM INT; while :; do sleep 86400 & wait; done"}

func (b *box) serviceLabels() []string {
	return []string{runtime.LabelState + "=" + b.stateLabel(), runtime.LabelServes + "=" + b.folder.ID}
}

// withComposeFiles writes texts where only the user can read them, for as long as use takes.
func (b *box) withComposeFiles(texts []string, use func(files []string) error) error {
	parent := b.engine.ScratchDir(os.TempDir())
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
	return use(files)
}

// askCompose has the compose command merge the files, since only it knows all the rules.
func (s *launch) askCompose(ctx context.Context) error {
	d := s.in.dev
	if d.Compose == nil || d.Withheld != "" && d.Compose.Main == nil {
		return nil
	}
	if err := d.checkCompose(); err != nil {
		return err
	}
	project := d.Compose
	err := s.withComposeFiles(project.Texts, func(files []string) (err error) {
		call := runtime.Compose{Project: project.Name, Dir: project.Dir, Files: files, Originals: project.Files, Profiles: project.Profiles, Env: project.Env}
		d.inputs.Composed, err = s.engine.ComposeConfig(ctx, call, project.Altered)
		if exit, ok := errors.AsType[*proc.ExitError](err); ok {
			for i, file := range files {
				exit.Stderr = strings.ReplaceAll(exit.Stderr, file, project.Files[i])
			}
			s.sayLeftOut()
			return ui.Fail("compose cannot read %s:\n%s", strings.Join(project.Files, ", "), exit).Hint("fix that, or pass --no-devcontainer")
		}
		return err
	})
	if err != nil {
		return err
	}
	return s.obtainConsent(ctx)
}

// buildServices gives each service the name of its image.
func (s *launch) buildServices(ctx context.Context) (err error) {
	if s.in.dev == nil || s.in.dev.Compose == nil {
		return nil
	}
	d := s.in.dev
	for _, service := range d.Compose.Services {
		if service.Withheld != "" && service.Image == "" {
			s.sayLeftOut()
			return ui.Fail("service %s cannot be built without %s", service.Name, service.Withheld).Hint("give it an image, or consent if that is what is missing")
		}
		if service.Dockerfile == "" {
			continue
		}
		source, err := image.FromConfig(d.file, service.Config)
		if err == nil {
			service.Image, err = s.builder.BuildPlain(ctx, source, s.in.Rebuild)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// owned returns the box's objects on its engine.
func (b *box) owned() *state.Owned {
	at := slices.IndexFunc(b.record.Owned, func(owned state.Owned) bool { return owned.Engine == b.record.Engine })
	if at < 0 {
		at, b.record.Owned = len(b.record.Owned), append(b.record.Owned, state.Owned{Engine: b.record.Engine})
	}
	return &b.record.Owned[at]
}

func union[T comparable](list []T, more ...T) []T {
	return append(filter(list, func(item T) bool { return !slices.Contains(more, item) }), more...)
}

// startServices records what the engine is about to make, so that a kill leaves nothing unknown, and then starts it.
func (s *launch) startServices(ctx context.Context, plan Plan) error {
	if len(plan.volumes) > 0 {
		s.owned().Volumes = union(s.owned().Volumes, plan.volumes...)
	}
	if err := s.makeVolumes(ctx, plan); err != nil {
		return err
	}
	if s.reusing() && s.outdated {
		return s.wakeServices(ctx)
	}
	if err := s.startSidecars(ctx, plan); err != nil || s.in.dev == nil || s.in.dev.Compose == nil {
		return err
	}
	project, owned := s.in.dev.Compose, s.owned()
	if plan.holder != "" {
		project.Join(plan.Network, proxyEnv(plan.serviceNames))
	}
	project.Main.Image, owned.Images, owned.Running = plan.Image, nil, true
	owned.Networks, owned.Volumes = union(owned.Networks, project.Networks...), union(owned.Volumes, project.Volumes...)
	rendered := *project
	rendered.Services = nil
	var names []string
	for i, planned := range plan.Services[len(plan.Services)-len(project.Services):] {
		service := *project.Services[i]
		service.Mounts = nil
		for _, mount := range planned.Mounts {
			service.Mounts = append(service.Mounts, devcontainer.Mount{
				Kind: cmp.Or(mount.Type, devcontainer.MountHost), Source: mount.Source, Target: mount.Target, ReadOnly: mount.ReadOnly, Options: []string{mount.Label},
			})
		}
		if err := s.makeMountpoints(planned.Mounts); err != nil {
			return err
		}
		rendered.Services, owned.Images = append(rendered.Services, &service), append(owned.Images, service.Image)
		owned.Containers = union(owned.Containers, service.Container)
		if service.Name != project.Main.Name {
			names = append(names, service.Name)
		}
	}
	text, err := rendered.Render(plan.User.String(), idleCommand, s.serviceLabels())
	if err = errors.Join(err, s.folder.Save(s.record)); err != nil {
		return err
	}
	step := s.Streams.Step(s.Verbose, "starting %s", cmp.Or(strings.Join(names, ", "), "the compose project"))
	err = s.withComposeFiles([]string{text}, func(files []string) error {
		return s.engine.ComposeUp(ctx, runtime.Compose{Project: project.Name, Dir: filepath.Dir(files[0]), Files: files}, s.reusing(), step)
	})
	step.Done()
	s.sayFailed(ctx, plan)
	if _, failed := errors.AsType[*proc.ExitError](err); failed {
		return ui.Fail("compose cannot start the services:\n%s", step.Tail(4)).Hint("-v shows all that it said")
	} else if err == nil {
		s.sayPorts(ctx, plan)
	}
	return err
}

func (s *launch) sayFailed(ctx context.Context, plan Plan) {
	containers, _ := s.engine.Containers(ctx, runtime.LabelServes+"="+s.folder.ID)
	for _, service := range plan.Services {
		if slices.ContainsFunc(containers, func(c runtime.Container) bool { return c.Name == service.Container && c.Failed }) {
			s.Streams.Warn("service %s has failed:", service.Name)
			s.Streams.List(strings.Split(s.engine.LastWords(ctx, service.Container), "\n"), 8)
		}
	}
}

func (s *launch) sayPorts(ctx context.Context, plan Plan) {
	for _, service := range plan.Services {
		if len(service.Ports) > 0 {
			for _, line := range s.engine.Ports(ctx, service.Container) {
				s.Streams.Say("port of %s: %s", service.Name, line)
			}
		}
	}
}

// wakeServices starts the kept container's services as they were made.
func (b *box) wakeServices(ctx context.Context) error {
	names := b.record.Container.Services
	if len(names) == 0 {
		return nil
	}
	b.owned().Running = true
	if err := b.folder.Save(b.record); err != nil {
		return err
	}
	if err := b.engine.Call(ctx, append([]string{"start"}, names...)); err != nil {
		return ui.Fail("cannot start the box's services: %w", err).Hint("launch the box with --rebuild to replace them")
	}
	return b.awaitSidecars(ctx, names)
}

// stopServices leaves their data for the next session.
func (b *box) stopServices(ctx context.Context) {
	const grace = 5 * time.Second
	for i, owned := range b.record.Owned {
		if !owned.Running || !runtime.Installed(owned.Engine) {
			continue
		}
		if engine, err := b.chooseEngine(ctx, owned.Engine); err == nil {
			done := b.Streams.SayIfSlow("stopping the box's services")
			engine.StopAll(ctx, owned.Containers, grace)
			done()
			b.record.Owned[i].Running = false
		}
	}
}

// removeOwned removes the box's services, networks and volumes.
func (b *box) removeOwned(ctx context.Context) error {
	for _, owned := range b.record.Owned {
		if !runtime.Installed(owned.Engine) {
			continue
		}
		engine, err := b.chooseEngine(ctx, owned.Engine)
		if err != nil {
			return err
		}
		var errs []error
		for _, name := range slices.Backward(owned.Containers) {
			errs = append(errs, engine.Remove(ctx, name))
		}
		if err := errors.Join(append(errs, engine.RemoveAll(ctx, "network", owned.Networks), engine.RemoveAll(ctx, "volume", owned.Volumes))...); err != nil {
			return err
		}
	}
	return nil
}
