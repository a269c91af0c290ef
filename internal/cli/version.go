package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"agentbox/internal/ui"
)

// release is the version of a released build. The linker sets it.
var release string

type versionCmd struct {
	JSON bool `help:"print JSON"`
}

func (versionCmd) Help() string { return "agentbox version --json" }

func (c *versionCmd) Run(a *app) error {
	report := struct {
		Version  string `json:"version"`
		Go       string `json:"go"`
		Platform string `json:"platform"`
	}{"devel", runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	if release != "" {
		report.Version = release
	} else if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" && build.Main.Version != "(devel)" {
		report.Version = build.Main.Version
	}
	if c.JSON {
		return ui.JSON(a.Streams, report)
	}
	_, err := fmt.Fprintf(a.Out, "agentbox %s (%s, %s)\n", report.Version, report.Go, report.Platform)
	return err
}
