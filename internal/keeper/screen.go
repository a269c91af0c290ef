package keeper

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/charmbracelet/x/vt"

	"agentbox/internal/activity"
	"agentbox/internal/tty"
)

// scrollback is how many lines above the screen a user gets on joining.
const scrollback = 300

// screen is what a terminal would show of the program's output.
type screen struct {
	emulator *vt.Emulator
	modes    tty.Modes
	title    string
	// escaped is true right after an escape, and inText within a sequence that has a text, such as a title.
	escaped, inText bool
}

// newScreen calls reply with the emulator's answers to the program's queries.
func newScreen(rows, columns int, reply func([]byte)) *screen {
	s := &screen{emulator: vt.NewEmulator(columns, rows)}
	s.emulator.SetScrollbackSize(scrollback)
	s.emulator.SetCallbacks(vt.Callbacks{Title: func(title string) { s.title = strings.ReplaceAll(title, "\xff", "\x9c") }})
	go func() {
		buffer := make([]byte, 4<<10)
		for {
			n, err := s.emulator.Read(buffer)
			if err != nil {
				return
			}
			reply(buffer[:n])
		}
	}()
	return s
}

// survive keeps a fault in the emulator from ending the user's session. At worst the kept screen is wrong until the next redraw.
func survive() { _ = recover() }

func (s *screen) write(output []byte) {
	defer survive()
	s.modes.Observe(output)
	_, _ = s.emulator.Write(s.hideTerminators(output))
}

// hideTerminators works round the emulator, which takes the byte 0x9c for the end of a title even within a character such as ✳.
func (s *screen) hideTerminators(output []byte) []byte {
	output = bytes.Clone(output)
	for i, b := range output {
		switch {
		case s.escaped:
			s.inText = b == ']'
		case b == '\a':
			s.inText = false
		case b == 0x9c && s.inText:
			output[i] = 0xff
		}
		s.escaped = b == 0x1b
	}
	return output
}

func (s *screen) resize(rows, columns int) {
	defer survive()
	s.emulator.Resize(columns, rows)
}

func (s *screen) shown() activity.Screen {
	defer survive()
	return activity.Screen{Title: s.title, Text: s.emulator.String()}
}

func (s *screen) picture() Picture {
	defer survive()
	return Picture{Text: s.emulator.Render()}
}

// paint returns the output that brings a terminal of the same size to this screen, with its modes and its cursor.
func (s *screen) paint(withScrollback bool) []byte {
	defer survive()
	set, _ := s.modes.Sequences()
	var lines []string
	if withScrollback && !s.emulator.IsAltScreen() {
		for _, line := range s.emulator.Scrollback().Lines() {
			lines = append(lines, line.Render())
		}
	}
	visible := strings.Split(s.emulator.Render(), "\n")
	lines = append(append(lines, visible...), make([]string, max(0, s.emulator.Height()-len(visible)))...)
	cursor := s.emulator.CursorPosition()
	// The lines scroll in from below, which leaves what the terminal has shown before in its scrollback.
	return fmt.Appendf(nil, "\x18\x1b[0m%s%s%s\x1b[0m\x1b[%d;%dH", set, tty.BelowTheScreen, strings.Join(lines, "\r\n"), cursor.Y+1, cursor.X+1)
}
