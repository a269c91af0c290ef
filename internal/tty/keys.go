package tty

import (
	"bytes"
	"fmt"
	"slices"
)

// The keys that are meant for agentbox, as messages name them.
const (
	// DetachKeys leave a session running.
	DetachKeys = "Ctrl-^ then d"
	// YesKeys answer a question. A program can make the terminal type a plain y, and so can a user who has not seen the question.
	YesKeys = "Ctrl-^ then y"
)

// The letters that follow the prefix.
const (
	detachCommand = 'd'
	yesCommand    = 'y'
)

// prefixes spell Ctrl-^ (or Ctrl-6): plainly, and in the keyboard protocols that agents turn on.
var prefixes = []string{
	"\x1e", "\x1b[54;5u", "\x1b[54;6u", "\x1b[54:94;6u", "\x1b[94;5u", "\x1b[94;6u", "\x1b[27;5;54~", "\x1b[27;6;94~",
}

// commandKeys finds the prefix and a command's letter in typed input. All other input passes unchanged; only the
// prefix waits for the next key.
type commandKeys struct {
	held []byte
}

// filter returns the input before the first of these commands, and that command or 0.
func (d *commandKeys) filter(input, commands []byte) (passed []byte, command byte) {
	if len(commands) == 0 && len(d.held) == 0 {
		return input, 0
	}
	for len(input) > 0 {
		if len(d.held) > 0 {
			if length := keyRelease(input); length > 0 {
				d.held = append(d.held, input[:length]...)
				input = input[length:]
				continue
			}
			for _, command := range commands {
				if input[0] == command || bytes.HasPrefix(input, fmt.Appendf(nil, "\x1b[%du", command)) {
					d.held = nil
					return passed, command
				}
			}
			passed = append(passed, d.held...)
			d.held = nil
		}
		length := prefixLength(input)
		if length > 0 {
			d.held = bytes.Clone(input[:length])
		} else {
			passed = append(passed, input[0])
			length = 1
		}
		input = input[length:]
	}
	return passed, 0
}

func prefixLength(input []byte) int {
	for _, prefix := range prefixes {
		if bytes.HasPrefix(input, []byte(prefix)) {
			return len(prefix)
		}
	}
	return 0
}

// keyRelease returns the length of a leading report that a key went up, which is no key press.
func keyRelease(input []byte) int {
	parameters, isReport := bytes.CutPrefix(input, []byte("\x1b["))
	rest := bytes.TrimLeft(parameters, "0123456789;:")
	length := len(input) - len(rest) + 1
	if isReport && len(rest) > 0 && bytes.HasSuffix(input[:length], []byte(":3u")) {
		return length
	}
	return 0
}

// IsKeyPress is false for the terminal's own reports, which start with an escape.
func IsKeyPress(input []byte) bool {
	if len(input) == 0 {
		return false
	}
	last := input[len(input)-1]
	// In the kitty keyboard protocol a key ends in "u", and so does the terminal's reply about that protocol.
	isKittyKey := last == 'u' && !bytes.HasPrefix(input, []byte("\x1b[?"))
	isArrow := len(input) == 3 && 'A' <= last && last <= 'D'
	return len(input) == 1 || input[0] != '\x1b' || isKittyKey || isArrow || last == '~'
}

// IsSuspendKey reports whether input is Ctrl-Z.
func IsSuspendKey(input []byte) bool {
	return slices.Contains([]string{"\x1a", "\x1b[122;5u", "\x1b[27;5;122~"}, string(input))
}

// LeavesFocus reports whether a terminal is without the focus after this input, given whether it was so before.
func LeavesFocus(input []byte, before bool) bool {
	lost, gained := bytes.LastIndex(input, []byte("\x1b[O")), bytes.LastIndex(input, []byte("\x1b[I"))
	if lost == gained {
		return before && !IsKeyPress(input)
	}
	return lost > gained
}
