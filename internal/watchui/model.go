package watchui

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"

	"agentbox/internal/state"
	"agentbox/internal/ui"
)

type model struct {
	boxes         boxes
	width, height int
	// all shows each box's project, and plain leaves out the colours.
	all, plain bool

	entries []entry
	// chosen is the id of the box that the keys act on. It stays when the list's order changes.
	chosen string
	top    int

	showingDiff bool
	scroll      int
	picture     picture
	// previewing says what the running preview is of, and endPreview ends it.
	previewing string
	endPreview func()

	// report is shown until the next key. question is nil unless the last line asks for something.
	report   report
	question *question
}

// question asks for a line of text or, without input, for a yes.
type question struct {
	label  string
	input  *textinput.Model
	answer func(text string) tea.Cmd
}

// tick is the message that makes the ages current.
type tick struct{}

func newModel(boxes boxes, all bool) *model {
	return &model{boxes: boxes, all: all, width: 80, height: 24, plain: os.Getenv("NO_COLOR") != "", endPreview: func() {}}
}

func (m *model) Init() tea.Cmd { return m.nextTick() }

func (m *model) nextTick() tea.Cmd {
	return tea.Tick(2*time.Second, func(time.Time) tea.Msg { return tick{} })
}

func (m *model) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	var command tea.Cmd
	switch message := message.(type) {
	case tea.WindowSizeMsg:
		if message.Width > 0 && message.Height > 0 {
			m.width, m.height = message.Width, message.Height
		}
	case tick:
		command = m.nextTick()
	case listed:
		m.takeList(message)
	case picture:
		if message.box == m.chosen && message.isDiff == m.showingDiff {
			m.picture = message
		}
	case report:
		m.report = message
	case tea.PasteMsg:
		if m.question != nil && m.question.input != nil {
			*m.question.input, _ = m.question.input.Update(message)
		}
	case tea.KeyPressMsg:
		m.report = report{}
		command = m.press(message)
	}
	m.keepPreviewing()
	return m, command
}

func (m *model) takeList(list listed) {
	at := m.index()
	m.entries = list.entries
	if list.err != nil {
		m.report = report{text: list.err.Error(), failed: true}
	}
	if m.index() < 0 {
		m.choose(at)
	}
}

func (m *model) index() int {
	return slices.IndexFunc(m.entries, func(e entry) bool { return e.ID == m.chosen })
}

func (m *model) choose(at int) {
	m.chosen, m.scroll = "", 0
	if len(m.entries) > 0 {
		m.chosen = m.entries[max(0, min(at, len(m.entries)-1))].ID
	}
}

// keepPreviewing starts another preview when the chosen box, or what there is to show of it, has changed.
func (m *model) keepPreviewing() {
	var of entry
	if at := m.index(); at >= 0 {
		of = m.entries[at]
	}
	wanted := fmt.Sprint(of.ID, of.IsLive(), of.Started)
	if m.showingDiff {
		wanted = fmt.Sprint(of.ID, of.Ahead, of.Changed, of.Activity.Since)
	}
	if wanted == m.previewing {
		return
	}
	m.endPreview()
	ctx, cancel := context.WithCancel(context.Background())
	m.previewing, m.endPreview = wanted, cancel
	if m.picture.box != of.ID || m.picture.isDiff != m.showingDiff {
		m.picture = picture{}
	}
	if of.ID != "" {
		go m.boxes.preview(ctx, of, m.showingDiff)
	}
}

func (m *model) press(key tea.KeyPressMsg) tea.Cmd {
	if m.question != nil {
		return m.answer(key)
	}
	switch key.String() {
	case "q", "ctrl+c":
		return tea.Quit
	case "j", "down":
		m.choose(m.index() + 1)
	case "k", "up":
		m.choose(m.index() - 1)
	case "g", "home":
		m.choose(0)
	case "d", "tab":
		m.showingDiff, m.scroll = !m.showingDiff, 0
	case "J", "pgdown":
		m.scroll += m.height / 3
	case "K", "pgup":
		m.scroll = max(0, m.scroll-m.height/3)
	case "c":
		m.askForNewBox()
	case "?":
		m.report = report{text: help}
	default:
		if at := m.index(); at >= 0 {
			return m.act(key.String(), m.entries[at])
		}
	}
	return nil
}

// act handles the keys that do something to a box. A question names the box, and its answer goes to that box whatever the list does meanwhile.
func (m *model) act(key string, box entry) tea.Cmd {
	name := ui.EscapeLine(box.Name)
	switch {
	case key == "x" && box.task != "":
		m.confirm("Cancel the task on "+name+"?", "task", "cancel", box.task)
	case box.State == queued:
		m.report = report{text: "This task has not started yet. Press x to cancel it."}
	case key == "enter" && !box.IsLive() && box.Kind == state.Worktree:
		return m.boxes.runOnTerminal(box.Project, "start", box.Name)
	case key == "enter":
		return m.boxes.runOnTerminal("", "attach", box.ID)
	case key == "s":
		m.ask("to "+name+": ", func(text string) tea.Cmd { return m.run("Sending…", text, "send", box.ID, "-") })
	case key == "y" && box.question != nil && !m.showsWhole(box):
		m.report = report{text: "The request does not fit here. Read it with `agentbox gate pending`, or enlarge the window.", failed: true}
	case key == "y" && box.question != nil:
		return m.run("", "", "gate", "approve", box.question.ID)
	case key == "n" && box.question != nil:
		return m.run("", "", "gate", "deny", box.question.ID)
	case key == "r":
		return m.boxes.runOnTerminal("", "review", box.ID)
	case key == "m":
		m.confirm("Merge "+name+" into your current branch?", "merge", box.ID)
	case key == "x":
		m.confirm("Stop "+name+"? Its work is kept.", "stop", box.ID)
	case key == "X":
		m.confirm("Remove "+name+"? That is refused if work would be lost.", "rm", box.ID)
	}
	return nil
}

func (m *model) run(meanwhile, input string, args ...string) tea.Cmd {
	m.report = report{text: meanwhile}
	return m.boxes.run(input, args...)
}

func (m *model) askForNewBox() {
	m.ask("new branch: ", func(branch string) tea.Cmd {
		if strings.HasPrefix(branch, "-") {
			m.report = report{text: "A branch's name cannot start with a dash.", failed: true}
			return nil
		}
		m.ask("prompt for "+ui.EscapeLine(branch)+": ", func(prompt string) tea.Cmd {
			// It gets the terminal, since a launch may have questions, and a first one shows a long build.
			return m.boxes.runOnTerminal("", "start", branch, "--detach", "--prompt="+prompt)
		})
		return nil
	})
}

func (m *model) confirm(label string, args ...string) {
	m.question = &question{label: label + " [y/n]", answer: func(string) tea.Cmd { return m.run("Working…", "", args...) }}
}

func (m *model) ask(label string, answer func(text string) tea.Cmd) {
	input := textinput.New()
	input.Prompt = label
	input.SetWidth(max(10, m.width-len(label)-1))
	input.Focus()
	m.question = &question{input: &input, answer: answer}
}

func (m *model) answer(key tea.KeyPressMsg) tea.Cmd {
	q, name := m.question, key.String()
	if q.input != nil && name != "enter" && name != "esc" && name != "ctrl+c" {
		*q.input, _ = q.input.Update(key)
		return nil
	}
	m.question = nil
	switch {
	case q.input == nil && name == "y":
		return q.answer("")
	case q.input != nil && name == "enter" && strings.TrimSpace(q.input.Value()) != "":
		return q.answer(strings.TrimSpace(q.input.Value()))
	}
	return nil
}

const help = `↑ ↓ j k  choose a box        Enter  join it; Ctrl-^ then d comes back here
d  its diff or its screen     J K    scroll the diff
s  send it a prompt           y n    answer the gate
c  start a box on a prompt    r m    review it, merge it
x  stop it                    X      remove it`
