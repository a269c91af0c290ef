package supervisor

import (
	"bytes"
	"context"
	"io"
	"path/filepath"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"

	"agentbox/internal/activity"
	"agentbox/internal/checkpoint"
	"agentbox/internal/keeper"
	"agentbox/internal/link"
	"agentbox/internal/proc"
)

// Work says where a box's git dirs are.
type Work struct {
	// OnHost are those of its checkouts, and InBox is the folder of its private ones.
	OnHost []string `json:"on_host"`
	InBox  string   `json:"in_box"`
}

// Due is what is to be done for a live box: a checkpoint, or else an exchange of commits with the host.
type Due struct {
	Checkpoint checkpoint.Reason
	Prompt     string
}

// workWatch keeps a box's commits and checkpoints current. It does nothing while nothing changes.
type workWatch struct {
	// refs and files have a value when those may have changed.
	refs, files chan struct{}
	turns       chan Due

	mu   sync.Mutex
	last keeper.Status
}

func newWorkWatch() *workWatch {
	return &workWatch{refs: make(chan struct{}, 1), files: make(chan struct{}, 1), turns: make(chan Due, 4)}
}

// offer never waits.
func offer[T any](to chan T, value T) {
	select {
	case to <- value:
	default:
	}
}

type refresher func(context.Context, Due) (done bool)

func (w *workWatch) start(ctx context.Context, work Work, refresh refresher) (finish func()) {
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { w.watchHost(ctx, work.OnHost) })
	running.Go(func() { w.exchangeCommits(ctx, refresh) })
	running.Go(func() { w.saveCheckpoints(ctx, refresh) })
	return func() {
		stop()
		running.Wait()
	}
}

// follow reads the guest's reports. A box cannot cause more work by sending more of them.
func (w *workWatch) follow(ctx context.Context, stream io.Reader) {
	buffer := make([]byte, 256)
	for {
		n, err := stream.Read(buffer)
		if bytes.IndexByte(buffer[:n], link.RefsChanged) >= 0 {
			offer(w.refs, struct{}{})
		}
		if bytes.IndexByte(buffer[:n], link.FilesChanged) >= 0 {
			offer(w.files, struct{}{})
		}
		if err != nil || !proc.Sleep(ctx, 50*time.Millisecond) {
			return
		}
	}
}

// noteTurn asks for a checkpoint if the keeper's status shows that a turn has begun or ended.
func (w *workWatch) noteTurn(status keeper.Status) {
	w.mu.Lock()
	defer w.mu.Unlock()
	status.Prompt = activity.Activity{Message: status.Prompt}.Checked().Message
	hasStopped := status.State != w.last.State && status.State != activity.Working && status.State != activity.Waiting
	if status.Turns != w.last.Turns && !hasStopped {
		offer(w.turns, Due{Checkpoint: checkpoint.TurnBegan, Prompt: status.Prompt})
	}
	if hasStopped && status.Turns > 0 {
		offer(w.turns, Due{Checkpoint: checkpoint.TurnEnded, Prompt: status.Prompt})
	}
	w.last = status
}

// watchHost notices the user's own commits, by the log of each checkout's HEAD. If the system has no watch to spare, it looks every second.
func (w *workWatch) watchHost(ctx context.Context, gitDirs []string) {
	if len(gitDirs) == 0 {
		return
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		for proc.Sleep(ctx, time.Second) {
			offer(w.refs, struct{}{})
		}
		return
	}
	defer watcher.Close()
	for _, dir := range gitDirs {
		_, _ = watcher.Add(filepath.Join(dir, "logs")), watcher.Add(filepath.Join(dir, "reftable"))
	}
	for {
		select {
		case <-watcher.Events:
		case <-watcher.Errors: //nolint:errcheck // whichever it is, events were lost
		case <-ctx.Done():
			return
		}
		offer(w.refs, struct{}{})
	}
}

// exchangeCommits spends at most half of its time on that.
func (w *workWatch) exchangeCommits(ctx context.Context, refresh refresher) {
	const forGitToFinish = 100 * time.Millisecond
	for {
		select {
		case <-w.refs:
		case <-ctx.Done():
			return
		}
		if !proc.Sleep(ctx, forGitToFinish) {
			return
		}
		began := time.Now()
		if !refresh(ctx, Due{}) {
			offer(w.refs, struct{}{})
		}
		offer(w.files, struct{}{}) // fewer of them are uncommitted now
		proc.Sleep(ctx, time.Since(began))
	}
}

// exchangeNow collects a turn's commits, which its checkpoint would otherwise save as uncommitted changes.
// It waits a little for an exchange that is under way, but not for a long command of the user's.
func exchangeNow(ctx context.Context, refresh refresher) {
	proc.Poll(ctx, 20*time.Millisecond, 2*time.Second, func() bool { return refresh(ctx, Due{}) })
}

// saveCheckpoints spends at most a tenth of its time on those for changed files. One for a turn does not wait for that.
func (w *workWatch) saveCheckpoints(ctx context.Context, refresh refresher) {
	const interval = 2 * time.Second
	var files <-chan struct{}
	rested := time.After(interval / 2)
	for {
		var due Due
		select {
		case <-rested:
			files = w.files
			continue
		case <-files:
			proc.Sleep(ctx, 200*time.Millisecond) // a command that is writing files is often over by then
			w.mu.Lock()
			due = Due{Checkpoint: checkpoint.FilesChanged, Prompt: w.last.Prompt}
			w.mu.Unlock()
		case due = <-w.turns:
		case <-ctx.Done():
			return
		}
		if due.Checkpoint == checkpoint.TurnEnded {
			exchangeNow(ctx, refresh)
		}
		began := time.Now()
		if !refresh(ctx, due) {
			offer(w.files, struct{}{})
		}
		took := time.Since(began)
		files, rested = nil, time.After(max(interval, 9*took))
		proc.Sleep(ctx, took)
	}
}
