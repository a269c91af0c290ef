package ui

import "testing"

func TestEscape(t *testing.T) {
	got := EscapeLine("é\x1b[2J\r\n\u009b\u202e\xff")
	if want := `é\x1b[2J\r\n\u009b\u202e\xff`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
