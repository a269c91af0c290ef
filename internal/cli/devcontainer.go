package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"agentbox/internal/lists"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type devcontainerCmd struct {
	Name         string `arg:"" optional:"" complete:"paths" help:"the name or path of a devcontainer, if the project has several"`
	Devcontainer string `placeholder:"NAME|PATH" complete:"paths" help:"another way to give NAME, as you would for a session"`
	Forget       bool   `help:"withdraw the access that you have granted this devcontainer, so that the next launch asks again"`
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
	return a.Table(describeDevcontainer(e))
}

func describeDevcontainer(e launcher.Explanation) labelled {
	var rows labelled
	rows.add("file", e.File)
	addIfSet := func(label string, value *string) {
		if value != nil {
			rows.add(label, *value)
		}
	}
	addIfSet("image", e.Image)
	addIfSet("dockerfile", e.Dockerfile)
	addIfSet("context", e.Context)
	addIfSet("target", e.Target)
	addIfSet("remote user", e.RemoteUser)
	addIfSet("container user", e.ContainerUser)
	rows.add("build args", keyValueLines(e.Args)...)
	rows.add("services", e.Services...)
	rows.add("features", lists.Map(e.InstallOrder, func(id string) string {
		if slices.Contains(e.Unfetched, id) {
			return id + " (not fetched yet: it may ask for more)"
		}
		return id
	})...)
	rows.add("folder", e.WorkspaceFolder)
	rows.add("containerEnv", keyValueLines(e.ContainerEnv)...)
	rows.add("remoteEnv", keyValueLines(e.RemoteEnv)...)
	var mounts, granted, wanted []string
	for _, mount := range e.Mounts {
		mounts = append(mounts, strings.TrimSpace(mount.Target+" <- "+mount.Kind+" "+mount.Source))
	}
	rows.add("mounts", mounts...)
	rows.add("ports", e.ForwardPorts...)
	rows.add("commands", lists.Map(e.Commands, func(c launcher.LifecycleCommand) string { return c.Stage + ": " + c.Command })...)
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
	rows.add("notes", append(e.Notes, "the image's devcontainer.metadata label is read at launch, and may add more settings")...)
	return rows
}

func keyValueLines(values map[string]string) []string {
	return lists.Map(slices.Sorted(maps.Keys(values)), func(name string) string { return name + "=" + values[name] })
}
