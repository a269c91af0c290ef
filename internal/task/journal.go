package task

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// The journal has a line for each change of a task, and a task is its last whole line. One file
// lets `ls` read ten thousand tasks at once, and makes each change a single append.

func (s Store) journalFile() string { return filepath.Join(s.Dir, "journal.jsonl") }

// locked runs what reads the journal and then writes it.
func (s Store) locked(change func() error) error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(s.Dir, "journal.lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer func() { _ = lock.Unlock() }()
	return change()
}

// record returns when the line is on the disk. Hold the lock.
func (s Store) record(t Task) error {
	t.Version = formatVersion
	line, err := json.Marshal(t)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(s.journalFile(), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	size, _ := file.Seek(0, io.SeekEnd)
	last := []byte{'\n'}
	if _, _ = file.ReadAt(last, size-1); last[0] != '\n' { // a write was cut short
		line = append([]byte("!\n"), line...)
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

// Journal is a reader's view, which Refresh brings up to date at the cost of what has been added.
type Journal struct {
	Store
	// OpenOnly forgets the tasks that have finished.
	OpenOnly bool

	file   fs.FileInfo
	offset int64
	order  []string
	lines  map[string][]byte
	rows   map[string]*Row
	// stale counts the lines that a later one has replaced.
	stale int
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
	} else if err != nil {
		return false, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return false, err
	}
	// A compacted journal may get the inode of an earlier one, but not its birth time.
	if born, _ := disk.Born(file.Name()); !os.SameFile(info, j.file) || info.Size() < j.offset || born.After(j.file.ModTime()) {
		j.offset, j.order, j.lines, j.rows, j.stale = 0, nil, map[string][]byte{}, map[string]*Row{}, 0
	}
	j.file = info
	for reader := bufio.NewReaderSize(io.NewSectionReader(file, j.offset, info.Size()-j.offset), 256<<10); ; {
		line, err := reader.ReadSlice('\n')
		if errors.Is(err, io.EOF) {
			return changed, nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return changed, err
		}
		if err := j.take(line); err != nil {
			return changed, err
		}
		j.offset, changed = j.offset+int64(len(line)), true
	}
}

func (j *Journal) take(line []byte) error {
	var version int
	rest, known := bytes.CutPrefix(line, []byte(`{"version":1,"id":"`))
	if !known {
		if _, _ = fmt.Sscanf(string(line), `{"version":%d,`, &version); version > formatVersion {
			return ui.NewerFormat(j.journalFile(), version)
		}
	}
	id, rest, _ := bytes.Cut(rest, []byte(`","state":"`))
	state, _, whole := bytes.Cut(rest, []byte(`"`))
	if !known || !whole || !bytes.HasSuffix(line, []byte("}\n")) {
		return nil
	}
	earlier, seen := j.lines[string(id)]
	if delete(j.rows, string(id)); seen {
		j.stale++
	} else {
		j.order = append(j.order, string(id))
	}
	if j.lines[string(id)] = append(earlier[:0], line[:len(line)-1]...); j.OpenOnly && isFinal(string(state)) {
		delete(j.lines, string(id))
		if at := slices.Index(j.order, string(id)); at == 0 {
			j.order = j.order[1:]
		} else {
			j.order = slices.Delete(j.order, at, at+1)
		}
	}
	return nil
}

// Get returns false for a task that is unknown, or damaged.
func (j *Journal) Get(id string) (t Task, found bool) {
	found = json.Unmarshal(j.lines[id], &t) == nil
	return t, found
}

// Row is as much of a task as a table or the queue needs, which is quicker to read.
type Row struct {
	ID, State, Title, Agent, Branch, Box string
	Created                              time.Time
	ResumeAt                             time.Time `json:"resume_at"`
	GiveUpAt                             time.Time `json:"give_up_at"`
}

// row decodes a line only once. It is nil for a damaged one.
func (j *Journal) row(id string) *Row {
	if j.rows[id] == nil {
		row := &Row{}
		if json.Unmarshal(j.lines[id], row) != nil {
			return nil
		}
		j.rows[id] = row
	}
	return j.rows[id]
}

// Unfinished lists ids.
func (j *Journal) Unfinished() []string {
	return slices.DeleteFunc(slices.Clone(j.order), func(id string) bool {
		return !bytes.Contains(j.lines[id][:min(len(j.lines[id]), 100)], []byte(`"exit_status":null`))
	})
}

// Rows returns all tasks, the oldest first, without what only the queue needs. Decoding whole lines would take most of the time of `ls`.
func (j *Journal) Rows() []Row {
	rows := make([]Row, len(j.order))
	for i, id := range j.order {
		line := j.lines[id]
		rows[i] = Row{ID: id, State: textField(line, "state"), Title: textField(line, "title"), Agent: textField(line, "agent"), Branch: textField(line, "branch")}
		rows[i].Created, _ = time.Parse(time.RFC3339Nano, textField(line, "created"))
	}
	return rows
}

// textField cannot be misled by a value, in which every quote is escaped.
func textField(line []byte, name string) (text string) {
	key := []byte(`,"` + name + `":"`)
	at := bytes.Index(line, key)
	if at < 0 {
		return ""
	}
	quoted := line[at+len(key)-1:]
	if plain, _, _ := bytes.Cut(quoted[1:], []byte(`"`)); bytes.IndexByte(plain, '\\') < 0 {
		return string(plain)
	}
	_ = json.NewDecoder(bytes.NewReader(quoted)).Decode(&text)
	return text
}

// WriteJSON writes an array of these tasks, or of all, with each on a line.
func (j *Journal) WriteJSON(out io.Writer, ids []string) error {
	if len(ids) == 0 {
		ids = j.order
	}
	buffered, separator := bufio.NewWriterSize(out, 256<<10), "["
	for _, id := range ids {
		_, _ = buffered.WriteString(separator + "\n")
		_, _ = buffered.Write(j.lines[id])
		separator = ","
	}
	_, _ = buffered.WriteString(map[string]string{"[": "[]\n", ",": "\n]\n"}[separator])
	return buffered.Flush()
}

// Find takes an id, the start of one, or a branch, of which it means the last task.
func (j *Journal) Find(name string) (Task, error) {
	matches := slices.DeleteFunc(slices.Clone(j.order), func(id string) bool { return name == "" || !strings.HasPrefix(id, name) })
	if len(matches) > 1 {
		return Task{}, ui.Usage("%d tasks have an id that starts with %s", len(matches), name).Hint("give more of it")
	} else if len(matches) == 0 {
		for _, row := range j.Rows() {
			if row.Branch == name {
				matches = []string{row.ID}
			}
		}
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
			text = append(append(text, j.lines[id]...), '\n')
		}
		return disk.WriteDurably(s.journalFile(), text)
	})
}
