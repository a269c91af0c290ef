package ui

import (
	"regexp"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"
)

// Tail is a writer that keeps only the end of a program's output.
type Tail struct {
	// Limit is how many bytes are kept.
	Limit int
	kept  []byte
}

func (t *Tail) Write(part []byte) (int, error) {
	t.kept = append(t.kept, part...)
	t.kept = t.kept[max(0, len(t.kept)-t.Limit):]
	return len(part), nil
}

var cursorMove = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[\d;]*[CGH]`) })

// String returns the kept output as plain text, without escape sequences. A sequence that moves the cursor becomes a space, as it
// separates two words. Of a line that was written over, as by a progress bar, only the last version is left.
func (t *Tail) String() string {
	text := cursorMove().ReplaceAllString(strings.ToValidUTF8(string(t.kept), ""), " ")
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		line = strings.TrimRight(ansi.Strip(line), "\r")
		lines[i] = line[strings.LastIndexByte(line, '\r')+1:]
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}
