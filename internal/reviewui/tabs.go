package reviewui

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"

	"agentbox/internal/changes"
	"agentbox/internal/staged"
	"agentbox/internal/ui"
)

func (m *model) emptyList() string {
	switch m.tab {
	case filesTab:
		return "No file changed."
	case networkTab:
		return cmp.Or(m.NetworkNote, "Nothing was contacted through the gateway.")
	}
	return cmp.Or(m.OutsideNote, "Nothing was written outside the project.")
}

// These tables give the tone of a host's class and of a diff line's first byte, and the letter of a change.
var (
	hostTones   = map[string]tone{staged.Blocked: bad, staged.Unexpected: doubtful}
	diffTones   = map[byte]tone{'+': good, '-': bad, '@': faint}
	verbLetters = map[string]string{changes.Added: "A ", changes.Modified: "M ", changes.Deleted: "D "}
)

func checkbox(on bool) string {
	if on {
		return "[x] "
	}
	return "[ ] "
}

// entry is one line of the current list, not yet escaped.
func (m *model) entry(at int) (mark, left, right string, t tone) {
	switch m.tab {
	case filesTab:
		return m.fileEntry(m.rows[at])
	case networkTab:
		host := m.Hosts[at]
		mark = "    "
		if host.Rule != "" {
			mark = checkbox(m.trusted[host.Rule])
		}
		right = ui.Count(host.Contacts, "contact") + ", " + ui.Size(host.Sent+host.Received)
		return mark, fmt.Sprintf("%-11s%s", host.Class, host), right, hostTones[host.Class]
	}
	write := m.Writes[at]
	if write.Expected != "" {
		return "", write.Path, write.Expected, faint
	}
	return "", write.Path, write.Type + " " + write.Mode + ", " + ui.Size(write.Bytes), bad
}

func (m *model) fileEntry(r row) (mark, left, right string, t tone) {
	out := m.without.Covering(r.path()) != "" || r.item != nil && r.item.Refused
	if m.Partial {
		mark = checkbox(!out)
	}
	switch {
	case r.item == nil:
		group := r.group
		arrow := "▸ "
		if m.opened[group] {
			arrow = "▾ "
		}
		left = arrow + group.Path + "/"
	case r.nested:
		left = "  " + verbLetters[r.item.Verb] + strings.TrimPrefix(r.item.Path, r.group.Path+"/")
	default:
		left = verbLetters[r.item.Verb] + r.item.Path
	}
	right, t = m.fileStatus(r, out)
	return mark, left, right, t
}

// fileStatus returns the text at the right end of a row of the Files tab. out is true if the row will not be applied.
func (m *model) fileStatus(r row, out bool) (string, tone) {
	switch {
	case out && (r.item == nil || !r.item.Refused):
		return "left out", faint
	case r.item == nil:
		return fmt.Sprintf("expected: +%d ~%d -%d, %s", r.group.Added, r.group.Modified, r.group.Deleted, ui.Size(r.group.Bytes)), normal
	case r.nested:
		return "", normal
	case r.group != nil:
		return "expected: " + r.group.What, normal
	case r.item.Note != "":
		return r.item.Note, bad
	case m.Partial:
		return "unexpected", doubtful
	}
	return "", normal
}

// details returns the lower pane's lines for the selected entry.
func (m *model) details() []line {
	if m.detail != nil || m.length() == 0 {
		return m.detail
	}
	add := func(t tone, format string, args ...any) {
		if text := fmt.Sprintf(format, args...); text != "" {
			m.detail = append(m.detail, m.wrap(visible(text), t)...)
		}
	}
	switch at := m.cursors[m.tab].at; {
	case m.tab == networkTab:
		host := m.Hosts[at]
		add(heading, "%s: %s; sent %s, received %s", host, host.Reason, ui.Size(host.Sent), ui.Size(host.Received))
		if host.Class == staged.Unexpected && m.Repeatable {
			add(normal, "Unless you trust it, approving runs the command again without it.")
		}
	case m.tab == outsideTab:
		add(heading, "%s", m.Writes[at].Path)
		add(normal, "Written in the container, and never copied to your machine. %s", m.OutsideNote)
	case m.rows[at].item == nil:
		group := m.rows[at].group
		add(heading, "%s/: %s", group.Path, group.What)
		add(normal, "%d added, %d modified, %d deleted. Enter lists them.", group.Added, group.Modified, group.Deleted)
	default:
		item := m.rows[at].item
		summary, hunks := item.Detail()
		add(heading, "%s", strings.TrimSuffix(item.Verb+" "+item.Path+": "+summary, ": "))
		add(bad, "%s", item.Note)
		numbers := lineNumbers{path: item.Path}
		for text := range strings.Lines(hunks) {
			text = strings.TrimSuffix(text, "\n")
			if text == "" {
				continue
			}
			first := len(m.detail)
			add(diffTones[text[0]], "%s", strings.ReplaceAll(text, "\t", "    "))
			m.detail[first].place = numbers.next(text)
			if at := m.commentAt(m.detail[first].place); at >= 0 {
				add(doubtful, "  ↳ %s", m.comments[at].Text)
			}
		}
	}
	return m.detail
}

// visible escapes text for the terminal, and spells out zero-width characters, in which a payload can hide.
func visible(text string) string {
	text = ui.EscapeLine(text)
	hidden := func(r rune) bool {
		return r > unicode.MaxASCII && unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Zl, unicode.Zp)
	}
	if !strings.ContainsFunc(text, hidden) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if hidden(r) {
			fmt.Fprintf(&out, "<%U>", r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
