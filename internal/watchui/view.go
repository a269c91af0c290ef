package watchui

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"agentbox/internal/activity"
	"agentbox/internal/lists"
	"agentbox/internal/supervisor"
	"agentbox/internal/ui"
)

const (
	// From sideBySide columns on, the preview is beside the list, which then has listWidth columns. In a narrower window it is below.
	sideBySide = 130
	listWidth  = 58
)

var (
	marks       = map[activity.State]string{activity.Waiting: "!", activity.Failed: "✗", activity.Done: "✓", activity.Working: "●"}
	colours     = map[activity.State]ansi.BasicColor{activity.Waiting: lipgloss.Yellow, activity.Failed: lipgloss.Red, activity.Done: lipgloss.Green}
	diffColours = map[byte]ansi.BasicColor{'+': lipgloss.Green, '-': lipgloss.Red, '@': lipgloss.Cyan}
	faint       = lipgloss.NewStyle().Faint(true)
)

func (m *model) coloured(colour ansi.BasicColor) lipgloss.Style {
	if m.plain || colour == 0 {
		return lipgloss.NewStyle()
	}
	return lipgloss.NewStyle().Foreground(colour)
}

// fit cuts or pads a text to a number of columns.
func fit(text string, columns int) string {
	text = ansi.Truncate(text, columns, "…")
	return text + strings.Repeat(" ", max(0, columns-ansi.StringWidth(text)))
}

// size is a number of columns and rows.
type size struct{ columns, rows int }

// panes gives the sizes of the list and the preview, between a header line and the footer.
func (m *model) panes() (list, preview size) {
	rows := max(2, m.height-1-len(m.footer()))
	if m.width >= sideBySide {
		return size{listWidth, rows}, size{m.width - listWidth - 3, rows}
	}
	list = size{m.width, max(1, min(len(m.entries), rows/2))}
	return list, size{m.width, rows - list.rows}
}

func (m *model) View() tea.View {
	listSize, previewSize := m.panes()
	list, preview := m.list(listSize), m.preview(previewSize)
	body := slices.Concat(list, preview)
	if m.width >= sideBySide {
		body = list
		for i := range body {
			body[i] = fit(list[i], listWidth) + faint.Render(" │ ") + preview[i]
		}
	}
	summary := m.summary()
	screen := slices.Concat([]string{lipgloss.NewStyle().Bold(true).Render(summary)}, body, m.footer())
	screen = lists.Map(screen[:min(len(screen), m.height)], func(line string) string { return ansi.Truncate(line, m.width, "") })
	view := tea.NewView(strings.Join(screen, "\n"))
	view.AltScreen, view.WindowTitle = true, summary
	return view
}

func (m *model) summary() string {
	counts := map[string]int{}
	var words []string
	for _, e := range m.entries {
		word := e.word()
		if !e.IsLive() && e.State != queued {
			word = "ended"
		}
		words = lists.Union(words, word)
		counts[word]++
	}
	counted := lists.Map(words, func(word string) string { return fmt.Sprint(counts[word], " ", word) })
	return "agentbox: " + cmp.Or(strings.Join(counted, ", "), "no boxes")
}

// word is the entry's activity or, if there is no session and nothing has failed, its state.
func (e entry) word() string {
	if e.IsLive() || e.State != queued && e.Activity.State == activity.Failed {
		return string(e.Activity.State)
	}
	return e.State
}

func (m *model) nameOf(e entry) string {
	if m.all {
		return ui.EscapeLine(filepath.Base(e.Project) + ":" + e.Name)
	}
	return ui.EscapeLine(e.Name)
}

// work sums up the commits, the changed files and the ports.
func (e entry) work() string {
	var parts []string
	if e.Ahead > 0 {
		parts = append(parts, fmt.Sprint("↑", e.Ahead))
	}
	if e.Changed > 0 {
		parts = append(parts, fmt.Sprint("±", e.Changed))
	}
	if e.Ports != nil {
		parts = append(parts, ":"+supervisor.DescribePorts(e.Ports))
	}
	return strings.Join(parts, " ")
}

func (m *model) list(pane size) []string {
	lines := make([]string, pane.rows)
	if len(m.entries) == 0 {
		lines[0] = faint.Render("  Press c to start a box on a prompt.")
		return lines
	}
	var nameWidth, workWidth int
	for _, e := range m.entries {
		nameWidth, workWidth = max(nameWidth, ansi.StringWidth(m.nameOf(e))), max(workWidth, ansi.StringWidth(e.work()))
	}
	at := m.index()
	m.top = max(0, min(m.top, at, len(m.entries)-pane.rows), at-pane.rows+1)
	for i, e := range m.entries[m.top:min(len(m.entries), m.top+pane.rows)] {
		pointer, mark, since, style := " ", " ", "", faint
		if e.word() == string(e.Activity.State) {
			mark, style = cmp.Or(marks[e.Activity.State], "?"), m.coloured(colours[e.Activity.State])
		}
		if !e.Activity.Since.IsZero() {
			since = ui.Age(e.Activity.Since)
		}
		if e.ID == m.chosen {
			pointer, style = ">", style.Reverse(true)
		}
		text := fmt.Sprintf("%s %s %s  %-7s %3s  %s  %s", pointer, mark, fit(m.nameOf(e), min(nameWidth, pane.columns/3)), e.word(), since,
			fit(e.work(), min(workWidth, 16)), e.Activity.Line(pane.columns))
		lines[i] = style.Render(fit(text, pane.columns))
	}
	return lines
}

func (m *model) preview(pane size) []string {
	at := m.index()
	if at < 0 {
		return make([]string, pane.rows)
	}
	e := m.entries[at]
	label := "─ " + m.nameOf(e) + " · " + ui.EscapeLine(e.Agent) + " · " + e.State + " "
	if m.showingDiff {
		label += "· diff "
	}
	lines := []string{faint.Render(ansi.Truncate(label+strings.Repeat("─", pane.columns), pane.columns, ""))}
	room := pane.rows - 1
	switch {
	case e.question != nil:
		lines = append(lines, lists.Map(questionLines(e, pane.columns), func(line string) string { return m.coloured(lipgloss.Yellow).Render(line) })...)
	case m.showingDiff:
		lines = append(lines, m.diffLines(room)...)
	default:
		lines = append(lines, m.screenLines(room)...)
	}
	return append(lines, make([]string, pane.rows)...)[:pane.rows]
}

func questionLines(e entry, columns int) []string {
	text := fmt.Sprintf("The gate asks: %s\n%s\n\ny approves, n denies", ui.EscapeLine(e.question.Command), ui.Escape(e.question.Reason))
	return strings.Split(ansi.Hardwrap(text, columns, true), "\n")
}

// showsWhole reports whether all of a box's question is on the screen.
func (m *model) showsWhole(e entry) bool {
	_, pane := m.panes()
	return len(questionLines(e, pane.columns)) < pane.rows
}

func (m *model) diffLines(room int) []string {
	lines := strings.Split(cmp.Or(strings.TrimRight(m.picture.text, "\n"), " "), "\n")
	m.scroll = max(0, min(m.scroll, len(lines)-room))
	return lists.Map(lines[m.scroll:min(len(lines), m.scroll+room)], func(line string) string {
		return m.coloured(diffColours[(line + " ")[0]]).Render(ui.EscapeInvisible(ui.EscapeLine(strings.ReplaceAll(line, "\t", "    "))))
	})
}

// screenLines returns the end of a screen or a conversation. It closes up empty lines, since an agent's prompt may be far below its words.
func (m *model) screenLines(room int) (lines []string) {
	all := strings.Split(m.picture.text, "\n")
	wasEmpty := true
	for _, line := range slices.Backward(all[max(0, len(all)-1000):]) {
		isEmpty := strings.TrimSpace(ansi.Strip(line)) == ""
		if len(lines) < room && (!isEmpty || !wasEmpty) {
			lines = append(lines, onlyColours(line, m.plain))
		}
		wasEmpty = isEmpty
	}
	slices.Reverse(lines)
	return lines
}

var colourSequence = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-9;:]{0,60}m`) })

// onlyColours keeps a line's text and colours, and nothing else that a terminal would obey.
func onlyColours(line string, plain bool) string {
	line = line[:min(len(line), 16<<10)]
	sequences := colourSequence().FindAllString(line, -1)
	var kept strings.Builder
	for i, text := range colourSequence().Split(line, -1) {
		kept.WriteString(ui.EscapeLine(ansi.Strip(text)))
		if i < len(sequences) && !plain {
			kept.WriteString(sequences[i])
		}
	}
	return kept.String() + ansi.ResetStyle
}

func (m *model) footer() []string {
	const maxReport = 6
	switch q := m.question; {
	case q != nil && q.input != nil:
		return []string{q.input.View()}
	case q != nil:
		return []string{m.coloured(lipgloss.Yellow).Render(q.label)}
	case strings.TrimSpace(m.report.text) == "":
		return []string{faint.Render("Enter join  s send  c new  d diff  r review  m merge  x stop  ? keys  q quit")}
	}
	lines := strings.Split(ansi.Wrap(ui.Escape(strings.TrimSpace(m.report.text)), m.width, ""), "\n")
	style := lipgloss.NewStyle()
	if m.report.failed {
		style = m.coloured(lipgloss.Red)
	}
	return lists.Map(lines[max(0, len(lines)-maxReport):], func(line string) string { return style.Render(line) })
}
