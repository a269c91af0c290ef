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

func (s Store) parallelFile(onCluster bool) string {
	if onCluster {
		return filepath.Join(s.Dir, "parallel-kubernetes")
	}
	return filepath.Join(s.Dir, "parallel")
}

// Parallel returns how many tasks may run at once on the engine, or on each cluster. A cluster gets the engine's number until it has its own.
func (s Store) Parallel(onCluster bool) int {
	text, _ := os.ReadFile(s.parallelFile(onCluster))
	if count, err := strconv.Atoi(string(text)); err == nil && count > 0 {
		return min(count, MaxParallel)
	}
	if onCluster {
		return s.Parallel(false)
	}
	return 2
}

// SetParallel stores how many tasks may run at once.
func (s Store) SetParallel(onCluster bool, count int) error {
	return disk.Write(s.parallelFile(onCluster), []byte(strconv.Itoa(count)), 0o600)
}

// runnerLock is held by the process that sees a task through.
func (s Store) runnerLock(id string) *flock.Flock { return flock.New(s.path(id, "lock")) }

func (s Store) hasRunner(id string) bool { return disk.Held(s.runnerLock(id).Path()) }

// queue decides which tasks to start, and starts a runner process for each. Runners outlive the daemon, so a new daemon takes them
// over just by waiting for their locks.
type queue struct {
	Journal
	dirs config.Dirs
	// busy has the tasks that have a runner. runnerEnded receives a task whose runner has exited.
	busy        map[string]bool
	runnerEnded chan Row
	// runnersOn counts the busy tasks by their Cluster.
	runnersOn map[string]int
	// starts counts the runners in a row that have left a task unchanged. lastLine is the task's journal line at the last start.
	starts   map[string]int
	lastLine map[string]string
}

func newQueue(dirs config.Dirs) *queue {
	return &queue{
		Journal: Journal{Store: In(dirs.State), OpenOnly: true}, dirs: dirs,
		busy: map[string]bool{}, runnerEnded: make(chan Row), runnersOn: map[string]int{},
		starts: map[string]int{}, lastLine: map[string]string{},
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
			case row := <-q.runnerEnded:
				delete(q.busy, row.ID)
				q.runnersOn[row.Cluster]--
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
	if _, err := q.Refresh(); err != nil {
		return next, err
	}
	rows := q.Rows()
	limitedUntil := map[string]time.Time{}
	boxes := map[string]bool{}
	hasRoom := q.findRoom()
	for _, row := range rows {
		if row.State == Running && !q.busy[row.ID] {
			q.start(row)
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
			q.end(row.ID, Limited, "the rate or usage limit of "+row.Agent+" lasts until "+until.Local().Format(time.DateTime))
		case until.After(time.Now()):
			if next.IsZero() || until.Before(next) {
				next = until
			}
		case !boxes[row.Box] && hasRoom(row.Cluster):
			q.start(row)
		}
		boxes[row.Box] = true // tasks of one branch keep their order
	}
	return next, nil
}

// findRoom returns a function that reports whether one more task may run on a cluster or, for "", on the engine.
func (q *queue) findRoom() func(cluster string) bool {
	onEngine, onCluster := q.Parallel(false), q.Parallel(true)
	return func(cluster string) bool {
		if cluster == "" {
			return q.runnersOn[cluster] < onEngine
		}
		return q.runnersOn[cluster] < onCluster
	}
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
func (q *queue) start(row Row) {
	const maxStarts = 5
	id := row.ID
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
			q.end(id, Failed, "cannot start the process that runs it: "+err.Error())
			return
		}
		pause := time.Duration(q.starts[id]-1) * time.Second
		wait = func() {
			_, _ = process.Wait()
			time.Sleep(min(pause, maxStarts*time.Second)) // what keeps ending a runner, such as a full disk, may pass
		}
	}
	q.busy[id] = true
	q.runnersOn[row.Cluster]++
	go func() {
		wait()
		q.runnerEnded <- row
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
