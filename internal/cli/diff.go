package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"

	"agentbox/internal/ui"
	"agentbox/launcher"
)

type diffCmd struct {
	boxArg
	Stat  bool `help:"show only how much each file changed"`
	JSON  bool `help:"print the changed files as JSON"`
	Since *int `placeholder:"N" help:"compare with checkpoint N instead of the commit where the box's branch began"`
}

func (diffCmd) Help() string {
	return `agentbox diff fix-login
agentbox diff fix-login --stat`
}

func (c *diffCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	if c.JSON {
		return c.printJSON(ctx, a, l)
	}
	option := "--patch"
	if c.Stat {
		option = "--stat"
	}
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(c.write(ctx, l, writer, option)) }()
	defer reader.Close()
	lines := bufio.NewReader(reader)
	out := bufio.NewWriter(a.Out)
	for {
		line, err := lines.ReadString('\n')
		if _, err := out.WriteString(a.DiffLine(line)); err != nil {
			return nil // the pager was closed
		}
		if err != nil {
			_ = out.Flush()
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
	}
}

func (c *diffCmd) write(ctx context.Context, l *launcher.Launcher, out io.Writer, options ...string) error {
	if c.Since != nil {
		return l.DiffSince(ctx, c.Box, *c.Since, out, options...)
	}
	return l.Diff(ctx, c.Box, out, options...)
}

type changedFile struct {
	Path    string `json:"path"`
	Added   int    `json:"added"`
	Deleted int    `json:"deleted"`
	Binary  bool   `json:"binary"`
}

func (c *diffCmd) printJSON(ctx context.Context, a *app, l *launcher.Launcher) error {
	var out strings.Builder
	if err := c.write(ctx, l, &out, "--numstat", "-z", "--no-renames"); err != nil {
		return err
	}
	files := []changedFile{}
	for entry := range strings.SplitSeq(out.String(), "\x00") {
		if fields := strings.SplitN(entry, "\t", 3); len(fields) == 3 {
			file := changedFile{Path: fields[2], Binary: fields[0] == "-"}
			file.Added, _ = strconv.Atoi(fields[0])
			file.Deleted, _ = strconv.Atoi(fields[1])
			files = append(files, file)
		}
	}
	return ui.JSON(a.Streams, files)
}
