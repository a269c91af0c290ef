package cli

import (
	"context"

	"agentbox/internal/ui"
	"agentbox/launcher"
)

type exportCmd struct {
	boxArg
	Zip    bool   `help:"save the files as they are now, without those that git ignores"`
	Patch  bool   `help:"save all of the box's work as one patch, for git apply"`
	Bundle bool   `help:"save the branch with its history, for git clone or git fetch"`
	Output string `short:"o" placeholder:"FILE" complete:"paths" help:"write to this file instead of a new one in the current folder; - is standard output"`
}

func (exportCmd) Help() string { return "agentbox export fix-login --patch -o fix.patch" }

func (c *exportCmd) Run(ctx context.Context, l *launcher.Launcher) error {
	var formats []string
	for format, chosen := range map[string]bool{"zip": c.Zip, "patch": c.Patch, "bundle": c.Bundle} {
		if chosen {
			formats = append(formats, format)
		}
	}
	if len(formats) != 1 {
		return ui.Usage("export needs exactly one format").Hint("add --zip, --patch or --bundle")
	}
	return l.Export(ctx, c.Box, formats[0], c.Output)
}
