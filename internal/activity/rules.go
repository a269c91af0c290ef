package activity

import (
	"cmp"
	"regexp"
	"strings"
	"unicode"
)

// Rules are regular expressions for an agent's screen. docs/agent-files.md describes them for users. An empty one never matches.
type Rules struct {
	// Dialog matches while the agent waits for an answer, and Busy while it works.
	Dialog string `toml:"dialog"`
	Busy   string `toml:"busy"`
	// Began narrows Busy to the work of a turn, for an agent that also looks busy at other times.
	Began string `toml:"began"`
	// Input matches when typed text would go into the agent's next prompt.
	Input string `toml:"input"`
	// Entry matches the start of each entry of the conversation. The last entry above Input tells how a turn has ended, if
	// Interrupted, Failed or Finished matches that entry. Their first group is the message.
	Entry       string `toml:"entry"`
	Interrupted string `toml:"interrupted"`
	Failed      string `toml:"failed"`
	Finished    string `toml:"finished"`
}

// Screen is what an agent shows.
type Screen struct {
	Title, Text string
}

// screenReader holds compiled Rules.
type screenReader struct {
	dialog, busy, began, input, entry, interrupted, failed, finished *regexp.Regexp
}

func newScreenReader(rules Rules) screenReader {
	compile := func(pattern string) *regexp.Regexp {
		if pattern == "" {
			pattern = `\z.`
		}
		return regexp.MustCompile("(?m)" + pattern)
	}
	return screenReader{
		dialog: compile(rules.Dialog), busy: compile(rules.Busy), began: compile(cmp.Or(rules.Began, rules.Busy)), input: compile(rules.Input),
		entry: compile(rules.Entry), interrupted: compile(rules.Interrupted), failed: compile(rules.Failed), finished: compile(rules.Finished),
	}
}

// view is what the rules make of one screen.
type view struct {
	dialog, busy, began bool
	// idle is true if the agent shows the place for a prompt, and neither of the above.
	idle bool
	// question is the dialog's text, and conversation is the text above the place for a prompt.
	question, conversation string
}

// read shows the rules the title as a first line, and then the screen's lines without their trailing spaces.
// Hard spaces become plain ones, and the invisible marks that choose a symbol's style are left out.
func (r screenReader) read(screen Screen) view {
	lines := []string{screen.Title}
	for line := range strings.Lines(strings.TrimRightFunc(screen.Text, unicode.IsSpace)) {
		lines = append(lines, strings.TrimRightFunc(line, unicode.IsSpace))
	}
	text := strings.NewReplacer("\u00a0", " ", "\ufe0e", "", "\ufe0f", "").Replace(strings.Join(lines, "\n"))
	if match := r.dialog.FindStringSubmatch(text); match != nil {
		return view{dialog: true, question: messageOf(match)}
	}
	if r.busy.MatchString(text) {
		return view{busy: true, began: r.began.MatchString(text)}
	}
	if at := r.input.FindStringIndex(text); at != nil {
		return view{idle: true, conversation: text[:at[0]]}
	}
	return view{}
}

// ending returns the end of a turn that the conversation's last entry shows, or the zero Event.
func (r screenReader) ending(conversation string) Event {
	entries := r.entry.FindAllStringIndex(conversation, -1)
	if len(entries) == 0 {
		return Event{}
	}
	last := conversation[entries[len(entries)-1][0]:]
	if r.interrupted.MatchString(last) {
		return interruption
	}
	if match := r.failed.FindStringSubmatch(last); match != nil {
		return Event{Kind: Errored, Text: messageOf(match)}
	}
	if match := r.finished.FindStringSubmatch(last); match != nil {
		return Event{Kind: Finished, Text: messageOf(match)}
	}
	return Event{}
}

// messageOf returns the first group that has matched, or else the whole match.
func messageOf(match []string) string {
	for _, group := range match[1:] {
		if group != "" {
			return Words(group)
		}
	}
	return Words(match[0])
}

// Words returns a screen's text as one line, without its frames.
func Words(text string) string {
	isFrame := func(r rune) bool { return unicode.IsSpace(r) || r >= '─' && r <= '▟' }
	return strings.Join(strings.FieldsFunc(text, isFrame), " ")
}
