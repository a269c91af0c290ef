package session

import (
	"strings"
	"testing"

	"agentbox/internal/disk"
	"agentbox/internal/state"
	"agentbox/launcher/internal/mailbox"
)

func TestTheEndMarkIsTakenOutWhereverTheOutputIsCut(t *testing.T) {
	run := mailbox.Run{Folder: state.Store{Dir: t.TempDir()}.Box("box"), ID: "run"}
	if err := disk.Write(run.StatusFile(), []byte("0"), 0o600); err != nil {
		t.Fatal(err)
	}
	const before = "text \x1b[1m"
	output := before + run.EndMark()
	for cut := range len(output) {
		var shown strings.Builder
		filter := newMarkFilter(&shown, run)
		_, _ = filter.Write([]byte(output[:cut]))
		_, _ = filter.Write([]byte(output[cut:]))
		select {
		case <-filter.seen:
		default:
			t.Errorf("cut at %d, the mark is not seen", cut)
		}
		if shown.String() != before {
			t.Errorf("cut at %d, the user sees %q", cut, shown.String())
		}
	}
}

func TestAnEscapeIsNotHeldBackWhileTheCommandRuns(t *testing.T) {
	var shown strings.Builder
	_, _ = newMarkFilter(&shown, mailbox.NewRun(state.Store{Dir: t.TempDir()}.Box("box"))).Write([]byte("a\x1b"))
	if shown.String() != "a\x1b" {
		t.Errorf("the user sees %q", shown.String())
	}
}
