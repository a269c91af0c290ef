package reviewui

import (
	"fmt"
	"slices"
	"strings"

	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"

	"agentbox/internal/staged"
)

// commenting is the row of the diff that the user has chosen. input is nil until they begin to write.
type commenting struct {
	row   int
	input *textinput.Model
}

// lineNumbers follows the lines of one file's hunks.
type lineNumbers struct {
	path          string
	before, after int
}

// next returns the place of a diff's line, or nil if that is no line of the file.
func (n *lineNumbers) next(text string) *staged.Comment {
	place := &staged.Comment{Path: n.path, Line: n.after, Code: text}
	switch text[0] {
	case '@':
		before, after, _ := strings.Cut(text, " +")
		_, _ = fmt.Sscanf(before, "@@ -%d", &n.before)
		_, _ = fmt.Sscanf(after, "%d", &n.after)
		return nil
	case '-':
		place.Line = n.before
		n.before++
	case '+':
		n.after++
	case ' ':
		n.before++
		n.after++
	default:
		return nil
	}
	return place
}

// commentAt returns the index of the comment on a place, or -1.
func (m *model) commentAt(place *staged.Comment) int {
	return slices.IndexFunc(m.comments, func(comment staged.Comment) bool {
		comment.Text = ""
		return place != nil && comment == *place
	})
}

func (m *model) beginCommenting() {
	if !m.TakesComments || m.tab != filesTab {
		m.message = "You can comment only on the files of a box that has an agent."
		return
	}
	m.commenting = &commenting{row: m.scroll - 1}
	if !m.chooseLine(1) {
		m.commenting, m.message = nil, "This file has no lines to comment on."
	}
}

// chooseLine moves to the next line of the file in that direction, and reports whether there is one.
func (m *model) chooseLine(step int) bool {
	rows := m.details()
	for row := m.commenting.row + step; row >= 0 && row < len(rows); row += step {
		if rows[row].place != nil {
			m.commenting.row = row
			m.scroll = min(max(m.scroll, row-m.pageHeight()+2), row)
			return true
		}
	}
	return false
}

func (m *model) pressWhileCommenting(key tea.KeyPressMsg) {
	c := m.commenting
	if c.row >= len(m.details()) || m.details()[c.row].place == nil { // the window's size has changed
		c.row = -1
		m.chooseLine(1)
	}
	switch name := key.String(); {
	case name == "enter" && c.input == nil:
		c.input = new(textinput.New())
		c.input.Prompt = "comment: "
		c.input.SetWidth(m.width - len(c.input.Prompt) - 1)
		if at := m.commentAt(m.details()[c.row].place); at >= 0 {
			c.input.SetValue(m.comments[at].Text)
		}
		c.input.Focus()
	case name == "enter":
		m.saveComment(*m.details()[c.row].place, strings.TrimSpace(c.input.Value()))
		m.commenting = nil
	case name == "esc" || name == "ctrl+c":
		m.commenting = nil
	case c.input != nil:
		m.writeComment(key)
	case name == "j" || name == "down":
		m.chooseLine(1)
	case name == "k" || name == "up":
		m.chooseLine(-1)
	}
}

func (m *model) writeComment(message tea.Msg) {
	if m.commenting != nil && m.commenting.input != nil {
		*m.commenting.input, _ = m.commenting.input.Update(message)
	}
}

// saveComment replaces the comment on a place. An empty text removes it.
func (m *model) saveComment(place staged.Comment, text string) {
	if at := m.commentAt(&place); at >= 0 {
		m.comments = slices.Delete(m.comments, at, at+1)
	}
	if text != "" {
		place.Text = text
		m.comments = append(m.comments, place)
	}
	m.detail, m.warnedOfComments = nil, false
}

func (m *model) sendComments() tea.Cmd {
	if len(m.comments) == 0 {
		m.message = "There is no comment to send. Press m to write one."
		return nil
	}
	m.decision = staged.Decision{Action: staged.Later, Comments: m.comments}
	return tea.Quit
}

func (m *model) commentFooter() string {
	if m.commenting.input != nil {
		return m.commenting.input.View()
	}
	return m.paint(line{text: "↑ ↓ choose a line  Enter write a comment  Esc back", tone: faint})
}
