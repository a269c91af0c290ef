package textfile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

func FuzzEveryEditorsFileReadsAlike(f *testing.F) {
	f.Add("a # b\n'c # d' é\n\n  e=\"f\n")
	path := filepath.Join(f.TempDir(), "file")
	f.Fuzz(func(t *testing.T, text string) {
		read := func(content string) []Line {
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
			lines, _ := Lines(path)
			return lines
		}
		want := read(text)
		if !utf8.ValidString(text) || strings.ContainsAny(text, "\r\uFEFF") {
			return
		}
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		for _, saved := range []string{"\uFEFF" + text, strings.ReplaceAll(text, "\n", " \r\n"), text + "\n", wide} {
			if got := read(saved); !slices.Equal(got, want) {
				t.Errorf("%q reads as %q, not %q", saved, got, want)
			}
		}
	})
}
