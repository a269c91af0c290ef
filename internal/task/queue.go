package task

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"agentbox/internal/config"
	"agentbox/internal/daemon"
	"agentbox/internal/disk"
	"agentbox/internal/proc"
)

// MaxParallel bounds --parallel.
const MaxParallel = 256

func (s Store) parallelFile() string { return filepath.Join(s.Dir, "parallel") }

// Parallel returns how many tasks may run at once.
func (s Store) Parallel() int {
	text, _ := os.ReadFile(s.parallelFile())
	if count, err := strconv.Atoi(string(text)); err == nil && count > 0 {
		return min(count, MaxParallel)
	}
	return 2
}

// SetParallel stores how many tasks may run at once.
func (s Store) SetParallel(count int) error {
	return disk.Write(s.parallelFile(), []byte(strconv.Itoa(count)), 0o600)
}

// runnerLock is held by the process that sees a task through.
func (s Store) runnerLock(id string) *flock.Flock { return flock.New(s.path(id, "lock")) }

func (s Store) hasRunner(id string) bool { return disk.Held(s.runnerLock(id).Path()) }

// queue decides which tasks to start, and starts a runner process for each. Runners outlive the daemon, so a new daemon takes them
// over just by waiting for their locks.
type queue struct {
	Journal
	dirs     config.Dirs
	parallel int
	// busy has the tasks that have a runner. runnerEnded receives the id of a task whose runner has exited.
	busy        map[string]bool
	runnerEnded chan string
	// starts counts the runners in a row that have left a task unchanged. lastLine is the task's journal line at the last start.
	starts   map[string]int
	lastLine map[string]string
}

func newQueue(dirs config.Dirs) *queue {
	return &queue{
		Journal: Journal{Store: In(dirs.State), OpenOnly: true}, dirs: dirs,
		busy: map[string]bool{}, runnerEnded: make(chan string), starts: map[string]int{}, lastLine: map[string]string{},
	}
}

// Queue is the daemon's service.
func Queue(ctx context.Context, s *daemon.Server) { go runQueue(ctx, s.Dirs, s.Wakes()) }

// runQueue sleeps until something has happened, or a limit ends.
func runQueue(ctx context.Context, dirs config.Dirs, wake <-chan struct{}) {
	const cleanUpAfter = 2 * time.Second
	q := newQueue(dirs)
	for {
		var due <-chan time.Time
		if next, err := q.schedule(); err != nil {
			fmt.Fprintln(os.Stderr, time.Now().Format(time.DateTime), err)
		} else if !next.IsZero() {
			due = time.After(min(time.Until(next), time.Minute)) // a timer stands still while the machine sleeps
		}
		for quiet, woken := time.After(cleanUpAfter), false; !woken; {
			select {
			case <-ctx.Done():
				return
			case <-quiet:
				q.cleanUp()
				continue
			case id := <-q.runnerEnded:
				delete(q.busy, id)
			case <-wake:
			case <-due:
			}
			woken = true
		}
	}
}

// schedule starts the tasks that can run now, oldest first. It returns the time at which a rate limit ends and schedule must be
// called again, or zero.
func (q *queue) schedule() (next time.Time, err error) {
	q.parallel = q.Parallel()
	if _, err := q.Refresh(); err != nil {
		return next, err
	}
	rows := q.Rows()
	limitedUntil := map[string]time.Time{}
	boxes := map[string]bool{}
	for _, row := range rows {
		if row.State == Running && !q.busy[row.ID] {
			q.start(row.ID)
		}
		boxes[row.Box] = boxes[row.Box] || q.busy[row.ID]
		if row.ResumeAt.After(limitedUntil[row.Agent]) {
			limitedUntil[row.Agent] = row.ResumeAt
		}
	}
	for _, row := range rows {
		switch until := limitedUntil[row.Agent]; {
		case q.busy[row.ID] || row.State == Running:
		case until.After(time.Now()) && until.After(row.GiveUpAt):
			q.end(row.ID, Limited, "the limit of "+row.Agent+" lasts until "+until.Local().Format(time.DateTime))
		case until.After(time.Now()):
			if next.IsZero() || until.Before(next) {
				next = until
			}
		case !boxes[row.Box] && len(q.busy) < q.parallel:
			q.start(row.ID)
		}
		boxes[row.Box] = true // tasks of one branch keep their order
	}
	return next, nil
}

func (q *queue) end(id, state, detail string) {
	err := q.locked(func() error {
		if _, err := q.Refresh(); err != nil {
			return err
		}
		if t, found := q.Get(id); found && !q.hasRunner(id) {
			t = t.ended(state, detail)
			go notifyPhone(q.dirs, t)
			return q.finish(t)
		}
		return nil
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, "task", id+":", err)
	}
}

// start gives a task a runner, or waits for the one that it has.
func (q *queue) start(id string) {
	const maxStarts = 5
	if line := string(q.line(id)); q.lastLine[id] != line {
		q.lastLine[id] = line
		q.starts[id] = 0
	}
	wait := func() {
		lock := q.runnerLock(id)
		_ = lock.RLock()
		_ = lock.Unlock()
	}
	if !q.hasRunner(id) {
		process, err := q.spawn(id)
		q.starts[id]++
		if err != nil {
			q.end(id, Failed, "cannot start its runner: "+err.Error())
			return
		}
		pause := time.Duration(q.starts[id]-1) * time.Second
		wait = func() {
			_, _ = process.Wait()
			time.Sleep(min(pause, maxStarts*time.Second)) // what keeps ending a runner, such as a full disk, may pass
		}
	}
	q.busy[id] = true
	go func() {
		wait()
		q.runnerEnded <- id
	}()
}

func (q *queue) spawn(id string) (*proc.Process, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	env, err := os.ReadFile(q.environmentFile(id))
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(q.path(id, ""), 0o700); err != nil {
		return nil, err
	}
	log, err := os.OpenFile(q.Log(id), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	return proc.Runner{}.Start(context.Background(), proc.Command{
		Name: program, As: RunnerName, Args: append(q.dirs.Args(), id), Dir: "/",
		Env: strings.Split(string(env), "\x00"), Stdout: log, Stderr: log, OwnSession: true,
	})
}

// cleanUp compacts the journal and drops what finished tasks have left behind. It runs once after each burst of work.
func (q *queue) cleanUp() {
	const worthCompacting = 1000
	if q.stale > worthCompacting && q.compact() == nil {
		q.stale = 0
	}
	// A kill may have come between a task's end and the removal of its keys.
	_ = q.locked(func() error {
		_, err := q.Refresh()
		for _, file := range disk.List(filepath.Dir(q.environmentFile("any"))) {
			if err == nil && q.line(filepath.Base(file)) == nil {
				_ = os.Remove(file)
			}
		}
		return err
	})
	for id := range q.lastLine {
		if !slices.Contains(q.order, id) {
			delete(q.lastLine, id)
			delete(q.starts, id)
		}
	}
	debug.FreeOSMemory()
}
