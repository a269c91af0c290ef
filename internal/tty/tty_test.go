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
		var m Modes
		m.Observe([]byte(output[:split]))
		m.Observe([]byte(output[split:]))
		set, undo := m.Sequences()
		if string(set) != "\x1b[?1049h\x1b[?2004h\x1b[?25l\x1b[>1u\x1b[>4;2m" || string(undo) != "\x1b[>4m\x1b[<u\x1b[?25h\x1b[?2004l\x1b[?1049l" {
			t.Errorf("split at %d: set %q, undo %q", split, set, undo)
		}
	}
}

func TestPastesAreRewrittenOnlyWhole(t *testing.T) {
	pasting := Pasting{
		Key:  func() string { return "image" },
		Text: func(text string) string { return map[string]string{"/file": "/copy"}[text] },
	}
	for input, want := range map[string]string{
		"\x16":                          pasteStart + "image" + pasteEnd,
		"\x1b[118;133u":                 pasteStart + "image" + pasteEnd,
		"\x1b[27;5;118~":                pasteStart + "image" + pasteEnd,
		"\x1b[118;5:3u":                 "\x1b[118;5:3u",
		pasteStart + "\x16" + pasteEnd:  pasteStart + "\x16" + pasteEnd,
		pasteStart + "/file" + pasteEnd: pasteStart + "/copy" + pasteEnd,
		pasteStart + "/file":            pasteStart + "/file",
		"/file":                         "/copy",
	} {
		if got := pasting.rewrite(input, true); got != want {
			t.Errorf("%q became %q", input, got)
		}
	}
	if got := pasting.rewrite("\x16", false); got != "\x16" {
		t.Errorf("a program that knows no pastes gets %q", got)
	}
}

func TestATerminalsOwnReplyAnswersNoQuestion(t *testing.T) {
	var b Bridge
	answer := make(chan bool, 1)
	b.answer.Store(&answer)
	if b.answerQuestion([]byte("\x1b[?2026;2$y"), 0) || b.answerQuestion(nil, 0) {
		t.Error("the question was answered without a key")
	}
	if !b.answerQuestion([]byte("y"), 0) || <-answer {
		t.Error("a plain y has not said no")
	}
	b.answer.Store(&answer)
	if !b.answerQuestion([]byte("\x1b[27u"), 0) || <-answer {
		t.Error("Esc in the kitty protocol has not said no")
	}
}
