package tty

import (
	"bytes"
	"slices"
	"strings"
	"sync"
)

// trackedModes are the private modes that make a shell hard to use when a program leaves them
// changed: cursor keys, the cursor, the alternate screen, mouse, focus, paste and held output.
var trackedModes = strings.Fields("1 25 47 1047 1049 1000 1002 1003 1004 1005 1006 1015 2004 2026 2031")

const (
	cursorMode     = "25" // the only one that is on by default
	maxSequence    = 64
	maxKeyboardLog = 16
)

// modes follows a program's output to know which terminal modes it has changed.
type modes struct {
	mu       sync.Mutex
	partial  []byte
	changed  []string
	keyboard []string
	// otherKeys is xterm's modifyOtherKeys sequence, while that is on.
	otherKeys string
}

func (m *modes) observe(output []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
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

func (m *modes) apply(parameters string, final byte) {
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

func (m *modes) isChanged(mode string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Contains(m.changed, mode)
}

// sequences returns what sets the changed modes, and what takes them back.
func (m *modes) sequences() (set, undo []byte) {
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
