package ui

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// awkwardWords are words that some shell would change, and then generated ones.
func awkwardWords() []string {
	words := []string{
		"", "=ls", "a==ls", "a:=ls", "~", "~root", "a=~", `\`, `\\`, `a\'b`, "''", "!!", "%self", "{a,b}", "[::1]:80", "*", "#x", "$HOME", "`ls`", "(ls)",
		"two\nlines\n", "\x1b[2J", "a\rb", "\xff", "\\\x1b", "\u202e",
	}
	generated := rapid.StringMatching(`([ -~\n\té\x1b]|[\\'=]){0,8}`)
	for seed := range 500 {
		words = append(words, generated.Example(seed))
	}
	return words
}

func checkShellReads(t *testing.T, shell []string, quoted string, words []string) {
	t.Helper()
	if _, err := exec.LookPath(shell[0]); err != nil {
		t.Skip(err)
	}
	command := exec.Command(shell[0], append(shell[1:], "-c", `printf '%s\0' `+quoted)...)
	command.Env = append(command.Environ(), "HOME="+t.TempDir())
	out, err := command.CombinedOutput()
	got := strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00")
	if err != nil || len(got) != len(words) {
		t.Fatalf("got %d words of %d, %v: %.300s", len(got), len(words), err, out)
	}
	for i, word := range words {
		if got[i] != word {
			t.Errorf("%q came back as %q", word, got[i])
		}
	}
}

func TestPrintedQuoteSurvivesEveryShell(t *testing.T) {
	words := awkwardWords()
	for _, shell := range []string{"sh", "bash", "zsh -f", "zsh -f -o magicequalsubst -o extendedglob", "fish --no-config"} {
		t.Run(shell, func(t *testing.T) { checkShellReads(t, strings.Fields(shell), Escape(Quote(words...)), words) })
	}
}

func TestQuotePOSIX(t *testing.T) {
	words := awkwardWords()
	checkShellReads(t, []string{"sh"}, QuotePOSIX(words...), words)
	got := strings.Fields(QuotePOSIX("=ls", `a\`, "it's", "\x1b", ""))
	if want := []string{"=ls", `'a\'`, `'it'\''s'`, "'\x1b'", "''"}; !slices.Equal(got, want) {
		t.Errorf("the stored form has changed to %q", got)
	}
}
