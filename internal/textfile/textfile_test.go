package textfile

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestLinesReadTheSameHoweverSaved(t *testing.T) {
	for name, content := range map[string]string{
		"clean":            "# c\né\nb#1\n",
		"crlf":             "# c\r\né\r\nb#1\r\n",
		"cr":               "# c\ré\rb#1\r",
		"bom":              "\ufeff# c\né\nb#1\n",
		"no final newline": "# c\né\nb#1",
		"spaces":           "\u00a0# c\n\té # it's\nb#1\u00a0\n\n",
		"utf-16":           "\xff\xfe#\x00\n\x00\xe9\x00\n\x00b\x00#\x001\x00",
	} {
		path := filepath.Join(t.TempDir(), "list")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := Lines(path)
		if want := []Line{{"é", path + ":2"}, {"b#1", path + ":3"}}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}
