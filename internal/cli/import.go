package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"agentbox/internal/lists"
	"agentbox/internal/quarantine"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

type importCmd struct {
	Source   string      `arg:"" complete:"paths" help:"an https:// or git:// URL, or the path of a repository or bundle"`
	Name     string      `placeholder:"NAME" help:"call the box @NAME instead of naming it after the repository"`
	MaxSize  size        `default:"2g" placeholder:"SIZE" help:"refuse a download or checkout that is larger than this (default 2g)"`
	MaxFiles int         `default:"500000" placeholder:"N" help:"refuse a repository with more than N files and folders (default 500000)"`
	Engine   engineFlags `embed:""`
	JSON     bool        `help:"print the report as JSON"`
}

func (importCmd) description() string {
	return "agentbox clones the repository into a new folder, the workspace, and reports what looks dangerous in it. Files that your editor, " +
		"agent or shell would obey are moved to a quarantine folder. You can then edit the workspace as usual, and run its code in the " +
		"box @NAME, which has no network by default."
}

func (importCmd) Help() string {
	return "agentbox import https://example.com/hiring/take-home.git\nagentbox import ~/Downloads/task --name task"
}

func (c *importCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	if c.MaxSize == 0 || c.MaxFiles <= 0 {
		return ui.Usage("--max-size and --max-files have to be more than 0").Hint("leave them out for the usual limits")
	}
	report, err := quarantine.Import(ctx, l, quarantine.Options{
		Source: c.Source, Name: c.Name, Engine: c.Engine.engine(), MaxSize: int64(c.MaxSize), MaxFiles: c.MaxFiles,
	})
	switch {
	case err != nil:
		return err
	case c.JSON:
		return ui.JSON(a.Streams, report)
	case l.DryRun:
		return nil
	}
	if _, err := a.Out.WriteString(describeImport(report)); err != nil {
		return err
	}
	a.Say("open the workspace in your editor, and run its code only in the box")
	a.Detail("install:    agentbox deps @%s", report.Name)
	a.Detail("run:        agentbox exec @%s -- COMMAND", report.Name)
	a.Detail("an agent:   agentbox @%s --agent-on-host", report.Name)
	return nil
}

func describeImport(report quarantine.Report) string {
	const maxShown = 12
	var out strings.Builder
	line := func(format string, args ...any) { fmt.Fprintln(&out, ui.EscapeLine(fmt.Sprintf(format, args...))) }
	line("@%s: %s at %.8s, %s, %s", report.Name, report.Branch, report.Commit, ui.Count(report.Files, "file"), ui.Size(report.Bytes))
	for _, section := range quarantine.Sections {
		findings := lists.Filter(report.Findings, func(f quarantine.Finding) bool { return f.Kind == section.Kind })
		if len(findings) > 0 {
			out.WriteString("\n" + section.Heading + ":\n")
		}
		for _, finding := range findings[:min(len(findings), maxShown)] {
			place := finding.Path
			if finding.Line > 0 {
				place += ":" + strconv.Itoa(finding.Line)
			}
			if finding.Quarantined {
				place += " (quarantined)"
			}
			line("  %s: %s", place, finding.Detail)
		}
		if more := len(findings) - maxShown; more > 0 {
			line("  and %d more, which an import with --json lists", more)
		}
	}
	out.WriteString("\n")
	if len(report.Findings) == 0 {
		out.WriteString("the scan found nothing, which does not make the code safe\n\n")
	}
	if len(report.Quarantined) > 0 {
		line("quarantine: %s (%s)", report.Quarantine, ui.Count(len(report.Quarantined), "file"))
	}
	line("workspace:  %s", report.Workspace)
	return out.String()
}
