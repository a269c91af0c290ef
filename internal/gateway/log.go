package gateway

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// The verdicts. Failed is for what was allowed and could not be reached.
const (
	Allowed = "allowed"
	Refused = "refused"
	Failed  = "failed"
)

const (
	logVersion = 1
	// maxLogSize is the size at which the log is rotated. Only one rotated log is kept.
	maxLogSize = 32 << 20
)

// Contact is one connection, or one request where the gateway reads them.
type Contact struct {
	Version int       `json:"version"`
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Destination
	Verdict string `json:"verdict"`
	Reason  string `json:"reason"`
	// Bytes is the sum of Sent and Received.
	Bytes    int64 `json:"bytes"`
	Sent     int64 `json:"sent"`
	Received int64 `json:"received"`
	// Open is true if the contact had not ended yet. A later line with the same ID then says how it ended.
	Open bool `json:"open,omitempty"`
}

// Log writes a box's contacts, a line of JSON each.
type Log struct {
	Path string
	// Notices is a file in which the box finds the last refusals, as most clients hide the reason.
	Notices string

	mu      sync.Mutex
	file    *os.File
	size    int64
	open    map[*entry]route
	notices []string
}

type entry struct {
	byteCounts
	log   *Log
	id    string
	began time.Time
	timer *time.Timer
}

func (l *Log) begin() *entry { return &entry{log: l, id: disk.RandomName(), began: time.Now()} }

// open logs the contact as open if it has not ended after half a second.
func (e *entry) open(r route) {
	l := e.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open == nil {
		l.open = map[*entry]route{}
	}
	l.open[e] = r
	e.timer = time.AfterFunc(500*time.Millisecond, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if _, still := l.open[e]; still {
			l.write(e, r, true)
		}
	})
}

func (e *entry) drop() {
	e.log.mu.Lock()
	defer e.log.mu.Unlock()
	delete(e.log.open, e)
	if e.timer != nil {
		e.timer.Stop()
	}
}

func (e *entry) end(r route) {
	e.drop()
	e.log.mu.Lock()
	defer e.log.mu.Unlock()
	e.log.write(e, r, false)
}

// Close writes the contacts that are still open as they stand.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for e, r := range l.open {
		l.write(e, r, false)
	}
	clear(l.open)
	if l.file != nil {
		_ = l.file.Close()
		l.file = nil
	}
}

func (l *Log) write(e *entry, r route, open bool) {
	contact := Contact{
		Version: logVersion, ID: e.id, Time: e.began, Destination: r.Destination, Verdict: Allowed, Reason: r.reason,
		Sent: e.sent.Load(), Received: e.received.Load(), Open: open,
	}
	contact.Bytes = contact.Sent + contact.Received
	if !r.allowed {
		contact.Verdict = Refused
		l.notify(r)
	} else if r.err != nil {
		contact.Verdict, contact.Reason = Failed, r.err.Error()
	}
	if l.size > maxLogSize {
		_ = os.Rename(l.Path, l.Path+".1")
		_ = l.file.Close()
		l.file = nil
	}
	if l.file == nil {
		l.file, _ = os.OpenFile(l.Path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		l.size, _ = l.file.Seek(0, io.SeekEnd)
	}
	line, _ := json.Marshal(contact)
	written, _ := l.file.Write(append(line, '\n'))
	l.size += int64(written)
}

func (l *Log) notify(r route) {
	const maxNotices = 50
	if _, text := r.explain(); l.Notices != "" && !slices.Contains(l.notices, text) {
		l.notices = append(l.notices[max(0, len(l.notices)-maxNotices):], text)
		_ = disk.Write(l.Notices, []byte(strings.Join(l.notices, "\n")+"\n"), 0o644)
	}
}

// ReadLog calls each for the contact on every whole line from an offset, and returns the offset after those lines.
func ReadLog(path string, offset int64, each func(Contact)) (int64, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return offset, err
	}
	defer file.Close()
	if size, _ := file.Seek(0, io.SeekEnd); size < offset { // The log has been rotated.
		if _, err := ReadLog(path+".1", offset, each); err != nil {
			return offset, err
		}
		offset = 0
	}
	for lines := bufio.NewReader(io.NewSectionReader(file, offset, 1<<62)); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return offset, nil // the rest is still being written
		}
		var contact Contact
		// A full disk may have left half a line before it.
		err = json.Unmarshal(line[max(0, bytes.LastIndex(line, []byte(`{"version"`))):], &contact)
		if contact.Version > logVersion {
			return offset, ui.NewerFormat(path, contact.Version)
		}
		offset += int64(len(line))
		if err == nil {
			each(contact)
		}
	}
}

// Contacts lists each contact from an offset once, in the order in which they began. From 0, the rotated log is read too.
func Contacts(path string, offset int64) (contacts []Contact, end int64, err error) {
	contacts = []Contact{}
	open := map[string]int{}
	add := func(contact Contact) {
		if at, seen := open[contact.ID]; seen {
			contacts[at] = contact
			return
		}
		contacts = append(contacts, contact)
		if contact.Open {
			open[contact.ID] = len(contacts) - 1
		}
	}
	if offset == 0 {
		_, _ = ReadLog(path+".1", 0, add)
	}
	end, err = ReadLog(path, offset, add)
	slices.SortStableFunc(contacts, func(a, b Contact) int { return a.Time.Compare(b.Time) })
	return contacts, end, err
}
