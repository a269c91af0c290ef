package watchui

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/fsnotify/fsnotify"

	"agentbox/internal/activity"
	"agentbox/internal/approval"
	"agentbox/internal/audit"
	"agentbox/internal/disk"
	"agentbox/internal/lists"
	"agentbox/internal/proc"
	"agentbox/internal/state"
	"agentbox/internal/supervisor"
	"agentbox/internal/task"
	"agentbox/internal/ui"
	"agentbox/launcher"
)

// entry is a line of the list: a box, or a task that has none yet.
type entry struct {
	launcher.Status
	// task is the id of the box's unfinished task, or "".
	task string
	// question is the gate's oldest for this box, or nil.
	question *approval.Request
}

const queued = "queued"

// listed is the message with a new list.
type listed struct {
	entries []entry
	err     error
}

// realBoxes is the screen's way to the boxes.
type realBoxes struct {
	ctx       context.Context
	launcher  *launcher.Launcher
	user      ui.Streams
	approvals approval.Client
	all       bool
	deliver   func(tea.Msg)
	hasGate   atomic.Bool
	journal   *task.Journal
}

// listedFiles are those whose change can change the list.
var listedFiles = []string{"box.json", "git.json", "ports.json", "keeper-heard", supervisor.ActivityFile, "journal.jsonl"}

// follow delivers the list now, and again whenever it may have changed. The host writes all of those files, so their events arrive
// even from an engine in a VM.
func (b *realBoxes) follow() error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return ui.Fail("cannot watch the boxes: %w", err).Hint("close other programs that watch files, or raise the system's limit")
	}
	boxesDir, tasksDir := filepath.Join(b.launcher.Dirs.State, "boxes"), filepath.Join(b.launcher.Dirs.State, "tasks")
	_, _ = os.MkdirAll(boxesDir, 0o700), os.MkdirAll(tasksDir, 0o700)
	changed := make(chan struct{}, 1)
	go func() {
		for event := range watcher.Events {
			if filepath.Dir(event.Name) == boxesDir || slices.Contains(listedFiles, filepath.Base(event.Name)) && !event.Has(fsnotify.Chmod) {
				select {
				case changed <- struct{}{}:
				default:
				}
			}
		}
	}()
	go func() {
		for range watcher.Errors { // lost events are made up for by the next listing
			continue
		}
	}()
	go func() {
		defer watcher.Close()
		for {
			for _, dir := range lists.Without(append(disk.List(boxesDir), boxesDir, tasksDir), watcher.WatchList()) {
				_ = watcher.Add(dir)
			}
			b.deliver(b.list())
			proc.Sleep(b.ctx, 50*time.Millisecond)
			select {
			case <-changed:
			case <-time.After(30 * time.Second): // a container that has no supervisor can end without a trace
			case <-b.ctx.Done():
				return
			}
		}
	}()
	return nil
}

func (b *realBoxes) files(id string) supervisor.Files {
	return supervisor.Files{Box: state.Store{Dir: b.launcher.Dirs.State}.Box(id)}
}

func (b *realBoxes) list() listed {
	statuses, err := b.launcher.ListByNeed(b.ctx, b.all)
	entries := lists.Map(statuses, func(status launcher.Status) entry { return entry{Status: status} })
	for i := range entries {
		if !entries[i].IsLive() {
			continue
		}
		if settings, _ := b.files(entries[i].ID).Load(); settings.Gate != nil {
			b.hasGate.Store(true)
			entries[i].question = b.questionOf(entries[i].Status)
		}
	}
	return listed{entries: b.addTasks(entries), err: err}
}

// questionOf gives the daemon a moment, since a box counts as waiting just before its request arrives there.
func (b *realBoxes) questionOf(box launcher.Status) *approval.Request {
	for tries := 0; tries < 10 && b.files(box.ID).Activity().AtGate; tries++ {
		requests, _ := b.approvals.Pending()
		for _, request := range requests {
			isHere := request.Kind == audit.Tool || request.Folder == box.Workspace || request.Folder == box.Project
			if request.Box == ui.EscapeInvisible(box.Name) && isHere {
				return &request
			}
		}
		proc.Sleep(b.ctx, 20*time.Millisecond)
	}
	return nil
}

// addTasks marks the boxes of unfinished tasks, and adds the tasks that have no box yet before the boxes that have ended.
func (b *realBoxes) addTasks(entries []entry) []entry {
	if b.journal == nil {
		b.journal = &task.Journal{Store: task.In(b.launcher.Dirs.State), OpenOnly: true}
	}
	_, _ = b.journal.Refresh()
	project := b.launcher.UsersCheckout(b.ctx)
	var waiting []entry
	for _, id := range b.journal.Unfinished() {
		t, _ := b.journal.Get(id)
		if at := slices.IndexFunc(entries, func(e entry) bool { return e.ID == t.Box }); at >= 0 {
			entries[at].task = id
			if !entries[at].IsLive() {
				entries[at].State, entries[at].Activity = queued, activity.Activity{Since: t.Created, Message: t.Title}
			}
		} else if b.all || project == "" || t.Project == project {
			waiting = append(waiting, entry{task: id, Status: launcher.Status{
				Identity: state.Identity{ID: t.Box, Name: t.Branch, Project: t.Project}, Agent: t.Agent, State: queued,
				Activity: activity.Activity{Since: t.Created, Message: t.Title},
			}})
		}
	}
	live := len(lists.Filter(entries, func(e entry) bool { return e.IsLive() }))
	return slices.Insert(entries, live, waiting...)
}
