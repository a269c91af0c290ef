package ui

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTableAlignsByTerminalCells(t *testing.T) {
	out, err := os.Create(filepath.Join(t.TempDir(), "out"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	rows := [][]string{{"NAME", "STATE"}, {"日本語", "wide"}, {"e\u0301", "combining"}, {"🚀", "emoji"}, {"a\nb", "escaped"}, {}, {"a long last cell"}}
	if err := (Streams{Out: out}).Table(rows); err != nil {
		t.Fatal(err)
	}
	want := "NAME    STATE\n日本語  wide\ne\u0301       combining\n🚀      emoji\na\\nb    escaped\n\na long last cell\n"
	if got, _ := os.ReadFile(out.Name()); string(got) != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
