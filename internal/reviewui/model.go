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

// On returns the screen on these streams.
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
	// detail is the selected row's, wrapped to the screen. It is nil when it has to be made anew.
	detail []line
	scroll int

	without      changes.PathSet
	trusted      map[string]bool
	wholeCommand bool
	helping      bool
	// message lasts until the next key. With an action to confirm, it is a question.
	message    string
	confirming staged.Action
	decision   staged.Decision
}

func newModel(review staged.Review) *model {
	m := &model{
		Review: review, width: 80, height: 24, plain: os.Getenv("NO_COLOR") != "",
		opened: map[*staged.Group]bool{}, without: changes.PathSet{}, trusted: map[string]bool{},
	}
	m.listRows()
	return m
}

// listRows puts the unexpected first.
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

func (m *model) length() int { return [tabCount]int{len(m.rows), len(m.Hosts), len(m.Writes)}[m.tab] }

func (m *model) Init() tea.Cmd { return nil }

func (m *model) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	switch message := message.(type) {
	case tea.WindowSizeMsg:
		if message.Width > 0 && message.Height > 0 {
			m.width, m.height, m.detail = message.Width, message.Height, nil
		}
	case tea.KeyPressMsg:
		return m, m.press(message.String())
	}
	return m, nil
}

// press leaves Esc unbound, so that a reflex cannot end a review.
func (m *model) press(key string) tea.Cmd {
	confirming, helping := m.confirming, m.helping
	m.message, m.confirming, m.helping = "", staged.Later, false
	if confirming != staged.Later && key != "ctrl+c" {
		if key == "y" || key == "Y" || key == "enter" {
			return m.decide(confirming)
		}
		return nil
	}
	if helping && key != "ctrl+c" || m.move(key) {
		return nil
	}
	switch key {
	case "c":
		m.wholeCommand = !m.wholeCommand
	case "?":
		m.helping = true
	case "space":
		m.mark()
	case "enter":
		m.openGroup()
	case "r":
		m.askToRepeat()
	case "a":
		return m.approve()
	case "p":
		return m.decide(staged.Later)
	case "q", "ctrl+c":
		return m.decide(staged.Quit)
	}
	return nil
}

func (m *model) move(key string) bool {
	page := m.layout().list
	if m.tab == filesTab {
		page = m.layout().detail
	}
	half, at := max(1, page/2), m.cursors[m.tab].at
	if by, scrolls := map[string]int{"J": 1, "K": -1, "ctrl+d": half, "ctrl+u": -half, "ctrl+f": page, "pgdown": page, "ctrl+b": -page, "pgup": -page}[key]; scrolls {
		if m.tab == filesTab {
			m.scroll = max(0, min(m.scroll+by, len(m.details())-page))
		} else {
			m.selectLine(at + by)
		}
		return true
	}
	leap := m.layout().list
	if to, selects := map[string]int{"j": at + 1, "down": at + 1, "k": at - 1, "up": at - 1, "]": at + leap, "[": at - leap, "g": 0, "home": 0, "G": m.length(), "end": m.length()}[key]; selects {
		m.selectLine(to)
		return true
	}
	next, previous := (m.tab+1)%tabCount, (m.tab+tabCount-1)%tabCount
	tab, switches := map[string]int{"l": next, "right": next, "tab": next, "h": previous, "left": previous, "shift+tab": previous, "1": filesTab, "2": networkTab, "3": outsideTab}[key]
	if switches {
		m.tab, m.detail, m.scroll = tab, nil, 0
	}
	return switches
}

func (m *model) selectLine(at int) {
	m.cursors[m.tab].at, m.detail, m.scroll = max(0, min(at, m.length()-1)), nil, 0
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
		m.message = "No list can allow an address or a local host, or count under --strict."
	case !m.Partial:
		m.message = "A merge takes all of the branch."
	case m.rows[at].item != nil && m.rows[at].item.Refused:
		m.message = "This is never applied."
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
		m.confirming, m.message = staged.Repeat, "Add "+hosts+" to the project's list, and close? [y/n]"
	case len(m.trusted) == 0:
		m.confirming, m.message = staged.Repeat, "Drop this result, and run it again under the list? [y/n]"
	default:
		m.confirming, m.message = staged.Repeat, "Add "+hosts+" to .agentbox/allow, and run it again? [y/n]"
	}
}

func (m *model) approve() tea.Cmd {
	switch {
	case m.Approval == "":
		m.message = "This work is in your folder already."
	case !m.Partial:
		m.confirming, m.message = staged.Approve, "Merge this into your current branch? [y/n]"
	case !m.Observed && len(m.trusted) > 0 && m.Repeatable:
		m.confirming, m.message = staged.Approve, "This ran without the marked hosts. Allow them, and apply it as it is? [y/n]"
	default:
		return m.decide(staged.Approve)
	}
	return nil
}

func (m *model) decide(action staged.Action) tea.Cmd {
	m.decision = staged.Decision{Action: action}
	if action == staged.Approve || action == staged.Repeat {
		m.decision.Trusted, m.decision.Without = slices.Sorted(maps.Keys(m.trusted)), slices.Sorted(maps.Keys(m.without))
	}
	return tea.Quit
}
