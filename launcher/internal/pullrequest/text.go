package pullrequest

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"agentbox/internal/boxgit"
	"agentbox/internal/git"
	"agentbox/internal/ui"
)

// This file puts a box's words into a request, where they are published under the user's name.

const (
	// maxBody is GitHub's limit, in characters. The others are in bytes.
	maxBody     = 65536
	maxTitle    = 200
	maxMessage  = 4 << 10
	maxMessages = 24 << 10
)

// prefixed starts each line of a text with a prefix. Control characters, which could end a line too, are spelled out.
func prefixed(prefix, text string) string {
	var lines strings.Builder
	for line := range strings.Lines(ui.Escape(text)) {
		lines.WriteString(strings.TrimRight(prefix+line, " \n") + "\n")
	}
	return lines.String()
}

// verbatim makes a text a block of code, in which nothing is a link, a mention or one of GitLab's quick actions.
// The block is indented, because a text could close a fence. It must follow a blank line, and no list.
func verbatim(text string) string { return prefixed("    ", text) }

// titleFrom takes the first commit's subject. A title cannot be verbatim, so a full-width at sign keeps it from mentioning anybody.
func titleFrom(messages []boxgit.Message) string {
	subject := cmp.Or(strings.TrimSpace(messages[0].Subject), "Commit "+git.ShortID(messages[0].Commit))
	return ui.Cut(strings.ReplaceAll(ui.EscapeLine(subject), "@", "＠"), maxTitle)
}

func describeCommits(messages []boxgit.Message) string {
	text := ui.Count(len(messages), "commit") + ":\n"
	for at, message := range messages {
		block := verbatim(ui.Cut(strings.TrimSpace(git.ShortID(message.Commit)+" "+message.Subject+"\n\n"+message.Body), maxMessage))
		if at > 0 && len(text)+len(block) > maxMessages {
			return text + fmt.Sprintf("\nAnd %d more.\n", len(messages)-at)
		}
		text += "\n" + block
	}
	return text
}

// section names a part of a description that agentbox writes, between two marks that the forge does not show.
type section string

const (
	commitsSection section = "commits"
	receiptSection section = "receipt"
)

func (s section) marks() (start, end string) {
	return "<!-- agentbox:" + string(s) + " -->", "<!-- /agentbox:" + string(s) + " -->"
}

// find returns where the section starts and ends, or nil. A mark counts only on a line of its own, where a box's words never are.
// If the user has deleted an end mark, the text after the lone start mark is theirs.
func (s section) find(body string) []int {
	start, end := s.marks()
	from := -1
	for _, at := range regexp.MustCompile(`(?m)^(`+start+`|`+end+`)\r?$`).FindAllStringSubmatchIndex(body, -1) {
		if body[at[2]:at[3]] == start {
			from = at[2]
		} else if from >= 0 {
			return []int{from, at[3]}
		}
	}
	return nil
}

func (s section) isIn(body string) bool { return s.find(body) != nil }

// set replaces the section or adds it at the end, and leaves all other text as it is. Content ends in a newline.
func (s section) set(body, content string) string {
	start, end := s.marks()
	text := start + "\n" + content + "\n" + end
	if at := s.find(body); at != nil {
		return body[:at[0]] + text + body[at[1]:]
	}
	if body == "" {
		return text
	}
	return body + "\n\n" + text
}

func (s section) remove(body string) string {
	if at := s.find(body); at != nil {
		return strings.TrimSuffix(body[:at[0]], "\n\n") + body[at[1]:]
	}
	return body
}
