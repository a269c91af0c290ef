package task

import (
	"testing"
	"time"
)

func TestRowsReadWhatWasRecorded(t *testing.T) {
	store := In(t.TempDir())
	tricky := `é <a> \ ","branch":"wrong`
	want := Row{ID: "abc", State: Queued, Title: tricky, Agent: "codex", Branch: "agentbox/é", Created: time.Unix(1700000000, 5).UTC()}
	if err := store.locked(func() error {
		return store.record(Task{ID: want.ID, State: want.State, Detail: tricky, Title: want.Title, Agent: want.Agent, Branch: want.Branch, Created: want.Created})
	}); err != nil {
		t.Fatal(err)
	}
	journal, err := store.Read()
	if rows := journal.Rows(); err != nil || len(rows) != 1 || rows[0] != want {
		t.Errorf("got %+v, %v", rows, err)
	}
}
