package watchui

import (
	"regexp"
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"agentbox/internal/activity"
	"agentbox/internal/ui"
)

// FuzzBoxsScreen shows a box's message, and its screen or its diff. Only their text and colours may reach the terminal.
func FuzzBoxsScreen(f *testing.F) {
	f.Add("\x1b[2Jdone", "\x1b[31mred\x1b]52;c;eA==\a\r\u009b2J\n\x1b\x1b[m[2J\x1bP\x1b[1mq", false)
	f.Add(strings.Repeat("界", 99), "+"+strings.Repeat("\t界\u202e", 99)+"\n\n\xff", true)
	colour := regexp.MustCompile(`\x1b\[[0-9;:]*m`)
	f.Fuzz(func(t *testing.T, message, screen string, isDiff bool) {
		const width, height = 80, 24
		m := newModel(&fakeBoxes{}, true)
		m.plain, m.showingDiff = false, isDiff
		m.Update(tea.WindowSizeMsg{Width: width, Height: height})
		m.Update(listed{entries: []entry{live("box", activity.Waiting, message)}})
		m.Update(picture{box: m.chosen, isDiff: isDiff, text: screen})
		lines := strings.Split(m.View().Content, "\n")
		if len(lines) != height {
			t.Errorf("the screen has %d lines", len(lines))
		}
		for _, line := range lines {
			if text := colour.ReplaceAllString(line, ""); text != ui.EscapeLine(text) || ansi.StringWidth(line) > width {
				t.Errorf("the terminal gets %q", line)
			}
		}
	})
}
