package session

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"time"

	"agentbox/internal/agent"
	"agentbox/internal/desktop"
	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/internal/supervisor"
	"agentbox/internal/terminals"
	"agentbox/internal/tty"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
)

// linkOf returns the settings of the session's link. A box on another machine cannot be given pasted files.
func linkOf(b *box.Box) supervisor.Config {
	settings, _ := b.Supervisor().Load()
	if b.IsRemote() {
		settings.Bridges = supervisor.Bridges{}
	}
	return settings
}

func pasting(b *box.Box, bridges supervisor.Bridges, toSession bool) (pasting tty.Pasting) {
	p := paster{inbox: b.Folder.Inbox(), workspace: b.Record.Workspace, workdir: bridges.Workdir, home: disk.Real(b.Host.Dirs.Home)}
	if bridges.PasteFiles {
		pasting.Text = p.draggedFiles
	}
	// In a shell beside the session, Ctrl-V has a meaning of its own.
	if bridges.PasteImages && toSession {
		pasting.Key = p.clipboardImage
	}
	return pasting
}

// serveTerminal opens the links that the box's supervisor passes on, and shows the notices of all boxes, until stop is called.
func serveTerminal(b *box.Box, terminal *tty.Bridge) (stop func()) {
	name := b.Record.Name
	stop, err := terminals.In(b.Host.Dirs.State).Serve(b.Folder.ID, func(request terminals.Request) error {
		switch {
		case request.Notice != "":
			terminal.Announce(request.Notice)
		case !request.Ask:
			return desktop.OpenLink(request.Link)
		case !terminal.Confirm(linkQuestion(name, request), time.Minute):
			return errors.New("the user has not agreed")
		}
		return nil
	})
	if err != nil {
		b.Streams.Warn("the box cannot open links in your browser: %v", err)
		return func() {}
	}
	return stop
}

// showAsAgent saves the terminal's title, which the keeper is going to set, and names the agent for the tools that look for one in a pane.
// Those read the variables with which the terminal's foreground processes were started, so that takes a process.
func showAsAgent(ctx context.Context, b *box.Box) (undo func()) {
	const saveTitle, restoreTitle = "\x1b[22;0t", "\x1b[23;0t"
	out := b.Streams.Out
	_, _ = out.WriteString(saveTitle)
	ctx, stop := context.WithCancel(ctx)
	input, held, err := os.Pipe()
	if of, lookupErr := agent.Lookup(b.Host.Dirs, b.Record.Agent); err == nil && lookupErr == nil {
		marker := proc.Command{Name: "cat", Dir: "/", Stdin: input, Env: []string{"HERDR_AGENT=" + of.Binary}}
		go func() { _ = proc.Runner{}.Run(ctx, marker) }()
	}
	return func() {
		stop()
		_, _ = input.Close(), held.Close()
		_, _ = out.WriteString(restoreTitle)
	}
}

// linkQuestion names the host last, where a long link cannot push it off the screen.
func linkQuestion(boxName string, request terminals.Request) string {
	address, _ := url.Parse(request.Link)
	question := fmt.Sprintf("agentbox: box %s asks your browser to open\n  %s\n", ui.EscapeLine(boxName), ui.EscapeLine(request.Link))
	if request.CallBackPort != 0 {
		question += fmt.Sprintf("So that the login can finish, your port %d is then forwarded to the box for ten minutes.\n", request.CallBackPort)
	}
	return question + "Open this link to " + ui.EscapeLine(address.Host) + "?"
}
