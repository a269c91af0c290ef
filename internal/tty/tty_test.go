package tty

import "testing"

func TestDetachKeys(t *testing.T) {
	for _, test := range []struct {
		reads  []string
		passed string
		detach bool
	}{
		{[]string{"a\x10\x11d"}, "a\x10\x11d", false},
		{[]string{"a\x1e", "d"}, "a", true},
		{[]string{"\x1e", "x", "d"}, "\x1exd", false},
		{[]string{"\x1e\x1ed"}, "\x1e", true},
		{[]string{"\x1b[54;5u", "\x1b[54;5:3u", "d"}, "", true},
		{[]string{"\x1b[54;5u", "\x1b[A"}, "\x1b[54;5u\x1b[A", false},
	} {
		var keys commandKeys
		var passed string
		var detach bool
		for _, read := range test.reads {
			out, command := keys.filter([]byte(read), []byte{detachCommand})
			passed += string(out)
			detach = command == detachCommand
		}
		if passed != test.passed || detach != test.detach {
			t.Errorf("%q: passed %q, detach %v", test.reads, passed, detach)
		}
	}
}

func TestModesAreFollowedAcrossAnySplit(t *testing.T) {
	const output = "a\x1b[?1049;2004h\x1b[31m\x1b[?25l\x1b7\x1b[>1u\x1b[?1000h\x1b[?1000l\x1b[>4;2m"
	for split := range len(output) {
		var m modes
		m.observe([]byte(output[:split]))
		m.observe([]byte(output[split:]))
		set, undo := m.sequences()
		if string(set) != "\x1b[?1049h\x1b[?2004h\x1b[?25l\x1b[>1u\x1b[>4;2m" || string(undo) != "\x1b[>4m\x1b[<u\x1b[?25h\x1b[?2004l\x1b[?1049l" {
			t.Errorf("split at %d: set %q, undo %q", split, set, undo)
		}
	}
}
