package session

import (
	"errors"
	"fmt"
	"net/url"
	"time"

	"agentbox/internal/desktop"
	"agentbox/internal/disk"
	"agentbox/internal/supervisor"
	"agentbox/internal/tty"
	"agentbox/internal/ui"
	"agentbox/launcher/internal/box"
)

// bridgesOf returns what the box's session may have of the user's desktop.
func bridgesOf(b *box.Box) supervisor.Bridges {
	if b.IsRemote() {
		return supervisor.Bridges{}
	}
	settings, _ := b.Supervisor().Load()
	return settings.Bridges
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

// serveLinks opens the links that the box's supervisor passes on, until stop is called.
func serveLinks(b *box.Box, bridges supervisor.Bridges, terminal *tty.Bridge) (stop func()) {
	if bridges.Browser == "" {
		return func() {}
	}
	name := b.Record.Name
	stop, err := b.Supervisor().ServeTerminal(func(request supervisor.TerminalRequest) error {
		if !request.Ask {
			return desktop.OpenLink(request.Link)
		}
		if !terminal.Confirm(linkQuestion(name, request), time.Minute) {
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

// linkQuestion names the host last, where a long link cannot push it off the screen.
func linkQuestion(boxName string, request supervisor.TerminalRequest) string {
	address, _ := url.Parse(request.Link)
	question := fmt.Sprintf("agentbox: box %s asks your browser to open\n  %s\n", ui.EscapeLine(boxName), ui.EscapeLine(request.Link))
	if request.CallBackPort != 0 {
		question += fmt.Sprintf("For the login's call back, your port %d then leads into the box for ten minutes.\n", request.CallBackPort)
	}
	return question + "Open this link to " + ui.EscapeLine(address.Host) + "?"
}
