package reviewui

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"

	"agentbox/internal/changes"
	"agentbox/internal/gateway"
	"agentbox/internal/staged"
)

const hostile = "\x1b]0;title\a\r\n\u202e漢"

// sample counts how often a diff is asked for.
func sample(files int, diffs *int) staged.Review {
	item := func(path string) staged.Item {
		return staged.Item{Path: path, Verb: changes.Added, Detail: func() (string, string) {
			*diffs++
			return "file 0644", "+" + hostile + "\u200b\n" + strings.Repeat("+line\n", 100) + "+" + strings.Repeat(" ", 300) + "the end\n"
		}}
	}
	review := staged.Review{
		Title: "npm install " + strings.Repeat(hostile, 40), Banner: "the command failed",
		Approval: "approve", Quitting: "abort", Partial: true, Repeatable: true,
		Items:  []staged.Item{item(hostile + strings.Repeat("long/", 50))},
		Groups: []staged.Group{{FileGroup: staged.FileGroup{Path: "node_modules"}}},
		Hosts: []staged.Host{
			{Destination: gateway.Destination{Host: "a.example"}, Class: staged.Blocked, Rule: "=a.example"},
			{Destination: gateway.Destination{Host: hostile}, Class: staged.Blocked},
		},
		Writes: []staged.Write{{Path: hostile}},
	}
	for i := range files {
		review.Groups[0].Items = append(review.Groups[0].Items, item(fmt.Sprint("node_modules/", i)))
	}
	return review
}

func drive(m *model, keys string) string {
	for key := range strings.FieldsSeq(keys) {
		m.press(key)
		m.View()
	}
	return ansi.Strip(m.View().Content)
}

func TestEveryScreenFitsAndIsOnlyText(t *testing.T) {
	keys := rapid.SampledFrom(strings.Fields("j k g G h l tab 1 2 3 J K ctrl+d ctrl+u pgdown pgup ] [ c ? space enter r n esc"))
	rapid.Check(t, func(t *rapid.T) {
		review := rapid.SampledFrom([]staged.Review{{}, sample(30, new(0))}).Draw(t, "review")
		sizes := []tea.WindowSizeMsg{{Width: 80, Height: 24}, {Width: 200, Height: 50}, {Width: 9, Height: 3}, {Width: 1, Height: 1}}
		size := rapid.SampledFrom(sizes).Draw(t, "size")
		m := newModel(review)
		m.Update(size)
		for _, key := range rapid.SliceOfN(keys, 1, 15).Draw(t, "keys") {
			lines := strings.Split(drive(m, key), "\n")
			raw := m.View().Content
			for _, line := range lines {
				if ansi.StringWidth(line) > size.Width || len(lines) != size.Height || strings.ContainsAny(raw, "\a\r\u202e") {
					t.Fatalf("%q", raw)
				}
			}
		}
	})
}

func TestNothingInADiffIsOutOfSight(t *testing.T) {
	m := newModel(sample(0, new(0)))
	for _, c := range [][2]string{{"", `+\x1b]0;title\a\r`}, {"", "<U+200B>"}, {strings.Repeat("pgdown ", 20), "the end"}} {
		if screen := drive(m, c[0]); !strings.Contains(screen, c[1]) {
			t.Errorf("no %q in\n%s", c[1], screen)
		}
	}
}

func TestOnlyTheSelectedFileIsRead(t *testing.T) {
	var diffs int
	if screen := drive(newModel(sample(100_000, &diffs)), "j enter G k J J"); diffs > 3 || !strings.Contains(screen, "100001 of 100002") {
		t.Errorf("%d diffs for\n%s", diffs, screen)
	}
}

func TestDecisions(t *testing.T) {
	for keys, want := range map[string]staged.Decision{
		"esc":                   {},
		"2 space q":             {Action: staged.Quit},
		"ctrl+c":                {Action: staged.Quit},
		"j enter j space a":     {Action: staged.Approve, Without: []string{"node_modules/0"}},
		"j space space a":       {Action: staged.Approve},
		"2 space j space r y":   {Action: staged.Repeat, Trusted: []string{"=a.example"}},
		"2 space r n":           {},
		"2 space a":             {},
		"l space h j space a y": {Action: staged.Approve, Trusted: []string{"=a.example"}, Without: []string{"node_modules"}},
	} {
		m := newModel(sample(3, new(0)))
		drive(m, keys)
		if !reflect.DeepEqual(m.decision, want) {
			t.Errorf("%s: got %+v", keys, m.decision)
		}
	}
}
