package supervisor

import (
	"context"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"agentbox/internal/activity"
	"agentbox/internal/disk"
	"agentbox/internal/keeper"
	"agentbox/internal/link"
	"agentbox/internal/lists"
	"agentbox/internal/notify"
	"agentbox/internal/proc"
	"agentbox/internal/state"
)

// Keeper describes a session that runs under a keeper.
type Keeper struct {
	Box state.Identity `json:"box"`
	// StatusFile, in the outbox, gets the session's exit status.
	StatusFile string `json:"status_file"`
	// Agent is false for any other command, of which only the end is known. Task is true if the session goes on after a turn.
	Agent bool `json:"agent,omitempty"`
	Task  bool `json:"task,omitempty"`
	// Silent is true for an agent that has neither hooks nor rules for its screen.
	Silent bool `json:"silent,omitempty"`
	// Prompted is true if the session starts on a prompt.
	Prompted bool            `json:"prompted,omitempty"`
	Notify   notify.Settings `json:"notify"`
}

// ActivityFile is in the box's folder, and has a StoredActivity.
const ActivityFile = "activity.json"

// StoredActivity is the last that the host has learnt of a session's activity.
type StoredActivity struct {
	Version int `json:"version"`
	activity.Activity
	// Turns and Sent are those of the keeper's status.
	Turns int  `json:"turns"`
	Sent  int  `json:"sent"`
	Task  bool `json:"task,omitempty"`
	// Silent is that of the Keeper.
	Silent bool `json:"silent,omitempty"`
	// AtGate is true if what the session waits for is an approval.
	AtGate bool `json:"at_gate,omitempty"`
	// Final is true once this takes account of the session's end.
	Final bool `json:"final,omitempty"`
}

// Activity is unknown for a session without a keeper.
func (f Files) Activity() StoredActivity {
	stored, err := disk.ReadJSON[StoredActivity](f.Path(ActivityFile))
	if err != nil || stored.Version != 1 {
		return StoredActivity{Activity: activity.Activity{State: activity.Unknown}}
	}
	return stored
}

// AfterExit returns the activity of the session once that has ended. Status is nil if its container was killed.
func (a StoredActivity) AfterExit(status *int, when time.Time) activity.Activity {
	if a.Final {
		return a.Activity
	}
	if a.Task && a.State == activity.Working { // a task counts as working until it ends
		a.State = activity.Unknown
	}
	if !a.Task && !a.Silent && a.State == activity.Unknown && a.Turns+a.Sent > 0 { // its last turn may not have ended
		a.State = activity.Working
	}
	return a.Activity.AfterExit(status, when)
}

// ResetActivity comes before a session's start. Session is nil for one without a keeper.
func (f Files) ResetActivity(session *Keeper) error {
	_ = os.Remove(f.endSeenMark())
	if session == nil {
		_ = os.Remove(f.Path(ActivityFile))
		return nil
	}
	first := StoredActivity{Version: 1, Task: session.Task, Silent: session.Silent}
	first.Activity = activity.Activity{State: activity.Unknown, Since: time.Now()}
	if session.Prompted || session.Task {
		first.State, first.Message = activity.Working, "starting"
	}
	return disk.WriteJSON(f.Path(ActivityFile), first)
}

func (f Files) endSeenMark() string { return f.Path("end-seen") }

// MarkEndSeen says that a terminal has shown the session's end. That terminal may have left before the supervisor learns of the end.
func (f Files) MarkEndSeen() { _ = disk.Write(f.endSeenMark(), nil, 0o600) }

func (f Files) keeperSocket() string { return f.Path("keeper.sock") }

// DialKeeper connects to the keeper of the box's session, through its supervisor.
func (f Files) DialKeeper() (keeper.Client, error) {
	conn, err := link.DialAt(f.keeperSocket())
	return keeper.Client{Conn: conn}, err
}

// heardMark exists while the supervisor is connected to the keeper.
func (f Files) heardMark() string { return f.Path("keeper-heard") }

// HearsKeeper reports whether the box's supervisor is connected to the session's keeper.
func (f Files) HearsKeeper() bool { return disk.Exists(f.heardMark()) && f.Running() }

// KeeperAnswers reports whether the session's keeper can be reached now.
func (f Files) KeeperAnswers() bool {
	client, err := f.DialKeeper()
	if err != nil {
		return false
	}
	defer client.Close()
	_ = client.SetDeadline(time.Now().Add(15 * time.Second))
	return client.Watch(func(keeper.Status) bool { return false }) == nil
}

// serveKeeperClients joins each of the user's commands that connects to the session's keeper.
func (s *supervisor) serveKeeperClients(ctx context.Context) error {
	const patienceSeconds = 1
	listener, err := link.ListenAt(s.files.keeperSocket())
	if err == nil {
		go acceptAll(listener, func(client net.Conn) { s.forwardToGuest(ctx, client, link.Keeper, patienceSeconds) })
	}
	return err
}

// activityWatch keeps a box's activity file current, and tells the user of the changes that need them.
type activityWatch struct {
	Keeper
	files  Files
	notify func(notify.Notice)

	mu          sync.Mutex
	stored      StoredActivity
	status      keeper.Status
	watchedLast bool
	// questions are those of the gate that wait for the user.
	questions []*string
	// notice is pending until the activity has stayed the same for a moment.
	notice  *time.Timer
	notices rateLimit
}

// noticeDelay spares the user a notice of a state that is over at once. Within it, the agent's hook can also supply its message.
const noticeDelay = 700 * time.Millisecond

func (w *activityWatch) take(status keeper.Status) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.status = status
	w.update()
}

// ask makes the box count as waiting until answered is called.
func (w *activityWatch) ask(question string) (answered func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.questions = append(w.questions, &question)
	w.update()
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.questions = lists.Without(w.questions, []*string{&question})
		w.update()
	}
}

// update takes no notice of anything after the session's end. The caller must hold w.mu.
func (w *activityWatch) update() {
	next := w.stored
	next.Activity, next.Turns, next.Sent = activity.Activity{State: w.status.State, Message: w.status.Message}.Checked(), w.status.Turns, w.status.Sent
	next.AtGate = len(w.questions) > 0
	switch {
	case next.Final:
		return
	case next.AtGate:
		next.Activity = activity.Activity{State: activity.Waiting, Message: "the gate asks: " + *w.questions[0]}.Checked()
	case w.Task && next.State != activity.Waiting:
		next.State = activity.Working
	}
	w.store(next)
}

func (w *activityWatch) store(next StoredActivity) {
	isNew := next.State != w.stored.State || next.Turns != w.stored.Turns || next.AtGate != w.stored.AtGate
	next.Since = w.stored.Since
	if isNew {
		next.Since = time.Now()
	}
	if next != w.stored {
		w.stored = next
		_ = disk.WriteJSON(w.files.Path(ActivityFile), next)
	}
	if !isNew {
		return
	}
	if w.notice != nil {
		w.notice.Stop()
	}
	w.notice = time.AfterFunc(noticeDelay, w.tell)
}

func (w *activityWatch) isWatched() bool { return w.files.Attached() && !w.status.Unfocused }

// loseKeeper notes whether the user has seen the keeper go. Their terminal has left by the time that the session's end is known.
func (w *activityWatch) loseKeeper() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watchedLast = w.isWatched()
}

// tell sends a notice of the current activity, if that needs the user and nobody is looking at the agent.
func (w *activityWatch) tell() {
	w.mu.Lock()
	current := w.stored
	// The gate's question does not show on the agent's screen.
	isSeen := w.isWatched() && !current.AtGate
	isSeen = isSeen || current.Final && (w.watchedLast || disk.Exists(w.files.endSeenMark()) && !w.status.Unfocused)
	w.mu.Unlock()
	hasFinished := current.State == activity.Done && (current.Turns > 0 || current.Final)
	if !isSeen && (hasFinished || current.State == activity.Waiting || current.State == activity.Failed) && w.notices.allow(time.Now()) {
		w.notify(notify.Notice{Box: w.Box, Activity: current.Activity, AtGate: current.AtGate})
	}
}

// end records how the session has ended, and sends any notice at once. Status is nil if its container was killed.
func (w *activityWatch) end(status *int) {
	w.mu.Lock()
	if w.stored.Final {
		w.mu.Unlock()
		return
	}
	next := w.stored
	next.Activity, next.Final = next.AfterExit(status, time.Now()), true
	w.store(next)
	isPending := w.notice != nil && w.notice.Stop()
	w.mu.Unlock()
	if isPending {
		w.tell()
	}
}

// startFollowing begins all that a session with a keeper needs. finish comes at the supervisor's end.
func (s *supervisor) startFollowing(ctx context.Context) (finish func(), err error) {
	_ = os.Remove(s.files.heardMark())
	s.activity = s.newActivityWatch(ctx)
	return func() {
		if status := s.exitStatus(); status != nil || s.containerEnded {
			s.activity.end(status)
		}
	}, s.serveKeeperClients(ctx)
}

func (s *supervisor) asking(question string) (answered func()) {
	if s.activity == nil {
		return func() {}
	}
	return s.activity.ask(question)
}

func (s *supervisor) newActivityWatch(ctx context.Context) *activityWatch {
	stored := s.files.Activity()
	stored.Version = 1
	return &activityWatch{
		Keeper: *s.Keeper, files: s.files, stored: stored, notices: rateLimit{perMinute: 10},
		status: keeper.Status{State: stored.State, Message: stored.Message, Turns: stored.Turns, Sent: stored.Sent},
		notify: func(notice notify.Notice) {
			if err := s.Keeper.Notify.Send(context.WithoutCancel(ctx), s.Dirs, notice); err != nil {
				fmt.Fprintln(s.serverLog, "cannot send a notice:", err)
			}
		},
	}
}

// followActivity follows the keeper for as long as a session with the guest lasts. The keeper may start late, after a long set-up.
func (s *supervisor) followActivity(ctx context.Context, session *yamux.Session) {
	const patienceSeconds = 30
	for !session.IsClosed() && s.exitStatus() == nil {
		if stream, err := link.Open(session, link.Keeper, patienceSeconds); err == nil {
			heard := false
			_ = keeper.Client{Conn: stream}.Watch(func(status keeper.Status) bool {
				heard = true
				_ = disk.WriteIfChanged(s.files.heardMark(), nil)
				s.activity.take(status)
				s.work.noteTurn(status)
				return proc.Sleep(ctx, 20*time.Millisecond) // a box cannot make the host write without pause
			})
			_, _ = stream.Close(), os.Remove(s.files.heardMark())
			if heard {
				s.activity.loseKeeper()
			}
		}
		if !proc.Sleep(ctx, 200*time.Millisecond) {
			return
		}
	}
	if status := s.exitStatus(); status != nil {
		s.activity.end(status)
	}
}

// exitStatus returns nil until the session has written its own.
func (s *supervisor) exitStatus() *int {
	text, _ := disk.ReadUntrusted(s.files.Outbox(), s.Keeper.StatusFile, 16)
	status, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return nil
	}
	return &status
}
