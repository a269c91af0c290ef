package ui

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestQuoteSurvivesAShell(t *testing.T) {
	word := rapid.StringMatching(`[ -~\n\té]{0,8}`)
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(word, 1, 5).Draw(t, "words")
		out, err := exec.Command("sh", "-c", `printf '%s\0' `+Quote(words...)).Output()
		if got := strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00"); err != nil || !slices.Equal(got, words) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestEscape(t *testing.T) {
	got := EscapeLine("é\x1b[2J\r\n\u009b\u202e\xff")
	if want := `é\x1b[2J\r\n\u009b\u202e\xff`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
