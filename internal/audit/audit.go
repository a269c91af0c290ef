// Package audit keeps the gate's decisions in a hash chain in SQLite.
//
// Whoever decides appends a line to a spool, which takes microseconds. The daemon, or a reader, moves the spool into the database.
package audit

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/policy"
	"agentbox/internal/ui"
)

// The kinds of action.
const (
	Command = "command"
	Tool    = "tool"
	Host    = "host"
	Push    = "push"
)

// Action is something that has been judged. Its texts are masked, and fit on a line.
type Action struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Kind    string    `json:"kind"`
	Command string    `json:"command"`
	Folder  string    `json:"folder"`
	// PID and Process are the caller's. They are empty for a box.
	PID     int           `json:"pid"`
	Process string        `json:"process"`
	Box     string        `json:"box"`
	Bucket  policy.Bucket `json:"bucket"`
	Reason  string        `json:"reason"`
}

// Entry is a decision.
type Entry struct {
	Action
	Allowed   bool   `json:"allowed"`
	DecidedBy string `json:"decided_by"`
	Millis    int64  `json:"took_ms"`
}

// Decided makes the entry for a decision that falls now.
func (a Action) Decided(allowed bool, by string) Entry {
	return Entry{Action: a, Allowed: allowed, DecidedBy: by, Millis: time.Since(a.Time).Milliseconds()}
}

// Log is the audit log of a state folder.
type Log struct{ dir string }

// In returns the audit log of a state folder.
func In(stateDir string) Log { return Log{filepath.Join(stateDir, "gate")} }

// Path returns the path of the database.
func (l Log) Path() string { return l.file("db") }

func (l Log) file(extension string) string { return filepath.Join(l.dir, "audit."+extension) }

// MaxCommand is how many bytes of a command are kept.
const MaxCommand = 64 << 10

// spooled is a line of the spool.
type spooled struct {
	Version int `json:"version"`
	Entry
}

// Append adds an entry to the spool, and reports whether the spool was empty. Of two entries with the same ID, only the first is kept.
func (l Log) Append(e Entry) (first bool, err error) {
	e.Command = ui.Cut(e.Command, MaxCommand)
	line, err := json.Marshal(spooled{formatVersion, e})
	if err != nil {
		return false, err
	}
	spool, size, err := l.lockSpool(syscall.LOCK_SH)
	if errors.Is(err, fs.ErrNotExist) && os.MkdirAll(l.dir, 0o700) == nil {
		spool, size, err = l.lockSpool(syscall.LOCK_SH)
	}
	if err != nil {
		return false, err
	}
	// The first newline ends a line that a full disk has cut short.
	_, err = spool.WriteString("\n" + string(line) + "\n")
	return size == 0, errors.Join(err, spool.Close())
}

// lockSpool opens and locks the spool. It starts again if the file was renamed during the wait for the lock.
func (l Log) lockSpool(how int) (spool *os.File, size int64, err error) {
	for {
		if spool, err = os.OpenFile(l.file("spool"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
			return nil, 0, err
		}
		lockErr := disk.LockError(spool.Name(), syscall.Flock(int(spool.Fd()), how))
		opened, err := spool.Stat()
		if named, _ := os.Stat(spool.Name()); lockErr == nil && err == nil && os.SameFile(opened, named) {
			return spool, opened.Size(), nil
		}
		if err = errors.Join(lockErr, err, spool.Close()); err != nil && !errors.Is(err, syscall.EINTR) {
			return nil, 0, err
		}
	}
}
