package audit

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/url"
	"os"
	"strconv"
	"syscall"
	"time"

	_ "modernc.org/sqlite" // the driver

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

const (
	formatVersion = 1
	// timeLayout sorts as text.
	timeLayout = "2006-01-02T15:04:05.000Z"
	columns    = "seq, id, time, kind, command, folder, pid, process, box, bucket, reason, allowed, decided_by, took_ms, hash"
	schema     = `BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS decisions (
	seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, time TEXT NOT NULL, kind TEXT NOT NULL, command TEXT NOT NULL, folder TEXT NOT NULL,
	pid INTEGER NOT NULL, process TEXT NOT NULL, box TEXT NOT NULL, bucket TEXT NOT NULL, reason TEXT NOT NULL,
	allowed INTEGER NOT NULL, decided_by TEXT NOT NULL, took_ms INTEGER NOT NULL, hash TEXT NOT NULL) STRICT;
CREATE INDEX IF NOT EXISTS decisions_by_time ON decisions (time);
CREATE TRIGGER IF NOT EXISTS no_update BEFORE UPDATE ON decisions BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER IF NOT EXISTS no_delete BEFORE DELETE ON decisions BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
PRAGMA user_version = 1;
COMMIT;`
)

// Row is an entry at its place in the chain.
type Row struct {
	Seq int64 `json:"seq"`
	Entry
	Hash string `json:"hash"`
}

// Link is a place in the chain.
type Link struct {
	Seq  int64  `json:"seq"`
	Hash string `json:"hash"`
}

// head is a copy of the chain's last link, kept in a file outside the database. Without it, a chain whose last rows were removed would
// look complete.
type head struct {
	Link
	// LostAt is the number of rows that the log had when the head's file was found missing.
	LostAt int64 `json:"lost_at,omitempty"`
}

func (r Row) digest(previous string) string {
	return disk.Digest(previous, strconv.FormatInt(r.Seq, 10), r.ID, r.Time.UTC().Format(timeLayout), r.Kind, r.Command, r.Folder, strconv.Itoa(r.PID),
		r.Process, r.Box, r.Bucket.String(), r.Reason, strconv.FormatBool(r.Allowed), r.DecidedBy, strconv.FormatInt(r.Millis, 10))
}

// DB is the open database.
type DB struct {
	log Log
	sql *sql.DB
}

// Open makes the database if there is none, and moves the spool into it.
func (l Log) Open(ctx context.Context) (*DB, error) {
	address := url.URL{Scheme: "file", Path: l.Path(), RawQuery: "_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate"}
	handle, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, err
	}
	db := &DB{log: l, sql: handle}
	if err := db.locked(ctx, func() error { return db.prepare(ctx) }); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	if err := db.Drain(ctx); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// Close closes the database.
func (db *DB) Close() error { return db.sql.Close() }

func (db *DB) locked(ctx context.Context, work func() error) error {
	release, err := disk.Lock(ctx, db.log.file("lock"), func() {})
	if err != nil {
		return err
	}
	defer release()
	return work()
}

func (db *DB) prepare(ctx context.Context) error {
	// Closing a descriptor would drop the locks that SQLite holds on the file, so the file is opened here only if it is new.
	if file, err := os.OpenFile(db.log.Path(), os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close()
	}
	var version int
	err := db.sql.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version)
	if version > formatVersion {
		return ui.NewerFormat(db.log.Path(), version)
	}
	if err == nil && version == 0 {
		_, err = db.sql.ExecContext(ctx, schema)
	}
	if err != nil {
		return ui.Fail("cannot open the audit log %s: %w", db.log.Path(), err).
			Hint("if it is damaged, move it and audit.head aside; new decisions wait in audit.spool")
	}
	return nil
}

// Waiting reports whether any entries have yet to be moved into the database.
func (l Log) Waiting() bool {
	info, err := os.Stat(l.file("spool"))
	return err == nil && info.Size() > 0 || disk.Exists(l.file("batch"))
}

// IsUnused reports whether nothing has ever been logged, so that a reader need not make the database.
func (l Log) IsUnused() bool {
	return !l.Waiting() && !disk.Exists(l.Path()) && !disk.Exists(l.file("head"))
}

// Drain moves the spool into the database. If the process is killed meanwhile, the next Drain repeats the batch.
func (db *DB) Drain(ctx context.Context) error {
	if !db.log.Waiting() {
		return nil
	}
	return db.locked(ctx, func() error {
		if err := db.takeBatch(ctx); err != nil {
			return err
		}
		spool, _, err := db.log.lockSpool(syscall.LOCK_EX)
		if err != nil {
			return err
		}
		if err := errors.Join(os.Rename(spool.Name(), db.log.file("batch")), spool.Close()); err != nil {
			return err
		}
		return db.takeBatch(ctx)
	})
}

// end returns the link that the next row follows. If the last rows have been removed, that leaves a gap which Verify finds.
func (db *DB) end(ctx context.Context) (head, error) {
	var last Link
	err := db.sql.QueryRowContext(ctx, "SELECT seq, hash FROM decisions ORDER BY seq DESC LIMIT 1").Scan(&last.Seq, &last.Hash)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return head{}, err
	}
	noted, err := disk.ReadJSON[head](db.log.file("head"))
	if err != nil {
		noted = head{Link: last, LostAt: last.Seq}
		return noted, db.saveHead(noted)
	}
	if last.Seq > noted.Seq { // a kill came between the commit and saveHead
		noted.Link = last
	}
	return noted, nil
}

func (db *DB) saveHead(h head) error {
	text, _ := json.Marshal(h)
	return disk.WriteDurably(db.log.file("head"), text)
}

func (db *DB) takeBatch(ctx context.Context) error {
	batch, err := os.Open(db.log.file("batch"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer batch.Close()
	end, err := db.end(ctx)
	if err != nil {
		return err
	}
	tx, err := db.sql.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	// Ids are random, so in the usual small cache a long batch would write their index again and again.
	if info, err := batch.Stat(); err == nil && info.Size() > 8<<20 {
		_, _ = tx.ExecContext(ctx, "PRAGMA cache_size = -65536")
		defer func() { _, _ = db.sql.ExecContext(ctx, "PRAGMA cache_size = -2000") }()
	}
	if end.Link, err = insertAll(ctx, tx, batch, end.Link); err == nil {
		err = tx.Commit()
	}
	if err == nil {
		err = db.saveHead(end)
	}
	if err != nil {
		return fmt.Errorf("cannot write the audit log %s: %w", db.log.Path(), err)
	}
	return os.Remove(batch.Name())
}

func insertAll(ctx context.Context, tx *sql.Tx, batch *os.File, end Link) (Link, error) {
	const query = "INSERT INTO decisions (" + columns + ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING"
	insert, err := tx.PrepareContext(ctx, query)
	if err != nil {
		return end, err
	}
	defer insert.Close()
	for lines := bufio.NewReader(batch); ctx.Err() == nil; {
		line, err := lines.ReadBytes('\n')
		var read spooled
		if errors.Is(err, io.EOF) {
			return end, nil
		}
		if err != nil {
			return end, err
		}
		whole := len(line) > 1 && json.Unmarshal(line, &read) == nil
		if read.Version > formatVersion {
			return end, ui.NewerFormat(batch.Name(), read.Version)
		}
		if !whole {
			continue
		}
		r := Row{Seq: end.Seq + 1, Entry: read.Entry}
		r.Hash = r.digest(end.Hash)
		// A context that can end would cost a goroutine for each row.
		result, err := insert.ExecContext(context.WithoutCancel(ctx), r.Seq, r.ID, r.Time.UTC().Format(timeLayout), r.Kind, r.Command, r.Folder,
			r.PID, r.Process, r.Box, r.Bucket.String(), r.Reason, r.Allowed, r.DecidedBy, r.Millis, r.Hash)
		if err != nil {
			return end, err
		}
		if added, _ := result.RowsAffected(); added > 0 {
			end = Link{r.Seq, r.Hash}
		}
	}
	return end, context.Cause(ctx)
}

// Filter chooses rows. Its zero value takes all.
type Filter struct {
	After  int64
	Since  time.Time
	Bucket string
	// Last keeps only that many of the newest rows, unless it is 0.
	Last int
}

// Each calls handle with the rows that match the filter, oldest first.
func (db *DB) Each(ctx context.Context, f Filter, handle func(Row) error) error {
	var since string
	if !f.Since.IsZero() {
		since = f.Since.UTC().Format(timeLayout)
		var first int64
		const firstSince = "SELECT coalesce(min(+seq), 1 << 62) FROM decisions INDEXED BY decisions_by_time WHERE time >= ?"
		if err := db.sql.QueryRowContext(ctx, firstSince, since).Scan(&first); err != nil {
			return err
		}
		f.After = max(f.After, first-1)
	}
	if f.After == 0 {
		f.After = math.MinInt64 // so that a row which has been put before the first shows
	}
	query := "SELECT " + columns + " FROM decisions WHERE seq > ? AND +time >= ? AND ? IN ('', bucket) ORDER BY seq"
	if f.Last > 0 {
		query = "SELECT * FROM (" + query + " DESC LIMIT " + strconv.Itoa(f.Last) + ") ORDER BY seq"
	}
	rows, err := db.sql.QueryContext(ctx, query, f.After, since, f.Bucket)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var r Row
		var when, bucket string
		err := rows.Scan(&r.Seq, &r.ID, &when, &r.Kind, &r.Command, &r.Folder, &r.PID, &r.Process, &r.Box,
			&bucket, &r.Reason, &r.Allowed, &r.DecidedBy, &r.Millis, &r.Hash)
		if err == nil {
			r.Time, err = time.Parse(time.RFC3339, when)
		}
		if err != nil || r.Bucket.UnmarshalText([]byte(bucket)) != nil || r.Time.UTC().Format(timeLayout) != when {
			return edited(r.Seq)
		}
		if err := handle(r); err != nil {
			return err
		}
	}
	return rows.Err()
}
