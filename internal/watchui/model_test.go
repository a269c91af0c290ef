package watchui

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"agentbox/internal/activity"
	"agentbox/internal/approval"
	"agentbox/internal/state"
	"agentbox/launcher"
)

// fakeBoxes notes the commands that the screen runs.
type fakeBoxes struct{ commands []string }

func (f *fakeBoxes) run(input string, args ...string) tea.Cmd {
	f.commands = append(f.commands, strings.TrimSpace(strings.Join(args, " ")+" "+input))
	return nil
}
func (f *fakeBoxes) runOnTerminal(_ string, args ...string) tea.Cmd { return f.run("", args...) }
func (f *fakeBoxes) preview(context.Context, entry, bool)           {}

func live(name string, current activity.State, message string) entry {
	return entry{Status: launcher.Status{
		Identity: state.Identity{ID: "id-" + name, Name: name}, State: "detached", Activity: activity.Activity{State: current, Message: message},
	}}
}

// press types keys, in which a line break is Enter.
func press(m *model, keys string) {
	for _, key := range keys {
		if key == '\n' {
			m.Update(tea.KeyPressMsg{Code: tea.KeyEnter})
		} else {
			m.Update(tea.KeyPressMsg{Code: key, Text: string(key)})
		}
	}
}

func TestKeysGoToTheChosenBoxWhileTheListMoves(t *testing.T) {
	boxes := &fakeBoxes{}
	m := newModel(boxes, false)
	a, b := live("a", activity.Done, ""), live("b", activity.Working, "")
	m.Update(listed{entries: []entry{a, b}})
	press(m, "jx")
	m.Update(listed{entries: []entry{b, a}})
	press(m, "y"+"sgo on\n"+"\n"+"mn"+"Xy"+"cnew\n--fix it\n")
	want := []string{"stop id-b", "send id-b - go on", "attach id-b", "rm id-b", "start new --detach --prompt=--fix it"}
	if !slices.Equal(boxes.commands, want) {
		t.Errorf("got %q", boxes.commands)
	}
}

func TestARequestIsApprovedOnlyIfAllOfItShows(t *testing.T) {
	for command, want := range map[string][]string{
		"git push": {"gate approve 1", "gate deny 1"}, strings.Repeat("long ", 1000): {"gate deny 1"},
	} {
		boxes, asking := &fakeBoxes{}, live("a", activity.Waiting, "")
		asking.question = &approval.Request{}
		asking.question.ID, asking.question.Command = "1", command
		m := newModel(boxes, false)
		m.Update(listed{entries: []entry{asking}})
		press(m, "yn")
		if !slices.Equal(boxes.commands, want) {
			t.Errorf("%.20s: got %q", command, boxes.commands)
		}
	}
}

func TestTheScreenFitsAndObeysNothingOfABox(t *testing.T) {
	const hostile = "\x1b]52;c;eA==\a\x1b[2J\x1b[31mred\r\u009b2J"
	var entries []entry
	for _, name := range strings.Fields(strings.Repeat("a-long-name-for-a-branch-that-goes-on-and-on ", 40)) {
		entries = append(entries, live(name, activity.Waiting, strings.Repeat(hostile, 20)))
	}
	for _, window := range []tea.WindowSizeMsg{{Width: 80, Height: 24}, {Width: 200, Height: 50}, {Width: 10, Height: 2}} {
		for _, keys := range []string{"", "d", "?", "s"} {
			m := newModel(&fakeBoxes{}, true)
			m.Update(window)
			m.Update(listed{entries: entries})
			press(m, keys)
			m.Update(picture{box: m.chosen, isDiff: m.showingDiff, text: strings.Repeat(strings.Repeat(hostile, 50)+"\n", 100)})
			lines := strings.Split(m.View().Content, "\n")
			tooWide := slices.ContainsFunc(lines, func(line string) bool { return ansi.StringWidth(line) > window.Width })
			withoutColours := regexp.MustCompile(`\x1b\[[0-9;]*m`).ReplaceAllString(m.View().Content, "")
			if len(lines) != window.Height || tooWide || strings.ContainsAny(withoutColours, "\x1b\a\r\u009b") {
				t.Errorf("%+v after %q shows %q", window, keys, lines)
			}
		}
	}
}
