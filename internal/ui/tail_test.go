package ui

import (
	"io"
	"testing"
)

func TestATailKeepsTheEndAsPlainText(t *testing.T) {
	for written, want := range map[string]string{
		"0123456789 and twenty more bytes": "nd twenty more bytes",
		"é123456789 123456789":             "123456789 123456789",
		"\x1b[1mone\x1b[2Ctwo\n":           "one two",
		"10%\r99%\r\x1b[K\r\ndone\r\n":     "99%\ndone",
		"\x1b]0;cut off\nnext":             "next",
	} {
		tail := &Tail{Limit: 20}
		_, _ = io.WriteString(tail, written[:5])
		_, _ = io.WriteString(tail, written[5:])
		if got := tail.String(); got != want {
			t.Errorf("%q gives %q, not %q", written, got, want)
		}
	}
}
