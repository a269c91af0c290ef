package task

import (
	"slices"
	"testing"
	"time"

	"agentbox/internal/disk"
)

func TestRowsReadWhatWasRecorded(t *testing.T) {
	store := In(t.TempDir())
	tricky := `é <a> \ ","branch":"wrong`
	want := Row{ID: "abc", State: Queued, Title: tricky, Agent: "codex", Branch: "agentbox/é", Created: time.Unix(1700000000, 5).UTC()}
	if err := store.locked(func() error {
		return store.record(Task{
			ID: want.ID, State: want.State, Detail: tricky, Title: want.Title, Agent: want.Agent, Branch: want.Branch, Created: want.Created,
		})
	}); err != nil {
		t.Fatal(err)
	}
	journal, err := store.Read()
	if rows := journal.Rows(); err != nil || len(rows) != 1 || rows[0] != want {
		t.Errorf("got %+v, %v", rows, err)
	}
}

func TestTheOrderOfFieldsDoesNotMatter(t *testing.T) {
	store := In(t.TempDir())
	text := `{"created": "2020-01-01T00:00:00Z", "state": "queued", "id": "a", "version": 1}` + "\r\n" +
		`{"id": "b", "version": 1, "created": "2020-01-01T00:00:00Z", "state": "queued"}` + "\n" +
		`{"state": "done", "created": "2020-01-01T00:00:00Z", "id": "a", "version": 1}` + "\n" +
		`{"id": "still being written`
	if err := disk.Write(store.journalFile(), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	journal, err := store.Read()
	if err != nil || journal.Damage() != nil || len(journal.Rows()) != 2 || !slices.Equal(journal.Unfinished(), []string{"b"}) {
		t.Errorf("got %+v, %v and %v", journal.Rows(), err, journal.Damage())
	}
}
