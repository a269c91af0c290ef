package task

import (
	"encoding/json"
	"slices"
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

func TestPlainObjectsAreValidJSON(t *testing.T) {
	line, _ := json.Marshal(Task{Version: 1, ID: "abc", Title: "é, {a}", Spent: Spent{Seconds: 1.5}})
	if !isPlainObject(line) {
		t.Fatalf("%s takes the slow way", line)
	}
	for at := range line {
		for _, text := range []string{"", "\x00", `"`, `\`, ",", ":", "{", "}", "0", "x"} {
			if damaged := slices.Concat(line[:at], []byte(text), line[at+1:]); isPlainObject(damaged) && !json.Valid(damaged) {
				t.Errorf("%q passes", damaged)
			}
		}
	}
}
