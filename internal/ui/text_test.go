package ui

import "testing"

func TestEscape(t *testing.T) {
	got := EscapeLine("é\x1b[2J\r\n\u009b\u202e\xff")
	if want := `é\x1b[2J\r\n\u009b\u202e\xff`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestEscapeInvisible(t *testing.T) {
	for text, want := range map[string]string{
		"é 日本":        "é 日本",
		"a\u200bb":    `a\xe2\x80\x8bb`,
		"a\u00a0b":    `a\xc2\xa0b`,
		"\u202egpj":   `\xe2\x80\xaegpj`,
		"a\n\tb\r":    `a\n\tb\x0d`,
		"\x1b[2J\xff": `\x1b[2J\xff`,
	} {
		if got := EscapeInvisible(text); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
