package ui

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzEscape checks the functions through which all text of a box is printed. The other fuzz tests rely on them.
func FuzzEscape(f *testing.F) {
	f.Add("plain\ttext\n")
	f.Add("\x1b]52;c;eA==\a\r\x7f\u009b\x9b\u202e\u2066\u061c\xe2\x80")
	obeyed := regexp.MustCompile(`[\x00-\x08\x0b-\x1f\x7f-\x9f\x{61c}\x{200e}\x{200f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, escaped := range []string{Escape(text), EscapeLine(text), EscapeInvisible(text)} {
			if obeyed.MatchString(escaped) || !utf8.ValidString(escaped) {
				t.Errorf("a terminal would obey %q", escaped)
			}
		}
		if strings.ContainsAny(EscapeLine(text)+EscapeInvisible(text), "\n\t") {
			t.Error("the text leaves its line")
		}
		if !obeyed.MatchString(text) && utf8.ValidString(text) && Escape(text) != text {
			t.Errorf("a harmless text has become %q", Escape(text))
		}
	})
}
