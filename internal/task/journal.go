package task

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/segmentio/encoding/json"

	"agentbox/internal/boxgit"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
)

// The journal has a line for each change of a task, and a task is its last whole line. One file
// lets `ls` read ten thousand tasks at once, and makes each change a single append.
//
// All lines are decoded with segmentio's library, which is four times as fast as encoding/json. That library does not know
// omitzero, so encoding/json writes them.

func (s Store) journalFile() string { return filepath.Join(s.Dir, "journal.jsonl") }

// locked runs change while it holds the journal's lock. Use it for whatever reads the journal and then writes it.
func (s Store) locked(change func() error) error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(s.Dir, "journal.lock"))
	if err := lock.Lock(); err != nil {
		return disk.LockError(lock.Path(), err)
	}
	defer func() { _ = lock.Unlock() }()
	return change()
}

// record appends a task to the journal, and returns when the line is on the disk. The caller must hold the journal's lock.
func (s Store) record(t Task) error {
	t.Version = formatVersion
	line, err := stdjson.Marshal(t)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(s.journalFile(), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	size, _ := file.Seek(0, io.SeekEnd)
	end := make([]byte, min(size, 16<<10))
	_, _ = file.ReadAt(end, size-int64(len(end)))
	before, whole := bytes.CutSuffix(end, []byte("\n"))
	var last struct{ Version int } // preparing the decoder for a whole entry would add a millisecond to each submit
	_ = json.Unmarshal(before[bytes.LastIndexByte(before, '\n')+1:], &last)
	if last.Version > formatVersion {
		return ui.NewerFormat(s.journalFile(), last.Version)
	}
	if size > 0 && !whole {
		line = append([]byte(cutShortMark+"\n"), line...)
	}
	if _, err := file.Write(append(line, '\n')); err != nil {
		return fmt.Errorf("cannot write %s: %w", file.Name(), err)
	}
	if err := file.Sync(); err != nil || !t.Finished() {
		return err
	}
	_ = os.Remove(s.environmentFile(t.ID))
	return nil
}

// cutShortMark ends a line whose write was cut short. The writer has reported that, so readers pass over the line in silence.
const cutShortMark = "!"

// Row is as much of a task as a table or the queue needs.
type Row struct {
	ID, State, Title, Agent, Branch, Box string
	Group, Cluster                       string
	Changes                              *boxgit.DiffSize
	Created                              time.Time
	ResumeAt                             time.Time `json:"resume_at"`
	GiveUpAt                             time.Time `json:"give_up_at"`
}

// entry is one line of the journal.
type entry struct {
	Version int
	Row
	// line is the whole text, without its newline.
	line  []byte
	valid bool
	// copied is true once line no longer shares its memory with the other lines of a read.
	copied bool
}

func decodeEntry(line []byte) *entry {
	e := &entry{line: line}
	e.valid = json.Unmarshal(line, e) == nil && e.Version > 0 && e.ID != "" && e.State != "" && !e.Created.IsZero()
	return e
}

// decodeEntries uses all cores, since decoding is most of the time that `task ls` takes.
func decodeEntries(lines [][]byte) []*entry {
	const batch = 1000
	entries := make([]*entry, len(lines))
	var decoding sync.WaitGroup
	for first := 0; first < len(lines); first += batch {
		decoding.Go(func() {
			for i := first; i < min(first+batch, len(lines)); i++ {
				entries[i] = decodeEntry(lines[i])
			}
		})
	}
	decoding.Wait()
	return entries
}

// Journal is a reader's view, which Refresh brings up to date at the cost of what has been added.
type Journal struct {
	Store
	// OpenOnly forgets the tasks that have finished.
	OpenOnly bool

	file   fs.FileInfo
	offset int64
	// order has the tasks' ids, the oldest first, and entries has each task's last line.
	order   []string
	entries map[string]*entry
	// stale counts the lines that a later one has replaced.
	stale int
	// count is the number of lines read, and damaged has the numbers of the lines that could not be decoded.
	count   int
	damaged []string
}

// Read returns a view of all tasks.
func (s Store) Read() (*Journal, error) {
	j := &Journal{Store: s}
	_, err := j.Refresh()
	return j, err
}

// Refresh reports whether anything has changed.
func (j *Journal) Refresh() (changed bool, err error) {
	file, err := os.Open(j.journalFile())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return false, err
	}
	// A compacted journal may get the inode of an earlier one, but not its birth time.
	if born, _ := disk.BirthTime(file.Name()); !os.SameFile(info, j.file) || info.Size() < j.offset || born.After(j.file.ModTime()) {
		*j = Journal{Store: j.Store, OpenOnly: j.OpenOnly, entries: map[string]*entry{}}
	}
	j.file = info
	added := make([]byte, info.Size()-j.offset)
	if _, err := file.ReadAt(added, j.offset); err != nil {
		return false, err
	}
	lines := bytes.Split(added, []byte("\n"))
	lines = lines[:len(lines)-1] // what follows the last newline is still being written
	for _, e := range decodeEntries(lines) {
		if e.Version > formatVersion {
			return changed, ui.NewerFormat(j.journalFile(), e.Version)
		}
		j.add(e)
		j.offset += int64(len(e.line)) + 1
		changed = true
	}
	if j.OpenOnly {
		j.forgetFinished()
	}
	return changed, nil
}

func (j *Journal) add(e *entry) {
	j.count++
	switch {
	case e.valid && j.entries[e.ID] != nil:
		if j.OpenOnly && isFinal(j.entries[e.ID].State) { // a task that is retried goes to the end of the queue
			j.order = lists.Union(j.order, e.ID)
		}
		j.stale++
		j.entries[e.ID] = e
	case e.valid:
		j.order = append(j.order, e.ID)
		j.entries[e.ID] = e
	case !bytes.HasSuffix(e.line, []byte(cutShortMark)) && len(bytes.TrimSpace(e.line)) > 0:
		j.damaged = append(j.damaged, strconv.Itoa(j.count))
	}
}

// forgetFinished also copies the lines that stay, so that the memory of the others can be freed.
func (j *Journal) forgetFinished() {
	j.order = j.Unfinished()
	open := make(map[string]*entry, len(j.order))
	for _, id := range j.order {
		open[id] = j.entries[id]
		if !open[id].copied {
			open[id].line = bytes.Clone(open[id].line)
			open[id].copied = true
		}
	}
	j.entries = open
}

// line returns a task's last line, or nil.
func (j *Journal) line(id string) []byte {
	if e := j.entries[id]; e != nil {
		return e.line
	}
	return nil
}

// Damage names the lines that have been left out, if any.
func (j *Journal) Damage() error {
	if len(j.damaged) == 0 {
		return nil
	}
	return ui.Fail("%s is damaged at line %s, so a task may be missing or show an earlier state",
		j.journalFile(), strings.Join(ui.Shorten(j.damaged, 5), ", ")).
		Hint("delete the damaged lines from that file; `agentbox ls` still lists every task's box")
}

// Get returns false for a task that is unknown, or damaged.
func (j *Journal) Get(id string) (t Task, found bool) {
	found = json.Unmarshal(j.line(id), &t) == nil
	return t, found
}

// Unfinished lists the ids of the tasks whose state is not final.
func (j *Journal) Unfinished() []string {
	return lists.Filter(j.order, func(id string) bool { return !isFinal(j.entries[id].State) })
}

// Rows returns all tasks, the oldest first.
func (j *Journal) Rows() []Row {
	return lists.Map(j.order, func(id string) Row { return j.entries[id].Row })
}

// WriteJSON writes an array of these tasks, or of all, with each on a line.
func (j *Journal) WriteJSON(out io.Writer, ids []string) error {
	if len(ids) == 0 {
		ids = j.order
	}
	if len(ids) == 0 {
		_, err := io.WriteString(out, "[]\n")
		return err
	}
	_, err := fmt.Fprintf(out, "[\n%s\n]\n", bytes.Join(lists.Map(ids, j.line), []byte(",\n")))
	return err
}

// Find reads name as a task's id, then as a branch, and last as the start of an id. A branch means its latest task.
// Branches go before prefixes because a random id may happen to start with a short branch name.
func (j *Journal) Find(name string) (Task, error) {
	if t, found := j.Get(name); found {
		return t, nil
	}
	matches := slices.DeleteFunc(slices.Clone(j.order), func(id string) bool { return name == "" || !strings.HasPrefix(id, name) })
	for _, row := range j.Rows() {
		if row.Branch == name {
			matches = []string{row.ID}
		}
	}
	if len(matches) > 1 {
		return Task{}, ui.Usage("%d tasks have an id that starts with %s", len(matches), name).Hint("type more of the id")
	}
	if t, found := j.Get(strings.Join(matches, "")); found {
		return t, nil
	}
	return Task{}, ui.Fail("there is no task %.80s", name).Hint("`agentbox task ls` lists them")
}

// compact drops the lines that later ones have replaced.
func (s Store) compact() error {
	return s.locked(func() error {
		j, err := s.Read()
		if err != nil || j.stale == 0 {
			return err
		}
		var text []byte
		for _, id := range j.order {
			text = append(append(text, j.line(id)...), '\n')
		}
		return disk.WriteDurably(s.journalFile(), text)
	})
}
