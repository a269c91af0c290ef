package approval

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"agentbox/internal/audit"
	"agentbox/internal/config"
	"agentbox/internal/daemon"
	"agentbox/internal/lists"
)

// Requests beyond these limits are denied. Each box has its own share, so that it cannot crowd the others out.
const (
	maxPending = 20
	maxPerBox  = 5
)

// queue holds the pending requests, in memory only. Each has a caller who waits, and who treats the daemon's exit as a denial.
type queue struct {
	dirs     config.Dirs
	spooled  chan struct{}
	watchers atomic.Int32
	limit    rateLimit

	mu      sync.Mutex
	waiting []*waiting
}

type waiting struct {
	Request
	answer chan Answer
}

// PendingApprovals is the daemon's service that holds requests until they are answered.
func PendingApprovals(ctx context.Context, s *daemon.Server) {
	q := &queue{dirs: s.Dirs, spooled: make(chan struct{}, 1)}
	opAsk.Serve(s, func(caller context.Context, r Request) (Answer, error) {
		answer := q.ask(caller, r)
		if answer == withdrawn && ctx.Err() != nil {
			answer = Answer{By: ByFault, Why: "agentbox's daemon was stopped before anybody answered"}
		}
		by := answer.By
		if answer.Always {
			by += ", always"
		}
		if err := q.record(r.Decided(answer.Approved, by)); err != nil && answer.Approved {
			return Answer{By: ByFault, Why: "its approval cannot be written to the audit log: " + err.Error()}, nil
		}
		return answer, nil
	})
	opPending.Serve(s, func(context.Context, none) ([]Request, error) { return q.pending(), nil })
	opReply.Serve(s, func(_ context.Context, r reply) (Request, error) { return q.reply(r, ByTerminal) })
	opAttended.Serve(s, func(context.Context, none) (bool, error) { return q.watchers.Load() > 0, nil })
	opAttend.Serve(s, func(watcher context.Context, _ none) (none, error) {
		q.watchers.Add(1)
		defer q.watchers.Add(-1)
		<-watcher.Done()
		return none{}, nil
	})
	opSpooled.Serve(s, func(context.Context, none) (none, error) {
		q.noteSpooled()
		return none{}, nil
	})
	opRecord.Serve(s, func(_ context.Context, e audit.Entry) (none, error) { return none{}, q.record(e) })
	go q.drainSpool(ctx)
}

func (q *queue) ask(ctx context.Context, r Request) Answer {
	settings, err := Load(q.dirs)
	if err != nil {
		return Answer{By: ByFault, Why: err.Error()}
	}
	r.Expires = time.Now().Add(settings.Timeout())
	w := &waiting{Request: r, answer: make(chan Answer, 1)}
	if !q.admit(w) {
		return Answer{By: ByLimit, Why: fmt.Sprintf("too many requests are waiting already (the limit is %d, and %d for a box)", maxPending, maxPerBox)}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if settings.Phone != nil {
		go func() {
			prompt := settings.Phone.newPrompt(r, &q.limit, func(problem string) { q.update(func() { w.Trouble = problem }) })
			if chosen, answered := prompt.await(ctx); answered {
				_, _ = q.reply(chosen, ByPhone)
			}
		}()
	}
	// Expiry is checked against the wall clock every few seconds, because a timer stands still while the machine sleeps.
	for ctx.Err() == nil && !w.expired() {
		select {
		case answer := <-w.answer:
			return answer
		case <-ctx.Done():
		case <-time.After(min(time.Until(r.Expires), 5*time.Second)):
		}
	}
	answer := Answer{By: ByTimeout, Why: fmt.Sprintf("nobody answered within %.0f s", settings.Timeout().Seconds())}
	q.update(func() {
		q.remove(w)
		if len(w.answer) > 0 { // an answer came at the last moment
			answer = <-w.answer
		} else if w.Trouble != "" {
			answer.Why += ", and the phone could not be reached: " + w.Trouble
		}
	})
	if ctx.Err() != nil {
		return withdrawn
	}
	return answer
}

func (w *waiting) expired() bool { return !time.Now().Round(0).Before(w.Expires) }

func (q *queue) update(change func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	change()
}

func (q *queue) remove(w *waiting) {
	q.waiting = slices.DeleteFunc(q.waiting, func(other *waiting) bool { return other == w })
}

func (q *queue) admit(w *waiting) (admitted bool) {
	q.update(func() {
		sameBox := lists.Filter(q.waiting, func(other *waiting) bool { return w.Box != "" && other.Box == w.Box && other.Folder == w.Folder })
		admitted = len(q.waiting) < maxPending && len(sameBox) < maxPerBox
		if admitted {
			q.waiting = append(q.waiting, w)
		}
	})
	return admitted
}

func (q *queue) pending() (requests []Request) {
	q.update(func() {
		for _, w := range q.waiting {
			requests = append(requests, w.Request)
		}
	})
	return requests
}

func notWaiting(id string) error { return fmt.Errorf("no request %.40s is waiting", id) }

// Find returns the request with this id. The id may be shortened to four letters or more.
func Find(requests []Request, id string) (Request, error) {
	const least = 4
	matches := lists.Filter(requests, func(r Request) bool { return len(id) >= least && strings.HasPrefix(r.ID, id) })
	if len(matches) > 1 {
		return Request{}, fmt.Errorf("%d requests have an id that starts with %s", len(matches), id)
	}
	if len(matches) == 0 {
		return Request{}, notWaiting(id)
	}
	return matches[0], nil
}

// reply answers a request and takes it off the queue, so that it is answered only once.
func (q *queue) reply(r reply, by string) (Request, error) {
	request, err := Find(q.pending(), r.ID)
	if err != nil {
		return request, err
	}
	if r.Always && !request.OffersAlways {
		return request, errors.New("only a box's request to connect to a host can be approved permanently")
	}
	err = notWaiting(r.ID)
	q.update(func() {
		if at := slices.IndexFunc(q.waiting, func(w *waiting) bool { return w.ID == request.ID && !w.expired() }); at >= 0 {
			q.waiting[at].answer <- Answer{Approved: r.Approved, Always: r.Always, By: by, Why: "the user denied it"}
			q.remove(q.waiting[at])
			err = nil
		}
	})
	return request, err
}

func (q *queue) record(e audit.Entry) error {
	defer q.noteSpooled()
	_, err := audit.In(q.dirs.State).Append(e)
	return err
}

func (q *queue) noteSpooled() {
	select {
	case q.spooled <- struct{}{}:
	default:
	}
}

// drainSpool moves the audit log's spool into its database, at most once a second.
func (q *queue) drainSpool(ctx context.Context) {
	for log := audit.In(q.dirs.State); ; time.Sleep(time.Second) {
		var retry <-chan time.Time
		if log.Waiting() {
			db, err := log.Open(ctx)
			if err == nil {
				err = db.Close()
			}
			debug.FreeOSMemory()
			if err != nil {
				fmt.Fprintln(os.Stderr, time.Now().Format(time.DateTime), err)
				retry = time.After(time.Minute)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-q.spooled:
		case <-retry:
		}
	}
}
