package services

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/devcontainer"
	"agentbox/internal/backend"
	"agentbox/internal/image"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/apply"
	"agentbox/launcher/internal/box"
	"agentbox/launcher/internal/devsetup"
	"agentbox/runtime"
)

// BuildCompose is the operation that builds the images of a compose project, and gives each service its image's name.
type BuildCompose struct {
	Devcontainer *devsetup.Devcontainer
	Rebuild      bool
}

func (c BuildCompose) Describe() (lines []string) {
	for _, service := range c.Devcontainer.Compose.Services {
		if service.Dockerfile != "" {
			lines = append(lines, "build the image of service "+service.Name+", unless the engine has it")
		}
	}
	return lines
}

func (c BuildCompose) Apply(ctx context.Context, t *apply.Target) error {
	for _, service := range c.Devcontainer.Compose.Services {
		if service.Withheld != "" && service.Image == "" {
			c.Devcontainer.SayLeftOut()
			return ui.Fail("service %s cannot be built without %s", service.Name, service.Withheld).
				Hint("give the service an image; if it lacks only your consent, add --trust-devcontainer")
		}
		if service.Dockerfile == "" {
			continue
		}
		source, err := image.FromConfig(c.Devcontainer.File, service.Config)
		if err != nil {
			return err
		}
		if service.Image, err = t.Builder.BuildPlain(ctx, source, c.Rebuild); err != nil {
			return err
		}
	}
	return nil
}

// StartCompose is the operation that starts a compose project. The box's own service only holds its name and network.
type StartCompose struct {
	Project *devcontainer.Compose
	// Services has an entry for each service of Project, in the same order.
	Services []Service
	// Network, if set, is joined by all services in place of their own networks. They then get ProxyEnv.
	Network  string
	ProxyEnv []string
	// KeepContainers is true if the box's kept container has joined one of the services, which must then not be replaced.
	KeepContainers bool
}

func (c StartCompose) names() string {
	others := lists.Filter(c.Services, func(s Service) bool { return c.Project.Main == nil || s.Name != c.Project.Main.Name })
	return cmp.Or(strings.Join(lists.Map(others, func(s Service) string { return s.Name }), ", "), "the compose project")
}

func (c StartCompose) Describe() []string { return []string{"start " + c.names() + " with compose"} }

func (c StartCompose) Apply(ctx context.Context, t *apply.Target) error {
	b := t.Box
	text, err := c.render(t)
	// The record comes first, so that a kill leaves no container that agentbox does not know.
	if err = errors.Join(err, b.Save()); err != nil {
		return err
	}
	step := b.Streams.Step(b.Host.Verbose, "starting %s", c.names())
	err = devsetup.WithComposeFiles(b.Backend, []string{text}, func(composer backend.Composer, files []string) error {
		return composer.ComposeUp(ctx, runtime.Compose{Project: c.Project.Name, Dir: filepath.Dir(files[0]), Files: files}, c.KeepContainers, step)
	})
	step.Done()
	c.sayFailed(ctx, b)
	if _, failed := errors.AsType[*proc.ExitError](err); failed {
		return ui.Fail("compose cannot start the services:\n%s", step.Tail(4)).Hint("add -v to see its full output")
	}
	if err != nil {
		return err
	}
	return c.sayPorts(ctx, b)
}

// render returns the compose file with the planned mounts, and notes in the record what compose is going to make.
func (c StartCompose) render(t *apply.Target) (string, error) {
	if c.Network != "" {
		c.Project.Join(c.Network, c.ProxyEnv)
	}
	c.Project.Main.Image = t.Image.Tag
	owned := t.Box.Record.OwnedHere()
	owned.Images, owned.Running = nil, true
	owned.Networks = lists.Union(owned.Networks, c.Project.Networks...)
	owned.Volumes = lists.Union(owned.Volumes, c.Project.Volumes...)
	rendered := *c.Project
	rendered.Services = nil
	for i, planned := range c.Services {
		service := *c.Project.Services[i]
		service.Mounts = lists.Map(planned.Mounts, func(mount runtime.Mount) devcontainer.Mount {
			return devcontainer.Mount{
				Kind: cmp.Or(mount.Type, devcontainer.MountHost), Source: mount.Source, Target: mount.Target,
				ReadOnly: mount.ReadOnly, Options: []string{mount.Label},
			}
		})
		if err := t.Box.MakeMountpoints(planned.Mounts); err != nil {
			return "", err
		}
		rendered.Services = append(rendered.Services, &service)
		owned.Images = append(owned.Images, service.Image)
		owned.Containers = lists.Union(owned.Containers, service.Container)
	}
	return rendered.Render(t.Builder.User.String(), IdleCommand, labels(t.Box))
}

func (c StartCompose) sayFailed(ctx context.Context, b *box.Box) {
	containers, _ := b.Backend.Containers(ctx, servesLabel(b))
	for _, service := range c.Services {
		if slices.ContainsFunc(containers, func(found runtime.Container) bool { return found.Name == service.Container && found.Failed }) {
			b.Streams.Warn("service %s has failed:", service.Name)
			b.Streams.List(strings.Split(b.Backend.Logs(ctx, service.Container), "\n"), 8)
		}
	}
}

func (c StartCompose) sayPorts(ctx context.Context, b *box.Box) error {
	composer, err := backend.AsComposer(b.Backend)
	if err != nil {
		return err
	}
	for _, service := range c.Services {
		if len(service.Ports) == 0 {
			continue
		}
		for _, line := range composer.Ports(ctx, service.Container) {
			b.Streams.Say("port of %s: %s", service.Name, line)
		}
	}
	return nil
}
