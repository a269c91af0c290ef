package cli

import (
	"context"
	"fmt"

	"agentbox/internal/ui"
	"agentbox/launcher"
)

type pathCmd struct {
	requiredBoxArg
	JSON bool `help:"print JSON"`
}

func (pathCmd) Help() string { return `cd "$(agentbox path fix-login)"` }

func (c *pathCmd) Run(ctx context.Context, a *app, l *launcher.Launcher) error {
	folder, err := l.Path(ctx, c.Box)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return ui.JSON(a.Streams, struct {
			Path string `json:"path"`
		}{folder})
	case a.ToTerminal():
		folder = ui.EscapeLine(folder)
	}
	_, err = fmt.Fprintln(a.Out, folder)
	return err
}
