package audit

import (
	"errors"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"agentbox/internal/disk"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func add(t *testing.T, log Log, count int) {
	for i := range count {
		_, err := log.Append(Action{ID: disk.RandomName(), Time: time.Now(), Command: "rm " + strconv.Itoa(i)}.Decided(true, "policy"))
		check(t, err)
	}
}

func open(t *testing.T, log Log) *DB {
	db, err := log.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { check(t, db.Close()) })
	return db
}

func TestVerifyFindsTampering(t *testing.T) {
	for change, want := range map[string]string{
		"UPDATE decisions SET command = 'ls' WHERE seq = 2":                  "row 2 has been edited",
		"UPDATE decisions SET allowed = 0 WHERE seq = 5":                     "row 5 has been edited",
		"UPDATE decisions SET bucket = 'other' WHERE seq = 3":                "row 3 has been edited",
		"UPDATE decisions SET time = '2001-01-01T00:00:00.000Z' WHERE seq=1": "row 1 has been edited",
		"DELETE FROM decisions WHERE seq = 1":                                "row 1 has been removed",
		"DELETE FROM decisions WHERE seq = 3":                                "row 3 has been removed",
		"DELETE FROM decisions WHERE seq > 3":                                "rows 4 to 5 have been removed",
		"DELETE FROM decisions":                                              "rows 1 to 5 have been removed",
	} {
		t.Run(change, func(t *testing.T) {
			t.Parallel()
			log := In(t.TempDir() + "/a ?#%b")
			add(t, log, 5)
			db := open(t, log)
			if _, err := db.sql.Exec(change); err == nil {
				t.Error("the log is not append-only")
			}
			_, err := db.sql.Exec("DROP TRIGGER no_update; DROP TRIGGER no_delete; " + change)
			check(t, err)
			for range 2 { // later rows must not cover it up
				_, err := db.Verify(t.Context())
				if damage, ok := errors.AsType[*Damage](err); !ok || damage.What != want {
					t.Errorf("got %v, want %s", err, want)
				}
				add(t, log, 7)
				check(t, db.Drain(t.Context()))
			}
		})
	}
}

func wantRows(t *testing.T, db *DB, want int64) {
	t.Helper()
	check(t, db.Drain(t.Context()))
	if end, err := db.Verify(t.Context()); err != nil || end.Seq != want {
		t.Errorf("%d rows, %v; want %d", end.Seq, err, want)
	}
}

func TestWritersBesideDrainsLoseNothing(t *testing.T) {
	log := In(t.TempDir())
	dbs := []*DB{open(t, log), open(t, log)}
	var all sync.WaitGroup
	for i := range 50 {
		all.Go(func() {
			add(t, log, 20)
			check(t, dbs[i%2].Drain(t.Context()))
		})
	}
	all.Wait()
	wantRows(t, dbs[0], 1000)
}

func TestKillsAndTornLinesCostNoRow(t *testing.T) {
	log := In(t.TempDir())
	db := open(t, log)
	add(t, log, 3)
	batch, err := os.ReadFile(log.file("spool"))
	check(t, err)
	wantRows(t, db, 3)
	// As after a kill that followed the commit, and a write on a full disk.
	check(t, errors.Join(db.saveHead(head{}), os.WriteFile(log.file("batch"), batch, 0o600), os.WriteFile(log.file("spool"), batch[:40], 0o600)))
	add(t, log, 1)
	wantRows(t, db, 4)

	check(t, os.Remove(log.file("head")))
	if _, err := db.Verify(t.Context()); err == nil {
		t.Error("the loss of the head went unnoticed")
	}
}
