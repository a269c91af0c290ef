package launcher

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

func (s *launch) startDetached(ctx context.Context, c client) (outcome, error) {
	if ctx.Err() != nil {
		return outcome{}, context.Cause(ctx)
	}
	lasting := context.WithoutCancel(ctx)
	if err := s.engine.Call(lasting, c.args); err != nil {
		return outcome{complaint: err.Error()}, nil //nolint:nilerr // the caller looks into it
	}
	if s.isRemote() { // its own outbox is out of sight
		c.run.remove(".env")
		c.onBegin()
		return outcome{begun: true, left: true, justBegun: true}, disk.Write(filepath.Join(s.folder.Outbox(), c.run.id+".pid"), []byte("1"), 0o600)
	}
	for polls := 1; !c.run.begun(); polls++ {
		time.Sleep(10 * time.Millisecond)
		if polls%100 != 0 {
			continue
		}
		if found, err := s.engine.FindContainer(lasting, c.container); (found == nil || !found.Running) && !c.run.begun() {
			return outcome{complaint: "the container ended before its command began"}, err
		}
	}
	c.run.remove(".env")
	c.onBegin()
	if s.in.dev != nil {
		s.showSetUp(ctx, c)
	}
	// Long enough to report a start that fails, without waiting for a slow pre_start.sh.
	for deadline := time.Now().Add(3 * time.Second); c.run.stage() != stageRunning && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if _, ended := c.run.status(); ended {
			break
		}
	}
	return outcome{begun: true, left: true, justBegun: true}, nil
}

// showSetUp waits for a detached session's lifecycle commands, and shows their output. Ctrl-C ends only the wait.
func (s *launch) showSetUp(ctx context.Context, c client) {
	var shown int64
	show := func() {
		if log, err := disk.OpenUntrusted(s.folder.Outbox(), c.run.id+".log"); err == nil {
			text, _ := io.ReadAll(io.NewSectionReader(log, shown, 1<<20))
			shown += int64(len(text))
			fmt.Fprint(s.Streams.Err, ui.Escape(strings.ReplaceAll(string(text), "\r", "")))
			_ = log.Close()
		}
	}
	defer show()
	for polls := 1; ctx.Err() == nil; polls++ {
		stage := c.run.stage()
		if _, ended := c.run.status(); ended || stage != "" && stage != stageLifecycle && stage != stageFailed {
			return
		}
		if polls%200 == 0 {
			if found, _ := s.engine.FindContainer(ctx, c.container); found == nil || !found.Running {
				return
			}
		}
		show()
		time.Sleep(10 * time.Millisecond)
	}
}
