package tty

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// trackedModes are the private modes that make a shell hard to use when a program leaves them
// changed: cursor keys, the cursor, the alternate screen, mouse, focus, paste and held output.
var trackedModes = strings.Fields("1 25 47 1047 1049 1000 1002 1003 1004 1005 1006 1015 2004 2026 2031")

const (
	cursorMode     = "25" // the only one that is on by default
	maxSequence    = 64
	maxKeyboardLog = 16
)

// Modes follows a program's output to know which terminal modes it has changed.
type Modes struct {
	mu      sync.Mutex
	partial []byte
	// unfinished is true if the output so far ends within a character or a sequence that has a text, such as a title.
	unfinished bool
	changed    []string
	keyboard   []string
	// otherKeys is xterm's modifyOtherKeys sequence, while that is on.
	otherKeys string
}

// Observe takes the next part of the output.
func (m *Modes) Observe(output []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unfinished = endsUnfinished(output, m.unfinished)
	if len(m.partial) > 0 {
		output = append(m.partial, output...)
		m.partial = nil
	}
	for {
		start := bytes.IndexByte(output, 0x1b)
		if start < 0 {
			return
		}
		parameters, isControl := bytes.CutPrefix(output[start+1:], []byte("["))
		rest := bytes.TrimLeft(parameters, "0123456789;?<>")
		switch {
		case len(rest) == 0:
			if len(output)-start <= maxSequence {
				m.partial = bytes.Clone(output[start:])
			}
			return
		case isControl && len(parameters)-len(rest) <= maxSequence:
			m.apply(string(parameters[:len(parameters)-len(rest)]), rest[0])
		}
		output = rest
	}
}

func (m *Modes) apply(parameters string, final byte) {
	switch {
	case strings.HasPrefix(parameters, "?") && (final == 'h' || final == 'l'):
		for mode := range strings.SplitSeq(parameters[1:], ";") {
			m.changed = slices.DeleteFunc(m.changed, func(other string) bool { return other == mode })
			if slices.Contains(trackedModes, mode) && (final == 'h') != (mode == cursorMode) {
				m.changed = append(m.changed, mode)
			}
		}
	case strings.HasPrefix(parameters, ">") && final == 'u' && len(m.keyboard) < maxKeyboardLog:
		m.keyboard = append(m.keyboard, parameters)
	case strings.HasPrefix(parameters, "<") && final == 'u':
		m.keyboard = m.keyboard[:max(0, len(m.keyboard)-1)]
	case (parameters == ">4;1" || parameters == ">4;2") && final == 'm':
		m.otherKeys = "\x1b[" + parameters + "m"
	case strings.HasPrefix(parameters, ">4") && final == 'm':
		m.otherKeys = ""
	}
}

// endsUnfinished says whether output ends within a character, or within a sequence that has a text. It is told whether output began so.
func endsUnfinished(output []byte, began bool) bool {
	if last, _ := utf8.DecodeLastRune(output); last == utf8.RuneError && len(output) > 0 {
		return true
	}
	at := bytes.LastIndexAny(output, "\x1b\a\n")
	if at < 0 {
		return began && (len(output) == 0 || utf8.RuneStart(output[0]))
	}
	return output[at] == 0x1b && at+1 < len(output) && strings.IndexByte("]P_", output[at+1]) >= 0
}

// InSequence reports whether anything that is added to the output now would spoil what the program has begun to write.
func (m *Modes) InSequence() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.unfinished || len(m.partial) > 0
}

// Paste returns the keys with which a terminal would paste text into the program. It drops the control characters, which could end
// the paste and turn the rest into keys.
func (m *Modes) Paste(text string) []byte {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
	if !m.isChanged(pasteMode) { // each line break would be an Enter
		return []byte(strings.ReplaceAll(text, "\n", " "))
	}
	return []byte(pasteStart + text + pasteEnd)
}

func (m *Modes) isChanged(mode string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Contains(m.changed, mode)
}

// Sequences returns what sets the changed modes, and what takes them back.
func (m *Modes) Sequences() (set, undo []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change := func(on, off string) {
		set = append(set, on...)
		undo = append([]byte(off), undo...)
	}
	for _, mode := range m.changed {
		on, off := "\x1b[?"+mode+"h", "\x1b[?"+mode+"l"
		if mode == cursorMode {
			on, off = off, on
		}
		change(on, off)
	}
	for _, flags := range m.keyboard {
		change("\x1b["+flags+"u", "\x1b[<u")
	}
	if m.otherKeys != "" {
		change(m.otherKeys, "\x1b[>4m")
	}
	return set, undo
}
