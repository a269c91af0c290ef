package converse

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentbox/internal/ui"
)

// FuzzTranscript has `logs --follow` read a transcript in two parts, so that a sequence can be split between them.
func FuzzTranscript(f *testing.F) {
	f.Add("12:00:00 agent: done\n\x1b", "]52;c;eA==\a")
	f.Add("\xc2", "\x9b2J\xe2\x80\xae")
	f.Fuzz(func(t *testing.T, first, second string) {
		transcript := &tail{dir: t.TempDir(), name: "log"}
		var out strings.Builder
		for _, text := range []string{first, first + second} {
			if err := errors.Join(os.WriteFile(filepath.Join(transcript.dir, "log"), []byte(text), 0o600), transcript.copyTo(&out)); err != nil {
				t.Fatal(err)
			}
		}
		if shown := out.String(); shown != ui.Escape(shown) || strings.Count(shown, "\n") != strings.Count(first+second, "\n") {
			t.Errorf("the terminal gets %q", shown)
		}
	})
}
