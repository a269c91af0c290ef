package reviewui

import (
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"agentbox/internal/staged"
	"agentbox/internal/ui"
)

// tone selects a line's colour and weight. The line's words must say the same, for a screen without colours.
type tone int

const (
	normal tone = iota
	faint
	good
	doubtful
	bad
	heading
)

// line has text that is escaped already.
type line struct {
	text     string
	tone     tone
	selected bool
	// place is set on the first row of a diff's line, and has no Text.
	place *staged.Comment
}

var toneColours = map[tone]ansi.BasicColor{good: lipgloss.Green, doubtful: lipgloss.Yellow, bad: lipgloss.Red}

func (m *model) paint(l line) string {
	style := lipgloss.NewStyle().Reverse(l.selected).Faint(l.tone == faint).Bold(l.tone == heading)
	if colour := toneColours[l.tone]; colour != 0 && !m.plain {
		style = style.Foreground(colour)
	}
	return style.Render(l.text)
}

// wrap breaks text into lines of the screen's width. It cuts nothing off, so that a long line cannot hide its end.
func (m *model) wrap(text string, t tone) (lines []line) {
	for part := range strings.SplitSeq(ansi.Hardwrap(text, m.width, true), "\n") {
		lines = append(lines, line{text: part, tone: t})
	}
	return lines
}

// spread puts right at the end of a line, and shortens left in its middle to make room.
func (m *model) spread(left, right string) string {
	if right != "" {
		right = "  " + ansi.Truncate(right, m.width/2, "…")
	}
	room := max(1, m.width-ansi.StringWidth(right))
	if width := ansi.StringWidth(left); width > room {
		left = ansi.Truncate(ansi.Truncate(left, room/2, "")+ansi.TruncateLeft(left, width-(room-room/2)+1, "…"), room, "")
	}
	return left + strings.Repeat(" ", max(0, room-ansi.StringWidth(left))) + right
}

// layout gives the heights of the two panes.
type layout struct{ list, detail int }

func (m *model) layout() layout {
	const rules, footer, smallDetail = 2, 1, 4
	room := max(2, m.height-len(m.header())-rules-footer)
	list := max(1, room-smallDetail)
	if m.tab == filesTab {
		list = max(1, min(len(m.rows), room*2/5))
	}
	return layout{list, room - list}
}

func (m *model) header() []string {
	var tabs string
	for i, label := range m.tabLabels() {
		if i == m.tab {
			tabs += m.paint(line{text: "[" + label + "]", selected: true})
		} else {
			tabs += " " + label + " "
		}
	}
	title := ui.EscapeLine(m.Title)
	lines := []string{tabs + "  " + m.paint(line{text: ansi.Truncate(title, max(1, m.width-ansi.StringWidth(tabs)-2), "…"), tone: heading})}
	if m.wholeCommand {
		for _, part := range m.wrap(title, heading) {
			if len(lines) <= m.height-8 {
				lines = append(lines, m.paint(part))
			}
		}
	}
	if m.Banner != "" {
		lines = append(lines, m.paint(line{text: m.spread(" ✗ "+m.Banner, ""), tone: bad, selected: true}))
	}
	return lines
}

func (m *model) tabLabels() []string {
	hosts, writes := 0, 0
	for _, host := range m.Hosts {
		if host.Class == staged.Blocked || host.Class == staged.Unexpected {
			hosts++
		}
	}
	for _, write := range m.Writes {
		if write.Expected == "" {
			writes++
		}
	}
	labels := []string{"1 Files", "2 Network", "3 Outside"}
	for i, count := range []int{len(m.Items), hosts, writes} {
		if count > 0 {
			labels[i] += fmt.Sprintf(" (%d)", count)
		}
	}
	return labels
}

func (m *model) View() tea.View {
	screen := m.header()
	if m.showingHelp {
		screen = append(screen, strings.Split(help, "\n")...)
	} else {
		screen = append(screen, m.panes()...)
	}
	screen = screen[:max(0, min(len(screen), m.height-1))]
	screen = append(append(screen, make([]string, max(0, m.height-1-len(screen)))...), m.footer())
	for i, text := range screen {
		screen[i] = ansi.Truncate(text, m.width, "")
	}
	view := tea.NewView(strings.Join(screen, "\n"))
	view.AltScreen = true
	return view
}

func (m *model) panes() []string {
	size := m.layout()
	c := &m.cursors[m.tab]
	c.top = max(0, min(c.top, c.at, m.length()-size.list), c.at-size.list+1)
	list := make([]line, size.list)
	if m.length() == 0 {
		list[0] = line{text: "  " + m.emptyList(), tone: faint}
	}
	for i := range min(size.list, m.length()-c.top) {
		mark, left, right, t := m.entry(c.top + i)
		pointer := "  "
		if c.top+i == c.at {
			pointer = "> "
		}
		list[i] = line{text: m.spread(pointer+mark+ui.EscapeLine(left), ui.EscapeLine(right)), tone: t, selected: c.top+i == c.at}
	}
	detail := m.details()
	m.scroll = max(0, min(m.scroll, len(detail)-size.detail))
	shown := slices.Clone(detail[m.scroll:min(len(detail), m.scroll+size.detail)])
	for i := range shown {
		shown[i].selected = m.commenting != nil && m.scroll+i == m.commenting.row
	}
	var position, scrolled string
	if m.length() > size.list {
		position = fmt.Sprintf(" %d of %d ", c.at+1, m.length())
	}
	if len(shown) < len(detail) {
		scrolled = fmt.Sprintf(" lines %d-%d of %d ", m.scroll+1, m.scroll+len(shown), len(detail))
	}
	var painted []string
	for _, l := range slices.Concat([]line{m.rule(position)}, list, []line{m.rule(scrolled)}, shown) {
		painted = append(painted, m.paint(l))
	}
	return painted
}

func (m *model) rule(label string) line {
	return line{text: strings.Repeat("─", max(0, m.width-len(label)-2)) + label + "──", tone: faint}
}

func (m *model) footer() string {
	if m.message != "" {
		return m.paint(line{text: m.message, tone: doubtful})
	}
	if m.commenting != nil {
		return m.commentFooter()
	}
	var keys []string
	offer := func(text string, on bool) {
		if on {
			keys = append(keys, text)
		}
	}
	offer("a "+m.Approval, m.Approval != "")
	offer("q "+m.Quitting, true)
	offer("m comment", m.TakesComments && m.tab == filesTab)
	offer("s send "+ui.Count(len(m.comments), "comment"), len(m.comments) > 0)
	offer("Tab next", true)
	offer("Space leave out", m.tab == filesTab && m.Partial && len(m.without) == 0)
	offer(fmt.Sprintf("Space leave out (%d)", len(m.without)), m.tab == filesTab && len(m.without) > 0)
	offer("J/K scroll", m.tab == filesTab)
	offer("Space trust", m.tab == networkTab)
	offer("r re-run", m.tab == networkTab && m.Repeatable)
	offer("r allow", m.tab == networkTab && !m.Repeatable)
	offer("? keys", true)
	return m.paint(line{text: strings.Join(keys, "  "), tone: faint})
}

const help = `
  ↑ ↓  j k          select                  g  G       first, last
  [  ]              a page of the list      Enter      list a folder's files
  h  l  Tab  1 2 3  switch tabs             c          show the whole command

  J  K              scroll the diff or list by a line
  Ctrl-d  Ctrl-u    by half a page
  Ctrl-f  Ctrl-b    by a page, as do PgDn and PgUp

  Space             leave a file out, or trust a host
  r                 allow the marked hosts, and run the command again
  m  s              comment on lines of the diff; send the comments to the agent
  a                 approve
  p                 decide later, with agentbox review
  q  Ctrl-c         quit; right after a run, that drops the change

  Press any key.`
