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
)

// A flood is denied past these. Each box has a share, so that it cannot crowd the others out.
const (
	maxPending = 20
	maxPerBox  = 5
)

// desk holds the requests. They are not stored: each has a caller who waits, and who takes the daemon's end for a denial.
type desk struct {
	dirs     config.Dirs
	spooled  chan struct{}
	watchers atomic.Int32
	pace     pace

	mu      sync.Mutex
	waiting []*waiting
}

type waiting struct {
	Request
	answer chan Answer
}

// PendingApprovals is the daemon's service.
func PendingApprovals(ctx context.Context, s *daemon.Server) {
	d := &desk{dirs: s.Dirs, spooled: make(chan struct{}, 1)}
	opAsk.Serve(s, func(caller context.Context, r Request) (Answer, error) {
		answer := d.ask(caller, r)
		if answer == withdrawn && ctx.Err() != nil {
			answer = Answer{By: ByFault, Why: "agentbox's daemon was stopped before anybody answered"}
		}
		by := answer.By
		if answer.Always {
			by += ", always"
		}
		if err := d.record(r.Decided(answer.Approved, by)); err != nil && answer.Approved {
			return Answer{By: ByFault, Why: "its approval cannot be written to the audit log: " + err.Error()}, nil
		}
		return answer, nil
	})
	opPending.Serve(s, func(context.Context, none) ([]Request, error) { return d.pending(), nil })
	opReply.Serve(s, func(_ context.Context, r reply) (Request, error) { return d.reply(r, ByTerminal) })
	opAttended.Serve(s, func(context.Context, none) (bool, error) { return d.watchers.Load() > 0, nil })
	opAttend.Serve(s, func(watcher context.Context, _ none) (none, error) {
		d.watchers.Add(1)
		defer d.watchers.Add(-1)
		<-watcher.Done()
		return none{}, nil
	})
	opSpooled.Serve(s, func(context.Context, none) (none, error) {
		d.noteSpooled()
		return none{}, nil
	})
	opRecord.Serve(s, func(_ context.Context, e audit.Entry) (none, error) { return none{}, d.record(e) })
	go d.keepLog(ctx)
}

func (d *desk) ask(ctx context.Context, r Request) Answer {
	settings, err := Load(d.dirs)
	if err != nil {
		return Answer{By: ByFault, Why: err.Error()}
	}
	r.Expires = time.Now().Add(settings.Timeout())
	w := &waiting{Request: r, answer: make(chan Answer, 1)}
	if !d.admit(w) {
		return Answer{By: ByLimit, Why: fmt.Sprintf("too many requests are waiting already (the limit is %d, and %d for a box)", maxPending, maxPerBox)}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if settings.Phone != nil {
		go func() {
			call := settings.Phone.newCall(r, &d.pace, func(trouble string) { d.update(func() { w.Trouble = trouble }) })
			if chosen, answered := call.await(ctx); answered {
				_, _ = d.reply(chosen, ByPhone)
			}
		}()
	}
	// By the wall clock too, as a timer stands still while the machine sleeps.
	for ctx.Err() == nil && !w.expired() {
		select {
		case answer := <-w.answer:
			return answer
		case <-ctx.Done():
		case <-time.After(min(time.Until(r.Expires), 5*time.Second)):
		}
	}
	answer := Answer{By: ByTimeout, Why: fmt.Sprintf("nobody answered within %.0f s", settings.Timeout().Seconds())}
	d.update(func() {
		d.remove(w)
		if len(w.answer) > 0 { // it came at the last moment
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

func (d *desk) update(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

func (d *desk) remove(w *waiting) {
	d.waiting = slices.DeleteFunc(d.waiting, func(other *waiting) bool { return other == w })
}

func (d *desk) admit(w *waiting) (admitted bool) {
	d.update(func() {
		sameBox := slices.DeleteFunc(slices.Clone(d.waiting), func(other *waiting) bool { return w.Box == "" || other.Box != w.Box || other.Folder != w.Folder })
		admitted = len(d.waiting) < maxPending && len(sameBox) < maxPerBox
		if admitted {
			d.waiting = append(d.waiting, w)
		}
	})
	return admitted
}

func (d *desk) pending() (requests []Request) {
	d.update(func() {
		for _, w := range d.waiting {
			requests = append(requests, w.Request)
		}
	})
	return requests
}

func notWaiting(id string) error { return fmt.Errorf("no request %.40s is waiting", id) }

// Find takes an id, or its first four letters or more.
func Find(requests []Request, id string) (Request, error) {
	const least = 4
	matches := slices.DeleteFunc(slices.Clone(requests), func(r Request) bool { return len(id) < least || !strings.HasPrefix(r.ID, id) })
	if len(matches) > 1 {
		return Request{}, fmt.Errorf("%d requests have an id that starts with %s", len(matches), id)
	} else if len(matches) == 0 {
		return Request{}, notWaiting(id)
	}
	return matches[0], nil
}

// reply takes the request off the desk, so that it is answered only once.
func (d *desk) reply(r reply, by string) (Request, error) {
	request, err := Find(d.pending(), r.ID)
	if err != nil {
		return request, err
	} else if r.Always && !request.OffersAlways {
		return request, errors.New("only a box's host can be approved for always")
	}
	err = notWaiting(r.ID)
	d.update(func() {
		if at := slices.IndexFunc(d.waiting, func(w *waiting) bool { return w.ID == request.ID && !w.expired() }); at >= 0 {
			d.waiting[at].answer <- Answer{Approved: r.Approved, Always: r.Always, By: by, Why: "the user denied it"}
			d.remove(d.waiting[at])
			err = nil
		}
	})
	return request, err
}

func (d *desk) record(e audit.Entry) error {
	defer d.noteSpooled()
	_, err := audit.In(d.dirs.State).Append(e)
	return err
}

func (d *desk) noteSpooled() {
	select {
	case d.spooled <- struct{}{}:
	default:
	}
}

// keepLog moves the spool into the database, at most once a second.
func (d *desk) keepLog(ctx context.Context) {
	for log := audit.In(d.dirs.State); ; time.Sleep(time.Second) {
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
		case <-d.spooled:
		case <-retry:
		}
	}
}
