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
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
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
		return disk.LockError(lock.Path(), err)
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
	end := make([]byte, min(size, 16<<10))
	_, _ = file.ReadAt(end, size-int64(len(end)))
	before, whole := bytes.CutSuffix(end, []byte("\n"))
	if err := s.checkVersion(before[bytes.LastIndexByte(before, '\n')+1:]); err != nil {
		return err
	} else if size > 0 && !whole { // a write was cut short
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

func (s Store) checkVersion(line []byte) error {
	var version int
	if _, _ = fmt.Sscanf(string(line), `{"version":%d,`, &version); version > formatVersion {
		return ui.NewerFormat(s.journalFile(), version)
	}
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
	// hasty leaves the check of each line for later.
	hasty bool
	// count is that of all lines, and damaged has the numbers of those that are left out.
	count   int
	damaged []string
}

// Read returns a view of all tasks.
func (s Store) Read() (*Journal, error) {
	// Most lines have been replaced, so all are checked only if one of the others is damaged.
	j := &Journal{Store: s, hasty: true}
	_, err := j.Refresh()
	if j.hasty = false; err == nil && !j.allSound() {
		j = &Journal{Store: s}
		_, err = j.Refresh()
	}
	return j, err
}

func (j *Journal) allSound() bool {
	var unsound atomic.Bool
	j.eachLine(func(_ int, line []byte) {
		if !isSound(line) {
			unsound.Store(true)
		}
	})
	return !unsound.Load()
}

// eachLine visits the tasks' lines, with their places in the order, on all cores.
func (j *Journal) eachLine(visit func(at int, line []byte)) {
	const share = 1000
	var visiting sync.WaitGroup
	for first := 0; first < len(j.order); first += share {
		visiting.Go(func() {
			for at := first; at < min(first+share, len(j.order)); at++ {
				visit(at, j.lines[j.order[at]])
			}
		})
	}
	visiting.Wait()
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
		j.count, j.damaged = 0, nil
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
	rest, known := bytes.CutPrefix(line, []byte(`{"version":1,"id":"`))
	if !known {
		if err := j.checkVersion(line); err != nil {
			return err
		}
	}
	id, rest, _ := bytes.Cut(rest, []byte(`","state":"`))
	state, _, whole := bytes.Cut(rest, []byte(`"`))
	if j.count++; !known || !whole || !bytes.HasSuffix(line, []byte("}\n")) || !j.hasty && !isSound(line[:len(line)-1]) {
		// Whoever cut a line short has reported that.
		if !bytes.HasSuffix(line, []byte("!\n")) && len(bytes.TrimSpace(line)) > 0 {
			j.damaged = append(j.damaged, strconv.Itoa(j.count))
		}
		return nil
	}
	earlier, seen := j.lines[string(id)]
	if delete(j.rows, string(id)); seen {
		j.stale++
	} else {
		const growth = 200 // of a line, by the task's end
		j.order, earlier = append(j.order, string(id)), make([]byte, 0, len(line)+growth)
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

func isSound(line []byte) bool {
	return bytes.Contains(line, []byte(`,"created":"`)) && (isPlainObject(line) || json.Valid(line))
}

// isPlainObject is true only for valid JSON, and for nearly all that record writes. It is several times as fast as json.Valid.
func isPlainObject(line []byte) bool {
	rest, ok := bytes.CutPrefix(line, []byte("{"))
	for depth := 1; ok; {
		if rest = afterString(rest); len(rest) < 2 || rest[0] != ':' {
			return false
		}
		switch rest = rest[1:]; rest[0] {
		case '{':
			rest, depth = rest[1:], depth+1
			continue
		case '"':
			rest = afterString(rest)
		default:
			end := slices.IndexFunc(rest, func(b byte) bool { return b == ',' || b == '}' })
			if end < 0 || (end != 1 || rest[0] < '0' || rest[0] > '9') && !json.Valid(rest[:end]) {
				return false
			}
			rest = rest[end:]
		}
		for len(rest) > 0 && rest[0] == '}' {
			if rest, depth = rest[1:], depth-1; depth == 0 {
				return len(rest) == 0
			}
		}
		rest, ok = bytes.CutPrefix(rest, []byte(","))
	}
	return false
}

// afterString is nil unless text starts with a string that has no escapes.
func afterString(text []byte) []byte {
	if len(text) == 0 || text[0] != '"' {
		return nil
	}
	for i, b := range text[1:] {
		if b == '"' {
			return text[i+2:]
		} else if b < ' ' || b == '\\' {
			break
		}
	}
	return nil
}

// Damage names the lines that have been left out, if any.
func (j *Journal) Damage() error {
	if len(j.damaged) == 0 {
		return nil
	}
	return ui.Fail("%s is damaged at line %s, so a task may be missing or show an earlier state", j.journalFile(), strings.Join(ui.Shorten(j.damaged, 5), ", ")).
		Hint("delete what is damaged from that file; `agentbox ls` still has every task's box")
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
	j.eachLine(func(i int, line []byte) {
		rows[i] = Row{ID: j.order[i], State: textField(line, "state"), Title: textField(line, "title"), Agent: textField(line, "agent"), Branch: textField(line, "branch")}
		rows[i].Created, _ = time.Parse(time.RFC3339Nano, textField(line, "created"))
	})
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
