package task

import (
	"bytes"
	"context"
	"io"
	"os"
	"time"

	"agentbox/internal/config"
	"agentbox/internal/daemon"
	"agentbox/internal/ui"
)

// Revive starts the daemon if it has been killed and there is work, or if this agentbox is newer.
func (j *Journal) Revive(dirs config.Dirs) {
	if len(j.Unfinished()) > 0 {
		_ = daemon.Client{Dirs: dirs}.Nudge()
	}
}

// Await calls look, with whether the journal has changed, until that returns true.
func (j *Journal) Await(ctx context.Context, dirs config.Dirs, look func(changed bool) (done bool)) (err error) {
	const pause, reviveEvery = 25 * time.Millisecond, 80
	for round, changed := 0, true; err == nil && !look(changed); round++ {
		if round%reviveEvery == 0 {
			j.Revive(dirs)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
		changed, err = j.Refresh()
	}
	return err
}

// Tail prints what has been added to a log, with what could drive a terminal spelled out.
type Tail struct {
	Path   string
	Out    io.Writer
	offset int64
}

// Print holds an unfinished line back, unless this is the last call.
func (t *Tail) Print(last bool) {
	file, err := os.Open(t.Path)
	if err != nil {
		return
	}
	defer file.Close()
	text, _ := io.ReadAll(io.NewSectionReader(file, t.offset, 1<<62))
	if !last {
		text = text[:bytes.LastIndexByte(text, '\n')+1]
	}
	t.offset += int64(len(text))
	_, _ = io.WriteString(t.Out, ui.Escape(string(text)))
}
