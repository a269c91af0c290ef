// Package notify tells the user that an agent needs them.
package notify

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"agentbox/internal/activity"
	"agentbox/internal/approval"
	"agentbox/internal/config"
	"agentbox/internal/desktop"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/terminals"
	"agentbox/internal/ui"
)

// Settings say where a notice goes.
type Settings struct {
	Desktop  bool `json:"desktop,omitempty"`
	Terminal bool `json:"terminal,omitempty"`
	Phone    bool `json:"phone,omitempty"`
	// Command is a line for the shell.
	Command string `json:"command,omitempty"`
}

// Parse reads the values of --notify and --notify-command. Without the first, a command takes the place of the desktop.
func Parse(places, command string) (Settings, error) {
	settings := Settings{Command: command}
	if places == "" {
		settings.Desktop, settings.Terminal = command == "", true
		return settings, nil
	}
	for place := range strings.SplitSeq(places, ",") {
		switch strings.TrimSpace(place) {
		case "desktop":
			settings.Desktop = true
		case "terminal":
			settings.Terminal = true
		case "phone":
			settings.Phone = true
		case "none":
			return Settings{}, nil
		default:
			return settings, ui.Usage("--notify: agentbox cannot send notifications to %.40q", place).
				Hint("give none, or a comma-separated list of desktop, terminal and phone")
		}
	}
	return settings, nil
}

// Notice is about one box.
type Notice struct {
	Box state.Identity
	activity.Activity
	// AtGate is true for a question of the gate, which goes to the phone by itself.
	AtGate bool
}

func (n Notice) title() string {
	verbs := map[activity.State]string{activity.Waiting: "needs you", activity.Done: "is done", activity.Failed: "has failed"}
	return ui.EscapeLine(filepath.Base(n.Box.Project) + ": " + n.Box.Name + " " + verbs[n.State])
}

// Send delivers a notice once to each place. A machine without a desktop, or without an open terminal, is no error.
func (s Settings) Send(ctx context.Context, dirs config.Dirs, n Notice) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	title, text := n.title(), n.Line(200)
	shown := s.Desktop && desktop.Notify(ctx, title, text) == nil
	if s.Terminal {
		sequences := "\a"
		if !shown && s.Command == "" { // many terminals make a desktop notice of this one, also over ssh
			sequences = "\x1b]9;agentbox: " + title + "\a" + sequences
		}
		_ = terminals.In(dirs.State).Call("", terminals.Request{Notice: sequences}, 2*time.Second)
	}
	var phoneErr, commandErr error
	if s.Phone && !n.AtGate { // the agent's words stay off the server, as they may quote anything
		phoneErr = approval.Notify(ctx, dirs, "agentbox: "+title, "agentbox attach "+n.Box.ID)
	}
	if s.Command != "" {
		env := append(os.Environ(),
			"NOTICE_TITLE="+title, "NOTICE_TEXT="+text, "NOTICE_STATE="+string(n.State), "NOTICE_BOX="+n.Box.Name, "NOTICE_BOX_ID="+n.Box.ID)
		command := proc.Command{Name: "sh", Args: []string{"-c", s.Command}, Dir: dirs.Home, Env: env, WithGroup: true, OwnSession: true}
		commandErr = proc.Runner{}.Run(ctx, command)
	}
	return errors.Join(phoneErr, commandErr)
}
