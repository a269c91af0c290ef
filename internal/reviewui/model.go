// Package reviewui is the full-screen review of what a box did.
package reviewui

import (
	"context"
	"maps"
	"os"
	"slices"

	tea "charm.land/bubbletea/v2"

	"agentbox/internal/changes"
	"agentbox/internal/staged"
	"agentbox/internal/ui"
)

// On returns a review screen that uses these streams.
func On(streams ui.Streams) staged.Screen {
	return func(ctx context.Context, review staged.Review) (staged.Decision, error) {
		m := newModel(review)
		_, err := tea.NewProgram(m, tea.WithContext(ctx), tea.WithInput(streams.In), tea.WithOutput(streams.Out), tea.WithoutSignalHandler()).Run()
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return m.decision, err
	}
}

const (
	filesTab = iota
	networkTab
	outsideTab
	tabCount
)

// row is a line of the Files tab: an item, or a folder that sums up its items.
type row struct {
	item   *staged.Item
	group  *staged.Group
	nested bool
}

func (r row) path() string {
	if r.item != nil {
		return r.item.Path
	}
	return r.group.Path
}

// cursor is the selected line of a list, and the first on the screen.
type cursor struct{ at, top int }

type model struct {
	staged.Review
	width, height int
	plain         bool

	tab     int
	cursors [tabCount]cursor
	rows    []row
	opened  map[*staged.Group]bool
	// detail caches the lower pane's lines for the selected row, wrapped to the screen. It is nil if they must be computed again.
	detail []line
	scroll int

	without      changes.PathSet
	trusted      map[string]bool
	wholeCommand bool
	showingHelp  bool
	// message is shown until the next key. It is a question if confirming holds an action other than Later.
	message    string
	confirming staged.Action
	decision   staged.Decision

	comments         []staged.Comment
	warnedOfComments bool
	// commenting is nil unless the user is choosing a line, or writing a comment on one.
	commenting *commenting
}

func newModel(review staged.Review) *model {
	m := &model{
		Review: review, width: 80, height: 24, plain: os.Getenv("NO_COLOR") != "",
		opened: map[*staged.Group]bool{}, without: changes.PathSet{}, trusted: map[string]bool{},
	}
	m.listRows()
	return m
}

// listRows rebuilds the rows of the Files tab, with the unexpected changes first.
func (m *model) listRows() {
	m.rows = m.rows[:0]
	for i := range m.Items {
		m.rows = append(m.rows, row{item: &m.Items[i]})
	}
	for i := range m.Groups {
		group := &m.Groups[i]
		if len(group.Items) == 1 && group.Items[0].Path == group.Path {
			m.rows = append(m.rows, row{item: &group.Items[0], group: group})
			continue
		}
		m.rows = append(m.rows, row{group: group})
		if m.opened[group] {
			for j := range group.Items {
				m.rows = append(m.rows, row{item: &group.Items[j], group: group, nested: true})
			}
		}
	}
}

// length returns the number of lines in the current tab's list.
func (m *model) length() int {
	switch m.tab {
	case filesTab:
		return len(m.rows)
	case networkTab:
		return len(m.Hosts)
	}
	return len(m.Writes)
}

func (m *model) Init() tea.Cmd { return nil }

func (m *model) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	switch message := message.(type) {
	case tea.WindowSizeMsg:
		if message.Width > 0 && message.Height > 0 {
			m.width, m.height = message.Width, message.Height
			m.detail = nil
		}
	case tea.PasteMsg:
		m.writeComment(message)
	case tea.KeyPressMsg:
		if m.commenting != nil {
			m.pressWhileCommenting(message)
			return m, nil
		}
		return m, m.press(message.String())
	}
	return m, nil
}

// press handles one key. Esc is not bound, so that a reflex cannot end a review.
func (m *model) press(key string) tea.Cmd {
	confirming, showingHelp := m.confirming, m.showingHelp
	m.message = ""
	m.confirming = staged.Later
	m.showingHelp = false
	if confirming != staged.Later && key != "ctrl+c" {
		if key == "y" || key == "Y" || key == "enter" {
			return m.decide(confirming)
		}
		return nil
	}
	if showingHelp && key != "ctrl+c" {
		return nil
	}
	switch key {
	case "c":
		m.wholeCommand = !m.wholeCommand
	case "?":
		m.showingHelp = true
	case "space":
		m.mark()
	case "enter":
		m.openGroup()
	case "r":
		m.askToRepeat()
	case "m":
		m.beginCommenting()
	case "s":
		return m.sendComments()
	case "a", "p", "q", "ctrl+c":
		return m.leave(key)
	default:
		m.move(key)
	}
	return nil
}

// leave handles the keys that end a review. The first of them only warns, if comments would be lost.
func (m *model) leave(key string) tea.Cmd {
	switch {
	case len(m.comments) > 0 && !m.warnedOfComments:
		m.warnedOfComments = true
		m.message = "Your comments are not sent yet. Press s to send them, or the same key to drop them."
		return nil
	case key == "a":
		return m.approve()
	case key == "p":
		return m.decide(staged.Later)
	}
	return m.decide(staged.Quit)
}

// move handles the keys that scroll, select a line or switch tabs. It ignores any other key.
func (m *model) move(key string) {
	at := m.cursors[m.tab].at
	page := m.pageHeight()
	switch key {
	case "J":
		m.scrollBy(1)
	case "K":
		m.scrollBy(-1)
	case "ctrl+d":
		m.scrollBy(max(1, page/2))
	case "ctrl+u":
		m.scrollBy(-max(1, page/2))
	case "ctrl+f", "pgdown":
		m.scrollBy(page)
	case "ctrl+b", "pgup":
		m.scrollBy(-page)
	case "j", "down":
		m.selectLine(at + 1)
	case "k", "up":
		m.selectLine(at - 1)
	case "]":
		m.selectLine(at + m.layout().list)
	case "[":
		m.selectLine(at - m.layout().list)
	case "g", "home":
		m.selectLine(0)
	case "G", "end":
		m.selectLine(m.length())
	case "l", "right", "tab":
		m.selectTab((m.tab + 1) % tabCount)
	case "h", "left", "shift+tab":
		m.selectTab((m.tab + tabCount - 1) % tabCount)
	case "1", "2", "3":
		m.selectTab(int(key[0] - '1'))
	}
}

// pageHeight returns the height of the pane that scrolls: the diff on the Files tab, and the list on the others.
func (m *model) pageHeight() int {
	if m.tab == filesTab {
		return m.layout().detail
	}
	return m.layout().list
}

func (m *model) scrollBy(lines int) {
	if m.tab == filesTab {
		m.scroll = max(0, min(m.scroll+lines, len(m.details())-m.pageHeight()))
	} else {
		m.selectLine(m.cursors[m.tab].at + lines)
	}
}

func (m *model) selectTab(tab int) {
	m.tab = tab
	m.resetDetail()
}

func (m *model) selectLine(at int) {
	m.cursors[m.tab].at = max(0, min(at, m.length()-1))
	m.resetDetail()
}

func (m *model) resetDetail() {
	m.detail = nil
	m.scroll = 0
}

func (m *model) openGroup() {
	if m.tab != filesTab || len(m.rows) == 0 {
		return
	}
	if selected := m.rows[m.cursors[filesTab].at]; selected.item == nil || selected.nested {
		m.opened[selected.group] = !m.opened[selected.group]
		m.listRows()
		m.selectLine(slices.Index(m.rows, row{group: selected.group}))
	}
}

// mark handles Space, which leaves the selected file out or trusts the selected host. If neither is possible, it says why.
func (m *model) mark() {
	switch at := m.cursors[m.tab].at; {
	case m.length() == 0:
	case m.tab == outsideTab:
		m.message = "These are never copied to your machine."
	case m.tab == networkTab && m.Hosts[at].Rule != "":
		toggle(m.trusted, m.Hosts[at].Rule)
	case m.tab == networkTab && (m.Hosts[at].Class == staged.Allowed || m.Hosts[at].Class == staged.Registry):
		m.message = "This host is allowed already."
	case m.tab == networkTab:
		m.message = "An allowlist cannot allow an IP address or a local host, and --strict ignores allowlists."
	case !m.Partial:
		m.message = "A merge takes the whole branch, so you cannot leave files out."
	case m.rows[at].item != nil && m.rows[at].item.Refused:
		m.message = "agentbox never applies this file."
	case !slices.Contains([]string{"", m.rows[at].path()}, m.without.Covering(m.rows[at].path())):
		m.message = "Its whole folder is left out."
	default:
		toggle(m.without, m.rows[at].path())
	}
}

func toggle(set map[string]bool, key string) {
	if set[key] {
		delete(set, key)
	} else {
		set[key] = true
	}
}

func (m *model) askToRepeat() {
	switch hosts := ui.Count(len(m.trusted), "host"); {
	case !m.Repeatable && len(m.trusted) == 0:
		m.message = "This cannot be run again. Mark hosts with Space to allow them from now on."
	case !m.Repeatable:
		m.confirm(staged.Repeat, "Add "+hosts+" to the project's allowlist, and close? [y/n]")
	case len(m.trusted) == 0:
		m.confirm(staged.Repeat, "Drop this result, and run the command again with only the allowed hosts? [y/n]")
	default:
		m.confirm(staged.Repeat, "Add "+hosts+" to .agentbox/allow, and run it again? [y/n]")
	}
}

// confirm asks a question. If the next key is a yes, the review ends with action.
func (m *model) confirm(action staged.Action, question string) {
	m.confirming = action
	m.message = question
}

func (m *model) approve() tea.Cmd {
	switch {
	case m.Approval == "":
		m.message = "This work is in your folder already."
	case !m.Partial:
		m.confirm(staged.Approve, "Merge this into your current branch? [y/n]")
	case !m.Observed && len(m.trusted) > 0 && m.Repeatable:
		m.confirm(staged.Approve, "This ran without the marked hosts. Allow them, and apply it as it is? [y/n]")
	default:
		return m.decide(staged.Approve)
	}
	return nil
}

func (m *model) decide(action staged.Action) tea.Cmd {
	m.decision = staged.Decision{Action: action}
	if action == staged.Approve || action == staged.Repeat {
		m.decision.Trusted = slices.Sorted(maps.Keys(m.trusted))
		m.decision.Without = slices.Sorted(maps.Keys(m.without))
	}
	return tea.Quit
}
