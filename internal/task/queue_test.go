package task

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"agentbox/internal/config"
)

// queueOf records the tasks in a queue that runs two at once.
func queueOf(t *testing.T, tasks ...Task) *queue {
	t.Helper()
	q := newQueue(config.Dirs{State: t.TempDir(), Settings: t.TempDir()})
	q.runnerEnded = make(chan Row, len(tasks))
	for _, task := range tasks {
		task.Created = time.Now()
		task.Transcript = q.path(task.ID, "transcript.log")
		task.Decisions = q.path(task.ID, "decisions.md")
		if err := q.locked(func() error { return q.record(task) }); err != nil {
			t.Fatal(err)
		}
	}
	return q
}

// holdRunnerLock acts as a task's runner, so that the queue marks the task as busy without starting a process.
func holdRunnerLock(t *testing.T, q *queue, id string) {
	t.Helper()
	lock := q.runnerLock(id)
	if err := errors.Join(os.MkdirAll(q.path(id, ""), 0o700), lock.Lock()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = lock.Unlock()
	})
}

func TestWhatTheQueueStarts(t *testing.T) {
	reset := time.Now().Add(time.Hour)
	in := func(state, id, box, agent string) Task {
		return Task{ID: id, State: state, Box: box, Agent: agent, GiveUpAt: reset.Add(time.Hour)}
	}
	waiting := func(until time.Time) Task {
		task := in(Waiting, "a", "1", "x")
		task.ResumeAt = until
		return task
	}
	on := func(cluster, id string) Task {
		task := in(Queued, id, id, "x")
		task.Cluster = cluster
		return task
	}
	for name, test := range map[string]struct {
		tasks []Task
		want  string
		next  time.Time
	}{
		"the oldest two":             {tasks: []Task{in(Queued, "c", "1", "x"), in(Queued, "b", "2", "x"), in(Queued, "a", "3", "x")}, want: "bc"},
		"two on each backend":        {tasks: []Task{on("k", "a"), on("k", "b"), on("k", "c"), on("", "d"), on("l", "e")}, want: "abde"},
		"no finished task":           {tasks: []Task{in(Done, "a", "1", "x"), in(Queued, "b", "1", "x")}, want: "b"},
		"one task for each box":      {tasks: []Task{in(Queued, "a", "1", "x"), in(Queued, "b", "1", "x"), in(Queued, "c", "2", "x")}, want: "ac"},
		"running tasks come first":   {tasks: []Task{in(Queued, "a", "1", "x"), in(Running, "b", "2", "x"), in(Running, "c", "3", "x")}, want: "bc"},
		"a running task has its box": {tasks: []Task{in(Queued, "a", "1", "x"), in(Running, "b", "1", "x")}, want: "b"},
		"a limit holds one agent":    {tasks: []Task{waiting(reset), in(Queued, "b", "2", "x"), in(Queued, "c", "3", "y")}, want: "c", next: reset},
		"a box keeps its order":      {tasks: []Task{waiting(reset), in(Queued, "b", "1", "y")}, next: reset},
		"a limit that has ended":     {tasks: []Task{waiting(time.Now().Add(-time.Hour))}, want: "a"},
	} {
		t.Run(name, func(t *testing.T) {
			q := queueOf(t, test.tasks...)
			t.Cleanup(func() { // The queue must have let go of the locks before their folder is removed.
				for range q.busy {
					<-q.runnerEnded
				}
			})
			for _, task := range test.tasks {
				holdRunnerLock(t, q, task.ID)
			}
			next, err := q.schedule()
			if got := strings.Join(slices.Sorted(maps.Keys(q.busy)), ""); err != nil || got != test.want || !next.Equal(test.next) {
				t.Errorf("started %q and will wake at %v: %v", got, next, err)
			}
		})
	}
}

func TestTasksThatCannotStartAreEnded(t *testing.T) {
	reset := time.Now().Add(time.Hour)
	q := queueOf(t,
		Task{ID: "patient", State: Waiting, Box: "1", Agent: "x", ResumeAt: reset, GiveUpAt: reset.Add(time.Hour)},
		Task{ID: "impatient", State: Queued, Box: "2", Agent: "x", GiveUpAt: reset.Add(-time.Minute)},
		Task{ID: "no-environment", State: Queued, Box: "3", Agent: "y"},
	)
	_, scheduleErr := q.schedule()
	journal, err := q.Read()
	if err = errors.Join(scheduleErr, err); err != nil {
		t.Fatal(err)
	}
	for id, want := range map[string]string{"patient": Waiting, "impatient": Limited, "no-environment": Failed} {
		if task, _ := journal.Get(id); task.State != want {
			t.Errorf("%s is %s, want %s", id, task.State, want)
		}
	}
}
