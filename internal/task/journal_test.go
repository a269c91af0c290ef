package task

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/driver"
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

func TestGetReadsEveryFieldThatWasRecorded(t *testing.T) {
	store := In(t.TempDir())
	at := time.Unix(1700000000, 5).UTC()
	want := Task{
		Version: formatVersion, ID: "abc", State: Done, ExitStatus: new(0), Detail: "<é> \u2028 \x1b", Title: "🚀", Agent: "codex", Mode: Headless,
		Project: "/p", Branch: "b", Box: "box", Transcript: "/t", Decisions: "/d", Cluster: "c", Group: "g", Changes: &boxgit.DiffSize{Files: 1},
		Created: at, Started: at.Add(1), Ended: at.Add(2), ResumeAt: at.Add(3), GiveUpAt: at.Add(4),
		Usage: &driver.Usage{InputTokens: 1 << 40, Cost: new(1e-7)}, Attempts: 1, Turns: 2, Spent: Spent{Seconds: 0.1, Limits: 1},
		TranscriptBytes: 3, DecisionBytes: 4,
	}
	if err := store.locked(func() error { return store.record(want) }); err != nil {
		t.Fatal(err)
	}
	journal, err := store.Read()
	if got, found := journal.Get(want.ID); err != nil || !found || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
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

func TestFindPrefersAnIDThenABranchThenAPrefix(t *testing.T) {
	store := In(t.TempDir())
	for _, task := range []Task{
		{ID: "fix5", Branch: "one"}, {ID: "fix6", Branch: "two"}, {ID: "abcd", Branch: "fix"}, {ID: "efgh", Branch: "fix5"},
	} {
		task.State, task.Created = Queued, time.Unix(1700000000, 0)
		if err := store.locked(func() error { return store.record(task) }); err != nil {
			t.Fatal(err)
		}
	}
	journal, err := store.Read()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"fix5": "fix5", "fix": "abcd", "ef": "efgh", "fi": "", "": ""} {
		if got, err := journal.Find(name); got.ID != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q and %v, want %q", name, got.ID, err, want)
		}
	}
}
