package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"agentbox/internal/ui"
	"agentbox/launcher"
)

type devcontainerCmd struct {
	Name         string `arg:"" optional:"" complete:"paths" help:"the NAME or PATH of one configuration among several"`
	Devcontainer string `placeholder:"NAME|PATH" complete:"paths" help:"the same, as a session takes it"`
	Forget       bool   `help:"withdraw your consent, so that the next launch asks again"`
	JSON         bool   `help:"print JSON"`
}

func (devcontainerCmd) Help() string {
	return "agentbox devcontainer\nagentbox devcontainer backend --json"
}

func (c *devcontainerCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	if c.Name == "" && c.Devcontainer != autoDevcontainer {
		c.Name = c.Devcontainer
	}
	e, err := l.ExplainDevcontainer(ctx, c.Name, c.Forget)
	if err != nil {
		return err
	}
	if c.Forget && l.DryRun {
		a.Say("would forget your answers for %s", e.File)
	} else if c.Forget {
		a.Say("forgot your answers for %s", e.File)
	}
	for _, problem := range e.Problems {
		a.Warn("%s", problem)
	}
	if c.JSON {
		return ui.JSON(a.Streams, e)
	}
	var rows labelled
	rows.add("file", e.File)
	for i, value := range []*string{e.Image, e.Dockerfile, e.Context, e.Target, e.RemoteUser, e.ContainerUser} {
		if value != nil {
			rows.add([]string{"image", "dockerfile", "context", "target", "remote user", "container user"}[i], *value)
		}
	}
	rows.add("build args", assignments(e.Args)...)
	rows.add("services", e.Services...)
	rows.add("features", mapped(e.InstallOrder, func(id string) string {
		if slices.Contains(e.Unfetched, id) {
			return id + " (not fetched yet: it may ask for more)"
		}
		return id
	})...)
	rows.add("folder", e.WorkspaceFolder)
	rows.add("containerEnv", assignments(e.ContainerEnv)...)
	rows.add("remoteEnv", assignments(e.RemoteEnv)...)
	var mounts, granted, wanted []string
	for _, mount := range e.Mounts {
		mounts = append(mounts, strings.TrimSpace(mount.Target+" <- "+mount.Kind+" "+mount.Source))
	}
	rows.add("mounts", mounts...)
	rows.add("ports", e.ForwardPorts...)
	rows.add("commands", mapped(e.Commands, func(c launcher.LifecycleCommand) string { return c.Stage + ": " + c.Command })...)
	for _, item := range e.Consent {
		if item.Granted {
			granted = append(granted, item.String())
		} else {
			wanted = append(wanted, item.String())
		}
	}
	rows.add("has consent to", granted...)
	rows.add("needs consent to", wanted...)
	rows.add("ignored", e.Ignored...)
	rows.add("notes", append(e.Notes, "the image's own label is read at launch, and may add to this")...)
	return a.Table(rows)
}

func assignments(values map[string]string) []string {
	return mapped(slices.Sorted(maps.Keys(values)), func(name string) string { return name + "=" + values[name] })
}

func mapped[T, U any](items []T, describe func(T) U) (lines []U) {
	for _, item := range items {
		lines = append(lines, describe(item))
	}
	return lines
}

// labelled is a table whose first column names each group of rows.
type labelled [][]string

func (rows *labelled) add(label string, values ...string) {
	for _, value := range values {
		*rows, label = append(*rows, []string{label, value}), ""
	}
}
