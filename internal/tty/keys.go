package tty

import "bytes"

// DetachKeys names the keys that leave a session running.
const DetachKeys = "Ctrl-^ then d"

// prefixes spell Ctrl-^ (or Ctrl-6): plainly, and in the keyboard protocols that agents turn on.
var prefixes = []string{
	"\x1e", "\x1b[54;5u", "\x1b[54;6u", "\x1b[54:94;6u", "\x1b[94;5u", "\x1b[94;6u", "\x1b[27;5;54~", "\x1b[27;6;94~",
}

// detachKeys finds the detach keys in typed input. All other input passes unchanged; only the
// prefix waits for the next key.
type detachKeys struct {
	held []byte
}

func (d *detachKeys) filter(input []byte) (passed []byte, detach bool) {
	for len(input) > 0 {
		if len(d.held) > 0 {
			if length := keyRelease(input); length > 0 {
				d.held = append(d.held, input[:length]...)
				input = input[length:]
				continue
			}
			if input[0] == 'd' || bytes.HasPrefix(input, []byte("\x1b[100u")) {
				return passed, true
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
	return passed, false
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
