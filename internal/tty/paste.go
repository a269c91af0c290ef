package tty

import (
	"regexp"
	"strings"
	"sync"
)

const (
	pasteMode  = "2004"
	pasteStart = "\x1b[200~"
	pasteEnd   = "\x1b[201~"
)

// pasteKey spells Ctrl-V: plainly, and in the keyboard protocols that agents turn on, where Caps Lock and Num Lock count too.
var pasteKey = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\x16|\x1b\[118;(5|69|133|197)(:1)?u|\x1b\[27;5;118~)$`)
})

// Pasting lets the owner of a Bridge replace what the user pastes. Each function may be nil, and returns the text that the program
// is to get instead, or "" to pass the input on as it is.
type Pasting struct {
	// Key is called when the user presses Ctrl-V in a program that knows of pastes.
	Key func() string
	// Text is called with text that has come all at once, as from a paste or a dragged file.
	Text func(text string) string
}

// rewrite takes what one read has returned. A paste that is split over several reads passes unchanged.
func (p Pasting) rewrite(input string, programKnowsPastes bool) string {
	if p.Key != nil && programKnowsPastes && pasteKey().MatchString(input) {
		if text := p.Key(); text != "" {
			return pasteStart + text + pasteEnd
		}
		return input
	}
	var start, end string
	if strings.HasPrefix(input, pasteStart) && strings.HasSuffix(input, pasteEnd) {
		start, end = pasteStart, pasteEnd
	}
	if p.Text == nil || len(input) < 2 {
		return input
	}
	if text := p.Text(input[len(start) : len(input)-len(end)]); text != "" {
		return start + text + end
	}
	return input
}
