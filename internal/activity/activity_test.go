package activity

import (
	"strings"
	"testing"
	"time"
)

func TestAnEndIsDoneOnlyIfNoTurnWasCutShort(t *testing.T) {
	for _, test := range []struct {
		last   State
		status *int
		want   State
	}{
		{Done, new(0), Done}, {Done, new(143), Done}, {Done, nil, Done}, {Done, new(1), Failed},
		{Failed, new(0), Failed},
		{Working, new(0), Unknown}, {Working, new(143), Unknown}, {Working, new(1), Failed}, {Working, nil, Failed},
		{Waiting, new(0), Unknown},
		{Unknown, new(0), Done}, {Unknown, new(130), Unknown},
	} {
		if got := (Activity{State: test.last}).AfterExit(test.status, time.Now()).State; got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func TestWhatABoxSaysIsBoundedAndEscaped(t *testing.T) {
	said := Activity{State: "\x1b[2J", Message: "a\x1b]0;x\a\nb\u202e" + strings.Repeat("é", 5000)}.Checked()
	line := said.Line(40)
	if said.State != Unknown || len(said.Message) > maxMessage+len("…") || strings.ContainsAny(line, "\x1b\a\n\u202e") || len([]rune(line)) != 40 {
		t.Errorf("got %s with %d bytes, as %q", said.State, len(said.Message), line)
	}
}
